//! Gives up unfinished work, and keeps the event.

use pokea_inbox::{
    Loaded,
    ports::Key,
    record::{Action, ActionKind, Event, Stage, State, Transition},
};
use serde::Serialize;

use crate::{Error, Filter, Operator, Selection, Summary};

/// The most characters in a dismissal's reason.
pub const MAX_REASON: usize = 200;

/// An event that a dismissal changes.
#[derive(Clone, Debug, Serialize)]
pub struct Dismissal {
    /// The event as it was before.
    #[serde(flatten)]
    pub summary: Summary,
    /// Whose deliveries are given up; none for an event that has not been routed.
    pub destinations: Vec<String>,
}

impl Operator {
    /// What dismissing the events that match would give up, oldest first: the work in the filter's
    /// state and for its destination, and no other. Changes nothing.
    pub async fn plan_dismissal(&self, filter: &Filter) -> Result<Selection<Dismissal>, Error> {
        let states = State::ALL.into_iter().filter(|state| !state.is_at_rest());
        let states = states.filter(|state| filter.state.is_none_or(|only| only == *state));
        let filters = states.map(|state| Filter { state: Some(state), ..filter.clone() });
        let plan = |loaded| std::future::ready(Ok(Dismissal::plan(&loaded, filter)));
        self.select(filters.collect(), |_| false, plan).await
    }

    /// Gives up what a plan named: the deliveries to these destinations or, with none, an event
    /// that has not been routed. Returns `None` if none of that is unfinished any more.
    pub async fn dismiss(
        &self,
        key: &Key,
        planned: &[String],
        reason: Option<&str>,
    ) -> Result<Option<Dismissal>, Error> {
        if reason.is_some_and(|reason| reason.chars().count() > MAX_REASON) {
            return Err(Error::ReasonTooLong);
        }
        let mut loaded = self.load(key).await?;
        let summary = Summary::from(&loaded);
        let dismiss = |event: &mut Event| {
            let action = self.action(ActionKind::Dismissed, event);
            let to = give_up(event, planned)?;
            event.record(Action { to: to.clone(), reason: reason.map(str::to_owned), ..action });
            Some(to)
        };
        let destinations = self.ledger.update(&mut loaded, dismiss).await?;
        Ok(destinations.map(|destinations| Dismissal { summary, destinations }))
    }
}

impl Dismissal {
    /// What there is to give up of one event, in the filter's state and for its destination.
    pub fn plan(loaded: &Loaded, Filter { state, destination, .. }: &Filter) -> Option<Self> {
        let meant = loaded.event().deliveries.iter().filter(|(to, delivery)| {
            destination.as_ref().is_none_or(|only| only == *to)
                && state.is_none_or(|only| only == delivery.state.into())
        });
        let meant = Vec::from_iter(meant.map(|(to, _)| to.clone()));
        if destination.is_some() && meant.is_empty() {
            return None;
        }
        let destinations = give_up(&mut loaded.event().clone(), &meant)?;
        Some(Self { summary: loaded.into(), destinations })
    }
}

/// Returns the destinations whose deliveries were given up, or `None` if nothing changed.
fn give_up(event: &mut Event, destinations: &[String]) -> Option<Vec<String>> {
    match event.stage {
        Stage::New | Stage::Held(_) if destinations.is_empty() && !event.dismissed => {
            if event.stage == Stage::New {
                event.stage = Stage::Superseded;
            }
            event.dismissed = true;
            Some(Vec::new())
        }
        Stage::Routed => {
            let mut given_up = Vec::new();
            for (to, delivery) in &mut event.deliveries {
                if destinations.contains(to) && delivery.allows(&Transition::Dismiss) {
                    delivery.apply(Transition::Dismiss);
                    given_up.push(to.clone());
                }
            }
            Some(given_up).filter(|given_up| !given_up.is_empty())
        }
        // A batch must be split first, or its items would be lost with it.
        Stage::Batch(_) => None,
        Stage::New
        | Stage::Held(_)
        | Stage::Split(_)
        | Stage::Unrouted
        | Stage::Superseded
        | Stage::Erased(_) => None,
    }
}
