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
    problem::{Answer, Problem},
    views::ByKey,
};

/// A browser lays out this much text at once without stalling.
const MAX_SHOWN: usize = 100_000;
const MAX_DIFF_LINES: usize = 2_000;

#[derive(Serialize)]
pub struct Formatted {
    text: String,
    json: bool,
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

/// Goes out as `application/octet-stream`, whatever the sender called it.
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
        let mut text = pokea_operator::formatted(&body);
        let truncated = cut(&mut text, MAX_SHOWN);
        let (json, utf8) = (json::document(&body).is_some(), str::from_utf8(&body).is_ok());
        Formatted { text, json, utf8, truncated }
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
        let (mut lines, mut room) = (Vec::new(), MAX_SHOWN);
        for mut line in pokea_operator::diff(&first, &second) {
            let is_cut = cut(&mut line.text, room);
            room -= line.text.len();
            lines.push(line);
            if is_cut || lines.len() > MAX_DIFF_LINES {
                return Diff { lines, truncated: true };
            }
        }
        Diff { lines, truncated: false }
    })
    .await
}

/// Under `pokea dev` the runtime's threads also answer senders.
async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Answer<T> {
    Ok(Json(spawn_blocking(work).await.expect("formatting does not panic")))
}

/// Whether there was more than `max` bytes.
fn cut(text: &mut String, max: usize) -> bool {
    let too_long = text.len() > max;
    text.truncate(text.floor_char_boundary(max));
    too_long
}
