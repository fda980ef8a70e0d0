//! The inbox under test, and what senders bring it.

use std::{fmt::Write, fs, net::SocketAddr, path::Path, sync::Arc};

use anyhow::Result;
use bytes::Bytes;
use jiff::Timestamp;
use pokea_inbox::{Config, Ledger};
use pokea_local::Local;
use pokea_verify::{Outgoing, Scheme};

/// Text, base64 and hex at once, so that every scheme with a shared key takes it.
pub const KEY: &str = "0123456789abcdef0123456789abcdef";
pub const PUBLIC_URL: &str = "https://hooks.example.com/in";
pub const DESTINATION: &str = "app";

/// Writes `pokea.toml` and the keys into a folder, whose `.pokea` then holds the events.
pub async fn project(folder: &Path, destination: SocketAddr) -> Result<Ledger> {
    let text = format!(
        r#"
        environment = "bench"
        sources.payments.scheme = "stripe"
        sources.code.scheme = "github"
        sources.crm = {{ scheme = "hubspot", url = "{PUBLIC_URL}" }}
        destinations.{DESTINATION}.url = "http://{destination}/"
        routes = [
            {{ source = "payments", to = "{DESTINATION}" }},
            {{ source = "code", to = "{DESTINATION}" }},
            {{ source = "crm", to = "{DESTINATION}" }},
        ]
        "#
    );
    let local = Local::open(folder.join(".pokea"))?;
    fs::write(folder.join("pokea.toml"), &text)?;
    local.source_keys().write(format!(r#"{{"payments": "{KEY}", "crm": "{KEY}"}}"#).into()).await?;
    local.destination_keys().write(format!(r#"{{"{DESTINATION}": "whsec_{KEY}"}}"#).into()).await?;
    Ok(Ledger::new(local.ports(Arc::new(())), Arc::new(Config::parse(&text)?)))
}

/// A JSON list of about `size` bytes, with a payload's mix of repeated names and random values.
pub fn lines(size: usize, seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut list = String::from("[null");
    while list.len() < size {
        let (id, amount, units) = (random.u64(..), random.u32(..100_000), random.u8(1..10));
        let _ = write!(
            list,
            r#",{{"id":"li_{id:x}","amount":{amount},"currency":"usd","name":"Order \"{units}\"","tax":{{"rates":[{units}]}}}}"#
        );
    }
    list + "]"
}

/// An event as Stripe lays it out, with its type last.
pub fn payment(number: u64, lines: &str) -> Bytes {
    let head = format!(r#"{{"id":"evt_{number}","object":"event","data":{{"lines":"#);
    [&head, lines, r#"},"pending_webhooks":1,"type":"invoice.paid"}"#].concat().into()
}

/// A batch as HubSpot sends it.
pub fn batch(numbers: impl Iterator<Item = u64>) -> Bytes {
    let item = |number| {
        format!(
            r#"{{"eventId":{number},"subscriptionId":1,"portalId":2,"appId":3,"occurredAt":1798761600000,"subscriptionType":"contact.creation","attemptNumber":0,"objectId":{number}}}"#
        )
    };
    format!("[{}]", numbers.map(item).collect::<Vec<_>>().join(",")).into()
}

/// Signs requests for one source.
pub struct Sender {
    source: &'static str,
    scheme: Scheme,
    key: &'static str,
}

impl Sender {
    pub fn new(source: &'static str, scheme: &str, key: &'static str) -> Self {
        Self { source, scheme: Scheme::builtin(scheme).expect("it is built in"), key }
    }

    /// The request as it goes over the wire.
    pub fn request(&self, body: &Bytes) -> Result<Vec<u8>> {
        let event = Outgoing { id: "", event_type: "", body, url: Some(PUBLIC_URL) };
        let signed = self.scheme.sign(&event, &[self.key.into()], Timestamp::now())?;
        let mut head = format!("POST /webhooks/{} HTTP/1.1\r\nhost: localhost\r\n", self.source);
        for (name, value) in &signed.headers {
            write!(head, "{name}: {}\r\n", value.to_str()?)?;
        }
        write!(head, "content-type: application/json\r\ncontent-length: {}\r\n\r\n", body.len())?;
        Ok([head.as_bytes(), body].concat())
    }
}
