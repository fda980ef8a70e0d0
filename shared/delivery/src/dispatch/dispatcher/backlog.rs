//! Reads a destination's lane, and chooses the next delivery to attempt.
//!
//! The oldest delivery is first. But when it is long overdue, new events get an equal share of the
//! starts. So do the deliveries whose back-off a recent outage caused, and replays that have a rate.

use std::{collections::VecDeque, ops::RangeInclusive, sync::Mutex, time::Duration};

use pokea_inbox::{
    Fault, Ledger, Scan, Time,
    dispatcher::{Recovery, Shards},
    ports::{Entry, Order, Position},
    record::{DeliveryKey, Lane},
};

use super::taken::{Candidate, Taken};
use crate::{
    dispatch::{Path, lock},
    pace::Spacing,
};

const SMALLEST_PAGE: usize = 32;
/// A read of the lane is one query for each shard, so a store with few shards is read more often.
const POLL_PER_SHARD: Duration = Duration::from_millis(15);

#[derive(Clone, Copy, PartialEq)]
enum Source {
    /// Deliveries that are next for their entity, or that the dispatcher's wake named.
    Ready,
    Oldest,
    New,
    Recovery,
    /// Replays that have waited for their rate.
    Replay,
}

const SOURCES: [Source; 5] =
    [Source::Ready, Source::Oldest, Source::New, Source::Recovery, Source::Replay];

/// A walk through part of the lane, which starts over once it has reached the end. The index lags,
/// so entries also appear in the part that the walk has passed.
#[derive(Default)]
struct Walk {
    candidates: VecDeque<Candidate>,
    after: Option<Position>,
    next_read: Time,
}

/// What the dispatcher's pace means for the choice.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    /// How many requests the dispatcher can have in flight.
    pub limit: u32,
    /// An event is new for this long.
    pub new_for: Duration,
    /// The least time from one replay to the next.
    pub replay_interval: Duration,
}

pub(super) struct Backlog<'a> {
    ledger: &'a Ledger,
    taken: &'a Mutex<Taken>,
    lane: Lane,
    shards: Shards,
    poll: Duration,
    oldest: Walk,
    new: Walk,
    early: Walk,
    replay_spacing: Spacing,
    /// The search for deliveries that failed in the latest outage, and whether the search has
    /// ended.
    recovery: Option<(Recovery, bool)>,
}

impl<'a> Backlog<'a> {
    pub fn new(ledger: &'a Ledger, taken: &'a Mutex<Taken>, destination: &str) -> Self {
        Self {
            ledger,
            taken,
            lane: Lane::Destination(destination.to_owned()),
            shards: Shards::NONE,
            poll: POLL_PER_SHARD * ledger.shard_count(Shards::ALL).max(3) as u32,
            oldest: Walk::default(),
            new: Walk::default(),
            early: Walk::default(),
            replay_spacing: Spacing::default(),
            recovery: None,
        }
    }

    /// How often an empty lane is read.
    pub fn poll(&self) -> Duration {
        self.poll
    }

    /// How long a dispatcher with nothing to admit may wait.
    pub fn idle_wait(&self) -> Duration {
        self.until_next_replay().map_or(self.poll, |wait| wait.min(self.poll))
    }

    /// `None` if no replay is lined up.
    fn until_next_replay(&self) -> Option<Duration> {
        let now = self.ledger.now();
        let wait = self.replay_spacing.next(0, Duration::ZERO, now).since(now);
        lock(self.taken).has_replays().then_some(wait)
    }

    /// Whether deliveries are known to be waiting only for admission.
    pub fn has_work(&self) -> bool {
        let has_more = |walk: &Walk| !walk.candidates.is_empty() || walk.after.is_some();
        has_more(&self.oldest)
            || self.recovery.is_some_and(|(_, has_ended)| !has_ended)
            || self.until_next_replay() == Some(Duration::ZERO)
            || lock(self.taken).has_ready()
    }

    /// How far the search after an outage has come, and whether it has ended.
    pub fn recovery(&self) -> Option<(Recovery, bool)> {
        self.recovery
    }

    /// Adopts the dispatcher's current shards, and its current search after an outage.
    pub fn follow(&mut self, shards: Shards, recovery: Option<Recovery>) {
        if std::mem::replace(&mut self.shards, shards) != shards {
            (self.oldest, self.new) = Default::default();
        }
        if recovery.map(|it| it.began) != self.recovery.map(|(it, _)| it.began) {
            (self.recovery, self.early) = (recovery.map(|it| (it, false)), Walk::default());
        }
    }

    /// Looks for due deliveries, unless candidates are left or the last read was a moment ago.
    pub async fn look(&mut self, demand: Demand) -> Result<(), Fault> {
        lock(self.taken).forget_old(self.ledger.now());
        self.read(Source::Oldest, demand).await
    }

    /// Asks the sources in turn, beginning with the source at index `turn`, and advances `turn`.
    pub async fn next(
        &mut self,
        turn: &mut u8,
        demand: Demand,
    ) -> Result<Option<Candidate>, Fault> {
        for _ in SOURCES {
            let index = usize::from(*turn) % SOURCES.len();
            let source = SOURCES[index];
            *turn = index as u8 + 1;
            if let Some(candidate) = self.next_from(source, demand).await? {
                return Ok(Some(candidate));
            }
        }
        Ok(None)
    }

    /// A probe is the newest event or the oldest delivery. The newest event tells a destination that
    /// is down from a destination that only refuses some old events.
    pub async fn next_probe(
        &mut self,
        newest: bool,
        demand: Demand,
    ) -> Result<Option<Candidate>, Fault> {
        if let Some(candidate) = lock(self.taken).next_ready() {
            return Ok(Some(candidate));
        }
        if newest {
            let scan = self.scan(Order::NewestFirst, 0..=self.ledger.now().0);
            let page = self.ledger.take(scan, SMALLEST_PAGE).await?;
            let mut candidates = candidates(page.entries, Path::Paced);
            // A delivery that has never been tried is due at its arrival.
            candidates.sort_by_key(|it| it.due.since(it.received).as_secs());
            if let Some(candidate) = candidates.into_iter().find(|it| lock(self.taken).take(it)) {
                return Ok(Some(candidate));
            }
        }
        let oldest = self.next_from(Source::Oldest, demand).await?;
        Ok(oldest.or_else(|| lock(self.taken).next_replay()))
    }

    async fn next_from(
        &mut self,
        source: Source,
        demand: Demand,
    ) -> Result<Option<Candidate>, Fault> {
        let new_since = self.ledger.now() - demand.new_for;
        let is_wanted = match source {
            Source::Ready => return Ok(lock(self.taken).next_ready()),
            Source::Replay if self.until_next_replay() == Some(Duration::ZERO) => {
                self.replay_spacing.start(demand.replay_interval, self.ledger.now());
                return Ok(lock(self.taken).next_replay());
            }
            Source::Replay => false,
            Source::Oldest => !lock(self.taken).is_full(),
            Source::New => {
                self.oldest.candidates.front().is_some_and(|it| it.due < new_since)
                    || lock(self.taken).is_full()
            }
            Source::Recovery => self.recovery.is_some_and(|(_, has_ended)| !has_ended),
        };
        if !is_wanted {
            return Ok(None);
        }
        self.read(source, demand).await?;
        let taken = self.taken;
        // While `Taken` is full, `Oldest` is not read, so `New` also supplies retries and delayed
        // deliveries.
        let takes_any = source != Source::New || lock(taken).is_full();
        let walk = self.walk(source);
        let is_fit = |it: &Candidate| takes_any || it.received >= new_since;
        let next = std::iter::from_fn(|| walk.candidates.pop_front())
            .find(|it| is_fit(it) && lock(taken).take(it));
        let is_at_end = walk.candidates.is_empty() && walk.after.is_none();
        if let (Source::Recovery, Some((recovery, has_ended))) = (source, &mut self.recovery) {
            recovery.reached = next.as_ref().map_or(recovery.reached, |it| it.due);
            *has_ended = is_at_end;
        }
        Ok(next)
    }

    /// Reads a walk's next page, if the walk has run out of candidates and its next read is due.
    async fn read(&mut self, source: Source, demand: Demand) -> Result<(), Fault> {
        let (ledger, now, poll) = (self.ledger, self.ledger.now(), self.poll);
        let walk = self.walk(source);
        if !walk.candidates.is_empty() || now < walk.next_read {
            return Ok(());
        }
        let after = walk.after.clone();
        let (mut scan, path) = match (source, self.recovery) {
            (Source::Recovery, Some((Recovery { began, reached }, _))) => {
                // Few deliveries fail in an outage, so one dispatcher searches all shards.
                let mut scan = self.scan(Order::OldestFirst, reached.max(now).0..=i64::MAX);
                scan.shards = Shards::ALL;
                (scan, Path::Recovery(began))
            }
            (Source::New, _) => {
                (self.scan(Order::OldestFirst, (now - demand.new_for).0..=now.0), Path::Paced)
            }
            _ => (self.scan(Order::OldestFirst, 0..=now.0), Path::Paced),
        };
        // New events may be behind many replays and retries, which are passed over.
        let size = if source == Source::New { 500 } else { 4 * demand.limit as usize };
        scan.after = after;
        let page = ledger.scan(&scan, size.max(SMALLEST_PAGE)).await?;

        let mut found = candidates(page.entries, path);
        found.retain(|it| !lock(self.taken).contains(it));
        let next_read = if page.next.is_some() { now } else { now + poll };
        *self.walk(source) = Walk { candidates: found.into(), after: page.next, next_read };
        Ok(())
    }

    fn walk(&mut self, source: Source) -> &mut Walk {
        match source {
            Source::Ready | Source::Replay | Source::Oldest => &mut self.oldest,
            Source::New => &mut self.new,
            Source::Recovery => &mut self.early,
        }
    }

    fn scan(&self, order: Order, within: RangeInclusive<i64>) -> Scan {
        let mut scan = Scan::new(order).lane(&self.lane, "");
        (scan.shards, scan.within) = (self.shards, within);
        scan
    }
}

fn candidates(entries: Vec<Entry>, path: Path) -> Vec<Candidate> {
    let candidate = |Entry { position, .. }| {
        let DeliveryKey { event, received, .. } = DeliveryKey::parse(&position.key)?;
        let is_too_new = matches!(path, Path::Recovery(outage_ended) if received > outage_ended);
        (!is_too_new).then(|| Candidate::new(event, Time(position.at), received, path))
    };
    entries.into_iter().filter_map(candidate).collect()
}
