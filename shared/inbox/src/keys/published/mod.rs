//! Keeps the keys that senders publish: in memory, and in the store for other processes.

mod budget;
mod fetch;

use std::{
    collections::HashMap,
    mem,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures_util::future::{BoxFuture, FutureExt, Shared, join_all};
use pokea_verify::{Gathered, PublishedKey, Refusal, WantedKey};
use serde::{Deserialize, Serialize};

use self::fetch::Fetch;
use super::KeyCache;
use crate::{Ledger, Time, ports::KeyServers};

/// How soon a key that the sender has withdrawn stops being accepted, while its server is up.
pub(crate) const ROUTINE: Duration = Duration::from_secs(60 * 60);
/// How long a key server's answer counts as up to date, and how long a failure is remembered.
pub(crate) const RECENT: Duration = Duration::from_secs(5);
/// While the sender's server is down, known keys keep accepting events for this long.
const STALE: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// While stale keys still work, a server that is down is tried only this often, so that few senders wait.
const ROUTINE_RETRY: Duration = Duration::from_secs(60);
/// How long a request waits for a fetch. This leaves time to store the event and answer the sender.
const WAIT: Duration = Duration::from_millis(1200);
/// Callers choose the ids, so the number of remembered ids has to be bounded.
const MAX_ENTRIES: usize = 1024;

/// The keys in one answer of a key server. The list is empty if the sender has withdrawn the key.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct KeyList {
    /// When the fetch began.
    pub fetched: Time,
    pub keys: Vec<PublishedKey>,
}

/// A look-up that racing requests share, and that can outlive them.
type Lookup = Shared<BoxFuture<'static, ()>>;

#[derive(Default)]
struct Entry {
    list: Option<Arc<KeyList>>,
    failed: Option<Time>,
    lookup: Option<Lookup>,
}

#[derive(Default)]
struct State {
    entries: HashMap<String, Entry>,
    unfinished: Vec<Lookup>,
}

impl State {
    fn entry(&mut self, name: &str) -> &mut Entry {
        if self.entries.len() >= MAX_ENTRIES && !self.entries.contains_key(name) {
            // Failures are dropped first. The store has every list, so dropping lists costs only reads.
            self.entries.retain(|_, entry| entry.list.is_some());
            if self.entries.len() >= MAX_ENTRIES / 2 {
                self.entries.clear();
            }
        }
        self.entries.entry(name.into()).or_default()
    }
}

/// The published keys of all sources. It sets nothing up until a key is wanted.
pub(crate) struct PublishedKeys {
    ledger: Ledger,
    credentials: Arc<KeyCache>,
    pub servers: Arc<dyn KeyServers>,
    state: Arc<Mutex<State>>,
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl PublishedKeys {
    pub fn new(ledger: Ledger, credentials: Arc<KeyCache>) -> Self {
        Self { ledger, credentials, servers: Arc::new(()), state: Arc::default() }
    }

    /// The list that has the wanted key: at most `age` old if a fetch ends in time, or else older.
    pub async fn list(
        &self,
        source: &str,
        wanted: &WantedKey,
        age: Duration,
    ) -> Result<Arc<KeyList>, Refusal> {
        let (name, now) = (format!("{source} {}", wanted.cache_name()), self.ledger.now());
        let known = |age| {
            let list = lock(&self.state).entries.get(&name)?.list.clone();
            list.filter(|list| now.since(list.fetched) <= age)
        };
        if let Some(list) = known(age) {
            return Ok(list);
        }
        if wanted.url().is_none() {
            let keys =
                wanted.read(Gathered::default(), now.into()).map_err(|it| wanted.refusal(it))?;
            let list = Arc::new(KeyList { fetched: now, keys });
            lock(&self.state).entry(&name).list = Some(list.clone());
            return Ok(list);
        }
        let pause = if age >= ROUTINE && known(STALE).is_some() { ROUTINE_RETRY } else { RECENT };
        if let Some(lookup) = self.look_up(&name, source, wanted, age, pause) {
            let _ = tokio::time::timeout(WAIT, lookup).await;
        }
        known(STALE).ok_or(Refusal::KeyUnavailable)
    }

    /// Lets slow fetches end after their senders have been answered, so that the retries find the key.
    pub async fn finish(&self) {
        let unfinished = mem::take(&mut lock(&self.state).unfinished);
        join_all(unfinished).await;
    }

    /// The look-up that is under way, or a new one unless the last failed less than `pause` ago.
    fn look_up(
        &self,
        name: &str,
        source: &str,
        wanted: &WantedKey,
        age: Duration,
        pause: Duration,
    ) -> Option<Lookup> {
        let mut state = lock(&self.state);
        let entry = state.entry(name);
        if entry.lookup.is_some()
            || entry.failed.is_some_and(|at| self.ledger.now().is_within(pause, at))
        {
            return entry.lookup.clone();
        }
        let fetch = Fetch {
            ledger: self.ledger.clone(),
            credentials: self.credentials.clone(),
            servers: self.servers.clone(),
            source: source.into(),
            wanted: wanted.clone(),
        };
        let (shared, name) = (Arc::downgrade(&self.state), name.to_owned());
        let lookup = async move {
            let update = |change: &dyn Fn(&mut Entry)| {
                shared.upgrade().inspect(|state| change(lock(state).entry(&name)));
            };
            // A stored list is passed on at once, in case the server takes longer than a sender waits.
            let remember = |list: Option<KeyList>| {
                let list = list.map(Arc::new);
                update(&|entry| entry.list = list.clone());
            };
            let is_found = fetch.run(age, remember).await;
            let failed = (!is_found).then(|| fetch.ledger.now());
            update(&|entry| (entry.failed, entry.lookup) = (failed, None));
        };
        let lookup = lookup.boxed().shared();
        entry.lookup = Some(lookup.clone());
        state.unfinished.push(lookup.clone());
        Some(lookup)
    }
}
