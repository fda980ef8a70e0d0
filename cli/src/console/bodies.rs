//! The part of the API that discloses bodies and contexts. The page calls it only when a person asks.

use axum::{
    Json,
    extract::{Query, State},
};
use bytes::Bytes;
use pokea_inbox::ports::Key;
use pokea_json as json;
use pokea_operator::{ContextDetails, DiffLine, Operator};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use super::{
    excerpt::{self, MAX_SHOWN},
    problem::{Answer, Problem},
    views::ByKey,
};

#[derive(Serialize)]
pub struct Formatted {
    text: String,
    form: &'static str,
    utf8: bool,
    truncated: bool,
}

#[derive(Serialize)]
pub struct Diff {
    lines: Vec<DiffLine>,
    truncated: bool,
}

#[derive(Deserialize)]
pub struct Pair {
    first: Key,
    second: Key,
}

/// Always served as `application/octet-stream`, whatever content type the sender gave.
pub async fn bytes(
    State(operator): State<Operator>,
    Query(ByKey { key }): Query<ByKey>,
) -> Result<Bytes, Problem> {
    Ok(operator.body(&key).await?)
}

pub async fn formatted(
    State(operator): State<Operator>,
    Query(ByKey { key }): Query<ByKey>,
) -> Answer<Formatted> {
    format(operator.body(&key).await?).await
}

pub async fn format(body: Bytes) -> Answer<Formatted> {
    aside(move || {
        let utf8 = str::from_utf8(&body).is_ok();
        if excerpt::is_binary(&body) {
            let (text, truncated) = excerpt::hex_dump(&body);
            return Formatted { text, form: "bytes", utf8, truncated };
        }
        let mut text = pokea_operator::formatted(&body);
        let truncated = excerpt::cut(&mut text, MAX_SHOWN);
        let form = match json::document(&body) {
            Some(_) => "json",
            None if pokea_operator::is_form(&body) => "fields",
            None => "text",
        };
        Formatted { text, form, utf8, truncated }
    })
    .await
}

pub async fn context(
    State(operator): State<Operator>,
    Query(ByKey { key }): Query<ByKey>,
) -> Answer<ContextDetails> {
    Ok(Json(operator.context(&key).await?))
}

pub async fn diff(State(operator): State<Operator>, Query(pair): Query<Pair>) -> Answer<Diff> {
    let (first, second) = (operator.body(&pair.first).await?, operator.body(&pair.second).await?);
    aside(move || {
        if excerpt::is_binary(&first) || excerpt::is_binary(&second) {
            return Diff { lines: Vec::new(), truncated: false };
        }
        let mut lines = pokea_operator::diff(&first, &second);
        Diff { truncated: excerpt::shorten(&mut lines), lines }
    })
    .await
}

/// Runs slow work off the runtime's threads, which under `pokea dev` also answer senders.
async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Answer<T> {
    Ok(Json(spawn_blocking(work).await.expect("formatting does not panic")))
}
