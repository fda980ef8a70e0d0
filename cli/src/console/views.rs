//! The part of the API that only reads, bodies aside.

use std::{collections::BTreeMap, num::NonZeroU32, sync::Arc};

use axum::{
    Json,
    extract::{Query, State},
};
use jiff::Timestamp;
use pokea_inbox::{
    config::Target,
    ports::{Key, Position},
    record,
};
use pokea_operator::{EventDetails, Filter, Listing, Operator, Status, Summary, Traffic};
use serde::{Deserialize, Serialize};

use super::{Refusals, problem::Answer, refusals::Tally};

const PAGE: usize = 50;

/// What stays the same for a whole run.
#[derive(Serialize)]
pub struct Inbox {
    environment: String,
    dev: bool,
    /// Each one's scheme.
    sources: BTreeMap<String, String>,
    /// Where each one leads.
    destinations: BTreeMap<String, String>,
}

/// The filters of the event list.
#[derive(Deserialize)]
pub struct Selection {
    source: Option<String>,
    #[serde(rename = "type")]
    event_type: Option<String>,
    state: Option<record::State>,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
}

impl From<Selection> for Filter {
    fn from(Selection { source, event_type, state, since, until }: Selection) -> Self {
        Self { source, event_type, state, since, until, ..Self::default() }
    }
}

#[derive(Deserialize)]
pub struct Cursor {
    at: Option<i64>,
    key: Option<Key>,
}

#[derive(Deserialize)]
pub struct Buckets {
    seconds: NonZeroU32,
    count: u8,
}

#[derive(Deserialize)]
pub struct ById {
    id: String,
}

#[derive(Deserialize)]
pub struct ByKey {
    pub key: Key,
}

pub async fn inbox(State(operator): State<Operator>, dev: bool) -> Json<Inbox> {
    let config = &operator.ledger().config;
    let (sources, destinations) = (config.sources.iter(), config.destinations.iter());
    Json(Inbox {
        environment: config.environment.clone(),
        dev,
        sources: sources.map(|(name, it)| (name.clone(), it.scheme_name.clone())).collect(),
        destinations: destinations.map(|(name, it)| (name.clone(), label(&it.target))).collect(),
    })
}

fn label(target: &Target) -> String {
    match target {
        Target::Http { url, .. } => url.to_string(),
        Target::Service { arn, .. } => arn.clone(),
        Target::Handler { name, .. } => format!("handler {name}"),
    }
}

pub async fn refusals(State(refusals): State<Arc<Refusals>>) -> Json<Vec<Tally>> {
    Json(refusals.recent())
}

pub async fn status(State(operator): State<Operator>) -> Answer<Status> {
    Ok(Json(operator.status().await?))
}

pub async fn traffic(
    State(operator): State<Operator>,
    Query(Buckets { seconds, count }): Query<Buckets>,
) -> Answer<Traffic> {
    Ok(Json(operator.traffic(seconds, count).await?))
}

pub async fn events(
    State(operator): State<Operator>,
    Query(selection): Query<Selection>,
    Query(Cursor { at, key }): Query<Cursor>,
) -> Answer<Listing> {
    let after = at.zip(key).map(|(at, key)| Position { at, key });
    Ok(Json(operator.list(&selection.into(), after, PAGE).await?))
}

pub async fn find(
    State(operator): State<Operator>,
    Query(ById { id }): Query<ById>,
) -> Answer<Vec<Summary>> {
    Ok(Json(operator.find(&id, None).await?))
}

pub async fn details(
    State(operator): State<Operator>,
    Query(ByKey { key }): Query<ByKey>,
) -> Answer<EventDetails> {
    Ok(Json(operator.details(&key).await?))
}
