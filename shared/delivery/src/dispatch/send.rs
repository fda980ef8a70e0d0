//! Hands an event to its destination, whatever kind that is.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use pokea_handlers::{Changes, Invocation};
use pokea_inbox::{
    Content,
    config::{Service, Target},
    record::{Failure, FailureClass},
};
use pokea_json as json;
use tokio::time::{Instant, timeout_at};

use super::{Dispatch, claim::Claim, job::Job, ordering::Lock, timing::CLOCK_MARGIN};
use crate::{
    outbound::{self, Outbound, Transformed},
    transport::Message,
};

/// What a successful attempt has to record.
#[derive(Default)]
pub(super) struct Sent {
    pub status: Option<u16>,
    /// What must commit with the "done" mark.
    pub changes: Changes,
}

impl Dispatch {
    pub(super) async fn send(
        &self,
        job: &Job<'_>,
        claim: &Claim<'_>,
        lock: Option<&Lock>,
        deadline: Instant,
    ) -> Result<Sent, Failure> {
        let sending = AssertUnwindSafe(self.hand_over(job, claim, lock, deadline)).catch_unwind();
        match timeout_at(deadline, sending).await {
            Ok(Ok(result)) => result,
            Ok(Err(_)) => Err(FailureClass::Panic.into()),
            Err(_) => Err(FailureClass::Timeout.into()),
        }
    }

    async fn hand_over(
        &self,
        job: &Job<'_>,
        Claim { name, route, credentials, lease }: &Claim<'_>,
        lock: Option<&Lock>,
        deadline: Instant,
    ) -> Result<Sent, Failure> {
        let (http, host) = (&*self.http, &**self.ledger.host());
        let payload = job.payload.as_ref().ok_or(FailureClass::BodyMissing)?;
        let mut state = match route.reconcile {
            Some(reconcile) => {
                let (headers, event) =
                    (&credentials.reconcile_headers, json::document(&payload.content.body));
                Some(outbound::fetch_state(reconcile, headers, event, http, host).await?)
            }
            None => None,
        };
        if let (Some(admission), Some(_)) = (job.admission, &state) {
            admission.after_reconciling().await;
        }
        let transform = |by| Transformed::new(&self.planner, by, &job.event, payload, state.take());
        let transformed = route.transformed_by.map(transform).transpose()?;
        let (event, Content { body, context }) = match &transformed {
            Some(Transformed { event, content }) => (event, content),
            None => (&job.event, &payload.content),
        };
        let needs_no_json =
            state.is_none() && matches!(route.destination.target, Target::Http { .. });
        let document = if needs_no_json { None } else { json::document(body) };
        // After a stall, another worker may be about to take the lease, or the entity's lock.
        let now = self.ledger.now();
        if now + deadline.saturating_duration_since(Instant::now()) + CLOCK_MARGIN > lease.until {
            return Err(FailureClass::LeaseTooShort.into());
        }

        let delivery = &job.event.deliveries[name];
        let outbound = Outbound {
            environment: &self.ledger.config.environment,
            event,
            is_transformed: transformed.is_some(),
            body,
            document,
            context,
            headers: context.forwarded_headers(route.source),
            idempotency_key: &job.event.idempotency_key(&job.message.event, name),
            attempt: delivery.attempts,
            version: lock.map(|lock| &lock.version),
            state,
        };
        match &route.destination.target {
            Target::Http { .. } => {
                let request = outbound::request(&outbound, credentials, now)?;
                let response = http.send(request, 0).await?;
                outbound::judge(&response, self.ledger.now())?;
                Ok(Sent { status: Some(response.status().as_u16()), ..Sent::default() })
            }
            Target::Service { service, arn } => self.publish(&outbound, *service, arn, lock).await,
            Target::Handler { name, settings } => {
                let invocation = Invocation {
                    key: &job.message.event,
                    event,
                    body,
                    document,
                    headers: &outbound.headers,
                    query: context.query(),
                    envelope: outbound.envelope(),
                    state: outbound.state.as_ref().map(|state| &*state.json),
                    idempotency_key: outbound.idempotency_key,
                    settings,
                };
                let mut changes = self.handlers.run(name, &self.ledger, invocation).await?;
                changes.writes.extend(lock.map(|lock| lock.mark.check()));
                Ok(Sent { status: None, changes })
            }
        }
    }

    async fn publish(
        &self,
        outbound: &Outbound<'_>,
        service: Service,
        arn: &str,
        lock: Option<&Lock>,
    ) -> Result<Sent, Failure> {
        let services = self.services.as_ref().ok_or(FailureClass::NeedsAws)?;
        let message = Message {
            service,
            arn,
            source: &outbound.event.source,
            event_type: &outbound.event.event_type,
            idempotency_key: outbound.idempotency_key,
            group: lock.map_or(outbound.idempotency_key, |lock| &lock.mark.key.group),
            json: outbound::message(outbound, service, services.bucket())?,
        };
        services.publish(message).await.map(|()| Sent::default())
    }
}
