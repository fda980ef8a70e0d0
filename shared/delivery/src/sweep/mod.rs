//! Finds the work whose message was lost or never sent, and removes large bodies that nothing needs.

mod enqueue;
mod purge;
mod sources;
mod wake;

use std::{collections::BTreeSet, time::Duration};

use pokea_inbox::{
    Fault, Ledger, Scan, Sweep, Telemetry,
    ports::Order,
    record::{Lane, untag},
};
use tokio::time::{Instant, timeout_at};

/// Counting further would tell an alarm nothing new.
const MAX_COUNTED: usize = 100;

/// Makes one round for each call of [`Self::sweep`]. Rounds may overlap, or stop anywhere.
pub struct Sweeper {
    ledger: Ledger,
    grace: Duration,
    interval: Duration,
}

impl Sweeper {
    /// A sweeper that is run each minute, and leaves a new event to its own message for 30 s.
    pub fn new(ledger: Ledger) -> Self {
        Self { ledger, grace: Duration::from_secs(30), interval: Duration::from_mins(1) }
    }

    /// Declares another interval between rounds. Each round arranges for what is due before the next.
    pub fn every(self, interval: Duration) -> Self {
        Self { interval, ..self }
    }

    /// Leaves a new event to its own message for this long instead.
    pub fn with_grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Makes a round within `time_left`. What it does not reach, the next round does.
    ///
    /// One part's failure does not stop the others, but a round with a failure is not noted as
    /// finished, so a sweeper that keeps failing raises the same alarm as one that has stopped.
    pub async fn sweep(&self, time_left: Duration) -> Result<Sweep, Fault> {
        let start = Instant::now();
        let mut sweep = Sweep::default();
        let round = async {
            let enqueued = self.enqueue(&mut sweep, start + time_left / 2).await;
            let counted = self.count(&mut sweep).await;
            let purged = self.purge(&mut sweep, start + time_left * 3 / 4).await;
            let logged = self.log_format1(time_left / 8).await;
            enqueued.and(counted).and(purged).and(logged)
        };
        let late =
            || pokea_inbox::ports::Unavailable::new("store", "too slow for one round").into();
        let result = timeout_at(start + time_left, round).await.unwrap_or_else(|_| Err(late()));
        match &result {
            Ok(()) => self.ledger.emit(Telemetry::Swept(sweep)),
            Err(fault) => self.ledger.report("sweep", fault),
        }
        result.map(|()| sweep)
    }

    async fn log_format1(&self, time_left: Duration) -> Result<(), Fault> {
        let (ledger, stop) = (&self.ledger, self.ledger.now() + time_left);
        let destinations = ledger.known_destinations(&ledger.statuses().await?);
        for lane in destinations.into_iter().map(Lane::Destination).chain([Lane::Dead]) {
            ledger.log_format1_deliveries(&lane, stop).await?;
        }
        Ok(())
    }

    async fn count(&self, sweep: &mut Sweep) -> Result<(), Fault> {
        let mut found = BTreeSet::new();
        for (lane, count) in [(Lane::Dead, &mut sweep.dead), (Lane::Held, &mut sweep.held)] {
            let scan = Scan::new(Order::OldestFirst).lane(&lane, "");
            let entries = self.ledger.take(scan, MAX_COUNTED).await?.entries;
            found.extend(entries.iter().map(|entry| untag(&entry.tag).0.to_owned()));
            *count = entries.len();
        }
        sources::check(&self.ledger, &found).await
    }
}
