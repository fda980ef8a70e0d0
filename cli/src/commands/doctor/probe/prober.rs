//! Sends one run's events through the gateway, and follows them in the table.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use base64::{Engine, engine::general_purpose::STANDARD};
use http::{
    StatusCode,
    header::{CONTENT_ENCODING, CONTENT_TYPE},
};
use jiff::Timestamp;
use pokea_aws::probe::{self, Probes, Report, Run};
use pokea_inbox::{
    ports::{Host, System},
    record::{Delivery, DeliveryState, event_key},
};
use pokea_verify::{Outgoing, Scheme};
use reqwest::Client;
use secrecy::SecretString;
use url::Url;

use super::bodies::Body;
use crate::{
    error::problem,
    http::{client_for, unreachable},
    sender::new_id,
    target::Stack,
};

/// A request that gets a 5xx is sent again, as a sender would send it.
const TRIES: usize = 3;
const POLL: Duration = Duration::from_millis(250);

/// An event that has yet to be sent.
pub struct Event {
    pub id: String,
    pub body: Body,
    pub key: SecretString,
    /// Asks the receiver to stay busy for a while after it has answered.
    pub is_held: bool,
}

/// The gateway's answer to one request.
pub struct Answer {
    pub status: StatusCode,
    pub is_duplicate: bool,
    /// `None` if the answer came from the gateway, and not from the receiver.
    pub report: Option<Report>,
    pub time: Duration,
}

pub struct Prober {
    pub run: Run,
    key: SecretString,
    client: Client,
    url: Url,
}

impl Prober {
    pub async fn start(stack: &Stack) -> Result<Self> {
        let probes = Probes {
            sdk: stack.sdk.clone(),
            table: stack.output("Table")?.to_owned(),
            bucket: stack.output("Bucket")?.to_owned(),
            queue_url: stack.output("QueueUrl")?.to_owned(),
        };
        let endpoint = Url::parse(&format!("{}{}", stack.output("Endpoint")?, probe::PATH))?;
        let (client, key) = (client_for(&endpoint)?, random_key());
        let run = probes.start(&key).await?;
        Ok(Self { url: endpoint.join(&run.id)?, run, key, client })
    }

    pub fn event(&self, label: &str, body: Body) -> Event {
        let id = format!("{label}-{}-{}", new_id("probe"), probe::fingerprint(&body.bytes));
        Event { id, body, key: self.key.clone(), is_held: false }
    }

    pub async fn send(&self, event: &Event) -> Result<Answer> {
        for _ in 1..TRIES {
            let answer = self.send_once(event).await?;
            if !answer.status.is_server_error() {
                return Ok(answer);
            }
            tokio::time::sleep(POLL).await;
        }
        self.send_once(event).await
    }

    /// [`Self::send`], for an event that must get 200.
    pub async fn send_valid(&self, event: &Event) -> Result<Answer> {
        let answer = self.send(event).await?;
        let help = match answer.status.as_u16() {
            200 => return Ok(answer),
            400 | 401 => "the gateway changed the body, so its signature fails; try FrontDoor=rest",
            404 => "deploy this version of Pokea, and check that the domain leads to this stack",
            _ if answer.report.is_some() => {
                "read the `ProbeFault` lines in the receive function's log"
            }
            _ => "read the gateway's log and the receive function's, and check any web ACL",
        };
        bail!(problem(format!("was answered {}", answer.status), help))
    }

    async fn send_once(&self, Event { id, body, key, is_held }: &Event) -> Result<Answer> {
        let scheme = Scheme::builtin("standard-webhooks").context("it is built in")?;
        let outgoing = Outgoing { id, event_type: "", body: &body.bytes, url: None };
        let signed = scheme.sign(&outgoing, std::slice::from_ref(key), Timestamp::now())?;
        let mut request = self.client.post(self.url.clone()).headers(signed.headers);
        for (name, value) in [
            (CONTENT_TYPE.as_str(), body.content_type),
            (CONTENT_ENCODING.as_str(), body.encoding),
            (probe::HOLD_HEADER, is_held.then_some("1")),
        ] {
            if let Some(value) = value {
                request = request.header(name, value);
            }
        }
        let start = Instant::now();
        let reply = request.body(body.bytes.clone()).send().await.map_err(|error| {
            unreachable(&self.url, error, "check that this machine can reach the stack's Endpoint")
        })?;
        let header = |name| reply.headers().get(name).map(|value| value.as_bytes());
        Ok(Answer {
            status: reply.status(),
            is_duplicate: header("pokea-outcome") == Some(b"duplicate"),
            report: header(probe::REPORT_HEADER).and_then(|json| serde_json::from_slice(json).ok()),
            time: start.elapsed(),
        })
    }

    pub async fn is_stored(&self, event: &Event) -> Result<bool> {
        Ok(self.delivery(event).await?.is_some())
    }

    /// Waits until the event is delivered, and returns how many attempts that took.
    pub async fn attempts_until_done(&self, event: &Event, deadline: Instant) -> Result<u32> {
        const WORKER: &str = "check the findings above, and read the worker's log";
        loop {
            let Some(delivery) = self.delivery(event).await? else {
                bail!(problem(
                    "was answered 200, and is not stored",
                    "check that the Endpoint leads to this stack"
                ));
            };
            match delivery {
                Some(it) if it.state == DeliveryState::Done => return Ok(it.attempts),
                Some(it) if it.state == DeliveryState::Dead => {
                    bail!(problem("was stored, and did not reach the destination whole", WORKER))
                }
                _ if Instant::now() < deadline => tokio::time::sleep(POLL).await,
                Some(it) if it.attempts > 0 => {
                    bail!(problem("was attempted, and not finished in time", WORKER))
                }
                _ => bail!(problem("was stored, and no worker took it in time", WORKER)),
            }
        }
    }

    /// `None` if the event is not stored, and `Some(None)` until a worker has planned it.
    async fn delivery(&self, event: &Event) -> Result<Option<Option<Delivery>>> {
        let ledger = &self.run.ledger;
        let loaded =
            ledger.load(&event_key(&ledger.config.environment, probe::SOURCE, &event.id)).await?;
        Ok(loaded.map(|loaded| loaded.event().deliveries.get(probe::DESTINATION).cloned()))
    }
}

pub fn random_key() -> SecretString {
    let bytes: Vec<_> = (0..4).flat_map(|_| System.random().to_le_bytes()).collect();
    format!("whsec_{}", STANDARD.encode(bytes)).into()
}
