//! Lists events through whichever index answers the filter best.

use std::str::FromStr;

use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use pokea_inbox::{
    Fault, Loaded, Scan, Time,
    ports::{Entry, Key, Order, Position},
    record::{DeliveryKey, Lane, State, is_variant, tag, untag},
};
use pokea_json as json;
use serde::Serialize;
use wildmatch::WildMatch;

use crate::{Error, Operator};

const CONCURRENT_READS: usize = 16;
/// A page looks at about this many entries at most, so that it ends even if none matches.
const MAX_EXAMINED: usize = 2000;

/// Which events. The default is all, newest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    /// Only this source's.
    pub source: Option<String>,
    /// Only types that match this pattern, in which `*` stands for any text.
    pub event_type: Option<String>,
    /// Only in this state. Pending and retrying events come in the order in which they are due.
    pub state: Option<State>,
    /// Only those that arrived at or after this time.
    pub since: Option<Timestamp>,
    /// Only those that arrived before this time.
    pub until: Option<Timestamp>,
    /// Only those with this in their body. Every candidate's body is read, which is slow.
    pub field: Option<FieldMatch>,
    /// Reverses the order.
    pub oldest_first: bool,
}

/// `POINTER=VALUE`: a string, number or boolean in the body, compared as text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldMatch {
    pointer: String,
    value: String,
}

impl FromStr for FieldMatch {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('=') {
            Some((pointer, value)) if pointer.starts_with('/') => {
                Ok(Self { pointer: pointer.to_owned(), value: value.to_owned() })
            }
            _ => Err("write a JSON pointer, `=` and a value, such as /data/customer=cus_1"),
        }
    }
}

impl FieldMatch {
    /// In a form the pointer's one step is a field's name, or it points into the JSON that GitHub
    /// and Slack send as `payload`.
    fn matches(&self, body: &[u8]) -> bool {
        if json::is_container(body) {
            return self.matches_json(body);
        }
        form_urlencoded::parse(body).any(|(name, value)| {
            (name == self.pointer[1..] && value == self.value)
                || (name == "payload" && self.matches_json(value.as_bytes()))
        })
    }

    /// An erasure must not miss, so neither damage nor a repeated key hides a value.
    fn matches_json(&self, body: &[u8]) -> bool {
        let mut values = json::every(body, &self.pointer).into_iter().filter_map(json::scalar);
        values.any(|value| String::from_utf8_lossy(&value) == self.value)
    }
}

/// One line of a listing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Summary {
    /// The endpoint that took it.
    pub source: String,
    /// The sender's id.
    pub id: String,
    /// Its type, or empty.
    #[serde(rename = "type")]
    pub event_type: String,
    /// That of its worst delivery.
    pub state: State,
    /// When it arrived.
    pub received: Timestamp,
    /// Its body's length.
    pub size: usize,
    /// How many attempts have started, to all destinations.
    pub attempts: u32,
    /// An earlier event has the same id and other content.
    pub variant: bool,
    /// Names it where the id does not: among sources and variants.
    pub key: Key,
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
    /// Where the next page starts, unless this is the last.
    pub next: Option<Position>,
}

impl Operator {
    /// Up to `limit` events, starting beyond `after`.
    pub async fn list(
        &self,
        filter: &Filter,
        after: Option<Position>,
        limit: usize,
    ) -> Result<Listing, Error> {
        let mut listing = Listing::default();
        let take = |loaded: &Loaded| listing.events.push(loaded.into());
        (listing.unreadable, listing.next) = self.page(filter, after, limit, take).await?;
        Ok(listing)
    }

    /// Shows `visit` every event that matches, and returns the records that could not be read.
    pub async fn each(
        &self,
        filter: &Filter,
        mut visit: impl FnMut(&Loaded),
    ) -> Result<Vec<Key>, Error> {
        let (mut unreadable, mut after) = (Vec::new(), None);
        loop {
            let (skipped, next) = self.page(filter, after, 500, &mut visit).await?;
            unreadable.extend(skipped);
            after = next;
            if after.is_none() {
                return Ok(unreadable);
            }
        }
    }

    async fn page(
        &self,
        filter: &Filter,
        after: Option<Position>,
        limit: usize,
        mut visit: impl FnMut(&Loaded),
    ) -> Result<(Vec<Key>, Option<Position>), Fault> {
        let mut scan = self.scan_for(filter).await?;
        scan.after = after;
        let pattern = filter.event_type.as_deref().map(WildMatch::new);
        let (mut found, mut examined, mut unreadable) = (0, 0, Vec::new());
        loop {
            let page = self.ledger.scan(&scan, limit.clamp(20, 500)).await?;
            examined += page.entries.len().max(20);
            let mut entries = page.entries;
            entries
                .retain(|entry| pattern.as_ref().is_none_or(|it| it.matches(untag(&entry.tag).1)));
            let mut judged = stream::iter(entries)
                .map(|entry| async move { (self.judge(filter, &entry).await, entry) })
                .buffered(CONCURRENT_READS);
            while let Some((verdict, entry)) = judged.next().await {
                match verdict {
                    Ok(None) | Err(Fault::Gone(_)) => {}
                    Ok(Some(loaded)) => {
                        visit(&loaded);
                        found += 1;
                    }
                    Err(Fault::Unreadable(key)) => unreadable.push(key),
                    Err(fault) => return Err(fault),
                }
                if found >= limit {
                    return Ok((unreadable, Some(entry.position)));
                }
            }
            if page.next.is_none() || examined >= MAX_EXAMINED {
                return Ok((unreadable, page.next));
            }
            scan.after = page.next;
        }
    }

    async fn scan_for(&self, filter: &Filter) -> Result<Scan, Fault> {
        let mut scan =
            Scan::new(if filter.oldest_first { Order::OldestFirst } else { Order::NewestFirst });
        scan.tag_pattern = filter.event_type.as_deref().map(|pattern| tag("*", pattern));
        let lanes = match filter.state {
            None | Some(State::Done) => Vec::new(),
            Some(State::Dead) => vec![Lane::Dead],
            Some(State::Held) => vec![Lane::Held],
            Some(State::Superseded) => vec![Lane::Superseded],
            Some(State::Unrouted) => vec![Lane::Unrouted],
            Some(State::Erased) => vec![Lane::Erased],
            Some(state @ (State::Pending | State::Retrying)) => {
                let destinations = self.ledger.known_destinations(&self.ledger.statuses().await?);
                let new = (state == State::Pending).then_some(Lane::New);
                destinations.into_iter().map(Lane::Destination).chain(new).collect()
            }
        };
        // Open work stands at its due time, which says little of its arrival.
        if !matches!(filter.state, Some(State::Pending | State::Retrying)) {
            let millis = |time: Timestamp| Time::from(time).0.max(0);
            scan.within = filter.since.map_or(0, millis)..=filter.until.map_or(i64::MAX, millis);
        }

        if lanes.is_empty() {
            let sources = self.sources(filter.source.as_deref()).await?;
            return Ok(sources.iter().fold(scan, |scan, it| scan.log(it, &tag_prefix(it, filter))));
        }
        let prefix = filter.source.as_ref().map(|it| tag_prefix(it, filter)).unwrap_or_default();
        Ok(lanes.iter().fold(scan, |scan, lane| scan.lane(lane, &prefix)))
    }

    /// The index is only a hint, so the record decides.
    async fn judge(&self, filter: &Filter, entry: &Entry) -> Result<Option<Loaded>, Fault> {
        let indexed = &entry.position.key;
        let key = DeliveryKey::parse(indexed).map_or_else(|| indexed.clone(), |it| it.event);
        let Some(loaded) = self.ledger.load(&key).await? else { return Ok(None) };
        let event = loaded.event();
        let received = Timestamp::from(event.received);
        // An event can have several entries. The one that gives it its state stands for it.
        let stands_for_it = |state| {
            let worst = event.deliveries.iter().find(|(_, it)| State::from(it.state) == state);
            worst.map_or(&key, |(destination, _)| loaded.home_of(destination)) == indexed
        };
        let matches =
            filter.state.is_none_or(|state| event.state() == state && stands_for_it(state))
                && filter.since.is_none_or(|since| received >= since)
                && filter.until.is_none_or(|until| received < until)
                && match &filter.field {
                    Some(field) => field.matches(&self.ledger.body(&loaded).await?),
                    None => true,
                };
        Ok(matches.then_some(loaded))
    }
}

/// As much of the filter as the index can apply.
fn tag_prefix(source: &str, filter: &Filter) -> String {
    let mut prefix = tag(source, filter.event_type.as_deref().unwrap_or("*"));
    prefix.truncate(prefix.find(['*', '?']).unwrap_or(prefix.len()));
    prefix
}
