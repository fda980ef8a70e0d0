//! Answers each invocation, and does the rest of its work after the sender has the answer.

use std::{
    cell::Cell,
    convert::Infallible,
    mem,
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use futures_util::FutureExt;
use http::Response;
use lambda_http::{Adapter, Body, Request, RequestExt, Service};
use lambda_runtime::{Context, Error, LambdaEvent, LambdaInvocation, Runtime, service_fn};
use pokea_inbox::{Call, FollowUp, Receiver, Telemetry, ports::Observer};
use serde::Serialize;
use serde_json::{Value, json};
use tower::ServiceBuilder;

use crate::{gateway, probe::ProbeEndpoint};

/// The receiver behind the Lambda runtime, which gives it one invocation at a time.
pub struct FrontEnd {
    /// `None` if the function could not be set up.
    receiver: Option<Receiver>,
    probes: Option<ProbeEndpoint>,
    observer: Arc<dyn Observer>,
    follow_up: Mutex<FollowUp>,
}

/// The function's response to the gateway.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Answer<T> {
    /// In the format of the gateway that asked.
    Tailored(T),
    /// In a form that every gateway takes.
    Plain(Value),
}

impl FrontEnd {
    pub fn new(receiver: Option<Receiver>, observer: Arc<dyn Observer>) -> Self {
        Self { receiver, probes: None, observer, follow_up: Mutex::default() }
    }

    pub fn with_probes(self, probes: Option<ProbeEndpoint>) -> Self {
        Self { probes, ..self }
    }

    /// Runs until Lambda ends the process.
    pub async fn serve(&self) -> Result<(), Error> {
        // The event bypasses the runtime's parser, which would turn an invalid byte into a function
        // error.
        let event = Cell::new(Bytes::new());
        let handler = service_fn(async |LambdaEvent { payload: (), context }| {
            Ok::<_, Infallible>(self.answer(&event.take(), context).await)
        });
        // The layer's `then` runs after the response is posted, and before Lambda freezes the
        // process.
        let layer = ServiceBuilder::new()
            .map_request(|mut invocation: LambdaInvocation| {
                event.set(mem::replace(&mut invocation.body, Bytes::from_static(b"null")));
                invocation
            })
            .then(async |posted: Result<(), Error>| {
                self.follow_up().await;
                posted
            });
        Runtime::new(handler).layer(layer).run().await
    }

    /// Whatever the event and whatever goes wrong, there is an answer: at worst 503.
    pub async fn answer(&self, event: &[u8], context: Context) -> Answer<impl Serialize + use<>> {
        let answer = async {
            let receiver = self.receiver.as_ref().ok_or("setup")?;
            let request = gateway::read(event).ok_or("unreadable_event")?;
            let mut adapter = Adapter::from(service_fn(|request| self.receive(receiver, request)));
            let Ok(response) = adapter.call(LambdaEvent::new(request, context)).await;
            Ok(response)
        };
        match AssertUnwindSafe(answer).catch_unwind().await.unwrap_or(Err("panic")) {
            Ok(response) => Answer::Tailored(response),
            Err(reason) => Answer::Plain(self.unavailable(reason)),
        }
    }

    /// Does the work that was put off until the sender had its answer.
    pub async fn follow_up(&self) {
        let work = self.swap(FollowUp::default());
        if let Some(receiver) = &self.receiver {
            // The panic hook logs a panic, and the sweeper queues the event later.
            let _ = AssertUnwindSafe(receiver.follow_up(work)).catch_unwind().await;
        }
        if let Some(probes) = &self.probes {
            let _ = AssertUnwindSafe(probes.follow_up()).catch_unwind().await;
        }
    }

    async fn receive(
        &self,
        receiver: &Receiver,
        request: Request,
    ) -> Result<Response<Body>, Infallible> {
        let (parts, body) = request.into_parts();
        let call = Call {
            method: &parts.method,
            path: parts.raw_http_path(),
            query: &gateway::query(&parts),
            headers: &parts.headers,
            body: &gateway::bytes(body),
            peer: gateway::peer(&parts),
        };
        if let Some(probes) = &self.probes
            && let Some(response) = probes.answer(call).await
        {
            return Ok(response.map(|body| Vec::from(body).into()));
        }
        let (response, work) = receiver.handle(call).await;
        drop(self.swap(work));
        Ok(response.map(|body| Vec::from(body).into()))
    }

    fn swap(&self, work: FollowUp) -> FollowUp {
        mem::replace(&mut self.follow_up.lock().expect("a swap cannot panic"), work)
    }

    fn unavailable(&self, reason: &'static str) -> Value {
        let (parts, _) = pokea_inbox::unavailable().into_parts();
        let status = parts.status.as_u16();
        self.observer.observe(Telemetry::Refused { source: None, status, reason });
        let headers =
            parts.headers.iter().map(|(name, value)| (name.as_str(), value.to_str().ok()));
        json!({ "statusCode": status, "headers": headers.collect::<Value>(), "body": "" })
    }
}
