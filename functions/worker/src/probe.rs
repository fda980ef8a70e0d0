//! Delivers the events of `pokea doctor --probe`, to a destination inside this process.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use pokea_aws::probe::{self, Probes};
use pokea_delivery::{
    Worker,
    transport::{Failure, Http},
};
use pokea_inbox::{QueueMessage, keys::KeyCache, ports::Unavailable};

pub(crate) struct ProbeWorker {
    pub probes: Probes,
    /// The stack's keys. A run has its own key, but its probes should fail if these cannot be read.
    pub destination_keys: Arc<KeyCache>,
}

impl ProbeWorker {
    /// Reports no failure to SQS, because a probe's message in the dead-letter queue would raise an
    /// alarm.
    pub async fn work(&self, id: &str, message: &QueueMessage, time_left: Duration) {
        match self.worker(id).await {
            // The worker has logged its own failure.
            Ok(Some(worker)) => drop(worker.work(message, time_left).await),
            Ok(None) => {}
            Err(error) => probe::log_fault("setup", &error.to_string()),
        }
    }

    async fn worker(&self, id: &str) -> Result<Option<Worker>, Unavailable> {
        self.destination_keys.current().await?;
        let run = self.probes.find(id).await?;
        Ok(run.map(|run| Worker::new(run.ledger, run.keys, Arc::new(Destination))))
    }
}

/// Accepts an event only if its id ends in its body's fingerprint.
struct Destination;

#[async_trait]
impl Http for Destination {
    async fn send(&self, request: Request<Bytes>, _: usize) -> Result<Response<Bytes>, Failure> {
        let header = |name| request.headers().get(name).and_then(|it| it.to_str().ok());
        let id = header("pokea-event-id").unwrap_or_default();
        let mut response = Response::default();
        if !id.ends_with(&probe::fingerprint(request.body())) {
            *response.status_mut() = StatusCode::UNPROCESSABLE_ENTITY;
        } else if id.starts_with(probe::FAIL_ONCE) && header("pokea-attempt") == Some("1") {
            *response.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
        }
        Ok(response)
    }
}
