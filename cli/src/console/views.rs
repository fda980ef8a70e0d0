//! The read-only part of the API. The calls that disclose bodies are in `bodies`.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroU32,
};

use axum::{
    Json,
    extract::{Query, State},
};
use jiff::Timestamp;
use pokea_inbox::{
    config::Target,
    ports::{Key, Position},
    record,
    status::Health,
};
use pokea_operator::{
    Arrivals, Error, EventDetails, Filter, Listing, Operator, Search, Status, Summary, Traffic,
};
use serde::{Deserialize, Serialize};

use super::problem::Answer;
use crate::output::words;

const PAGE: usize = 50;

/// What a page needs to know of the configuration.
#[derive(Serialize)]
pub struct Inbox {
    environment: String,
    dev: bool,
    /// Each source's scheme.
    sources: BTreeMap<String, String>,
    /// Each destination's origin, ARN or handler.
    destinations: BTreeMap<String, String>,
    /// These include removed sources and destinations, whose events remain.
    known_sources: BTreeSet<String>,
    known_destinations: BTreeSet<String>,
}

/// The status, with the cause of each unhealthy destination's trouble.
#[derive(Serialize)]
pub struct Overview {
    #[serde(flatten)]
    status: Status,
    troubles: BTreeMap<String, String>,
}

/// The filters of the event list.
#[derive(Deserialize)]
pub struct FilterQuery {
    source: Option<String>,
    #[serde(rename = "type")]
    event_type: Option<String>,
    destination: Option<String>,
    state: Option<record::State>,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    batch: Option<Key>,
    contains: Option<String>,
    #[serde(default)]
    oldest_first: bool,
}

impl From<FilterQuery> for Filter {
    fn from(query: FilterQuery) -> Self {
        let FilterQuery {
            source,
            event_type,
            destination,
            state,
            since,
            until,
            batch,
            contains,
            oldest_first,
        } = query;
        let mut search = Search::default();
        search.contains = contains;
        Self { source, event_type, destination, state, since, until, batch, search, oldest_first }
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

pub async fn inbox(State(operator): State<Operator>, dev: bool) -> Answer<Inbox> {
    let (ledger, config) = (operator.ledger(), &operator.ledger().config);
    let (sources, destinations) = (config.sources.iter(), config.destinations.iter());
    Ok(Json(Inbox {
        known_sources: ledger.known_sources().await.map_err(Error::Fault)?,
        known_destinations: ledger
            .known_destinations(&ledger.statuses().await.map_err(Error::Fault)?),
        environment: config.environment.clone(),
        dev,
        sources: sources.map(|(name, it)| (name.clone(), it.scheme_name.clone())).collect(),
        destinations: destinations.map(|(name, it)| (name.clone(), label(&it.target))).collect(),
    }))
}

fn label(target: &Target) -> String {
    match target {
        Target::Http { url, .. } => url.to_string(),
        Target::Service { arn, .. } => arn.clone(),
        Target::Handler { name, .. } => format!("handler {name}"),
    }
}

pub async fn arrivals(State(operator): State<Operator>) -> Answer<Arrivals> {
    Ok(Json(operator.arrivals().await?))
}

pub async fn status(State(operator): State<Operator>) -> Answer<Overview> {
    let (status, mut troubles) = (operator.status().await?, BTreeMap::new());
    for (name, _) in status.destinations.iter().filter(|(_, it)| it.health != Health::Healthy) {
        troubles.extend(trouble(&operator, name).await?.map(|text| (name.clone(), text)));
    }
    Ok(Json(Overview { status, troubles }))
}

/// Why the destination's newest unfinished deliveries fail: a missing key, or the last error.
async fn trouble(operator: &Operator, name: &str) -> Result<Option<String>, Error> {
    for state in [record::State::Pending, record::State::Retrying, record::State::Dead] {
        let filter =
            Filter { destination: Some(name.to_owned()), state: Some(state), ..Filter::default() };
        let found = operator.pages(&filter, None).await?.next(1).await?.unwrap_or_default();
        let Some(delivery) =
            found.events.first().and_then(|(_, it)| it.event().deliveries.get(name))
        else {
            continue;
        };
        if delivery.wait == Some(record::Wait::NoKey) {
            return Ok(Some(words::wait(record::Wait::NoKey).to_owned()));
        }
        if let Some(last) = delivery.history.last().filter(|attempt| attempt.error.is_some()) {
            let error = last.error.as_ref().map(ToString::to_string);
            return Ok(Some(format!(
                "last attempt: {}",
                words::attempt(last.status, error.as_deref())
            )));
        }
    }
    Ok(None)
}

pub async fn traffic(
    State(operator): State<Operator>,
    Query(Buckets { seconds, count }): Query<Buckets>,
) -> Answer<Traffic> {
    Ok(Json(operator.traffic(seconds, count).await?))
}

pub async fn events(
    State(operator): State<Operator>,
    Query(filter): Query<FilterQuery>,
    Query(Cursor { at, key }): Query<Cursor>,
) -> Answer<Listing> {
    let after = at.zip(key).map(|(at, key)| Position { at, key });
    Ok(Json(operator.list(&filter.into(), after, PAGE).await?))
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
