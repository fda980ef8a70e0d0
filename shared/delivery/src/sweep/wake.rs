//! Wakes the dispatchers of destinations whose deliveries are due, and reports their pace.

use std::time::Duration;

use pokea_inbox::{
    Fault, Keyed, QueueMessage, Scan, Sweep, Telemetry, Time,
    config::Destination,
    dispatcher::{DispatchState, Shards},
    ports::Order,
    record::Lane,
    status::{DestinationStatus, Health},
};

use super::Sweeper;

/// A backlog gets a wake this often. Each starts a new chain of messages, so a dispatcher that
/// has died, or whose own chain has grown too long for Lambda, is soon replaced.
const WAKE_EVERY: Duration = Duration::from_secs(10);
/// A destination that has taken nothing for this long is failing, even if it only throttles.
const THROTTLED_TOO_LONG: Duration = Duration::from_mins(1);

/// A backlog is counted up to this, and beyond it estimated from one shard.
const COUNTED: usize = 1_000;
const MAX_SAMPLE: usize = 200_000;
const ESTIMATE_EVERY: Duration = Duration::from_secs(30);

impl Sweeper {
    pub(super) async fn wake(
        &self,
        name: &str,
        destination: &Destination,
        status: &DestinationStatus,
        is_queue_long: bool,
        sweep: &mut Sweep,
    ) -> Result<(), Fault> {
        let (ledger, now) = (&self.ledger, self.ledger.now());
        let (lane, next_round) = (Lane::Destination(name.to_owned()), now + self.interval);
        let mut scan = Scan::new(Order::OldestFirst).lane(&lane, "");
        let entries = ledger.take(scan.clone(), 1).await?.entries;
        let is_failing = status.health != Health::Healthy;
        let Some(first_due) = entries.first().map(|entry| Time(entry.position.at)) else {
            sweep.failing += usize::from(is_failing);
            return Ok(());
        };
        sweep.overdue_seconds = sweep.overdue_seconds.max(now.since(first_due).as_secs());
        let seen = ledger.dispatch_state(name).await?;
        let state = seen.value.clone().unwrap_or_default();
        let refused_since = state.learned.and_then(|learned| learned.refused_since);
        let takes_nothing = status.slowdown.is_some()
            && refused_since.is_some_and(|since| now.since(since) > THROTTLED_TOO_LONG);
        sweep.failing += usize::from(is_failing || takes_nothing);

        let (from, mut first_readable) = (state.wakes_from(now), Some(first_due));
        if first_due < from {
            scan.within = from.0..=i64::MAX;
            let entries = ledger.take(scan.clone(), 1).await?.entries;
            first_readable = entries.first().map(|entry| Time(entry.position.at));
        }
        let is_recovering = state.recovery.is_some() && !is_failing;
        if let Some(due) = if is_recovering { Some(now) } else { first_readable } {
            let has_backlog = first_readable.is_some_and(|first| first <= now);
            // If a dispatcher could have run and none has, earlier wakes are probably still in the
            // queue. One more is enough to make up for a lost wake.
            let is_leased = state.leases.iter().any(|lease| now < lease.until);
            let is_idle = !is_leased && now.since(state.updated) > self.interval;
            let is_stalled = is_idle && is_queue_long;
            let mut at = due.max(state.not_before(destination)).max(now);
            while at < next_round {
                ledger.enqueue(&[QueueMessage::to_dispatcher(name, None)], at.since(now)).await?;
                sweep.enqueued += 1;
                at = if has_backlog && !is_stalled { at + WAKE_EVERY } else { next_round };
            }
        }

        if first_due > now {
            return Ok(());
        }
        scan.within = 0..=now.0;
        let due = match ledger.take(scan, COUNTED).await?.entries.len() {
            COUNTED => self.estimate(&lane, seen).await?.max(COUNTED as u64),
            count => count as u64,
        };
        let pace = state.pace(destination, status, due, now);
        ledger.emit(Telemetry::Paced { destination: name, pace });
        Ok(())
    }

    /// How many deliveries are due in a long lane. Saves a new estimate for `pokea status`.
    async fn estimate(&self, lane: &Lane, seen: Keyed<DispatchState>) -> Result<u64, Fault> {
        let (ledger, now) = (&self.ledger, self.ledger.now());
        let is_recent = |(_, at): (u64, Time)| now.is_within(ESTIMATE_EVERY, at);
        if let Some(state) = seen.value.as_ref().filter(|it| it.backlog.is_some_and(is_recent)) {
            return Ok(state.estimated_backlog(now));
        }
        let mut scan = Scan::new(Order::OldestFirst).lane(lane, "");
        (scan.shards, scan.within) = (Shards::FIRST, 0..=now.0);
        let mut sample = 0;
        loop {
            let page = ledger.scan(&scan, 5 * COUNTED).await?;
            sample += page.entries.len();
            scan.after = page.next;
            if scan.after.is_none() || sample >= MAX_SAMPLE {
                break;
            }
        }
        let scale = ledger.shard_count(Shards::ALL) / ledger.shard_count(Shards::FIRST);
        let count = (sample * scale) as u64;
        ledger.change_from(seen, |state| state.backlog = Some((count, now))).await?;
        Ok(count)
    }
}
