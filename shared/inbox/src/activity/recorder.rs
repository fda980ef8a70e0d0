//! Counts in memory and writes now and then, so that no caller can cause a write for each request.

use std::{
    collections::BTreeMap,
    mem,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use super::{Activity, KeyNotes, NO_SOURCE, Tally};
use crate::{Config, Fault, Ledger, Time, config::is_misspelling};

/// A process writes a source's record at most once in this time.
const WRITE_EVERY: Duration = Duration::from_secs(2);
/// A process records that a key is in use at most once in this time.
const NOTE_KEY_EVERY: Duration = Duration::from_secs(5 * 60);

#[derive(Default)]
pub(crate) struct Recorder(Mutex<BTreeMap<String, Source>>);

#[derive(Default)]
struct Source {
    unwritten: Activity,
    written: Option<Time>,
    /// When each key's use was last recorded, by fingerprint.
    noted: BTreeMap<String, Time>,
    /// The stored record, and when it was read.
    stored: Option<(Time, Activity)>,
}

impl Recorder {
    pub fn refused(&self, source: &str, status: u16, reason: &str, now: Time) {
        let mut sources = self.lock();
        let refusals = &mut entry(&mut sources, source).unwritten.refusals;
        let count = refusals.get(reason).map_or(0, |tally| tally.count) + 1;
        refusals.insert(reason.to_owned(), Tally { status, count, last: now });
    }

    /// Keeps the start of a path that misspells a source's name. Any other text may be a secret.
    pub fn unknown_path(&self, path: &str, config: &Config) {
        let sources = Vec::from_iter(config.sources.keys().map(String::as_str));
        let name = path.strip_prefix("/webhooks/").and_then(|rest| rest.split('/').next());
        if let Some(name) = name.filter(|name| is_misspelling(name, &sources)) {
            let path = format!("/webhooks/{name}");
            entry(&mut self.lock(), NO_SOURCE).unwritten.unknown_path = Some(path);
        }
    }

    pub fn not_kept(&self, source: &str) {
        entry(&mut self.lock(), source).unwritten.not_kept += 1;
    }

    pub fn verified(&self, source: &str, fingerprint: String, now: Time) {
        let mut sources = self.lock();
        let source = entry(&mut sources, source);
        if !source.noted.get(&fingerprint).is_some_and(|at| now.is_within(NOTE_KEY_EVERY, *at)) {
            source.noted.insert(fingerprint.clone(), now);
            source
                .unwritten
                .keys
                .insert(fingerprint, KeyNotes { verified: Some(now), ..KeyNotes::default() });
            // Write without delay, since an operator may be waiting to see a new key work. Only a
            // verified request gets here, so a stranger cannot cause these writes.
            source.written = None;
        }
    }

    /// The stored record, read at most [`WRITE_EVERY`] ago.
    pub async fn stored(&self, ledger: &Ledger, source: &str) -> Result<Activity, Fault> {
        let now = ledger.now();
        let cached = entry(&mut self.lock(), source).stored.clone();
        if let Some((_, activity)) = cached.filter(|(read, _)| now.is_within(WRITE_EVERY, *read)) {
            return Ok(activity);
        }
        let activity = ledger.activity(source).await?;
        entry(&mut self.lock(), source).stored = Some((now, activity.clone()));
        Ok(activity)
    }

    /// Writes what is due. If a write fails its counts are lost, but the metrics still have them.
    pub async fn write(&self, ledger: &Ledger) {
        for (name, unwritten) in self.take_due(ledger.now()) {
            let write = ledger.change_activity(&name, |known| known.add(&unwritten));
            if let Ok(Err(fault)) = tokio::time::timeout(WRITE_EVERY, write).await {
                ledger.report("activity", &fault);
            }
        }
    }

    fn take_due(&self, now: Time) -> Vec<(String, Activity)> {
        let mut due = Vec::new();
        for (name, source) in self.lock().iter_mut() {
            let is_too_soon = source.written.is_some_and(|at| now.is_within(WRITE_EVERY, at));
            if !is_too_soon && source.unwritten != Activity::default() {
                (source.written, source.stored) = (Some(now), None);
                due.push((name.clone(), mem::take(&mut source.unwritten)));
            }
        }
        due
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Source>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn entry<'a>(sources: &'a mut BTreeMap<String, Source>, name: &str) -> &'a mut Source {
    sources.entry(name.to_owned()).or_default()
}
