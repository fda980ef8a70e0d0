//! The part of the API that changes things.

use std::collections::BTreeMap;

use axum::{
    Json,
    extract::{Query, State},
};
use pokea_inbox::ports::Key;
use pokea_operator::{Error, Operator, Replay};
use serde::{Deserialize, Serialize};

use super::{
    problem::Answer,
    views::{ByKey, Selection},
};

#[derive(Deserialize)]
pub struct Scope {
    to: Option<String>,
}

/// What a person confirms. The page then replays these events and no others.
#[derive(Default, Serialize)]
pub struct Plan {
    /// Oldest first.
    keys: Vec<Key>,
    /// How many deliveries go to each.
    destinations: BTreeMap<String, usize>,
    /// Deliveries to these would wait.
    paused: Vec<String>,
}

#[derive(Deserialize)]
pub struct Batch {
    keys: Vec<Key>,
    to: Option<String>,
    #[serde(default)]
    again: bool,
    #[serde(default)]
    new_key: bool,
}

#[derive(Deserialize)]
pub struct ByDestination {
    destination: String,
}

pub async fn plan(
    State(operator): State<Operator>,
    Query(selection): Query<Selection>,
    Query(Scope { to }): Query<Scope>,
) -> Answer<Plan> {
    let run = operator.run(Replay { to, ..Replay::default() })?;
    let statuses = operator.ledger().statuses().await.map_err(Error::Fault)?;
    let paused = statuses.into_iter().filter_map(|(name, it)| it.paused.map(|_| name)).collect();
    let mut plan = Plan { paused, ..Plan::default() };
    for planned in operator.plan(&run, &selection.into()).await?.events {
        plan.keys.push(planned.summary.key);
        for destination in planned.destinations {
            *plan.destinations.entry(destination).or_default() += 1;
        }
    }
    Ok(Json(plan))
}

/// Answers how many of the events had something to replay.
pub async fn replay(
    State(operator): State<Operator>,
    Json(Batch { keys, to, again, new_key }): Json<Batch>,
) -> Answer<usize> {
    let run = operator.run(Replay { to, again, new_key })?;
    let mut replayed = 0;
    for key in &keys {
        match operator.replay(&run, key).await {
            Ok(event) => replayed += usize::from(!event.destinations.is_empty()),
            Err(Error::NoSuchEvent) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(Json(replayed))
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
