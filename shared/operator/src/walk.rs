//! Finds a filter's candidates in the indexes, in the order of their arrival, and reads no record.

use std::{cmp::Ordering, collections::BTreeSet};

use futures_util::future::try_join_all;
use jiff::Timestamp;
use pokea_inbox::{
    Fault, Ledger, Scan, Time,
    ports::{Entry, Order, Position},
    record::{DeliveryKey, Lane, State, tag, tag_suffix, untag},
};
use wildmatch::WildMatch;

use crate::{Filter, Operator};

pub(crate) struct Walk {
    ledger: Ledger,
    filter: Filter,
    pattern: Option<WildMatch>,
    scan: Scan,
    /// The deliveries that `scan` cannot find. The next one comes last.
    format1: Vec<Entry>,
    reads: usize,
    is_finished: bool,
}

impl Walk {
    /// Starts beyond `after`.
    pub async fn new(
        operator: &Operator,
        filter: &Filter,
        after: Option<Position>,
    ) -> Result<Self, Fault> {
        let order = if filter.oldest_first { Order::OldestFirst } else { Order::NewestFirst };
        let mut scan = Scan::new(order);
        // An event whose tag has a suffix is not done, though one of its deliveries may be.
        let is_plain = filter.state == Some(State::Done) && filter.destination.is_none();
        if is_plain || filter.event_type.is_some() {
            let pattern = tag("*", filter.event_type.as_deref().unwrap_or("*"));
            scan.tag_pattern = Some(pattern + if is_plain { "" } else { "*" });
        }
        // A released or replayed event is indexed in the new lane at a time after its arrival.
        let until = filter.until.filter(|_| filter.state != Some(State::Pending));
        let millis = |time: Timestamp| Time::from(time).0.max(0);
        scan.within = filter.since.map_or(0, millis)..=until.map_or(i64::MAX, millis);
        scan.after = after;

        let (scan, mut format1) = add_partitions(operator, filter, scan).await?;
        format1.retain(|entry| {
            let is_ahead = |after| compare(filter, &entry.position, after).is_gt();
            scan.after.as_ref().is_none_or(is_ahead) && scan.within.contains(&entry.position.at)
        });
        format1.sort_by(|a, b| compare(filter, &b.position, &a.position));
        let pattern = filter.event_type.as_deref().map(WildMatch::new);
        let (ledger, filter) = (operator.ledger.clone(), filter.clone());
        Ok(Self { ledger, filter, pattern, scan, format1, reads: 0, is_finished: false })
    }

    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    /// How many times the index has been read.
    pub fn reads(&self) -> usize {
        self.reads
    }

    /// The position that the next read starts beyond, or `None` at the end.
    pub fn position(&self) -> Option<&Position> {
        self.scan.after.as_ref()
    }

    /// The candidates among the next `limit` entries.
    pub async fn next(&mut self, limit: usize) -> Result<Vec<Entry>, Fault> {
        let page = self.ledger.scan(&self.scan, limit).await?;
        let (mut entries, mut next, filter) = (page.entries, page.next, &self.filter);
        if !self.format1.is_empty() {
            let is_reached = |entry: &Entry, next: &Option<Position>| {
                next.as_ref().is_none_or(|cut| compare(filter, &entry.position, cut).is_le())
            };
            let old = self.format1.iter().rev().take(limit + 1);
            entries.extend(old.take_while(|entry| is_reached(entry, &next)).cloned());
            entries.sort_by(|a, b| compare(filter, &a.position, &b.position));
            entries.dedup_by(|a, b| a.position == b.position);
            if entries.len() > limit {
                entries.truncate(limit);
                next = entries.last().map(|entry| entry.position.clone());
            }
            while self.format1.pop_if(|entry| is_reached(entry, &next)).is_some() {}
        }
        (self.is_finished, self.scan.after) = (next.is_none(), next);
        self.reads += 1;

        entries.retain(|entry| self.may_match(entry));
        if self.reads > 1
            && self.filter.state == Some(State::Done)
            && self.filter.destination.is_none()
        {
            self.drop_new_events(&mut entries).await?;
        }
        Ok(entries)
    }

    fn may_match(&self, Entry { position, tag }: &Entry) -> bool {
        let Filter { source, destination, state, until, .. } = &self.filter;
        let ((own_source, event_type), suffix) = (untag(tag), tag_suffix(tag));
        let is_unfinished = match destination {
            Some(destination) => suffix.split(',').any(|name| name == destination),
            None => !suffix.is_empty(),
        };
        source.as_ref().is_none_or(|source| source == own_source)
            && self.pattern.as_ref().is_none_or(|pattern| pattern.matches(event_type))
            && !(*state == Some(State::Done) && is_unfinished)
            && DeliveryKey::parse(&position.key).is_none_or(|delivery| {
                destination.as_ref().is_none_or(|only| *only == delivery.destination)
                    && until.is_none_or(|until| Timestamp::from(delivery.received) < until)
            })
    }

    /// A new event has the same tag as a done event, since changing the tag would cost each event a
    /// write.
    async fn drop_new_events(&self, entries: &mut Vec<Entry>) -> Result<(), Fault> {
        let times = || entries.iter().map(|entry| entry.position.at);
        let Some((first, last)) = times().min().zip(times().max()) else { return Ok(()) };
        let mut scan = Scan::new(Order::OldestFirst).lane(&Lane::New, "");
        scan.within = first..=last;
        let new = self.ledger.take(scan, 2 * entries.len()).await?.entries;
        let new = BTreeSet::from_iter(new.into_iter().map(|entry| entry.position.key));
        entries.retain(|entry| !new.contains(&entry.position.key));
        Ok(())
    }
}

/// Adds the narrowest partitions that hold all of the filter's events, and returns the deliveries
/// of format 1 that belong in them.
async fn add_partitions(
    operator: &Operator,
    filter: &Filter,
    scan: Scan,
) -> Result<(Scan, Vec<Entry>), Fault> {
    let ledger = &operator.ledger;
    let prefix = filter.source.as_ref().map(|it| tag_prefix(it, filter)).unwrap_or_default();
    let lane = match (filter.state, &filter.destination) {
        // A delivery can be superseded while its event is done.
        (None | Some(State::Done), _) | (Some(State::Superseded), Some(_)) => {
            let sources = operator.sources(filter.source.as_deref()).await?;
            let scan = sources.iter().fold(scan, |scan, it| scan.log(it, &tag_prefix(it, filter)));
            return Ok((scan, Vec::new()));
        }
        (Some(State::Dead), Some(to)) => {
            let scan = scan.deliveries(State::Dead, to, &prefix);
            return Ok((scan, ledger.format1_deliveries(&Lane::Dead).await?));
        }
        (Some(state @ (State::Pending | State::Retrying)), only) => {
            let destinations = match only {
                Some(to) => [to.clone()].into(),
                None => ledger.known_destinations(&ledger.statuses().await?),
            };
            let mut scan =
                if state == State::Pending { scan.lane(&Lane::New, &prefix) } else { scan };
            let mut lanes = Vec::new();
            for to in destinations {
                scan = scan.deliveries(state, &to, &prefix);
                lanes.push(Lane::Destination(to));
            }
            let format1 = Vec::from_iter(lanes.iter().map(|it| ledger.format1_deliveries(it)));
            return Ok((scan, try_join_all(format1).await?.concat()));
        }
        (Some(State::Dead), None) => Lane::Dead,
        (Some(State::Superseded), None) => Lane::Superseded,
        (Some(State::Held), _) => Lane::Held,
        (Some(State::Dismissed), _) => Lane::Dismissed,
        (Some(State::Unrouted), _) => Lane::Unrouted,
        (Some(State::Erased), _) => Lane::Erased,
    };
    Ok((scan.lane(&lane, &prefix), Vec::new()))
}

/// Compares two positions in the order of the listing.
fn compare(filter: &Filter, a: &Position, b: &Position) -> Ordering {
    if filter.oldest_first { a.cmp(b) } else { b.cmp(a) }
}

/// As much of the filter as the index can apply.
fn tag_prefix(source: &str, filter: &Filter) -> String {
    let mut prefix = tag(source, filter.event_type.as_deref().unwrap_or("*"));
    prefix.truncate(prefix.find(['*', '?']).unwrap_or(prefix.len()));
    prefix
}
