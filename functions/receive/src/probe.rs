//! Hands the requests of `pokea doctor --probe` to their run's own receiver.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
};

use bytes::Bytes;
use http::{HeaderValue, Response};
use pokea_aws::probe::{self, Probes, Report, Run};
use pokea_inbox::{Call, FollowUp, Receiver, keys::KeyCache, ports::Unavailable};

pub struct ProbeEndpoint {
    probes: Probes,
    /// The stack's keys. A run has its own key, but its probes should fail if these cannot be read.
    source_keys: Arc<KeyCache>,
    is_cold: AtomicBool,
    pending: Mutex<Option<Pending>>,
}

/// The work that is put off until the last probe has its answer.
struct Pending {
    receiver: Receiver,
    work: FollowUp,
    is_held: bool,
}

impl ProbeEndpoint {
    pub fn new(probes: Probes, source_keys: Arc<KeyCache>) -> Self {
        Self { probes, source_keys, is_cold: true.into(), pending: Mutex::default() }
    }

    /// Must be called for every request, to know which is the first after a cold start. Returns
    /// `None` unless the request belongs to a probe run that is under way.
    pub async fn answer(&self, call: Call<'_>) -> Option<Response<Bytes>> {
        let is_cold = self.is_cold.swap(false, Ordering::Relaxed);
        let run = match self.find(call.path.strip_prefix(probe::PATH)?).await {
            Ok(run) => run?,
            Err(error) => {
                probe::log_fault("setup", &error.to_string());
                return Some(pokea_inbox::unavailable());
            }
        };
        let receiver = Receiver::new(run.ledger.clone(), run.keys.clone());
        let path = format!("/webhooks/{}", probe::SOURCE);
        let (mut response, work) = receiver.handle(Call { path: &path, ..call }).await;

        let report = serde_json::json!(Report { is_cold, writes: run.writes() }).to_string();
        let report = HeaderValue::try_from(report).expect("the report is only numbers");
        response.headers_mut().insert(probe::REPORT_HEADER, report);
        let is_held =
            response.status().is_success() && call.headers.contains_key(probe::HOLD_HEADER);
        self.swap(Some(Pending { receiver, work, is_held }));
        Some(response)
    }

    pub async fn follow_up(&self) {
        let Some(Pending { receiver, work, is_held }) = self.swap(None) else { return };
        if is_held {
            tokio::time::sleep(probe::HOLD).await;
        }
        receiver.follow_up(work).await;
    }

    async fn find(&self, id: &str) -> Result<Option<Run>, Unavailable> {
        let Some(run) = self.probes.find(id).await? else { return Ok(None) };
        self.source_keys.current().await?;
        Ok(Some(run))
    }

    fn swap(&self, pending: Option<Pending>) -> Option<Pending> {
        std::mem::replace(&mut self.pending.lock().expect("a swap cannot panic"), pending)
    }
}
