//! When comparisons run, over which times, and how they continue after an interruption.

use std::{ops::RangeInclusive, time::Duration};

use futures_util::future::join_all;
use pokea_inbox::{Fault, Keyed, Ledger, Telemetry, Time, record::RecordKind};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout_at};

use crate::{CatchUp, Error, Summary, compare::Comparison, shape::Shape};

/// Younger events are not compared yet, because their webhooks are probably still on the way.
const SETTLED: Duration = Duration::from_secs(2 * 60);
/// Each comparison overlaps the previous range by this much, for events that were listed late.
const OVERLAP: Duration = Duration::from_secs(10 * 60);
/// The end of a run's time is reserved for recording why a comparison stopped.
const TIME_TO_RECORD: Duration = Duration::from_secs(2);
/// A rate limit or a long list counts as a failure once it has kept a source this far behind its schedule.
const TOLERATED_DELAY: Duration = Duration::from_secs(60 * 60);
/// An interrupted command continues where it stopped if it is repeated within this time.
const RESUMABLE: Duration = Duration::from_secs(24 * 60 * 60);

/// The progress of a source's scheduled comparisons.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// Every event up to this time has been compared.
    pub through: Option<Time>,
    /// Why the latest comparison stopped, if it failed.
    pub failure: Option<String>,
    next_run: Time,
    unfinished: Option<Position>,
    /// The last known shape. In a long outage, no recent event is a webhook to learn the shape
    /// from.
    shape: Option<Shape>,
}

/// Where an unfinished comparison continues.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Position {
    range: RangeInclusive<Time>,
    cursor: Option<String>,
}

/// A comparison that an operator asks for.
#[derive(Clone, Copy, Debug)]
pub struct Manual<'a> {
    /// The source's name.
    pub source: &'a str,
    /// The start of the range, and the text that the operator typed for it. The default is where
    /// the next scheduled comparison would start.
    pub since: Option<(Time, &'a str)>,
    /// Only counts what is missing.
    pub is_dry_run: bool,
}

impl Progress {
    /// Reads a source's progress.
    pub async fn of(ledger: &Ledger, source: &str) -> Result<Self, Fault> {
        Ok(Self::read(ledger, source).await?.value.unwrap_or_default())
    }

    async fn read(ledger: &Ledger, source: &str) -> Result<Keyed<Self>, Fault> {
        ledger.read(ledger.keyed(RecordKind::CatchUp, &[source])).await
    }

    /// Where the next comparison starts. Turning `catch_up` on never reaches into the past.
    fn start(&self, turned_on: Time) -> Time {
        self.through.map_or(turned_on, |through| turned_on.max(through - OVERLAP))
    }
}

impl CatchUp {
    /// Runs the due comparisons concurrently, for up to `time_left`. Failures go to telemetry.
    pub async fn run_due(&self, time_left: Duration) {
        let (ledger, deadline) = (&self.ledger, Instant::now() + time_left);
        if ledger.config.sources.values().all(|source| source.catch_up.is_none()) {
            return;
        }
        let histories = match ledger.source_histories().await {
            Ok(histories) => histories,
            Err(fault) => return ledger.report("catch_up", &fault),
        };
        let run = async |(name, turned_on): (&String, Time)| {
            if let Ok(Err(fault)) =
                timeout_at(deadline, self.run_if_due(name, turned_on, deadline - TIME_TO_RECORD))
                    .await
            {
                ledger.report("catch_up", &fault);
            }
        };
        join_all(
            histories.iter().filter_map(|(name, it)| Some((name, it.catching_up_since?))).map(run),
        )
        .await;
    }

    async fn run_if_due(
        &self,
        source: &str,
        turned_on: Time,
        deadline: Instant,
    ) -> Result<(), Fault> {
        let ledger = &self.ledger;
        let Ok(mut comparison) = Comparison::new(self, source, false) else { return Ok(()) };
        let mut progress = Progress::read(ledger, source).await?;
        let (known, every) =
            (progress.value.clone().unwrap_or_default(), comparison.settings.every);
        if ledger.now() < known.next_run {
            return Ok(());
        }
        comparison.shape.clone_from(&known.shape);
        let advance = timeout_at(deadline, self.advance(&mut comparison, &mut progress, turned_on));
        let Err(error) = advance.await.unwrap_or(Err(Error::OutOfTime)) else {
            return Ok(());
        };

        let behind = ledger.now().since(known.through.unwrap_or(turned_on).max(turned_on));
        let (wait, has_failed) = match &error {
            Error::Fault(fault) => return Err(fault.clone()),
            Error::RateLimited(wait) => (*wait, behind > every + TOLERATED_DELAY),
            Error::OutOfTime => (Duration::ZERO, behind > every + TOLERATED_DELAY),
            _ => (every, true),
        };
        let failure = has_failed.then(|| error.to_string());
        failure.iter().for_each(|cause| ledger.emit(Telemetry::CatchUpFailed { source, cause }));
        let stop = |progress: &mut Progress| {
            (progress.next_run, progress.failure) = (ledger.now() + wait, failure.clone());
            // The API may no longer accept the saved cursor, and starting again costs only time.
            if matches!(&error, Error::Api(failure) if matches!(failure.status, Some(400 | 404 | 422)))
            {
                progress.unfinished = None;
            }
        };
        ledger.change_from(progress, stop).await.map(drop)
    }

    /// Continues the unfinished comparison, or begins a new one, and records each page.
    async fn advance(
        &self,
        comparison: &mut Comparison<'_>,
        progress: &mut Keyed<Progress>,
        turned_on: Time,
    ) -> Result<(), Error> {
        let (ledger, every, now) = (&self.ledger, comparison.settings.every, self.ledger.now());
        let (known, earliest) =
            (progress.value.clone().unwrap_or_default(), comparison.earliest().await?);
        let fresh =
            Position { range: known.start(turned_on)..=now - SETTLED.min(every), cursor: None };
        // A comparison that stalled for long may have nothing left that can be compared.
        let can_go_on =
            |it: &Position| *it.range.start() >= turned_on && *it.range.end() >= earliest;
        let Position { range, mut cursor } = known.unfinished.filter(can_go_on).unwrap_or(fresh);
        let range = earliest.max(*range.start())..=*range.end();
        while !range.is_empty() {
            cursor = comparison.page(&range, cursor.as_deref(), &mut Summary::default()).await?;
            let record = |progress: &mut Progress| {
                (progress.failure, progress.shape) = (None, comparison.shape.clone());
                progress.unfinished = cursor
                    .is_some()
                    .then(|| Position { range: range.clone(), cursor: cursor.clone() });
                if cursor.is_none() {
                    progress.through = progress.through.max(Some(*range.end()));
                    // Slightly early. Otherwise the sweeper, which runs each minute, would start
                    // each comparison a minute late.
                    progress.next_run = now + every - every / 20;
                }
            };
            *progress = ledger.change_from(progress.clone(), record).await?.1;
            if cursor.is_none() {
                break;
            }
        }
        Ok(())
    }

    /// Compares up to now, and waits out any rate limit. `show` gets the summary after each page.
    ///
    /// Returns the range that was compared. The range starts later than was asked if the API or the
    /// retention does not reach that far back.
    pub async fn run(
        &self,
        Manual { source, since, is_dry_run }: Manual<'_>,
        mut show: impl FnMut(&Summary, Option<Duration>),
    ) -> Result<(RangeInclusive<Time>, Summary), Error> {
        let (ledger, now) = (&self.ledger, self.ledger.now());
        let mut comparison = Comparison::new(self, source, is_dry_run)?;
        let regular = Progress::of(ledger, source).await?;
        let turned_on =
            ledger.source_histories().await?.get(source).and_then(|it| it.catching_up_since);
        let start = since.map_or_else(|| regular.start(turned_on.unwrap_or(now)), |(time, _)| time);

        let key =
            ledger.keyed(RecordKind::CatchUp, &[source, since.map_or("", |(_, typed)| typed)]);
        let saved = ledger.read::<(Position, Summary, Option<Shape>)>(key.clone()).await?.value;
        let resumed =
            saved.filter(|(it, ..)| !is_dry_run && now.is_within(RESUMABLE, *it.range.end()));
        let (Position { range, mut cursor }, mut summary, shape) = resumed.unwrap_or((
            Position { range: start..=now, cursor: None },
            Summary::default(),
            None,
        ));
        comparison.shape = shape.or(regular.shape);
        let range = comparison.earliest().await?.max(*range.start())..=*range.end();
        loop {
            match comparison.page(&range, cursor.as_deref(), &mut summary).await {
                Err(Error::RateLimited(wait)) => {
                    show(&summary, Some(wait));
                    sleep(wait).await;
                    continue;
                }
                next => cursor = next?,
            }
            show(&summary, None);
            if !is_dry_run {
                let seen = ledger.read::<serde::de::IgnoredAny>(key.clone()).await?;
                let position = Position { range: range.clone(), cursor: cursor.clone() };
                let progress = (position, &summary, &comparison.shape);
                let write = match cursor {
                    Some(_) => Some(ledger.put_until(&seen, &progress, now + RESUMABLE)),
                    None => seen.value.is_some().then(|| seen.delete()),
                };
                if let Some(write) = write {
                    ledger.try_write(vec![write]).await?;
                }
            }
            if cursor.is_none() {
                return Ok((range, summary));
            }
        }
    }
}
