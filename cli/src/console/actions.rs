//! The part of the API that changes things, and the plans that a person confirms first.

use std::{collections::BTreeSet, num::NonZeroU32};

use axum::{
    Json,
    extract::{Query, State},
};
use pokea_inbox::ports::Key;
use pokea_operator::{Dismissal, Error, Filter, Operator, Replay, Replayed, Selection};
use serde::{Deserialize, Serialize};

use super::{
    problem::Answer,
    views::{ByKey, FilterQuery},
};

#[derive(Deserialize)]
pub struct Intent {
    action: Action,
    /// If given, the plan covers these events in place of all that match the filter.
    keys: Option<Vec<Key>>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Replay,
    Dismiss,
}

/// The plan that a person confirms. The page then requests exactly these changes.
#[derive(Default, Serialize)]
pub struct Plan {
    events: Vec<Planned>,
    /// The paused destinations, whose deliveries would wait.
    paused: Vec<String>,
    unreadable: usize,
    spared: usize,
}

#[derive(Serialize, Deserialize)]
struct Planned {
    key: Key,
    destinations: Vec<String>,
    /// The destinations that get nothing, since today's `when` is false or fails.
    #[serde(default)]
    withheld: Vec<String>,
}

#[derive(Deserialize)]
pub struct Batch {
    events: Vec<Planned>,
    to: Option<String>,
    #[serde(default)]
    again: bool,
    #[serde(default)]
    new_key: bool,
    reason: Option<String>,
}

/// The rate of a bulk replay that is about to begin.
#[derive(Deserialize)]
pub struct Limit {
    destinations: BTreeSet<String>,
    per_second: NonZeroU32,
    events: u32,
}

#[derive(Deserialize)]
pub struct ByDestination {
    destination: String,
}

impl From<Replayed> for Planned {
    fn from(Replayed { summary, destinations, withheld, .. }: Replayed) -> Self {
        Self { key: summary.key, destinations, withheld }
    }
}

impl From<Dismissal> for Planned {
    fn from(Dismissal { summary, destinations }: Dismissal) -> Self {
        Self { key: summary.key, destinations, withheld: Vec::new() }
    }
}

impl<T: Into<Planned>> From<Selection<T>> for Plan {
    fn from(Selection { events, unreadable, spared, .. }: Selection<T>) -> Self {
        let events = events.into_iter().map(Into::into).collect();
        Self { events, paused: Vec::new(), unreadable: unreadable.len(), spared }
    }
}

pub async fn plan(
    State(operator): State<Operator>,
    Query(filter): Query<FilterQuery>,
    Json(Intent { action, keys }): Json<Intent>,
) -> Answer<Plan> {
    let filter = Filter::from(filter);
    let run = || operator.run(Replay { to: filter.destination.clone(), ..Replay::default() });
    let mut plan = Plan::default();
    match (action, keys) {
        (Action::Replay, None) => plan = operator.plan(&run()?, &filter).await?.into(),
        (Action::Dismiss, None) => plan = operator.plan_dismissal(&filter).await?.into(),
        (Action::Replay, Some(keys)) => {
            for key in &keys {
                let planned = unless_gone(operator.plan_one(&run()?, key).await)?;
                plan.events
                    .extend(planned.filter(|it| !it.destinations.is_empty()).map(Into::into));
            }
        }
        (Action::Dismiss, Some(keys)) => {
            for key in &keys {
                let loaded = operator.ledger().load(key).await.map_err(Error::Fault)?;
                plan.events
                    .extend(loaded.and_then(|it| Dismissal::plan(&it, &filter)).map(Into::into));
            }
        }
    }
    let statuses = operator.ledger().statuses().await.map_err(Error::Fault)?;
    plan.paused = statuses.into_iter().filter_map(|(name, it)| it.paused.map(|_| name)).collect();
    Ok(Json(plan))
}

pub async fn limit(State(operator): State<Operator>, Json(limit): Json<Limit>) -> Answer<()> {
    for destination in &limit.destinations {
        operator.limit_replays(destination, limit.per_second, limit.events as usize).await?;
    }
    Ok(Json(()))
}

/// Answers how many of the events had something to replay.
pub async fn replay(
    State(operator): State<Operator>,
    Json(Batch { events, to, again, new_key, .. }): Json<Batch>,
) -> Answer<usize> {
    let (run, mut count) = (operator.run(Replay { to, again, new_key })?, 0);
    for Planned { key, destinations, .. } in &events {
        let replayed = unless_gone(operator.replay_to(&run, key, destinations).await)?;
        count += usize::from(replayed.is_some_and(|it| it.destinations.len() > it.withheld.len()));
    }
    Ok(Json(count))
}

/// Answers how many of the events had something to dismiss.
pub async fn dismiss(
    State(operator): State<Operator>,
    Json(Batch { events, reason, .. }): Json<Batch>,
) -> Answer<usize> {
    let mut count = 0;
    for Planned { key, destinations, .. } in &events {
        let dismissed = unless_gone(operator.dismiss(key, destinations, reason.as_deref()).await)?;
        count += usize::from(dismissed.flatten().is_some());
    }
    Ok(Json(count))
}

/// An event may have expired since the page showed it.
fn unless_gone<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::NoSuchEvent) => Ok(None),
        result => result.map(Some),
    }
}

pub async fn release(State(operator): State<Operator>, Json(event): Json<ByKey>) -> Answer<()> {
    Ok(Json(operator.release(&event.key).await?))
}

pub async fn pause(State(operator): State<Operator>, Json(it): Json<ByDestination>) -> Answer<()> {
    Ok(Json(operator.pause(&it.destination).await?))
}

pub async fn resume(State(operator): State<Operator>, Json(it): Json<ByDestination>) -> Answer<()> {
    Ok(Json(operator.resume(&it.destination).await?))
}
