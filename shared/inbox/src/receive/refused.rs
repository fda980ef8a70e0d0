//! Puts refused requests into their source's quarantine, and judges them again.

use std::{collections::BTreeMap, time::Duration};

use serde::Serialize;
use tokio::sync::Mutex;

use super::{
    Call, Judged, Receiver,
    answer::Refused,
    proof::{EXPECTING_KEY, NO_KEY},
};
use crate::{
    Fault, Outcome, Telemetry, Time,
    activity::Activity,
    ingest,
    keys::SEALING,
    ports::Unavailable,
    quarantine::{Opened, Quarantine, RefusedRequest, SETTLED},
};

/// After finding a quarantine full, a process skips it for this long, so that a flood of requests
/// causes no reads.
const FULL_FOR: Duration = Duration::from_secs(5);

/// When each source's quarantine was last found full. The lock also keeps one process's requests
/// from racing each other for the record.
pub(super) type FullQuarantines = Mutex<BTreeMap<String, Time>>;

/// What came of judging a quarantine again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Recovery {
    /// Requests that have become new events.
    pub recovered: usize,
    /// Requests that now verify, and whose events were already known.
    pub duplicates: usize,
    /// Requests that are still refused, and stay in the quarantine.
    pub still_refused: usize,
    /// Requests that stay in the quarantine because no sealing key in the vault opens them.
    pub sealed: usize,
    /// Requests that were refused since the last recovery, and that the quarantine could not keep.
    pub not_kept: u64,
}

impl Refused {
    /// Whether other keys or settings could turn this refusal into an event.
    pub(super) fn may_be_mended(self) -> bool {
        let lacks_a_key =
            [EXPECTING_KEY, "key_unavailable", NO_KEY, "no_url_secret", "unusable_key"]
                .contains(&self.reason);
        lacks_a_key || (self.status == 401 && self.reason != Self::WRONG_ADDRESS.reason)
    }
}

impl RefusedRequest {
    pub(super) fn new(call: Call<'_>, arrived: Time) -> Self {
        Self {
            method: call.method.clone(),
            path: call.path.to_owned(),
            query: call.query.to_owned(),
            headers: call.headers.clone(),
            body: call.body.clone(),
            peer: call.peer,
            arrived,
        }
    }

    fn call(&self) -> Call<'_> {
        let Self { method, path, query, headers, body, peer, .. } = self;
        Call { method, path, query, headers, body, peer: *peer }
    }
}

impl Receiver {
    pub(super) async fn quarantine(&self, source: &str, request: &RefusedRequest) {
        let kept = self.try_quarantine(source, request).await;
        if !kept.inspect_err(|fault| self.ledger.report("quarantine", fault)).unwrap_or(false) {
            self.recorder.not_kept(source);
        }
    }

    async fn try_quarantine(&self, source: &str, request: &RefusedRequest) -> Result<bool, Fault> {
        let mut full = self.full_quarantines.lock().await;
        if full.get(source).is_some_and(|at| self.ledger.now().is_within(FULL_FOR, *at)) {
            return Ok(false);
        }
        let keys = self.keys.current().await?.live(SEALING, self.ledger.timestamp());
        let Some(key) = keys.first() else {
            full.insert(source.to_owned(), self.ledger.now());
            return Err(
                Unavailable::new("the quarantine", format!("there is no {SEALING} key")).into()
            );
        };
        let is_kept = Quarantine::of(&self.ledger, source).keep(request, key).await?;
        if is_kept {
            self.ledger.emit(Telemetry::Quarantined { source });
        } else {
            full.insert(source.to_owned(), self.ledger.now());
        }
        Ok(is_kept)
    }

    /// Judges each request in a source's quarantine with today's keys, as of its arrival, and stores
    /// the requests that now verify. It is safe to interrupt and run again.
    pub async fn recover(&self, source: &str) -> Result<Recovery, Fault> {
        let (quarantine, ring) = (Quarantine::of(&self.ledger, source), self.keys.fresh().await?);
        let (mut recovery, mut firsts) = (Recovery::default(), BTreeMap::new());
        for entry in quarantine.entries().await? {
            match quarantine.open(&entry, &ring).await? {
                Opened::Request(request) => match self
                    .judge_again(&request, entry.id(), &mut firsts)
                    .await?
                {
                    Some(outcome) => {
                        let is_new = outcome != Outcome::Duplicate;
                        *if is_new { &mut recovery.recovered } else { &mut recovery.duplicates } +=
                            1;
                        quarantine.remove(&[entry]).await?;
                    }
                    None => recovery.still_refused += 1,
                },
                Opened::Sealed => recovery.sealed += 1,
                Opened::Missing if self.ledger.now().since(entry.arrived) < SETTLED => {}
                Opened::Missing => quarantine.remove(&[entry]).await?,
            }
        }
        self.recorder.write(&self.ledger).await;
        let forget = |activity: &mut Activity| std::mem::take(&mut activity.not_kept);
        recovery.not_kept = self.ledger.change_activity(source, forget).await?;
        Ok(recovery)
    }

    /// `None` if the request is still refused, or is a handshake that nobody waits for any more.
    /// `firsts` maps each content hash to the first entry that had it in this recovery.
    async fn judge_again(
        &self,
        request: &RefusedRequest,
        id: u64,
        firsts: &mut BTreeMap<[u8; 32], u64>,
    ) -> Result<Option<Outcome>, Fault> {
        let call = request.call();
        let Some(endpoint) = self.endpoint(call.path, request.arrived.into()) else {
            return Ok(None);
        };
        match self.judge(endpoint, call).await {
            Ok(Judged::Event(event)) => {
                // Where the sender gives no id, a request with equal content is most likely a
                // retry.
                let id = *firsts.entry(event.1.content_hash()).or_insert(id);
                let stored = ingest::store(&self.ledger, event.0.recovered(id)).await?;
                stored.follow_up.run(&self.ledger).await;
                Ok(Some(stored.outcome))
            }
            Err(Refused { reason: service @ ("store" | "secrets"), .. }) => {
                Err(Unavailable::new(service, "it did not answer").into())
            }
            Ok(Judged::Handshake(_)) | Err(_) => Ok(None),
        }
    }
}
