//! Sends events on their way again.

use std::time::Duration;

use pokea_inbox::{
    Loaded, Pointer, Time,
    ports::Key,
    record::{DeliveryState, Event, Origin, Stage, State},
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
        let key = self.ledger.keyed("replay", &[name]);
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
            // Puts it on the board, by which the sweeper finds its lane even once it is removed.
            self.ledger.change_standing(destination, |_| {}).await?;
        }
        let destinations = self.ledger.update(&mut loaded, |event| self.apply(run, event)).await?;
        self.hint(destinations.iter().map(|to| Pointer::to_delivery(key.clone(), to)).collect())
            .await;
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
        self.hint(vec![Pointer::to_event(key.clone())]).await;
        Ok(())
    }

    fn preview(&self, run: &Run, loaded: &Loaded) -> Replayed {
        let destinations = self.apply(run, &mut loaded.event().clone());
        Replayed { summary: loaded.into(), destinations }
    }

    /// Returns the destinations whose delivery has become due.
    fn apply(&self, Run { replay, token, .. }: &Run, event: &mut Event) -> Vec<String> {
        let (config, now) = (&self.ledger.config, self.ledger.now());
        let mut meant = event.destinations(config);
        meant.retain(|name| {
            event.goes_to(name, config) && replay.to.as_ref().is_none_or(|to| to == name)
        });
        let mut due = Vec::new();
        for (name, delivery) in
            event.deliveries.iter_mut().filter(|(name, _)| meant.contains(*name))
        {
            let restarts = match delivery.state {
                _ if matches!(event.stage, Stage::Erased(_)) => continue,
                DeliveryState::Dead => true,
                DeliveryState::Done | DeliveryState::Superseded => {
                    replay.again && delivery.replay != Some(*token)
                }
                DeliveryState::Retrying if delivery.due > now => {
                    (delivery.due, delivery.replay) = (now, Some(*token));
                    due.push(name.clone());
                    false
                }
                _ => false,
            };
            if restarts {
                delivery.restart(*token, now);
                if replay.new_key {
                    delivery.salt = *token;
                }
                due.push(name.clone());
            }
        }

        if event.stage == Stage::Unrouted || (event.stage == Stage::Routed && replay.to.is_some()) {
            let mut missing = meant;
            missing.retain(|name| !event.deliveries.contains_key(name));
            event.route(missing.iter().cloned(), now);
            for name in missing {
                event.deliveries.entry(name.clone()).and_modify(|it| it.replay = Some(*token));
                due.push(name);
            }
        }
        due
    }

    /// The records already say that the work is due, so a lost hint only makes it later.
    async fn hint(&self, pointers: Vec<Pointer>) {
        if !pointers.is_empty()
            && let Err(error) = self.ledger.ports.queue.send(&pointers, Duration::ZERO).await
        {
            self.ledger.report("enqueue", &error.into());
        }
    }
}
