//! Takes the leases of an event's due deliveries, in one write.

use std::{collections::BTreeMap, time::Duration};

use pokea_inbox::{
    Fault, Loaded, QueueMessage, Telemetry,
    record::{Delivery, DeliveryState, Event, Lease, Phase, Placement, Transition, Wait},
};
use tokio::time::Instant;

use super::{
    Dispatch,
    eligibility::{Eligibility, Path},
    timing,
};
use crate::{
    Unfinished,
    outbound::Credentials,
    plan::{Payload, ResolvedRoute},
    requeue,
};

pub(crate) struct Claimed<'a> {
    pub(super) claims: Vec<Claim<'a>>,
    /// The destinations whose dispatcher the delivery now waits for.
    pub(super) parked: Vec<String>,
    /// `None` if nothing could be claimed, or the body has been lost.
    pub(super) payload: Option<Payload>,
}

/// A delivery whose lease we hold.
pub(super) struct Claim<'a> {
    pub name: String,
    pub route: ResolvedRoute<'a>,
    pub credentials: Box<Credentials>,
    pub lease: Lease,
}

/// The deliveries that a message is about, by destination.
type Candidates<'a> = BTreeMap<String, Eligibility<'a>>;

impl Dispatch {
    /// Claims the due deliveries that the message is about. The same write saves what `prepare` does
    /// to the event beforehand, such as adding deliveries. `read` is the content, if planning has
    /// already read it.
    pub async fn claim<T>(
        &self,
        loaded: &mut Loaded,
        message: &QueueMessage,
        path: Path,
        deadline: Instant,
        read: Option<Payload>,
        prepare: impl Fn(&mut Event) -> T,
    ) -> Result<(T, Claimed<'_>), Unfinished> {
        // Whatever can fail on our side fails here, before an attempt is counted.
        let mut preview = loaded.event().clone();
        prepare(&mut preview);
        let candidates = self.candidates(&preview, message, path).await?;
        let is_object = matches!(loaded.event().body, Placement::Object(_));
        let mut payload = read;
        if let Some(timeout) = longest_timeout(&candidates) {
            if is_object && payload.is_none() {
                payload = self.payload(loaded).await?;
            }
            if Instant::now() + timeout + timing::BOOKKEEPING > deadline {
                return Err(Unfinished::OutOfTime);
            }
        }

        let owner = self.leases.new_owner();
        let change = |event: &mut Event| {
            let prepared = prepare(event);
            let changed = event.deliveries.iter_mut().filter_map(|(name, delivery)| {
                self.advance(delivery, candidates.get(name)?, path, owner).then(|| name.clone())
            });
            (prepared, Vec::from_iter(changed))
        };
        let (updated, ()) =
            tokio::join!(self.ledger.update(loaded, change), self.refresh_statuses(&candidates));
        let (prepared, changed) = updated?;

        let is_parked = |it: &Eligibility<'_>| {
            matches!(it, Eligibility::Waits(Wait::SlowDestination | Wait::NoKey))
        };
        let parked = candidates.iter().filter(|(_, it)| is_parked(it)).map(|it| it.0.clone());
        let (parked, mut claims) = (parked.collect(), Vec::new());
        for (name, eligibility) in candidates.into_iter().filter(|(name, _)| changed.contains(name))
        {
            let (event, delivery) = (loaded.event().about(), &loaded.event().deliveries[&name]);
            match (eligibility, delivery.lease) {
                (Eligibility::Ready(route, credentials), Some(lease)) => {
                    claims.push(Claim { name, route, credentials, lease });
                }
                (Eligibility::Waits(wait), _) => {
                    self.ledger.emit(Telemetry::Waiting { event, destination: &name, wait });
                }
                (Eligibility::Ready(..), None) | (Eligibility::Removed, _) => {
                    self.report_end(event, &name, DeliveryState::Dead);
                }
            }
        }
        // An inline body is missing from a message's copy of the record, but the claim returns it.
        if !is_object && payload.is_none() && !claims.is_empty() {
            payload = self.payload(loaded).await?;
        }
        Ok((prepared, Claimed { claims, parked, payload }))
    }

    async fn candidates(
        &self,
        event: &Event,
        message: &QueueMessage,
        path: Path,
    ) -> Result<Candidates<'_>, Fault> {
        let mut candidates = BTreeMap::new();
        for (name, delivery) in &event.deliveries {
            if !message.destination.as_ref().map_or(delivery.is_fresh(), |meant| meant == name) {
                continue;
            }
            if self.is_due(delivery) || path.expedites(delivery) {
                candidates.insert(name.clone(), self.eligibility(event, name, path).await?);
            } else if let Some(wait) = self.slightly_early(delivery)
                && path == Path::Direct
            {
                requeue::after(&self.ledger, message, name, wait).await;
            }
        }
        Ok(candidates)
    }

    /// Reads the statuses, if they are old, so that the attempts need not wait for them. A failure
    /// is ignored here, because each attempt then repeats the read.
    async fn refresh_statuses(&self, candidates: &Candidates<'_>) {
        if let Some((name, _)) = candidates.iter().find(|it| matches!(it.1, Eligibility::Ready(..)))
        {
            let _ = self.statuses.get(name).await;
        }
    }

    async fn payload(&self, loaded: &Loaded) -> Result<Option<Payload>, Fault> {
        Ok(self.ledger.content_unless_lost(loaded).await?.map(Payload::from))
    }

    /// Claims a due delivery, makes it wait, or gives it up. Returns false if the delivery is not
    /// due, or was already waiting for the same reason.
    fn advance(
        &self,
        delivery: &mut Delivery,
        eligibility: &Eligibility<'_>,
        path: Path,
        owner: u64,
    ) -> bool {
        if delivery.is_owned_by(owner) {
            // Our write went through, though the store did not say so.
            return true;
        }
        if path.expedites(delivery) && matches!(eligibility, Eligibility::Ready(..)) {
            delivery.apply(Transition::Expedite(self.ledger.now()));
        } else if !self.is_due(delivery) {
            return false;
        }
        let transition = match eligibility {
            Eligibility::Ready(route, _) if !timing::is_overdrawn(delivery, route.destination) => {
                let taken = self.ledger.now();
                let until = taken + timing::lease_time(route.destination);
                Transition::Claim(Lease { owner, taken, until })
            }
            Eligibility::Ready(..) | Eligibility::Removed => Transition::GiveUp,
            Eligibility::Waits(wait) => Transition::Wait(*wait),
        };
        let is_news = delivery.wait.is_none_or(|wait| transition != Transition::Wait(wait));
        if delivery.phase() == Phase::Leased {
            delivery.apply(Transition::Interrupt);
        }
        delivery.apply(transition);
        is_news
    }
}

/// `None` if nothing is to be attempted.
fn longest_timeout(candidates: &Candidates<'_>) -> Option<Duration> {
    let timeouts = candidates.values().filter_map(|eligibility| match eligibility {
        Eligibility::Ready(route, _) => Some(route.destination.timeout),
        Eligibility::Waits(_) | Eligibility::Removed => None,
    });
    timeouts.max()
}
