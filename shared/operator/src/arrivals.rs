//! Whether each source's events are arriving: the last event, refusals, quarantine and catch-up.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use jiff::Timestamp;
use pokea_catch_up::Progress;
use pokea_inbox::{
    Fault, SourceHistory,
    activity::{Activity, NO_SOURCE, RECENT},
    config::Source,
    keys::KeyRing,
    quarantine::{Entry, Opened, Quarantine},
};
use serde::Serialize;

use crate::{Error, Operator};

/// Reasons that lose no event, or that any scanner's requests get.
const HARMLESS: [&str; 5] = ["conflict", "method", "missing", "no_source", "unknown_callback"];

/// What has come to the whole inbox.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Arrivals {
    /// By configured source.
    pub sources: BTreeMap<String, SourceArrivals>,
    /// The requests whose path names no source.
    pub unknown_paths: Vec<Refusals>,
    /// The latest of those paths that came close to a source's, up to the name.
    pub latest_unknown_path: Option<String>,
}

/// What has come to one source.
#[derive(Clone, Debug, Default, Serialize)]
pub struct SourceArrivals {
    /// When its newest event arrived.
    pub last_accepted: Option<Timestamp>,
    /// No event has come for longer than its `expect_every`.
    pub silent: bool,
    /// The refusals of the last day, newest first.
    pub refusals: Vec<Refusals>,
    /// Requests that look like its sender's have been refused, and none accepted since.
    pub refusing: bool,
    /// How many requests its quarantine holds.
    pub quarantined: usize,
    /// How many requests its quarantine could not keep.
    pub not_kept: u64,
    /// Its API has been compared with the inbox up to this time.
    pub caught_up_through: Option<Timestamp>,
    /// Why the latest comparison failed.
    pub catch_up_failure: Option<String>,
}

/// The recent refusals for one reason.
#[derive(Clone, Debug, Serialize)]
pub struct Refusals {
    /// A word from a small fixed set.
    pub reason: String,
    /// What that means, as a sentence.
    pub meaning: &'static str,
    /// The HTTP status that the latest request got.
    pub status: u16,
    /// Whether the requests may well be the sender's, and not a scanner's.
    pub may_lose_events: bool,
    /// How many requests were refused.
    pub count: u64,
    /// When the latest request was refused.
    pub last: Timestamp,
}

impl Operator {
    /// Reads what has come to each source.
    pub async fn arrivals(&self) -> Result<Arrivals, Error> {
        let histories = self.ledger.source_histories().await?;
        let sources = self.ledger.config.sources.iter().map(async |(name, source)| {
            Ok::<_, Fault>((
                name.clone(),
                self.arrivals_at(name, source, histories.get(name)).await?,
            ))
        });
        let unknown = self.ledger.activity(NO_SOURCE).await?;
        Ok(Arrivals {
            sources: try_join_all(sources).await?.into_iter().collect(),
            latest_unknown_path: unknown.unknown_path.clone(),
            unknown_paths: self.refusals(unknown),
        })
    }

    /// The quarantined requests that mention all of the values, by source. `ring` is the sources'
    /// keys. A request that no key opens cannot be searched, so it counts as a match.
    pub async fn search_quarantines(
        &self,
        source: Option<&str>,
        values: &[&str],
        ring: &KeyRing,
    ) -> Result<Vec<(String, Entry)>, Error> {
        if values.is_empty() {
            return Ok(Vec::new());
        }
        self.quarantined(source, ring, |_, opened| match opened {
            Opened::Request(request) => values.iter().all(|value| request.mentions(value)),
            Opened::Sealed => true,
            Opened::Missing => false,
        })
        .await
    }

    /// The quarantined requests for the event with this id, by source.
    pub async fn find_quarantined(
        &self,
        source: Option<&str>,
        id: &str,
        ring: &KeyRing,
    ) -> Result<Vec<(String, Entry)>, Error> {
        self.quarantined(source, ring, |quarantine, opened| {
            matches!(opened, Opened::Request(request) if quarantine.is_for(request, id))
        })
        .await
    }

    async fn quarantined(
        &self,
        source: Option<&str>,
        ring: &KeyRing,
        is_wanted: impl Fn(&Quarantine<'_>, &Opened) -> bool,
    ) -> Result<Vec<(String, Entry)>, Error> {
        let mut found = Vec::new();
        for source in self.sources(source).await? {
            let quarantine = Quarantine::of(&self.ledger, &source);
            for entry in quarantine.entries().await? {
                if is_wanted(&quarantine, &quarantine.open(&entry, ring).await?) {
                    found.push((source.clone(), entry));
                }
            }
        }
        Ok(found)
    }

    /// Removes what [`Self::search_quarantines`] or [`Self::find_quarantined`] has found.
    pub async fn erase_quarantined(
        &self,
        found: &[(String, Entry)],
        ring: &KeyRing,
    ) -> Result<(), Error> {
        for same_source in found.chunk_by(|a, b| a.0 == b.0) {
            let entries = Vec::from_iter(same_source.iter().map(|(_, entry)| *entry));
            Quarantine::of(&self.ledger, &same_source[0].0).erase(&entries, ring).await?;
        }
        Ok(())
    }

    async fn arrivals_at(
        &self,
        name: &str,
        source: &Source,
        history: Option<&SourceHistory>,
    ) -> Result<SourceArrivals, Fault> {
        let ledger = &self.ledger;
        let (last, activity) = (ledger.last_arrival(name).await?, ledger.activity(name).await?);
        let quiet_since = last.or(history.and_then(|history| history.expecting_since));
        let progress = match source.catch_up {
            Some(_) => Progress::of(ledger, name).await?,
            None => Progress::default(),
        };
        let (not_kept, refusals) = (activity.not_kept, self.refusals(activity));
        let last_accepted = last.map(Timestamp::from);
        Ok(SourceArrivals {
            last_accepted,
            silent: source
                .expect_every
                .zip(quiet_since)
                .is_some_and(|(limit, since)| ledger.now().since(since) > limit),
            refusing: refusals.iter().any(|it| it.may_lose_events && Some(it.last) > last_accepted),
            refusals,
            quarantined: Quarantine::of(ledger, name).entries().await?.len(),
            not_kept,
            caught_up_through: progress.through.map(Into::into),
            catch_up_failure: progress.failure,
        })
    }

    fn refusals(&self, activity: Activity) -> Vec<Refusals> {
        let recent = activity
            .refusals
            .into_iter()
            .filter(|(_, it)| self.ledger.now().since(it.last) < RECENT);
        let mut refusals = Vec::from_iter(recent.map(|(reason, tally)| Refusals {
            meaning: meaning(&reason),
            may_lose_events: !HARMLESS.contains(&reason.as_str()),
            reason,
            status: tally.status,
            count: tally.count,
            last: tally.last.into(),
        }));
        refusals.sort_by_key(|refusals| std::cmp::Reverse(refusals.last));
        refusals
    }
}

fn meaning(reason: &str) -> &'static str {
    match reason {
        "address" => "The caller's address is not in allow_ips.",
        "busy" => "More came at once than the inbox takes. The sender is asked to try again.",
        "conflict" => "A known id came with other content, which is held.",
        "deadline" => "The store took too long.",
        "expecting_key" => {
            "No key matches, and a new one is expected. Add it, or check the one that you added."
        }
        "id_mismatch" => "The header and the body name different events.",
        "malformed" => "The signature, the timestamp or the event id cannot be read.",
        "method" => "The scheme does not take this HTTP method.",
        "missing" => {
            "The signature, the timestamp or the event id is missing. If this is your sender, check the scheme."
        }
        "no_callback_secret" => "The callback has no usable secret.",
        "no_key" => "The source has no key. Add one with pokea secret add.",
        "no_source" => {
            "The path is not /webhooks/ and the name of a source. Check the URL at the sender."
        }
        "no_url_secret" => "The source has no secret for its URL. Add one with pokea secret add.",
        "secrets" => "The keys could not be read.",
        "signature" => {
            "No key made this signature. Check the key, and that no proxy alters the body."
        }
        "store" => "The store is unavailable.",
        "timestamp" => "The timestamp is outside the window. Check the clock.",
        "too_large" => "The body is over 3 MiB.",
        "unconfigured" => "The scheme signs a URL or an endpoint id that the source does not give.",
        "unknown_callback" => "No callback has this reference.",
        "unusable_key" => "The source's key is not one that its scheme can use.",
        "url_secret" => "The URL lacks the source's secret. Check the URL at the sender.",
        _ => "The runbook explains this reason, under Refused requests.",
    }
}
