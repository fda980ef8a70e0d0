//! Caches a vault's keys, and bounds how often anyone can make us fetch them.

use std::{sync::Arc, time::Duration};

use tokio::sync::Mutex;

use super::KeyRing;
use crate::{
    Time,
    ports::{Host, Unavailable, Vault},
};

/// Leaves half a second for verifying, so that no request is refused with keys over two seconds old.
const FRESH: Duration = Duration::from_millis(1500);
const ROUTINE: Duration = Duration::from_secs(5 * 60);
/// While the vault is down, known keys keep accepting events for this long.
const STALE: Duration = Duration::from_secs(60 * 60);
/// Leaves time to store the event under stale keys and still answer the sender.
const FETCH_TIMEOUT: Duration = Duration::from_secs(1);
/// While stale keys still work, a vault that is down is tried only this often, so that few senders wait.
const ROUTINE_RETRY: Duration = Duration::from_secs(15);

/// A vault's keys, fetched at least every five minutes.
pub struct KeyCache {
    vault: Arc<dyn Vault>,
    host: Arc<dyn Host>,
    routine: Duration,
    /// Held across a fetch, so that concurrent callers share that fetch.
    state: Mutex<Cached>,
}

#[derive(Default)]
struct Cached {
    /// The keys, and the time at which their fetch began.
    ring: Option<(Time, Arc<KeyRing>)>,
    failure: Option<(Time, Unavailable)>,
}

impl Cached {
    fn ring_within(&self, age: Duration, now: Time) -> Option<Arc<KeyRing>> {
        let (fetched, ring) = self.ring.as_ref()?;
        now.is_within(age, *fetched).then(|| ring.clone())
    }

    fn failure_within(&self, age: Duration, now: Time) -> Option<Unavailable> {
        let (failed, error) = self.failure.as_ref()?;
        now.is_within(age, *failed).then(|| error.clone())
    }
}

impl KeyCache {
    /// An empty cache.
    pub fn new(vault: Arc<dyn Vault>, host: Arc<dyn Host>) -> Self {
        Self { vault, host, routine: ROUTINE, state: Mutex::default() }
    }

    /// Replaces the five minutes between fetches, for a vault that costs nothing to read.
    pub fn refreshing_every(self, routine: Duration) -> Self {
        Self { routine, ..self }
    }

    /// Keys that may be minutes old, which is recent enough to accept or sign a request.
    pub async fn current(&self) -> Result<Arc<KeyRing>, Unavailable> {
        let mut state = self.state.lock().await;
        let now = self.host.now().into();
        if let Some(ring) = state.ring_within(self.routine, now) {
            return Ok(ring);
        }
        match state.ring_within(STALE, now) {
            Some(stale) if state.failure_within(ROUTINE_RETRY, now).is_some() => Ok(stale),
            Some(stale) => Ok(self.fetch(&mut state, now).await.unwrap_or(stale)),
            None => self.fetch(&mut state, now).await,
        }
    }

    /// Keys that have just been read. Only these may be used to refuse a request.
    pub async fn fresh(&self) -> Result<Arc<KeyRing>, Unavailable> {
        let mut state = self.state.lock().await;
        let now = self.host.now().into();
        match state.ring_within(FRESH, now) {
            Some(ring) => Ok(ring),
            None => self.fetch(&mut state, now).await,
        }
    }

    async fn fetch(&self, state: &mut Cached, now: Time) -> Result<Arc<KeyRing>, Unavailable> {
        if let Some(error) = state.failure_within(FETCH_TIMEOUT, now) {
            return Err(error);
        }
        let unavailable = |cause: String| Unavailable::new("secrets", cause);
        let fetched = tokio::time::timeout(FETCH_TIMEOUT, self.vault.read())
            .await
            .unwrap_or_else(|_| Err(unavailable("timeout".to_owned())))
            .and_then(|text| KeyRing::parse(text.as_ref()).map_err(|e| unavailable(e.to_string())))
            .map(Arc::new);
        match &fetched {
            Ok(ring) => *state = Cached { ring: Some((now, ring.clone())), failure: None },
            Err(error) => state.failure = Some((self.host.now().into(), error.clone())),
        }
        fetched
    }
}
