//! Stores the events of a month's traffic, through the ledger's own writes.

use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use pokea_inbox::{
    About, Ledger,
    ingest::{self, Proven},
    record::{Attempt, Delivery, Event, FailureClass, Hold, Lease, Stage, State, Transition},
};
use sha2::{Digest, Sha256};

use crate::workload::{DESTINATION, lines, payment};

pub const SPAN: Duration = Duration::from_secs(30 * 24 * 60 * 60);
const WRITES_AT_ONCE: usize = 1_024;

/// What an event is, and what has become of it.
pub struct Fate {
    pub source: &'static str,
    pub event_type: String,
    pub state: State,
}

/// Stores `count` events of 1 KB, which arrived evenly over the last [`SPAN`].
pub async fn store(ledger: &Ledger, count: u64, fate: impl Fn(u64) -> Fate) -> Result<()> {
    let (now, lines, fate) = (ledger.now(), &lines(1_000, count), &fate);
    let store_one = |number: u64| async move {
        let Fate { source, event_type, state } = fate(number);
        let (id, body) = (format!("evt_{number}"), payment(number, lines));
        let about = About { source, id: &id, event_type: &event_type };
        let received = now - SPAN.mul_f64((count - number) as f64 / count as f64);
        let mut event =
            Event::new(about, Some("application/json"), &Sha256::digest(&body), received);
        // A delivery that has failed gets a record of its own, which only an update makes.
        let has_failed = matches!(state, State::Dead | State::Retrying);
        if !has_failed {
            bring_to(&mut event, state);
        }
        let creation = ingest::creation(ledger, Proven::assumed(event, body)).await?;
        let key = creation.key().clone();
        ledger.write(vec![creation]).await?;
        if has_failed {
            let mut loaded = ledger.load(&key).await?.context("the event is gone")?;
            ledger.update(&mut loaded, |event| bring_to(event, state)).await?;
        }
        Ok(())
    };
    stream::iter(0..count).map(store_one).buffer_unordered(WRITES_AT_ONCE).try_collect().await
}

fn bring_to(event: &mut Event, state: State) {
    let at = event.received;
    let mut attempt = |status: u16, end: &dyn Fn(Attempt) -> Transition| {
        let mut delivery = Delivery::new(None, at);
        delivery.apply(Transition::Claim(Lease { owner: 0, taken: at, until: at }));
        let error = (status != 200).then_some(FailureClass::Status);
        delivery.apply(end(Attempt { number: 1, at, millis: 20, status: Some(status), error }));
        event.add_deliveries([(DESTINATION.to_owned(), delivery)]);
    };
    match state {
        State::Pending => {}
        State::Done => attempt(200, &Transition::Succeed),
        State::Retrying => attempt(500, &|failed| Transition::Retry(failed, at)),
        State::Dead => attempt(500, &Transition::Fail),
        State::Held => event.stage = Stage::Held(Hold::RepeatedContent),
        State::Dismissed => attempt(500, &|_| Transition::Dismiss),
        State::Superseded => event.stage = Stage::Superseded,
        State::Unrouted => event.stage = Stage::Unrouted,
        State::Erased => event.stage = Stage::Erased(at),
    }
}
