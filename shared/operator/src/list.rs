//! Reads the events that a filter takes, a page at a time.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use pokea_inbox::{
    Fault, Loaded, Time,
    ports::{Entry, Key, Position},
    record::{DeliveryKey, DeliveryState, Event, State, is_variant},
};
use serde::Serialize;
use tokio::task::JoinSet;

use crate::{Error, Filter, Operator, walk::Walk};

const CONCURRENT_READS: usize = 32;
/// The reads are divided among tasks, so that bodies are inflated and searched on several cores.
const TASKS: usize = 8;
const READS_PER_TASK: usize = CONCURRENT_READS / TASKS;
/// The most records, and the most index entries, that one step of a listing reads.
pub(crate) const MAX_STEP: usize = 500;
const MAX_INDEX_READ: usize = 2000;
/// A page ends after about this many records, or this many reads of the index, even if nothing has
/// matched.
const MAX_EXAMINED: usize = 2000;
const MAX_INDEX_READS: usize = 30;

/// One line of a listing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Summary {
    /// The source that received the event.
    pub source: String,
    /// The sender's id.
    pub id: String,
    /// Its type, or empty.
    #[serde(rename = "type")]
    pub event_type: String,
    /// The state of the event's worst delivery.
    pub state: State,
    /// When it arrived.
    pub received: Timestamp,
    /// Its body's length.
    pub size: usize,
    /// How many attempts have started, to all destinations.
    pub attempts: u32,
    /// An earlier event has the same id and other content.
    pub variant: bool,
    /// Identifies the event, also among sources and variants that share its id.
    pub key: Key,
    /// The state of each delivery, by destination.
    pub delivery_states: BTreeMap<String, DeliveryState>,
}

impl From<&Loaded> for Summary {
    fn from(loaded: &Loaded) -> Self {
        let event = loaded.event();
        Self {
            source: event.source.clone(),
            id: event.id.clone(),
            event_type: event.event_type.clone(),
            state: event.state(),
            received: event.received.into(),
            size: event.size,
            attempts: event.deliveries.values().map(|it| it.attempts).fold(0, u32::saturating_add),
            variant: is_variant(loaded.key()),
            key: loaded.key().clone(),
            delivery_states: event
                .deliveries
                .iter()
                .map(|(to, it)| (to.clone(), it.state))
                .collect(),
        }
    }
}

impl Filter {
    /// An event's line. For a filter with a destination it has that delivery's state and attempts.
    pub fn summary(&self, loaded: &Loaded) -> Summary {
        match self.destination.as_ref().and_then(|to| loaded.event().deliveries.get(to)) {
            Some(it) => Summary { state: it.state.into(), attempts: it.attempts, ..loaded.into() },
            None => loaded.into(),
        }
    }
}

/// A page of events. It can be short, even empty, with more to come.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Listing {
    /// The events.
    pub events: Vec<Summary>,
    /// Records that are damaged or of a newer format, so that the filter could not be applied.
    pub unreadable: Vec<Key>,
    /// How many records were read.
    pub examined: usize,
    /// Where the next page starts, unless this is the last.
    pub next: Option<Position>,
}

/// What a bulk action would do.
#[derive(Clone, Debug)]
pub struct Selection<T> {
    /// One entry for each event that the action would change, oldest first.
    pub events: Vec<T>,
    /// Records that are damaged or of a newer format, and so are left out.
    pub unreadable: Vec<Key>,
    /// How many matching events are left out because the filter does not name their source.
    pub spared: usize,
    /// How many other events match, but would not change.
    pub unchanged: usize,
}

/// One step of a listing.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// How many records the step read.
    pub examined: usize,
    /// When the last event that the step read had arrived.
    pub reached: Timestamp,
}

/// What one step found.
#[derive(Default)]
pub struct Found {
    /// The events that match, each with the position that a later listing can start beyond.
    pub events: Vec<(Position, Loaded)>,
    /// Records that are damaged or of a newer format.
    pub unreadable: Vec<(Position, Key)>,
    /// How many records were read.
    pub examined: usize,
}

/// Whether the event behind an index entry matches the filter.
pub(crate) enum Verdict {
    Match(Box<Loaded>),
    /// The event may yet reach the state, or get the delivery, that the filter asks for.
    NotNow,
    Never,
    Unreadable(Key),
}

/// A listing that is under way. It holds one step's events at a time.
pub struct Pages<'a> {
    operator: &'a Operator,
    filter: &'a Filter,
    walk: Walk,
    /// Taken from the index, and not yet read.
    candidates: VecDeque<Entry>,
    last_read: Option<Position>,
}

impl Pages<'_> {
    /// Reads up to `limit` more records. `None` is the end.
    pub async fn next(&mut self, limit: usize) -> Result<Option<Found>, Error> {
        let limit = limit.clamp(1, MAX_STEP);
        if self.candidates.is_empty() {
            if self.walk.is_finished() {
                return Ok(None);
            }
            // Needing another read of the index shows that matches are rare, so each read is
            // larger.
            let entries = (limit.max(20) << self.walk.reads().min(7)).min(MAX_INDEX_READ);
            self.candidates = self.walk.next(entries).await?.into();
        }
        let entries = Vec::from_iter(self.candidates.drain(..limit.min(self.candidates.len())));
        let mut found = Found { examined: entries.len(), ..Found::default() };
        self.last_read = entries.last().map(|entry| entry.position.clone());
        for (position, verdict) in self.operator.judge_all(self.filter, entries).await? {
            match verdict {
                Verdict::Match(loaded) => found.events.push((position, *loaded)),
                Verdict::Unreadable(key) => found.unreadable.push((position, key)),
                Verdict::NotNow | Verdict::Never => {}
            }
        }
        if let Some((observer, last)) =
            self.operator.on_progress.as_ref().zip(self.last_read.as_ref())
        {
            observer(Progress { examined: found.examined, reached: Time(last.at).into() });
        }
        Ok(Some(found))
    }

    /// The position of the last entry that was read, or `None` at the end.
    pub fn position(&self) -> Option<&Position> {
        if self.candidates.is_empty() { self.walk.position() } else { self.last_read.as_ref() }
    }
}

impl Operator {
    /// Begins a listing beyond `after`.
    pub async fn pages<'a>(
        &'a self,
        filter: &'a Filter,
        after: Option<Position>,
    ) -> Result<Pages<'a>, Error> {
        let walk = Walk::new(self, filter, after).await?;
        Ok(Pages { operator: self, filter, walk, candidates: VecDeque::new(), last_read: None })
    }

    /// Up to `limit` events, starting beyond `after`.
    pub async fn list(
        &self,
        filter: &Filter,
        after: Option<Position>,
        limit: usize,
    ) -> Result<Listing, Error> {
        let (mut pages, mut all) = (self.pages(filter, after).await?, Found::default());
        // One event more shows whether there is a next page.
        while all.events.len() <= limit
            && all.examined < MAX_EXAMINED
            && pages.walk.reads() < MAX_INDEX_READS
            && let Some(found) = pages
                .next((limit - all.events.len()).saturating_add(1).max(all.examined / 2))
                .await?
        {
            all.events.extend(found.events);
            all.unreadable.extend(found.unreadable);
            all.examined += found.examined;
        }
        let mut next = pages.position().cloned();
        if all.events.len() > limit {
            all.events.truncate(limit);
            next = all.events.last().map(|(position, _)| position.clone());
            let is_on_page =
                |at: &Position| next.as_ref().is_some_and(|end| (at < end) == filter.oldest_first);
            all.unreadable.retain(|(position, _)| is_on_page(position));
        }
        Ok(Listing {
            events: all.events.iter().map(|(_, loaded)| filter.summary(loaded)).collect(),
            unreadable: all.unreadable.into_iter().map(|(_, key)| key).collect(),
            examined: all.examined,
            next,
        })
    }

    /// Shows `visit` every event that matches, and returns the records that could not be read.
    pub async fn each(
        &self,
        filter: &Filter,
        mut visit: impl FnMut(&Loaded),
    ) -> Result<Vec<Key>, Error> {
        let (mut pages, mut unreadable) = (self.pages(filter, None).await?, Vec::new());
        while let Some(found) = pages.next(MAX_STEP).await? {
            found.events.iter().for_each(|(_, loaded)| visit(loaded));
            unreadable.extend(found.unreadable.into_iter().map(|(_, key)| key));
        }
        Ok(unreadable)
    }

    /// Plans a bulk action on the events of several listings, each event once.
    pub(crate) async fn select<T, F: Future<Output = Result<Option<T>, Error>>>(
        &self,
        filters: Vec<Filter>,
        is_spared: impl Fn(&Event) -> bool,
        plan: impl Fn(Loaded) -> F,
    ) -> Result<Selection<T>, Error> {
        let (mut planned, mut unreadable) = (BTreeMap::new(), BTreeSet::new());
        let (mut spared, mut unchanged) = (0, 0);
        for filter in &filters {
            let mut pages = self.pages(filter, None).await?;
            while let Some(mut found) = pages.next(MAX_STEP).await? {
                unreadable.extend(found.unreadable.into_iter().map(|(_, key)| key));
                spared += found.events.extract_if(.., |(_, it)| is_spared(it.event())).count();
                let (places, plans): (Vec<_>, Vec<_>) = (found.events.into_iter())
                    .map(|(_, it)| ((it.event().received, it.key().clone()), plan(it)))
                    .unzip();
                let plans: Vec<_> = stream::iter(plans).buffered(CONCURRENT_READS).collect().await;
                for (place, change) in places.into_iter().zip(plans) {
                    match change {
                        Ok(Some(change)) => drop(planned.insert(place, change)),
                        Ok(None) => unchanged += 1,
                        Err(Error::Fault(Fault::Unreadable(key))) => drop(unreadable.insert(key)),
                        Err(error) => return Err(error),
                    }
                }
            }
        }
        let (events, unreadable) = (planned.into_values().collect(), Vec::from_iter(unreadable));
        Ok(Selection { events, unreadable, spared, unchanged })
    }

    /// Reads and searches the entries' records on all cores, and keeps their order.
    pub(crate) async fn judge_all(
        &self,
        filter: &Filter,
        entries: Vec<Entry>,
    ) -> Result<Vec<(Position, Verdict)>, Fault> {
        let mut tasks = JoinSet::new();
        let per_task = entries.len().div_ceil(TASKS).max(READS_PER_TASK);
        for (index, entries) in entries.chunks(per_task).enumerate() {
            let (operator, filter, entries) = (self.clone(), filter.clone(), entries.to_vec());
            tasks.spawn(async move { (index, operator.judge_some(&filter, entries).await) });
        }
        let mut verdicts = Vec::with_capacity(entries.len());
        for some in BTreeMap::from_iter(tasks.join_all().await).into_values() {
            verdicts.extend(some?);
        }
        Ok(verdicts)
    }

    async fn judge_some(
        &self,
        filter: &Filter,
        entries: Vec<Entry>,
    ) -> Result<Vec<(Position, Verdict)>, Fault> {
        let judge = |Entry { position, .. }| async move {
            match self.judge(filter, &position.key).await {
                Err(Fault::Gone(_)) => Ok((position, Verdict::Never)),
                Err(Fault::Unreadable(key)) => Ok((position, Verdict::Unreadable(key))),
                verdict => Ok((position, verdict?)),
            }
        };
        stream::iter(entries).map(judge).buffered(READS_PER_TASK).try_collect().await
    }

    async fn judge(&self, filter: &Filter, indexed: &Key) -> Result<Verdict, Fault> {
        let loaded = self.ledger.load(&event_of(indexed)).await?;
        let Some(loaded) = loaded.filter(|it| filter.takes_arrival(it.event())) else {
            return Ok(Verdict::Never);
        };
        if !filter.takes_state(&loaded, indexed) {
            let event = loaded.event();
            let goes_elsewhere = filter
                .destination
                .as_ref()
                .is_some_and(|to| event.state().is_at_rest() && !event.deliveries.contains_key(to));
            return Ok(if goes_elsewhere { Verdict::Never } else { Verdict::NotNow });
        }
        let matches = filter.search.is_empty()
            || filter.search.matches(loaded.event(), &self.ledger.content(&loaded).await?);
        Ok(if matches { Verdict::Match(Box::new(loaded)) } else { Verdict::Never })
    }
}

/// The event that an entry in an index belongs to.
pub(crate) fn event_of(indexed: &Key) -> Key {
    DeliveryKey::parse(indexed).map_or_else(|| indexed.clone(), |delivery| delivery.event)
}
