//! Stripe's, GitHub's and Paddle's lists of events, as their API references describe them.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Mutex,
};

use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, Response, response::Builder};
use jiff::Timestamp;
use pokea_delivery::{Failure, transport::Http};
use serde_json::{Value, json};
use tokio::time::Instant;

/// An event in its sender's own record.
#[derive(Clone)]
pub struct Sent {
    pub id: String,
    pub seconds: i64,
    pub body: Value,
    /// What GitHub's delivery was answered with; 0 for no answer.
    pub status: u16,
    /// The headers of GitHub's delivery.
    pub headers: Value,
}

/// What the API does in place of answering.
pub enum Upset {
    None,
    Answer(Builder, &'static str),
    Hang,
}

#[derive(Default)]
pub struct Apis {
    /// Oldest first.
    pub sent: Mutex<Vec<Sent>>,
    /// One for each of the next requests.
    pub upsets: Mutex<VecDeque<Upset>>,
    pub asked: Mutex<Vec<(String, Instant)>>,
}

type Query = BTreeMap<String, String>;

fn ok(body: Value) -> (Builder, String) {
    (Response::builder(), serde_json::to_string_pretty(&body).unwrap())
}

fn error(status: u16) -> (Builder, String) {
    (Response::builder().status(status), r#"{"error":"refused"}"#.into())
}

/// Up to `limit` of the items that follow the one with the id `after`, and whether more remain.
fn page<'a>(
    newest_first: impl Iterator<Item = &'a Sent>,
    after: Option<&String>,
    limit: usize,
) -> (Vec<&'a Value>, bool) {
    let mut rest = newest_first.skip_while(|sent| after.is_some_and(|id| sent.id != *id));
    if after.is_some() {
        rest.next();
    }
    (rest.by_ref().take(limit).map(|sent| &sent.body).collect(), rest.next().is_some())
}

fn stripe(sent: &[Sent], query: &Query) -> (Builder, String) {
    let number = |name: &str, default| query.get(name).map_or(default, |it| it.parse().unwrap());
    let (limit, times) =
        (number("limit", 10), number("created[gte]", 0)..=number("created[lte]", i64::MAX));
    if !(1..=100).contains(&limit) {
        return error(400);
    }
    let listed = sent.iter().rev().filter(|it| times.contains(&it.seconds));
    let (data, has_more) = page(listed, query.get("starting_after"), limit as usize);
    ok(json!({ "object": "list", "url": "/v1/events", "has_more": has_more, "data": data }))
}

fn paddle(sent: &[Sent], query: &Query) -> (Builder, String) {
    let limit = query.get("per_page").map_or(50, |it| it.parse().unwrap()).min(200);
    let (data, has_more) = match query.get("order_by").map(String::as_str) {
        Some("id[DESC]") => page(sent.iter().rev(), query.get("after"), limit),
        _ => page(sent.iter(), query.get("after"), limit),
    };
    // Paddle gives `next` even on the last page.
    let pagination =
        json!({ "per_page": limit, "next": "https://api.paddle.com/events", "has_more": has_more });
    ok(json!({ "data": data, "meta": { "pagination": pagination } }))
}

fn github(sent: &[Sent], rest: &str, query: &Query) -> (Builder, String) {
    // Delivery ids have outgrown what a double holds exactly.
    const FIRST_ID: usize = 3_777_000_000_000_000_001;
    let summary = |index: usize| {
        let Sent { id, seconds, status, .. } = &sent[index];
        let at = Timestamp::from_second(*seconds).unwrap();
        json!({ "id": FIRST_ID + index, "guid": id, "delivered_at": at, "status_code": status })
    };
    if let Some(id) = rest.strip_prefix('/') {
        let index = id.parse::<usize>().unwrap() - FIRST_ID;
        let mut details = summary(index);
        details["request"] = json!({ "headers": sent[index].headers, "payload": sent[index].body });
        return ok(details);
    }
    let limit = query.get("per_page").map_or(30, |it| it.parse().unwrap()).min(100);
    let end = query.get("cursor").map_or(sent.len(), |it| it["v1_".len()..].parse().unwrap());
    let start = end.saturating_sub(limit);
    let (mut response, body) = ok((start..end).rev().map(summary).collect());
    if start > 0 {
        let next = format!(
            "https://api.github.com/repositories/1/hooks/7/deliveries?per_page={limit}&cursor=v1_{start}"
        );
        response = response.header("link", format!(r#"<{next}>; rel="next""#));
    }
    (response, body)
}

#[async_trait]
impl Http for Apis {
    async fn send(&self, request: Request<Bytes>, _: usize) -> Result<Response<Bytes>, Failure> {
        let uri = request.uri();
        self.asked.lock().unwrap().push((uri.to_string(), Instant::now()));
        let upset = self.upsets.lock().unwrap().pop_front();
        match upset.unwrap_or(Upset::None) {
            Upset::Answer(response, body) => return Ok(response.body(body.into()).unwrap()),
            Upset::Hang => std::future::pending().await,
            Upset::None => {}
        }
        let query = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes())
            .into_owned()
            .collect();
        let (sent, hook) =
            (self.sent.lock().unwrap(), uri.path().strip_prefix("/repos/o/r/hooks/7/deliveries"));
        let (response, body) = match (uri.host().unwrap(), uri.path(), hook) {
            _ if request.headers()["authorization"] != "Bearer api token" => error(401),
            ("api.stripe.com", "/v1/events", _) => stripe(&sent, &query),
            ("api.paddle.com", "/events", _) => paddle(&sent, &query),
            ("api.github.com", _, Some(rest)) => github(&sent, rest, &query),
            _ => error(404),
        };
        Ok(response.body(body.into()).unwrap())
    }
}
