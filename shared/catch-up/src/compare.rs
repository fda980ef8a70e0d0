//! Compares one page of the API's list with the inbox, and stores the missing events.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, Method};
use pokea_delivery::transport::{FailureClass, fill_url};
use pokea_inbox::{
    MAX_BODY, Outcome, SourceHistory, Telemetry, Time,
    config::{self, Source},
    ingest::{self, Proven},
    ports::Key,
    quarantine::Quarantine,
    record::{Via, event_key},
};
use pokea_verify::Request;
use serde::{Deserialize, Serialize};

use crate::{
    CatchUp, Error,
    client::Client,
    page::{self, Item, Page},
    shape::{self, Shape},
};

/// The most event types that a summary counts, which bounds the summary's size.
const MAX_TYPES: usize = 200;
/// An event that expires within this time is skipped, or it could expire mid-page and look missing.
const LONGEST_PAGE: Duration = Duration::from_hours(1);

/// What a comparison has found so far.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    /// The API's events in the range of time.
    pub listed: usize,
    /// The listed events of a type that `catch_up.types` leaves out.
    pub other_types: usize,
    /// The listed events that the inbox has, or has erased.
    pub known: usize,
    /// The listed events that the inbox lacked.
    #[serde(flatten)]
    pub missing: Counts,
    /// A dry run found no shape to compare the missing events with, which would stop a real run.
    pub lacks_shape: bool,
    /// How many events of each type were caught up or held.
    pub by_type: BTreeMap<String, usize>,
}

/// What happened to the missing events or, in a dry run, what would happen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// Events that were stored, and are delivered like any other.
    pub caught_up: usize,
    /// Events that are held, since they are of another API version or mode than the source's webhooks.
    pub held: usize,
    /// Events whose body the API no longer has, or whose body is over the limit.
    pub unavailable: usize,
}

pub(crate) struct Comparison<'a> {
    catch_up: &'a CatchUp,
    name: &'a str,
    source: &'a Source,
    pub settings: &'a config::CatchUp,
    client: Client<'a>,
    is_dry_run: bool,
    history: SourceHistory,
    /// The shape of the source's webhooks, as last seen.
    pub shape: Option<Shape>,
    has_looked_at_shape: bool,
    /// The current page's ids that have been counted as missing. A rate limit restarts a page.
    missing: BTreeSet<String>,
}

impl<'a> Comparison<'a> {
    pub fn new(catch_up: &'a CatchUp, name: &'a str, is_dry_run: bool) -> Result<Self, Error> {
        let source = catch_up.ledger.config.sources.get(name).ok_or(Error::NotConfigured)?;
        let settings = source.catch_up.as_deref().ok_or(Error::NotConfigured)?;
        let client = Client::new(catch_up, settings);
        Ok(Self {
            catch_up,
            name,
            source,
            settings,
            client,
            is_dry_run,
            history: SourceHistory::default(),
            shape: None,
            has_looked_at_shape: false,
            missing: BTreeSet::new(),
        })
    }

    /// The earliest time to compare. Before this time, either the API lists no events, or the
    /// inbox's records may have expired, so that a delivered event would look missing.
    pub async fn earliest(&mut self) -> Result<Time, Error> {
        let ledger = &self.catch_up.ledger;
        self.history = ledger.source_histories().await?.remove(self.name).unwrap_or_default();
        let listed_since =
            ledger.now() - Duration::from_hours(24 * u64::from(self.settings.api.days));
        Ok(self.remembered_since().max(listed_since))
    }

    fn remembered_since(&self) -> Time {
        self.history.remembered_since(self.source, self.catch_up.ledger.now() + LONGEST_PAGE)
    }

    /// Compares the page at the cursor. Returns the next cursor, unless the range ends in this page.
    pub async fn page(
        &mut self,
        range: &RangeInclusive<Time>,
        cursor: Option<&str>,
        summary: &mut Summary,
    ) -> Result<Option<String>, Error> {
        let answer = self.client.get(page::url(self.settings, range, cursor)?.as_str()).await?;
        let Page { mut items, next } = Page::read(&self.settings.api, &answer)?;
        if next.is_some() && next.as_deref() == cursor {
            return Err(Error::Unexpected("next"));
        }
        // Round down, because an API's times are whole seconds. The retention is checked again
        // because events keep expiring during a long comparison.
        let start = Time(range.start().seconds() * 1000).max(self.remembered_since());
        let next = next.filter(|_| items.last().is_none_or(|oldest| oldest.time >= start));

        // GitHub lists an event again for each redelivery.
        let mut ids = BTreeSet::new();
        items.retain(|item| {
            (start..=*range.end()).contains(&item.time) && ids.insert(item.id.clone())
        });
        let listed = items.len();
        items.retain(|item| self.is_subscribed(item));

        let ledger = &self.catch_up.ledger;
        let key = |item: &Item| event_key(&ledger.config.environment, self.name, &item.id);
        let keys = Vec::from_iter(items.iter().map(key));
        let known = ledger.existing(&keys).await?;
        let count = |it: Counts| it.caught_up + it.held + it.unavailable;
        for (item, key) in items.iter().zip(&keys).rev() {
            if self.missing.contains(&item.id) {
                continue;
            }
            let (is_known, before) = (known.contains(key), count(summary.missing));
            if !is_known || (item.has_failed && !self.is_dry_run && !self.was_fetched(key).await?) {
                self.take_in(item, is_known, summary).await?;
            }
            if count(summary.missing) > before {
                self.missing.insert(item.id.clone());
            }
        }
        let missing = std::mem::take(&mut self.missing);
        summary.listed += listed;
        summary.other_types += listed - items.len();
        summary.known += items.iter().filter(|item| !missing.contains(&item.id)).count();
        Ok(next)
    }

    async fn was_fetched(&self, key: &Key) -> Result<bool, Error> {
        let known = self.catch_up.ledger.load(key).await?;
        Ok(known.is_some_and(|known| known.event().via == Some(Via::CatchUp)))
    }

    fn is_subscribed(&self, item: &Item) -> bool {
        let (types, own) = (&self.settings.types, item.event_type.as_deref().unwrap_or_default());
        types.is_empty() || types.iter().any(|pattern| pattern.matches(own))
    }

    async fn take_in(
        &mut self,
        item: &Item,
        is_known: bool,
        summary: &mut Summary,
    ) -> Result<(), Error> {
        let ledger = &self.catch_up.ledger;
        if Quarantine::of(ledger, self.name).has_erased(&item.id, item.time).await? {
            return Ok(());
        }
        let Some((headers, body)) = self.fetch(item).await? else {
            if !is_known {
                summary.missing.unavailable += 1;
                let cause = "the API has no body, or one over the limit, for a missing event";
                ledger.emit(Telemetry::CatchUpFailed { source: self.name, cause });
            }
            return Ok(());
        };
        let request =
            Request { method: &Method::POST, url: None, query: "", headers: &headers, body: &body };
        let fetched = self.source.scheme.read_fetched(&request).ok_or(Error::Unexpected("body"))?;
        // An event that is stored under another id than the listed id would be fetched by every comparison.
        if *fetched.id() != pokea_verify::Id::Given(item.id.clone()) {
            return Err(Error::Unexpected("id"));
        }

        if !std::mem::replace(&mut self.has_looked_at_shape, true) {
            let seen = shape::of_webhooks(ledger, self.name, self.settings).await?;
            self.shape = seen.or(self.shape.take());
        }
        let fits = shape::fits(&body, self.settings, self.shape.as_ref());
        summary.lacks_shape |= fits.is_none();
        let fits = fits.or(self.is_dry_run.then_some(true)).ok_or(Error::NoShape)?;
        if !self.is_dry_run {
            let proven =
                Proven::fetched(ledger, (self.name, self.source), &fetched, &headers, fits);
            let stored = ingest::store(ledger, proven).await?;
            stored.follow_up.run(ledger).await;
            if stored.outcome == Outcome::Duplicate {
                return Ok(());
            }
        }
        *if fits { &mut summary.missing.caught_up } else { &mut summary.missing.held } += 1;
        let event_type = &fetched.event_type()[..fetched.event_type().floor_char_boundary(128)];
        if summary.by_type.len() < MAX_TYPES || summary.by_type.contains_key(event_type) {
            *summary.by_type.entry(event_type.to_owned()).or_default() += 1;
        }
        Ok(())
    }

    /// The event's headers and body. `None` if the body is gone or too large, so a retry cannot
    /// help.
    async fn fetch(&mut self, item: &Item) -> Result<Option<(HeaderMap, Bytes)>, Error> {
        let mut details = item.json.clone();
        if let Some(template) = &self.settings.details {
            let url = fill_url(template, pokea_json::document(&item.json))
                .ok_or(Error::Unexpected("details"))?;
            details = match self.client.get(&url).await {
                Err(Error::Api(failure))
                    if failure.status == Some(404) || failure.class == FailureClass::TooLarge =>
                {
                    return Ok(None);
                }
                answer => answer?.into_body(),
            };
        }
        Ok(page::webhook(&self.settings.api, &details).filter(|(_, body)| body.len() <= MAX_BODY))
    }
}
