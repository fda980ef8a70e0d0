//! The endpoint: prove the request, store the event, answer.

mod answer;
mod callback;
mod duty;
mod proof;
mod public;
mod refused;
mod secret_url;

use std::{net::IpAddr, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Response};
use jiff::Timestamp;
use pokea_verify::{LocalKey, Variants, Verdict, Verified};

use self::{answer::Refused, public::LocalTrust};
pub use self::{answer::unavailable, refused::Recovery};
use crate::{
    Fault, Ledger, Outcome, Telemetry,
    activity::{NO_SOURCE, Recorder},
    config::Source,
    ingest::{self, Proven},
    keys::{KeyCache, published::PublishedKeys},
    ports::KeyServers,
    quarantine::RefusedRequest,
};

/// The largest body, which in base64 still fits a Lambda event.
pub const MAX_BODY: usize = 3 * 1024 * 1024;

/// Some senders wait only three seconds, and they must hear our 503.
const DEADLINE: Duration = Duration::from_millis(2300);

/// A request as it reached the front end.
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
    /// The caller's address, as the front end saw it.
    pub peer: Option<IpAddr>,
}

/// What is left to do once the sender has its answer.
#[derive(Default)]
#[must_use = "pass it to `Receiver::follow_up` after answering"]
pub struct FollowUp {
    stored: ingest::FollowUp,
    /// A request for the quarantine of this source.
    refused: Option<Box<(String, RefusedRequest)>>,
}

/// A request that has passed every check.
enum Judged {
    Event(Box<(Proven, Verified)>),
    Handshake(Response<Bytes>),
}

/// The source, and any callback, that a request's path names.
#[derive(Clone, Copy)]
struct Endpoint<'a> {
    name: &'a str,
    source: &'a Source,
    reference: Option<&'a str>,
    /// The time against which a signed time is judged.
    arrived: Timestamp,
}

/// Answers senders.
pub struct Receiver {
    ledger: Ledger,
    keys: Arc<KeyCache>,
    published: PublishedKeys,
    local: Option<LocalTrust>,
    recorder: Recorder,
    callback_lookups: callback::Lookups,
    full_quarantines: refused::FullQuarantines,
}

impl Receiver {
    /// `keys` holds the sources' keys.
    pub fn new(ledger: Ledger, keys: impl Into<Arc<KeyCache>>) -> Self {
        let keys = keys.into();
        Self {
            published: PublishedKeys::new(ledger.clone(), keys.clone()),
            ledger,
            keys,
            local: None,
            recorder: Recorder::default(),
            callback_lookups: Default::default(),
            full_quarantines: Default::default(),
        }
    }

    /// Lets the receiver fetch senders' published keys, and confirm their subscriptions.
    pub fn with_key_servers(mut self, servers: Arc<dyn KeyServers>) -> Self {
        self.published.servers = servers;
        self
    }

    /// Also accepts what this key signs, in place of any sender that has a private key. This is for
    /// local development only, never for a deployed stack.
    pub fn trusting(self, key: LocalKey) -> Self {
        Self { local: Some(LocalTrust::new(key, &self.ledger.config)), ..self }
    }

    /// Answers within 2.3 s. A success means that the event is stored.
    pub async fn handle(&self, call: Call<'_>) -> (Response<Bytes>, FollowUp) {
        let endpoint = self.endpoint(call.path, self.ledger.timestamp());
        let result = match endpoint {
            Some(endpoint) => tokio::time::timeout(DEADLINE, self.receive(endpoint, call))
                .await
                .unwrap_or(Err(Refused::unavailable("deadline"))),
            None => {
                self.recorder.unknown_path(call.path, &self.ledger.config);
                Err(Refused::NO_SOURCE)
            }
        };
        result.unwrap_or_else(|refused| {
            let keeps =
                endpoint.filter(|it| it.source.quarantine.is_some() && refused.may_be_mended());
            let kept = keeps.map(|it| {
                Box::new((it.name.to_owned(), RefusedRequest::new(call, it.arrived.into())))
            });
            (self.refuse(endpoint, refused), FollowUp { refused: kept, ..FollowUp::default() })
        })
    }

    /// The answer to a request that is known to be over [`MAX_BODY`] before it has been read.
    pub fn too_large(&self, path: &str) -> Response<Bytes> {
        let endpoint = self.endpoint(path, self.ledger.timestamp());
        self.refuse(endpoint, endpoint.map_or(Refused::NO_SOURCE, |_| Refused::TOO_LARGE))
    }

    /// The answer to a request for which the front end has no memory or no time.
    pub fn busy(&self, path: &str) -> Response<Bytes> {
        self.refuse(self.endpoint(path, self.ledger.timestamp()), Refused::unavailable("busy"))
    }

    /// Tells the queue of a stored event. If this fails, the sweeper makes up for it. Then
    /// quarantines a refused request, records the sources' activity if that is due, and waits for
    /// any fetch of a key that was still running when its sender was answered.
    pub async fn follow_up(&self, work: FollowUp) {
        work.stored.run(&self.ledger).await;
        if let Some((source, request)) = work.refused.as_deref() {
            self.quarantine(source, request).await;
        }
        self.recorder.write(&self.ledger).await;
        self.published.finish().await;
    }

    fn endpoint<'a>(&'a self, path: &'a str, arrived: Timestamp) -> Option<Endpoint<'a>> {
        let mut parts = path.strip_prefix("/webhooks/")?.trim_end_matches('/').split('/');
        let (name, source) = self.ledger.config.sources.get_key_value(parts.next()?)?;
        let reference = parts.next().filter(|_| !source.scheme.has_secret_path());
        let fits = parts.next().is_none() && (reference.is_none() || source.scheme.callbacks());
        fits.then_some(Endpoint { name, source, reference, arrived })
    }

    async fn receive(
        &self,
        endpoint: Endpoint<'_>,
        call: Call<'_>,
    ) -> Result<(Response<Bytes>, FollowUp), Refused> {
        let (proven, verified) = match self.judge(endpoint, call).await? {
            Judged::Event(event) => *event,
            Judged::Handshake(mut reply) => {
                if let Some(duty) = reply.extensions_mut().remove() {
                    self.fulfil(endpoint.name, duty).await?;
                }
                self.ledger.emit(Telemetry::Handshake { source: endpoint.name });
                return Ok((reply, FollowUp::default()));
            }
        };
        let variants = endpoint.source.scheme.variants();
        let stored = ingest::store(&self.ledger, proven).await;
        let stored = stored.map_err(|fault| self.fault("store", &fault))?;

        let reply = if stored.conflicts && variants == Variants::Refuse {
            self.refuse(Some(endpoint), Refused::CONFLICT)
        } else {
            let mut reply = verified.reply();
            let word = if stored.outcome == Outcome::Accepted { "accepted" } else { "duplicate" };
            reply.headers_mut().insert("pokea-outcome", HeaderValue::from_static(word));
            if stored.outcome == Outcome::Variant {
                reply.headers_mut().insert("pokea-variant", HeaderValue::from_static("held"));
            }
            reply
        };
        Ok((reply, FollowUp { stored: stored.follow_up, refused: None }))
    }

    /// Makes every check of a request, and stores nothing.
    async fn judge(&self, endpoint: Endpoint<'_>, call: Call<'_>) -> Result<Judged, Refused> {
        admit(endpoint.source, call)?;
        let called = endpoint.as_called(call.path);
        let endpoint = Endpoint { source: called.as_ref().unwrap_or(endpoint.source), ..endpoint };
        self.check_url(endpoint, call).await?;
        let headers = endpoint.source.scheme.without_url_secret(&endpoint.request(call));
        let call = Call { headers: &headers, ..call };
        let (verified, replaced) = match self.prove(endpoint, call).await? {
            (Verdict::Event(verified), replaced) => (verified, replaced),
            (Verdict::Handshake(reply), _) => return Ok(Judged::Handshake(reply)),
        };
        let source = (endpoint.name, endpoint.source);
        let mut proven = Proven::request(&self.ledger, source, &verified, call.headers);
        if let Some(reference) = endpoint.reference {
            proven = proven.through_callback(reference, replaced);
        }
        Ok(Judged::Event(Box::new((proven, verified))))
    }

    fn fault(&self, during: &'static str, fault: &Fault) -> Refused {
        self.ledger.report(during, fault);
        Refused::unavailable(during)
    }

    fn refuse(&self, endpoint: Option<Endpoint<'_>>, refused: Refused) -> Response<Bytes> {
        let Refused { status, reason } = refused;
        self.ledger.emit(Telemetry::Refused { source: endpoint.map(|e| e.name), status, reason });
        let source = endpoint.map_or(NO_SOURCE, |endpoint| endpoint.name);
        self.recorder.refused(source, status, reason, self.ledger.now());
        refused.response(endpoint.map(|endpoint| &endpoint.source.scheme))
    }
}

/// Makes the checks that need no key.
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
