//! A person with the `pokea` command, who runs commands at random while faults strike, and mends
//! things afterwards.

use std::{collections::BTreeSet, num::NonZeroU32, sync::Arc, time::Duration};

use bytes::Bytes;
use pokea_inbox::{
    Sweep,
    ports::Key,
    record::{DeliveryState, Event, Origin, State},
};
use pokea_operator::{Error, Filter, Operator, Replay, Run};
use tokio::time::sleep;

use crate::{
    Invariant, at_once,
    audit::DIGEST,
    deployment::Deployment,
    process::{Process, Role},
    world::{CONFIG, World},
};

#[derive(Clone, Debug)]
enum Command {
    Pause(&'static str),
    Resume(&'static str),
    Replay(Run, Key),
    Release(Key),
    /// The deliveries to these destinations or, with none, an event that has not been routed.
    Dismiss(Key, Vec<String>),
    Erase(Key),
    LimitReplays(&'static str),
}

impl Command {
    /// Whether the previous release cannot do this. It released only held events.
    fn is_new(&self, world: &World) -> bool {
        match self {
            Self::Dismiss(..) | Self::LimitReplays(_) => true,
            Self::Release(key) => {
                world.audit().records.get(key).is_some_and(|it| it.event.state() != State::Held)
            }
            Self::Pause(_) | Self::Resume(_) | Self::Replay(..) | Self::Erase(_) => false,
        }
    }
}

/// Runs a command in a new process, again and again until it gives `Some` or the person gives up.
pub async fn persist<T, F: Future<Output = Option<T>>>(
    world: &Arc<World>,
    command: impl Fn(&Arc<Process>) -> F,
) -> Option<T> {
    for _ in 0..4 {
        let process = Process::start(world, Role::Operator);
        if let Some(Some(result)) = process.run(command(&process)).await {
            return Some(result);
        }
        sleep(world.seconds(0..10)).await;
    }
    None
}

pub async fn run_random_commands(world: Arc<World>, length: Duration) {
    let longest_pause = length.as_secs() / world.pick(&[1, 2, 2, 10]);
    while world.has_faults() {
        sleep(world.seconds(0..longest_pause)).await;
        if let Some(command) = random_command(&world) {
            execute(&world, command).await;
        }
    }
}

/// Erases or dismisses an event with this body, or an item of this batch, after the delay.
pub async fn give_up_on(world: Arc<World>, body: Bytes, delay: Duration) {
    sleep(delay).await;
    let keys = world.audit().keys_of(&body);
    if !keys.is_empty() {
        let key = world.pick(&keys);
        let command = if world.one_in(2) { Command::Erase(key) } else { dismissal(&world, key) };
        execute(&world, command).await;
    }
}

fn dismissal(world: &World, key: Key) -> Command {
    let mut to = Vec::from_iter(world.audit().records[&key].event.deliveries.keys().cloned());
    if !to.is_empty() && world.one_in(2) {
        to = vec![world.pick(&to)];
    }
    Command::Dismiss(key, to)
}

fn random_command(world: &World) -> Option<Command> {
    let destination = world.pick(&["app", "app", "digest", "tally", "refunder"]);
    let some_event = |is_fit: fn(&Event) -> bool| {
        let audit = world.audit();
        let fit: Vec<_> = audit.records.iter().filter(|(_, it)| is_fit(&it.event)).collect();
        (!fit.is_empty())
            .then(|| world.pick(&fit))
            .map(|(key, it)| (key.clone(), it.event.origin.clone()))
    };
    Some(match world.below(13) {
        0 => Command::Pause(destination),
        1 => Command::Resume(destination),
        2 => Command::Release(some_event(|event| event.state() == State::Held)?.0),
        // A replaced callback is left out, since the audit expects it to go nowhere.
        3 => Command::Release(
            some_event(|event| event.is_releasable() && event.reference.is_none())?.0,
        ),
        4 => Command::Erase(some_event(|_| true)?.0),
        5 => dismissal(world, some_event(|event| !event.state().is_at_rest())?.0),
        6 => Command::LimitReplays(destination),
        _ => {
            let (key, origin) = some_event(|_| true)?;
            let replay = Replay {
                to: world.one_in(4).then(|| destination.to_owned()),
                again: world.one_in(2),
                // A replay under a new idempotency key would order a second refund.
                new_key: world.one_in(4) && !matches!(origin, Origin::Effect { .. }),
            };
            world.audit().permit(&key, &replay);
            Command::Replay(run(world, replay), key)
        }
    })
}

pub async fn resume_all(world: &Arc<World>) {
    let statuses = at_once(world.truth.statuses());
    for name in CONFIG.destinations.keys() {
        if statuses.get(name).is_some_and(|status| status.paused.is_some()) {
            execute(world, Command::Resume(name)).await;
        }
    }
}

/// Finds dead and held work as a person would, by alarm and listing, and replays or releases it.
pub async fn mend_all(world: &Arc<World>, alarms: Option<Sweep>) {
    let events: Vec<_> =
        world.audit().records.iter().map(|(key, it)| (key.clone(), it.event.clone())).collect();
    let in_state = |state| -> BTreeSet<_> {
        events
            .iter()
            .filter(|(_, event)| event.state() == state)
            .map(|(key, _)| key.clone())
            .collect()
    };
    let deliveries = events.iter().flat_map(|(_, event)| event.deliveries.values());
    let dead = deliveries.filter(|delivery| delivery.state == DeliveryState::Dead).count();
    let counted =
        alarms.is_some_and(|it| (it.dead, it.held) == (dead, in_state(State::Held).len()));
    world.require(Invariant::Visible, counted, format_args!("the sweeper reports {alarms:?}"));

    let operator = operator_in(&Process::start(world, Role::Operator));
    for state in [State::Dead, State::Held] {
        let (filter, mut listed) =
            (Filter { state: Some(state), ..Filter::default() }, BTreeSet::new());
        let read = operator.each(&filter, |loaded| _ = listed.insert(loaded.key().clone())).await;
        let complete = read.is_ok() && listed == in_state(state);
        world.require(Invariant::Visible, complete, format_args!("listed as {state}: {listed:?}"));
        for key in listed {
            let command = match state {
                State::Dead => Command::Replay(run(world, Replay::default()), key),
                _ => Command::Release(key),
            };
            execute(world, command).await;
        }
    }
}

/// Dismisses the deliveries whose expression fails, since no replay can fix them.
pub async fn dismiss_failed_expressions(world: &Arc<World>) {
    let keys = world.audit().dead_of_an_expression();
    for key in keys {
        execute(world, Command::Dismiss(key, vec![DIGEST.to_owned()])).await;
    }
}

fn operator_in(process: &Arc<Process>) -> Operator {
    Operator::with_planner(process.ledger(), process.actor.deployment.planner())
}

fn run(world: &World, replay: Replay) -> Run {
    Operator::new(world.truth.clone()).run(replay).expect("the destination exists")
}

async fn execute(world: &Arc<World>, command: Command) {
    world.trace(format_args!("the operator runs {command:?}"));
    let mut nonce = None;
    match &command {
        Command::Release(key) => world.audit().permit_release(key),
        Command::Dismiss(key, to) => world.audit().permit_dismissal(key, to),
        Command::Erase(key) => nonce = world.audit().permit_erasure(key),
        Command::Pause(_) | Command::Resume(_) | Command::Replay(..) | Command::LimitReplays(_) => {
        }
    }
    let ended = persist(world, |process| {
        let (operator, command) = (operator_in(process), command.clone());
        let is_refused = process.actor.deployment == Deployment::Previous && command.is_new(world);
        async move {
            let result = match command {
                _ if is_refused => Ok(()),
                Command::Pause(name) => operator.pause(name).await,
                Command::Resume(name) => operator.resume(name).await,
                Command::Replay(run, key) => operator.replay(&run, &key).await.map(drop),
                Command::Release(key) => operator.release(&key).await,
                Command::Dismiss(key, to) => operator.dismiss(&key, &to, None).await.map(drop),
                Command::Erase(key) => operator.erase(vec![key]).await.map(drop),
                Command::LimitReplays(name) => {
                    operator.limit_replays(name, NonZeroU32::MIN, 1).await
                }
            };
            (!matches!(result, Err(Error::Fault(_)))).then_some(())
        }
    })
    .await;
    if let (Command::Erase(key), Some(nonce), Some(())) = (&command, nonce, ended) {
        world.audit().erasure_returned(world, key, nonce);
    }
}
