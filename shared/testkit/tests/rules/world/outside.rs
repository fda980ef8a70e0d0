//! The destinations and the senders' APIs, which remember what they were sent.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use pokea_delivery::{
    Failure,
    transport::{Http, Message, Services},
};
use serde_json::Value;
use tokio::time::Instant;

#[derive(Clone)]
pub struct Seen {
    pub url: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub at: Instant,
}

impl Seen {
    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

/// How a host answers.
#[derive(Clone, Default)]
pub struct Answer {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: String,
    delay: Duration,
}

impl Answer {
    pub fn status(status: u16) -> Self {
        Self { status, ..Self::default() }
    }

    pub fn text(body: impl ToString) -> Self {
        Self { body: body.to_string(), ..Self::status(200) }
    }

    pub fn with_status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }
}

/// A host `NAME.example.com` answers 200 until it is told otherwise.
#[derive(Default)]
pub struct Outside {
    answers: Mutex<HashMap<String, Answer>>,
    exceptions: Mutex<Vec<(String, &'static str, Answer)>>,
    seen: Mutex<Vec<(String, Seen)>>,
}

impl Outside {
    pub fn new() -> Arc<Self> {
        Arc::default()
    }

    pub fn answer(&self, host: &str, answer: Answer) {
        self.answers.lock().unwrap().insert(host.to_owned(), answer);
    }

    /// Answers otherwise for the events whose id starts so.
    pub fn answer_if(&self, host: &str, id: &'static str, answer: Answer) {
        self.exceptions.lock().unwrap().push((host.to_owned(), id, answer));
    }

    pub fn seen(&self, host: &str) -> Vec<Seen> {
        let seen = self.seen.lock().unwrap();
        seen.iter().filter(|(name, _)| name == host).map(|(_, seen)| seen.clone()).collect()
    }

    /// One header of each request to the host.
    pub fn all(&self, host: &str, header: &str) -> Vec<String> {
        self.seen(host).iter().map(|seen| seen.header(header).to_owned()).collect()
    }

    async fn take(&self, host: &str, url: String, headers: HeaderMap, body: Bytes) -> Answer {
        let id = headers.get("pokea-event-id").map_or("", |id| id.to_str().unwrap());
        let exceptions = self.exceptions.lock().unwrap().clone();
        let exception = exceptions.into_iter().find(|it| it.0 == host && id.starts_with(it.1));
        let seen = Seen { url, headers, body, at: Instant::now() };
        self.seen.lock().unwrap().push((host.to_owned(), seen));
        let answer = self.answers.lock().unwrap().get(host).cloned().unwrap_or(Answer::status(200));
        let answer = exception.map_or(answer, |it| it.2);
        tokio::time::sleep(answer.delay).await;
        answer
    }
}

#[async_trait]
impl Http for Outside {
    async fn send(
        &self,
        request: Request<Bytes>,
        limit: usize,
    ) -> Result<Response<Bytes>, Failure> {
        let (parts, body) = request.into_parts();
        let host = parts.uri.host().unwrap().strip_suffix(".example.com").unwrap();
        let answer = self.take(host, parts.uri.to_string(), parts.headers, body).await;
        if limit > 0 && answer.body.len() > limit {
            return Err(Failure::new("too_large"));
        }
        let response = Response::builder().status(answer.status);
        let response =
            answer.headers.iter().fold(response, |it, (name, value)| it.header(*name, value));
        Ok(response.body(answer.body.into()).unwrap())
    }
}

/// A service goes by the last part of its ARN.
#[async_trait]
impl Services for Outside {
    fn bucket(&self) -> &str {
        "bodies"
    }

    async fn publish(&self, message: Message<'_>) -> Result<(), Failure> {
        let name = message.arn.rsplit([':', '/']).next().unwrap();
        let answer =
            self.take(name, message.arn.into(), HeaderMap::new(), message.json.into()).await;
        if answer.status == 200 { Ok(()) } else { Err(Failure::new("ThrottlingException")) }
    }
}
