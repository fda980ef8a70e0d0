//! Sends to the queue the overdue work that no dispatcher handles, without multiplying a backlog.
//!
//! An entry stays in its lane while its message waits in the queue. So each lane has a cursor (its
//! mark), from which the next round continues. The cursors are reset only when the queue is nearly
//! empty, or after [`REWIND_EVERY`].

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use pokea_inbox::{
    Fault, Keyed, QueueMessage, Scan, Sweep, Time,
    ports::{Entry, Order, Position},
    record::{DeliveryKey, Lane, RecordKind},
};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::Sweeper;

/// The sweeper fills the queue no further than this.
const MAX_DEPTH: usize = 10_000;
/// A queue this short holds few messages that could be doubled.
const NEARLY_EMPTY: usize = 100;
/// However long the queue, a lost message is sent again after this time.
const REWIND_EVERY: Duration = Duration::from_secs(30 * 60);
/// Lanes take turns by the page, so that one backlog does not starve the others.
const PAGE: usize = 500;

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    rewound: Time,
    marks: BTreeMap<String, Position>,
}

impl Sweeper {
    pub(super) async fn enqueue(&self, sweep: &mut Sweep, stop: Instant) -> Result<(), Fault> {
        let (ledger, now) = (&self.ledger, self.ledger.now());
        let depth = ledger.queue_depth().await?;
        let (room, is_long) = (MAX_DEPTH.saturating_sub(depth), depth > NEARLY_EMPTY);
        let statuses = ledger.statuses().await?;

        let (mut lanes, mut woken) = (vec![Lane::New], Ok(()));
        for name in ledger.known_destinations(&statuses) {
            let status = statuses.get(&name).copied().unwrap_or_default();
            match ledger.config.destinations.get(&name) {
                // All of a removed destination's work is queued, for workers to mark it dead.
                None => lanes.push(Lane::Destination(name)),
                Some(_) if status.paused.is_some() => {}
                Some(it) => woken = woken.and(self.wake(&name, it, &status, is_long, sweep).await),
            }
        }

        let mut backlogs = VecDeque::new();
        for lane in lanes {
            if let Some(first) = ledger.take(self.due(&lane, now), 1).await?.entries.first() {
                let overdue = now.since(Time(first.position.at)).as_secs();
                sweep.overdue_seconds = sweep.overdue_seconds.max(overdue);
                backlogs.push_back(lane);
            }
        }
        if backlogs.is_empty() {
            return woken;
        }

        let seen: Keyed<Progress> =
            ledger.read(ledger.keyed(RecordKind::SweepProgress, &[])).await?;
        let mut progress = (seen.value.as_ref())
            .filter(|known| is_long && now.is_within(REWIND_EVERY, known.rewound))
            .map(|known| Progress { rewound: known.rewound, marks: known.marks.clone() })
            .unwrap_or(Progress { rewound: now, marks: BTreeMap::new() });
        let drained = self.drain(backlogs, &mut progress, room, sweep, stop).await;
        // If another round has written its marks meanwhile, those will do.
        ledger.try_write(vec![ledger.put(&seen, &progress)]).await?;
        woken.and(drained)
    }

    async fn drain(
        &self,
        mut lanes: VecDeque<Lane>,
        progress: &mut Progress,
        room: usize,
        sweep: &mut Sweep,
        stop: Instant,
    ) -> Result<(), Fault> {
        let now = self.ledger.now();
        while sweep.enqueued < room
            && Instant::now() < stop
            && let Some(lane) = lanes.pop_front()
        {
            let mut scan = self.due(&lane, now);
            scan.after = progress.marks.get(&lane.to_string()).cloned();
            let share = (room - sweep.enqueued).div_ceil(lanes.len() + 1);
            let page = self.ledger.scan(&scan, share.min(PAGE)).await?;
            self.send(page.entries.iter(), sweep).await?;

            let last = page.entries.last().map(|entry| entry.position.clone());
            progress.marks.extend(page.next.clone().or(last).map(|mark| (lane.to_string(), mark)));
            if page.next.is_some() {
                lanes.push_back(lane);
            }
        }
        Ok(())
    }

    fn due(&self, lane: &Lane, now: Time) -> Scan {
        let mut scan = Scan::new(Order::OldestFirst).lane(lane, "");
        scan.within = 0..=if *lane == Lane::New { now - self.grace } else { now }.0;
        scan
    }

    async fn send(
        &self,
        entries: impl Iterator<Item = &Entry>,
        sweep: &mut Sweep,
    ) -> Result<(), Fault> {
        let message =
            |Entry { position: Position { key, .. }, .. }: &Entry| match DeliveryKey::parse(key) {
                Some(delivery) => QueueMessage::to_delivery(delivery.event, &delivery.destination),
                None => QueueMessage::to_event(key.clone()),
            };
        let messages: Vec<_> = entries.map(message).collect();
        self.ledger.enqueue(&messages, Duration::ZERO).await?;
        sweep.enqueued += messages.len();
        Ok(())
    }
}
