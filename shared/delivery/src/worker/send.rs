//! Hands an event to its destination, whatever kind that is.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use pokea_inbox::config::{Service, Target};
use pokea_json as json;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::{Worker, attempt::Job, claim::Claim, order::Lock, policy::CLOCK_MARGIN};
use crate::{
    Context, Failure, Incoming,
    handler::Changes,
    outbound::{self, Parcel},
    transport::Message,
};

pub(super) const TIMEOUT: &str = "timeout";

/// A success.
#[derive(Default)]
pub(super) struct Sent {
    pub status: Option<u16>,
    /// What must commit with the "done" mark.
    pub changes: Changes,
}

impl Worker {
    pub(super) async fn send(
        &self,
        job: &Job<'_>,
        claim: &Claim<'_>,
        lock: Option<&Lock>,
        deadline: Instant,
    ) -> Result<Sent, Failure> {
        let sending = AssertUnwindSafe(self.dispatch(job, claim, lock, deadline)).catch_unwind();
        match timeout_at(deadline, sending).await {
            Ok(Ok(result)) => result,
            Ok(Err(_)) => Err(Failure::new("panic")),
            Err(_) => Err(Failure::new(TIMEOUT)),
        }
    }

    async fn dispatch(
        &self,
        job: &Job<'_>,
        Claim { name, way, lease }: &Claim<'_>,
        lock: Option<&Lock>,
        deadline: Instant,
    ) -> Result<Sent, Failure> {
        let (http, host) = (&*self.http, &*self.ledger.ports.host);
        let body = job.body.as_ref().ok_or_else(|| Failure::new("body_missing"))?;
        let goes_unread =
            way.reconcile.is_none() && matches!(way.destination.target, Target::Http { .. });
        let document = if goes_unread { None } else { json::document(body) };
        let headers = &way.credentials.reconcile_headers;
        let state = match way.reconcile {
            Some(reconcile) => {
                Some(outbound::fetch_state(reconcile, headers, document, http, host).await?)
            }
            None => None,
        };
        // After a stall, another worker may be about to take the lease, or the entity's lock.
        let now = self.ledger.now();
        if now + deadline.saturating_duration_since(Instant::now()) + CLOCK_MARGIN > lease.until {
            return Err(Failure::new("lease_too_short"));
        }

        let delivery = &job.event.deliveries[name];
        let parcel = Parcel {
            environment: &self.ledger.config.environment,
            event: &job.event,
            body,
            document,
            idempotency_key: &delivery.idempotency_key(&job.pointer.event, name),
            attempt: delivery.attempts,
            version: lock.map(|lock| &lock.version),
            state,
        };
        match &way.destination.target {
            Target::Http { url, .. } => {
                let request = outbound::request(&parcel, url, &way.credentials, now)?;
                let response = http.send(request, 0).await?;
                outbound::judge(&response, self.ledger.now())?;
                Ok(Sent { status: Some(response.status().as_u16()), ..Sent::default() })
            }
            Target::Service { service, arn } => self.publish(&parcel, *service, arn, lock).await,
            Target::Handler { name, settings } => {
                let mut changes = self.handle(job, &parcel, name, settings).await?;
                changes.writes.extend(lock.map(|lock| lock.mark.check()));
                Ok(Sent { status: None, changes })
            }
        }
    }

    async fn publish(
        &self,
        parcel: &Parcel<'_>,
        service: Service,
        arn: &str,
        lock: Option<&Lock>,
    ) -> Result<Sent, Failure> {
        let services = self.services.as_ref().ok_or_else(|| Failure::new("needs_aws"))?;
        let message = Message {
            service,
            arn,
            source: &parcel.event.source,
            event_type: &parcel.event.event_type,
            idempotency_key: parcel.idempotency_key,
            group: lock.map_or(parcel.idempotency_key, |lock| &lock.mark.key.group),
            json: outbound::message(parcel, service, services.bucket()),
        };
        services.publish(message).await.map(|()| Sent::default())
    }

    async fn handle(
        &self,
        job: &Job<'_>,
        parcel: &Parcel<'_>,
        name: &str,
        settings: &Value,
    ) -> Result<Changes, Failure> {
        let handler = self.handlers.get(name).ok_or_else(|| Failure::new("unknown_handler"))?;
        let incoming = Incoming {
            source: &parcel.event.source,
            id: &parcel.event.id,
            event_type: &parcel.event.event_type,
            body: parcel.body,
            state: parcel.state.as_ref().map(|state| &*state.json),
            reference: parcel.event.reference.as_deref(),
            idempotency_key: parcel.idempotency_key,
            document: parcel.document,
            settings,
        };
        let mut context = Context::new(&self.ledger, &job.pointer.event);
        handler.handle(&incoming, &mut context).await?;
        Ok(context.into_changes())
    }
}
