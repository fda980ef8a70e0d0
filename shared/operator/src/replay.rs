//! Makes deliveries due again.

use std::time::Duration;

use pokea_delivery::{order, plan::Plan};
use pokea_inbox::{
    Fault, Loaded, QueueMessage, Time,
    config::OUTBOX,
    ports::Key,
    record::{
        Action, ActionKind, Delivery, DeliveryState, Event, Hold, Origin, RecordKind, Stage, State,
        Transition,
    },
};
use serde::{Deserialize, Serialize};

use crate::{Error, Filter, Operator, Selection, Summary};

/// An interrupted replay is continued if the same request is made again within this time.
const RESUMABLE: Duration = Duration::from_secs(24 * 60 * 60);

/// What to replay of each event. By default: dead deliveries start afresh, retrying and
/// delayed ones become due now, and an unrouted event meets today's routes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Replay {
    /// Only the delivery to this destination, which is made if today's routes call for one, or if
    /// the event's source is gone.
    pub to: Option<String>,
    /// Finished deliveries too.
    pub again: bool,
    /// Under a new idempotency key, so that the destination does not treat the delivery as a
    /// repeat.
    pub new_key: bool,
}

/// An event that a replay changes.
#[derive(Clone, Debug, Serialize)]
pub struct Replayed {
    /// The event as it was before.
    #[serde(flatten)]
    pub summary: Summary,
    /// The destinations that it goes to; none if there was nothing to do.
    pub destinations: Vec<String>,
    /// The destinations that have had a newer event of the same entity, so that this delivery will
    /// end as superseded. A plan leaves this empty.
    pub overtaken: Vec<String>,
    /// The destinations that get nothing after all, since today's `when` is false or fails.
    pub withheld: Vec<String>,
}

/// One replay. It repeats a finished delivery only once, however often it is interrupted.
#[derive(Clone, Debug)]
pub struct Run {
    replay: Replay,
    token: u64,
    /// Remembers the token until the run has ended.
    record: Option<Key>,
}

#[derive(Serialize, Deserialize)]
struct Unfinished {
    token: u64,
    began: Time,
}

impl Operator {
    /// A run that cannot be resumed, which is enough for one event.
    pub fn run(&self, replay: Replay) -> Result<Run, Error> {
        replay.to.iter().try_for_each(|name| self.require_destination(name))?;
        Ok(Run { replay, token: self.ledger.random(), record: None })
    }

    /// The run that `name` began and did not end, or else a new one. `name` is whatever identifies
    /// the request, such as its arguments as they were typed. Nothing is written yet.
    pub async fn resumable_run(&self, replay: Replay, name: &str) -> Result<Run, Error> {
        let mut run = self.run(replay)?;
        let key = self.ledger.keyed(RecordKind::Replay, &[name]);
        let earlier: Option<Unfinished> = self.ledger.read(key.clone()).await?.value;
        if let Some(earlier) = earlier.filter(|it| self.ledger.now().is_within(RESUMABLE, it.began))
        {
            run.token = earlier.token;
        }
        Ok(Run { record: Some(key), ..run })
    }

    /// Remembers a resumable run, before its first event.
    pub async fn begin(&self, run: &Run) -> Result<(), Error> {
        let Some(key) = &run.record else { return Ok(()) };
        let seen = self.ledger.read::<Unfinished>(key.clone()).await?;
        let value = Unfinished { token: run.token, began: self.ledger.now() };
        let write = self.ledger.put_until(&seen, &value, value.began + RESUMABLE);
        self.ledger.try_write(vec![write]).await?;
        Ok(())
    }

    /// Forgets a resumable run, after its last event.
    pub async fn end(&self, run: &Run) -> Result<(), Error> {
        let Some(key) = &run.record else { return Ok(()) };
        let seen = self.ledger.read::<Unfinished>(key.clone()).await?;
        if seen.value.is_some() {
            self.ledger.try_write(vec![seen.delete()]).await?;
        }
        Ok(())
    }

    /// What the run would do to the events that match, oldest first. Changes nothing.
    ///
    /// An effect may be a refund, so it is repeated, or given a new key, only if the filter names
    /// its source. The same applies to the events of a removed source, which have no route.
    /// Dismissed work is taken only if the filter asks for that state, and then nothing else is.
    /// A route's delay is ended only if the filter asks for pending events.
    pub async fn plan(&self, run: &Run, filter: &Filter) -> Result<Selection<Replayed>, Error> {
        let is_spared = |event: &Event| {
            let repeats_an_effect = matches!(event.origin, Origin::Effect { .. })
                && (run.replay.new_key || event.state().is_at_rest());
            filter.source.is_none() && (repeats_an_effect || self.has_lost_its_source(event))
        };
        let wants_dismissed = filter.state == Some(State::Dismissed);
        let plan_event = |loaded: Loaded| async move {
            let is_meant = |to: &str| {
                filter.destination.as_ref().is_none_or(|only| only == to)
                    && is_dismissed(loaded.event(), to) == wants_dismissed
                    && (filter.state == Some(State::Pending) || !is_delayed(loaded.event(), to))
            };
            let planned = self.preview(run, &loaded, &self.todays_plan(&loaded).await?, is_meant);
            Ok(Some(planned).filter(|it| !it.destinations.is_empty()))
        };
        self.select(self.filters_for(run, filter), is_spared, plan_event).await
    }

    /// The filters whose listings together hold all the events that a run may change.
    fn filters_for(&self, run: &Run, filter: &Filter) -> Vec<Filter> {
        let Replay { to, again, .. } = &run.replay;
        let states = match filter.state {
            None if !again => {
                let held = to.as_ref().map(|_| State::Held);
                [State::Dead, State::Retrying, State::Unrouted]
                    .into_iter()
                    .chain(held)
                    .map(Some)
                    .collect()
            }
            state => vec![state],
        };
        // An event that is dead at another destination is left out, unless its source has been
        // removed and the operator is choosing a destination by hand.
        let sources = &self.ledger.config.sources;
        let is_by_hand =
            filter.source.as_ref().is_some_and(|it| it != OUTBOX && !sources.contains_key(it));
        let filter_for = |state| {
            let is_of_delivery =
                matches!(state, Some(State::Dead | State::Retrying | State::Dismissed));
            let own = to.clone().filter(|_| is_of_delivery && !is_by_hand);
            Filter { state, destination: filter.destination.clone().or(own), ..filter.clone() }
        };
        states.into_iter().map(filter_for).collect()
    }

    /// What the run would do to one event. Changes nothing.
    ///
    /// A dismissed or delayed delivery is taken if the run names its destination, or no other
    /// delivery is in a worse state.
    pub async fn plan_one(&self, run: &Run, key: &Key) -> Result<Replayed, Error> {
        let loaded = self.load(key).await?;
        let takes = |state| run.replay.to.is_some() || loaded.event().state() == state;
        let plan = self.todays_plan(&loaded).await?;
        Ok(self.preview(run, &loaded, &plan, |to| {
            (takes(State::Dismissed) || !is_dismissed(loaded.event(), to))
                && (takes(State::Pending) || !is_delayed(loaded.event(), to))
        }))
    }

    /// Replays one event.
    pub async fn replay(&self, run: &Run, key: &Key) -> Result<Replayed, Error> {
        self.replay_to(run, key, &self.plan_one(run, key).await?.destinations).await
    }

    /// Replays an event to the destinations that a plan named, and to no other.
    pub async fn replay_to(
        &self,
        run: &Run,
        key: &Key,
        planned: &[String],
    ) -> Result<Replayed, Error> {
        let mut loaded = self.load(key).await?;
        let is_meant = |to: &str| planned.iter().any(|name| name == to);
        let plan = self.todays_plan(&loaded).await?;
        let Replayed { summary, destinations, .. } = self.preview(run, &loaded, &plan, is_meant);
        for destination in &destinations {
            // With a status, the sweeper finds the destination's lane even after its removal.
            self.ledger.change_status(destination, |_| {}).await?;
        }
        let destinations = self
            .ledger
            .update(&mut loaded, |event| self.apply(run, event, &plan, is_meant))
            .await?;
        let messages = destinations.iter().map(|to| QueueMessage::to_delivery(key.clone(), to));
        self.ledger.hint(&Vec::from_iter(messages), Duration::ZERO).await;
        let mut overtaken = Vec::new();
        for to in &destinations {
            match order::is_overtaken(&self.ledger, &loaded, to).await {
                Ok(true) => overtaken.push(to.clone()),
                // The attempt reports a body that cannot be read.
                Ok(false) | Err(Fault::Gone(_) | Fault::Unreadable(_)) => {}
                Err(fault) => return Err(fault.into()),
            }
        }
        let withheld = withheld(loaded.event(), &destinations);
        Ok(Replayed { summary, destinations, overtaken, withheld })
    }

    /// Whether the event came from a source that has been renamed or removed.
    pub fn has_lost_its_source(&self, event: &Event) -> bool {
        event.source != OUTBOX && !self.ledger.config.sources.contains_key(&event.source)
    }

    fn preview(
        &self,
        run: &Run,
        loaded: &Loaded,
        plan: &Plan,
        is_meant: impl Fn(&str) -> bool,
    ) -> Replayed {
        let mut event = loaded.event().clone();
        let destinations = self.apply(run, &mut event, plan, is_meant);
        let withheld = withheld(&event, &destinations);
        Replayed { summary: loaded.into(), destinations, overtaken: Vec::new(), withheld }
    }

    /// Returns the destinations whose delivery has become due, or has been removed.
    fn apply(
        &self,
        run: &Run,
        event: &mut Event,
        plan: &Plan,
        is_meant: impl Fn(&str) -> bool,
    ) -> Vec<String> {
        let kind =
            if run.replay.new_key { ActionKind::ReplayedWithNewKey } else { ActionKind::Replayed };
        let action = self.action(kind, event);
        let due = self.make_due(run, event, plan, is_meant);
        if !due.is_empty() {
            event.record(Action { to: due.clone(), ..action });
        }
        due
    }

    fn make_due(
        &self,
        run @ Run { replay, token, .. }: &Run,
        event: &mut Event,
        plan: &Plan,
        is_meant: impl Fn(&str) -> bool,
    ) -> Vec<String> {
        let (config, now) = (&self.ledger.config, self.ledger.now());
        if self.has_lost_its_source(event) {
            return Vec::from_iter(
                replay.to.clone().filter(|to| is_meant(to) && run.send_by_hand(event, to, now)),
            );
        }
        let is_meant = |name: &String| {
            is_meant(name)
                && config.destinations.contains_key(name)
                && replay.to.as_ref().is_none_or(|to| to == name)
        };
        let mut due = Vec::new();
        if !matches!(event.stage, Stage::Erased(_)) {
            for name in plan.destinations().filter(|name| is_meant(name)) {
                let Some(delivery) = event.deliveries.get_mut(name) else { continue };
                if let Some(transition) = run.transition(delivery, now) {
                    delivery.apply(transition);
                    due.push(name.clone());
                }
            }
        }

        if event.stage == Stage::Unrouted || (event.stage == Stage::Routed && replay.to.is_some()) {
            let missing = plan
                .deliveries(now)
                .filter(|(name, _)| is_meant(name) && !event.deliveries.contains_key(name))
                .map(|(name, delivery)| (name, Delivery { replay: Some(*token), ..delivery }));
            let missing = Vec::from_iter(missing);
            due.extend(missing.iter().map(|(name, _)| name.clone()));
            event.add_deliveries(missing);
        }
        due.extend(plan.revise(event, &due, is_meant, now));
        due
    }
}

/// The destinations whose delivery a replay has changed, and yet has not left open.
fn withheld(event: &Event, changed: &[String]) -> Vec<String> {
    let is_open = |to: &String| event.deliveries.get(to).is_some_and(Delivery::is_open);
    changed.iter().filter(|to| !is_open(to)).cloned().collect()
}

/// Whether the event's delivery to a destination waits for its route's delay.
fn is_delayed(event: &Event, to: &str) -> bool {
    event.deliveries.get(to).is_some_and(|it| it.state == DeliveryState::Pending && it.delayed)
}

/// Whether an operator has given up the event's delivery to a destination, or the whole event.
fn is_dismissed(event: &Event, to: &str) -> bool {
    match event.deliveries.get(to) {
        Some(delivery) => delivery.state == DeliveryState::Dismissed,
        None => event.dismissed && event.deliveries.is_empty(),
    }
}

impl Run {
    /// Sends the event of a removed source to the destination that the operator named, if it is
    /// not done there. Says whether its delivery has become due.
    fn send_by_hand(&self, event: &mut Event, to: &str, now: Time) -> bool {
        match event.stage {
            Stage::Routed
            | Stage::Unrouted
            | Stage::Held(Hold::UnknownSource | Hold::UnsplitBatch) => {}
            // These may be forged or stale, so naming a destination is not enough.
            Stage::Held(
                Hold::Variant | Hold::RepeatedContent | Hold::ReusedSignature | Hold::OtherShape,
            )
            | Stage::Superseded
                if self.replay.again => {}
            Stage::Held(_)
            | Stage::Superseded
            | Stage::New
            | Stage::Batch(_)
            | Stage::Split(_)
            | Stage::Erased(_) => {
                return false;
            }
        }
        let Some(delivery) = event.deliveries.get_mut(to) else {
            let delivery =
                Delivery { by_hand: true, replay: Some(self.token), ..Delivery::new(None, now) };
            event.add_deliveries([(to.to_owned(), delivery)]);
            return true;
        };
        let transition = self.transition(delivery, now);
        // A delivery that is still open would die at its next attempt, for lack of a route.
        let is_due = transition.is_some() || (delivery.is_open() && !delivery.by_hand);
        delivery.by_hand |= is_due;
        transition.into_iter().for_each(|transition| delivery.apply(transition));
        is_due
    }

    /// What the run does to a delivery, if anything.
    fn transition(&self, delivery: &Delivery, now: Time) -> Option<Transition> {
        let (replay, Replay { again, new_key, .. }) = (self.token, self.replay.clone());
        let restart = Transition::Restart { replay, now, new_key };
        match delivery.state {
            DeliveryState::Dead | DeliveryState::Dismissed => Some(restart),
            DeliveryState::Done | DeliveryState::Superseded => {
                (again && delivery.replay != Some(replay)).then_some(restart)
            }
            DeliveryState::Retrying => {
                (delivery.due > now).then_some(Transition::Hasten { replay, now })
            }
            DeliveryState::Pending => (delivery.delayed && delivery.due > now)
                .then_some(Transition::Hasten { replay, now }),
            DeliveryState::Cancelled => None,
        }
    }
}
