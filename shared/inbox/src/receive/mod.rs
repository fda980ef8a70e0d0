//! The endpoint: prove the request, store the event, answer.

mod answer;
mod proof;

use std::{net::IpAddr, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Response};
use pokea_verify::{Variants, Verdict};

use self::answer::Refused;
pub use self::answer::unavailable;
use crate::{Fault, Ledger, Note, Outcome, Pointer, config::Source, keys::KeyCache, record::Stage};

/// The largest body, which in base64 still fits a Lambda event.
pub const MAX_BODY: usize = 3 * 1024 * 1024;

/// Some senders wait only three seconds, and they must hear our 503.
const DEADLINE: Duration = Duration::from_millis(2300);

/// A request as it reached the front door.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// Its method.
    pub method: &'a Method,
    /// Its path from `/webhooks` on.
    pub path: &'a str,
    /// Its raw query, without the `?`.
    pub query: &'a str,
    /// Its headers.
    pub headers: &'a HeaderMap,
    /// Its exact bytes.
    pub body: &'a Bytes,
    /// The caller's address, as the front door saw it.
    pub peer: Option<IpAddr>,
}

/// What is left to do once the sender has its answer. Losing it only makes things late.
#[derive(Debug, Default)]
#[must_use = "pass it to `Receiver::follow_up` after answering"]
pub struct FollowUp {
    pointer: Option<Pointer>,
    orphan: Option<String>,
}

/// A call's place in the configuration.
#[derive(Clone, Copy)]
struct Endpoint<'a> {
    name: &'a str,
    source: &'a Source,
    reference: Option<&'a str>,
}

/// Answers senders.
pub struct Receiver {
    ledger: Ledger,
    keys: Arc<KeyCache>,
}

impl Receiver {
    /// `keys` holds the sources' keys.
    pub fn new(ledger: Ledger, keys: impl Into<Arc<KeyCache>>) -> Self {
        Self { ledger, keys: keys.into() }
    }

    /// Answers within 2.3 s. A success means that the event is stored.
    pub async fn handle(&self, call: Call<'_>) -> (Response<Bytes>, FollowUp) {
        let endpoint = self.endpoint(call.path);
        let result = match endpoint {
            Some(endpoint) => tokio::time::timeout(DEADLINE, self.receive(endpoint, call))
                .await
                .unwrap_or(Err(Refused::unavailable("deadline"))),
            None => Err(Refused::NO_SOURCE),
        };
        result.unwrap_or_else(|refused| (self.refuse(endpoint, refused), FollowUp::default()))
    }

    /// The answer to a request that is known to be over [`MAX_BODY`] before it has been read.
    pub fn too_large(&self, path: &str) -> Response<Bytes> {
        let endpoint = self.endpoint(path);
        self.refuse(endpoint, endpoint.map_or(Refused::NO_SOURCE, |_| Refused::TOO_LARGE))
    }

    /// The answer to a request for which the front door has no room or no time.
    pub fn busy(&self, path: &str) -> Response<Bytes> {
        self.refuse(self.endpoint(path), Refused::unavailable("busy"))
    }

    /// Tells the queue of a stored event. If this fails, the sweeper makes up for it.
    pub async fn follow_up(&self, work: FollowUp) {
        let ports = &self.ledger.ports;
        if let Some(pointer) = work.pointer
            && let Err(error) = ports.queue.send(&[pointer], Duration::ZERO).await
        {
            self.ledger.report("enqueue", &error.into());
        }
        if let Some(name) = work.orphan
            && let Err(error) = ports.objects.delete(&name).await
        {
            self.ledger.report("discard", &error.into());
        }
    }

    fn endpoint<'a>(&'a self, path: &'a str) -> Option<Endpoint<'a>> {
        let mut parts = path.strip_prefix("/webhooks/")?.trim_end_matches('/').split('/');
        let (name, source) = self.ledger.config.sources.get_key_value(parts.next()?)?;
        let reference = parts.next();
        let fits = parts.next().is_none() && (reference.is_none() || source.scheme.callbacks());
        fits.then_some(Endpoint { name, source, reference })
    }

    async fn receive(
        &self,
        endpoint: Endpoint<'_>,
        call: Call<'_>,
    ) -> Result<(Response<Bytes>, FollowUp), Refused> {
        admit(endpoint.source, call)?;
        let (verdict, replaced) = self.prove(endpoint, call).await?;
        let verified = match verdict {
            Verdict::Event(verified) => verified,
            Verdict::Handshake(reply) => {
                self.ledger.note(Note::Greeted { source: endpoint.name });
                return Ok((reply, FollowUp::default()));
            }
        };

        let mut event = self.ledger.draft(endpoint.name, &verified);
        event.reference = endpoint.reference.map(str::to_owned);
        if replaced {
            event.stage = Stage::Superseded;
        }
        let variants = endpoint.source.scheme.variants();
        let intake = self.ledger.accept(event, verified.body(), variants).await;
        let intake = intake.map_err(|fault| self.fault("store", &fault))?;

        let reply = if intake.conflicts && variants == Variants::Refuse {
            self.refuse(Some(endpoint), Refused::CONFLICT)
        } else {
            let mut reply = verified.reply();
            let word = if intake.outcome == Outcome::Accepted { "accepted" } else { "duplicate" };
            reply.headers_mut().insert("pokea-outcome", HeaderValue::from_static(word));
            reply
        };
        Ok((reply, FollowUp { pointer: intake.pointer, orphan: intake.orphan }))
    }

    fn fault(&self, during: &'static str, fault: &Fault) -> Refused {
        self.ledger.report(during, fault);
        Refused::unavailable(during)
    }

    fn refuse(&self, endpoint: Option<Endpoint<'_>>, refused: Refused) -> Response<Bytes> {
        let Refused { status, reason } = refused;
        self.ledger.note(Note::Refused { source: endpoint.map(|e| e.name), status, reason });
        refused.response(endpoint.map(|endpoint| &endpoint.source.scheme))
    }
}

/// What can be refused without a key.
fn admit(source: &Source, call: Call<'_>) -> Result<(), Refused> {
    if !source.scheme.accepts(call.method) {
        return Err(Refused::WRONG_METHOD);
    }
    if !source.allow_ips.is_empty() {
        let peer = call.peer.ok_or(Refused::unavailable("unknown_address"))?.to_canonical();
        if !source.allow_ips.iter().any(|allowed| allowed.contains(&peer)) {
            return Err(Refused::WRONG_ADDRESS);
        }
    }
    if call.body.len() > MAX_BODY {
        return Err(Refused::TOO_LARGE);
    }
    Ok(())
}
