//! Sends events on their way again.

use std::time::Duration;

use pokea_delivery::plan::Plan;
use pokea_inbox::{
    Loaded, QueueMessage, Time,
    ports::Key,
    record::{Delivery, DeliveryState, Event, Origin, RecordKind, Stage, State, Transition},
};
use serde::{Deserialize, Serialize};

use crate::{Error, Filter, Operator, Summary};

/// The same replay, asked for again within this time of an unfinished one, continues it.
const RESUMABLE: Duration = Duration::from_secs(24 * 60 * 60);

/// What to replay of each event. By default: dead deliveries start afresh, retrying ones become
/// due now, and an unrouted event meets today's routes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Replay {
    /// Only the delivery to this destination, which is made if today's routes call for one.
    pub to: Option<String>,
    /// Finished deliveries too.
    pub again: bool,
    /// Under a new idempotency key, so that the destination does not take it for a repeat.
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
    /// A run that is not remembered: for one event.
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
        let expires = Some((value.began + RESUMABLE).0 / 1000);
        self.ledger
            .try_write(vec![self.ledger.put_with(&seen, &value, |it| it.expires = expires)])
            .await?;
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
    /// its source.
    pub async fn plan(&self, run: &Run, filter: &Filter) -> Result<Vec<Replayed>, Error> {
        let states = match filter.state {
            None if !run.replay.again => {
                [State::Dead, State::Retrying, State::Unrouted].map(Some).to_vec()
            }
            state => vec![state],
        };
        let is_spared = |event: &Event| {
            matches!(event.origin, Origin::Effect { .. })
                && filter.source.is_none()
                && (run.replay.new_key || event.state().is_at_rest())
        };
        let mut plan = Vec::new();
        for state in states {
            let filter = Filter { state, ..filter.clone() };
            let consider = |loaded: &Loaded| {
                plan.extend((!is_spared(loaded.event())).then(|| self.preview(run, loaded)));
            };
            self.each(&filter, consider).await?;
            plan.retain(|planned| !planned.destinations.is_empty());
        }
        plan.sort_by(|a, b| {
            (a.summary.received, &a.summary.key).cmp(&(b.summary.received, &b.summary.key))
        });
        plan.dedup_by(|a, b| a.summary.key == b.summary.key);
        Ok(plan)
    }

    /// What the run would do to one event. Changes nothing.
    pub async fn plan_one(&self, run: &Run, key: &Key) -> Result<Replayed, Error> {
        Ok(self.preview(run, &self.load(key).await?))
    }

    /// Replays one event.
    pub async fn replay(&self, run: &Run, key: &Key) -> Result<Replayed, Error> {
        let mut loaded = self.load(key).await?;
        let Replayed { summary, destinations } = self.preview(run, &loaded);
        for destination in &destinations {
            // Gives it a status, by which the sweeper finds its lane even once it is removed.
            self.ledger.change_status(destination, |_| {}).await?;
        }
        let destinations = self.ledger.update(&mut loaded, |event| self.apply(run, event)).await?;
        let messages = destinations.iter().map(|to| QueueMessage::to_delivery(key.clone(), to));
        self.ledger.hint(&Vec::from_iter(messages), Duration::ZERO).await;
        Ok(Replayed { summary, destinations })
    }

    /// Lets a held event through to today's routes.
    pub async fn release(&self, key: &Key) -> Result<(), Error> {
        let mut loaded = self.load(key).await?;
        if loaded.event().state() != State::Held {
            return Err(Error::NotHeld);
        }
        let now = self.ledger.now();
        let release = |event: &mut Event| {
            if let Stage::Held(_) = event.stage {
                event.guarded = false;
                event.reopen(now);
            }
        };
        self.ledger.update(&mut loaded, release).await?;
        self.ledger.hint(&[QueueMessage::to_event(key.clone())], Duration::ZERO).await;
        Ok(())
    }

    fn preview(&self, run: &Run, loaded: &Loaded) -> Replayed {
        let destinations = self.apply(run, &mut loaded.event().clone());
        Replayed { summary: loaded.into(), destinations }
    }

    /// Returns the destinations whose delivery has become due.
    fn apply(&self, run @ Run { replay, token, .. }: &Run, event: &mut Event) -> Vec<String> {
        let (config, now) = (&self.ledger.config, self.ledger.now());
        let plan = Plan::new(event, config);
        let is_meant = |name: &String| {
            config.destinations.contains_key(name) && replay.to.as_ref().is_none_or(|to| to == name)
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
        due
    }
}

impl Run {
    /// What the run does to a delivery, if anything.
    fn transition(&self, delivery: &Delivery, now: Time) -> Option<Transition> {
        let (replay, Replay { again, new_key, .. }) = (self.token, self.replay.clone());
        let restart = Transition::Restart { replay, now, new_key };
        match delivery.state {
            DeliveryState::Dead => Some(restart),
            DeliveryState::Done | DeliveryState::Superseded => {
                (again && delivery.replay != Some(replay)).then_some(restart)
            }
            DeliveryState::Retrying => {
                (delivery.due > now).then_some(Transition::Hasten { replay, now })
            }
            DeliveryState::Pending | DeliveryState::Cancelled => None,
        }
    }
}
