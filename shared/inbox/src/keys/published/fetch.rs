//! One look-up of a published key: in the store and then, within a budget, at the sender.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, StatusCode};
use pokea_verify::{Gathered, KeyProblem, KeyUse, PublishedKey, WantedKey};
use secrecy::SecretString;
use tokio::time::{Instant, timeout, timeout_at};

use super::{KeyList, STALE, WAIT, budget::Budget};
use crate::{
    Fault, Keyed, Ledger, Telemetry, Time,
    keys::KeyCache,
    ports::{KeyServers, Unavailable},
    record::RecordKind,
};

/// A fetch may continue after the sender has been answered, but must end before the function does.
const TIMEOUT: Duration = Duration::from_secs(5);
/// The time that the store gets, after a fetch, to record the result.
const TIME_TO_RECORD: Duration = Duration::from_secs(1);

pub(super) struct Fetch {
    pub ledger: Ledger,
    pub credentials: Arc<KeyCache>,
    pub servers: Arc<dyn KeyServers>,
    pub source: String,
    pub wanted: WantedKey,
}

/// Why a look-up found no key. The text is safe to log.
#[derive(Debug, thiserror::Error)]
enum Failure {
    /// Anyone can cause this by inventing ids, so it is not reported as a fault.
    #[error("the key is unknown, or too many have been asked for")]
    Declined,
    #[error("the key's URL answered {0}, so the key is not accepted")]
    NotFound(StatusCode),
    #[error("the key server answered {0}")]
    Status(StatusCode),
    #[error("the key server took too long")]
    Timeout,
    #[error(transparent)]
    Key(#[from] KeyProblem),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    #[error(transparent)]
    Store(#[from] Fault),
}

impl Failure {
    /// Whether the sender has answered that the key is not published, as opposed to not answering.
    fn is_unpublished(&self) -> bool {
        matches!(self, Self::NotFound(_) | Self::Key(KeyProblem::EmptyList))
    }

    /// Whether this is how a server that needs no credential answers an invented id.
    fn is_unknown_id(&self) -> bool {
        matches!(
            self,
            Self::NotFound(_) | Self::Status(StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN)
        )
    }
}

impl Fetch {
    /// Returns whether a list no older than `age` was found. `remember` is called with the best
    /// list at each step, or with `None` if no list may be used.
    pub async fn run(&self, age: Duration, remember: impl Fn(Option<KeyList>)) -> bool {
        let result = timeout(TIMEOUT + TIME_TO_RECORD, self.look_up(age, remember)).await;
        match result.unwrap_or(Err(Failure::Timeout)) {
            Ok(()) => true,
            Err(Failure::Declined) => false,
            Err(failure) => {
                let cause = format!("source {:?}: {failure}", self.source);
                self.ledger.emit(Telemetry::Fault { during: "key_fetch", cause: &cause });
                false
            }
        }
    }

    async fn look_up(
        &self,
        age: Duration,
        remember: impl Fn(Option<KeyList>),
    ) -> Result<(), Failure> {
        let (ledger, deadline) = (&self.ledger, Instant::now() + TIMEOUT);
        let key =
            ledger.keyed(RecordKind::PublishedKeys, &[&self.source, &self.wanted.cache_name()]);
        let mut stored: Keyed<KeyList> = ledger.read(key).await?;
        let list = stored.value.take().filter(|it| ledger.now().since(it.fetched) <= STALE);
        let is_stored = list.is_some();
        let is_fresh = list.as_ref().is_some_and(|it| ledger.now().since(it.fetched) <= age);
        // If the store has no list, another process may have found that the key is unpublished.
        remember(list);
        if is_fresh {
            return Ok(());
        }

        let is_known = is_stored || !self.wanted.is_fetched_by_id();
        let budget = Budget::new(ledger, &self.source, is_known);
        let fetched = ledger.now();
        let keys = match self.ask_within(&budget, deadline).await {
            Ok(keys) => keys,
            Err(Failure::Key(KeyProblem::Withdrawn)) => Vec::new(),
            // The key becomes unknown, not withdrawn. If the sender's 404 was a mistake, events get
            // 503 and their retries are accepted.
            Err(failure) if is_stored && failure.is_unpublished() => {
                remember(None);
                // The receiver may not delete, so it stores a list that is too old to be used.
                let ended = KeyList { fetched: Time::default(), keys: Vec::new() };
                ledger.try_write(vec![ledger.put_until(&stored, &ended, fetched)]).await?;
                return Err(failure);
            }
            Err(failure) if !is_known && !self.has_credential() && failure.is_unknown_id() => {
                return Err(Failure::Declined);
            }
            Err(failure) => return Err(failure),
        };
        let list = KeyList { fetched, keys };
        let write = ledger.put_until(&stored, &list, fetched + STALE);
        remember(Some(list));
        // If another process wrote first, its list is just as fresh.
        ledger.try_write(vec![write]).await?;
        Ok(())
    }

    async fn ask_within(
        &self,
        budget: &Budget<'_>,
        deadline: Instant,
    ) -> Result<Vec<PublishedKey>, Failure> {
        let uses_quota = self.has_credential();
        let is_allowed = if uses_quota { budget.spend().await? } else { budget.has_room().await? };
        if !is_allowed {
            return Err(Failure::Declined);
        }
        let began = Instant::now();
        let answer = timeout_at(deadline, self.ask()).await.unwrap_or(Err(Failure::Timeout));
        let is_overloaded = matches!(answer, Err(Failure::Status(StatusCode::TOO_MANY_REQUESTS)))
            || (answer.is_err() && began.elapsed() > WAIT);
        if is_overloaded && !uses_quota {
            budget.spend().await?;
        }
        answer
    }

    async fn ask(&self) -> Result<Vec<PublishedKey>, Failure> {
        let (wanted, credential) = (&self.wanted, self.credential().await?);
        let token = self.send_any(wanted.token_request(credential.as_ref())?).await?;
        let request = wanted.key_request(credential.as_ref(), token.as_deref())?;
        let answer = match self.send(request).await {
            Err(Failure::Status(status @ (StatusCode::NOT_FOUND | StatusCode::GONE))) => {
                return Err(Failure::NotFound(status));
            }
            answer => answer?,
        };
        let issuer = self.send_any(wanted.issuer_request(&answer)).await?;
        let public_roots = if wanted.needs_public_roots() { self.servers.roots() } else { &[] };
        let gathered = Gathered { answer: &answer, issuer: issuer.as_deref(), public_roots };
        Ok(wanted.read(gathered, self.ledger.timestamp())?)
    }

    fn has_credential(&self) -> bool {
        self.wanted.key_use() == KeyUse::Credential
    }

    /// The source's newest secret. Fetches are rare, so it is always read afresh.
    async fn credential(&self) -> Result<Option<SecretString>, Unavailable> {
        if !self.has_credential() {
            return Ok(None);
        }
        let ring = self.credentials.fresh().await?;
        Ok(ring.live(&self.source, self.ledger.timestamp()).into_iter().next())
    }

    async fn send_any(&self, request: Option<Request<Bytes>>) -> Result<Option<Bytes>, Failure> {
        let Some(request) = request else { return Ok(None) };
        self.send(request).await.map(Some)
    }

    async fn send(&self, request: Request<Bytes>) -> Result<Bytes, Failure> {
        let response = self.servers.send(request).await?;
        match response.status() {
            StatusCode::OK => Ok(response.into_body()),
            status => Err(Failure::Status(status)),
        }
    }
}
