//! The user's side: four HTTP services, Alkax's state API and a handler that counts.

use std::{future::pending, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, Response};
use jiff::Timestamp;
use pokea_delivery::{Context, Failure, Handler, Incoming, transport::Http};
use pokea_inbox::Time;
use tokio::time::sleep;

use super::{base64, event_list, keys::key, mac};
use crate::{Invariant, audit::Arrival, process::Process, world::World};

pub const HTTP: [&str; 4] = ["app", "archive", "digest", "refunds"];
/// While this is down, every destination takes requests and never answers.
const ANSWERS: &str = "answers";

/// Takes a destination down for a part of the fault period, or stalls them all.
pub async fn go_down(world: Arc<World>, within: Duration) {
    sleep(world.seconds(0..within.as_secs() / 2)).await;
    if world.strikes("fault: destination outage", 2) {
        world.take_down(
            world.pick(&["app", "app", "archive", "digest", "refunds", ANSWERS, ANSWERS]),
            world.seconds(10..200),
        );
    }
}

#[async_trait]
impl Http for Process {
    async fn send(&self, request: Request<Bytes>, _: usize) -> Result<Response<Bytes>, Failure> {
        let request = self.saboteur.send(request);
        let (world, path) = (&self.world, request.uri().path());
        let unreachable = |_| Failure::new("connect");
        if let Some(name) = path.strip_prefix("/returns/").map(str::to_owned) {
            return self
                .call("alkax", move |world| state_of(world, &name))
                .await
                .map_err(unreachable);
        }
        if path == "/events" {
            let query = request.uri().query().unwrap_or_default().to_owned();
            return self
                .call("paddle", move |world| event_list::page(world, &query))
                .await
                .map_err(unreachable);
        }
        let to = HTTP.into_iter().find(|name| path[1..] == **name).expect("a configured URL");
        let arrival = Arrival::of(world, to, &request);
        let _under_way = world.begin_attempt(self.actor, &arrival);
        let generation = signed_by(world, to, &request);
        world.require(Invariant::NothingForged, generation.is_some(), "a delivery is not signed");

        let response = self.call(to, move |world| answer(world, &arrival, generation)).await;
        if world.is_down(ANSWERS) || world.strikes("fault: destination hangs", 20) {
            pending::<()>().await;
        }
        sleep(world.millis(0..world.pick(&[50, 50, 1500]))).await;
        response.map_err(unreachable)
    }
}

/// The newest generation of the destination's key that has signed the request.
fn signed_by(world: &World, to: &str, request: &Request<Bytes>) -> Option<u32> {
    let header = |name| request.headers()[name].as_bytes();
    let message = [header("webhook-id"), b".", header("webhook-timestamp"), b".", request.body()];
    (1..=world.keys.in_use().end() + 1).rev().find(|generation| {
        let expected = format!("v1,{}", base64(mac(key(to, *generation).as_bytes(), &message)));
        header("webhook-signature").split(|byte| *byte == b' ').any(|it| it == expected.as_bytes())
    })
}

fn answer(world: &World, arrival: &Arrival, generation: Option<u32>) -> Response<Bytes> {
    let response = Response::builder();
    let response = if generation < Some(*world.keys.in_use().start()) && world.has_faults() {
        response.status(401)
    } else if world.strikes("fault: destination refuses", 6) {
        response
            .status(world.pick(&[429, 500, 302]))
            .header("retry-after", world.pick(&[0, 0, 3, 100]))
    } else {
        world.audit().taken(arrival);
        response
    };
    response.body(Bytes::new()).expect("a valid response")
}

fn state_of(world: &World, name: &str) -> Response<Bytes> {
    let approved = world.audit().authorised[name] <= world.now();
    Response::new(
        if approved { r#"{"status":"approved"}"# } else { r#"{"status":"received"}"# }.into(),
    )
}

/// Has no safeguards of its own, so its records show any repeat, lost update or wrong order.
pub struct Tally;

impl Tally {
    pub const TOTAL: &str = "total";

    pub fn count_of(id: &str, mark: impl std::fmt::Display) -> String {
        format!("count:{id}:{mark}")
    }

    /// The one record that an erasure of the event must remove.
    pub fn note_on(id: &str, mark: impl std::fmt::Display) -> String {
        format!("note:{id}:{mark}")
    }

    pub fn versions_of(entity: &str) -> String {
        format!("versions:{entity}")
    }
}

#[async_trait]
impl Handler for Tally {
    async fn handle(&self, event: &Incoming<'_>, cx: &mut Context<'_>) -> Result<(), Failure> {
        let body: serde_json::Value = event.json()?;
        for name in [&Self::count_of(event.id, &body["mark"]), Self::TOTAL] {
            let count: usize = cx.get(name).await?.unwrap_or(0);
            cx.put_shared(name, &(count + 1)).await?;
        }
        cx.put(&Self::note_on(event.id, &body["mark"]), &true).await?;
        let Some(entity) = body["verificationId"].as_str() else { return Ok(()) };
        let changed_at = body["changedAt"].as_str().and_then(|text| text.parse::<Timestamp>().ok());
        let name = Self::versions_of(entity);
        let mut versions: Vec<Time> = cx.get(&name).await?.unwrap_or_default();
        versions.extend(changed_at.map(Time::from));
        cx.put_shared(&name, &versions).await
    }
}
