//! One look-up of a published key: in the store and then, within a budget, at the sender.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, StatusCode};
use pokea_verify::{Gathered, KeyProblem, KeyUse, PublishedKey, WantedKey};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use super::{KeyList, STALE};
use crate::{
    Fault, Keyed, Ledger, Telemetry, Time,
    keys::KeyCache,
    ports::{KeyServers, Unavailable},
    record::RecordKind,
};

/// It may go on after the sender has been answered, but must end before the function does.
const TIMEOUT: Duration = Duration::from_secs(5);
/// For each source, across all processes. Keys that are known have a budget of their own, which
/// invented ids cannot use up.
const FETCHES_A_MINUTE: u32 = 20;

pub(super) struct Fetch {
    pub ledger: Ledger,
    pub credentials: Arc<KeyCache>,
    pub servers: Arc<dyn KeyServers>,
    pub source: String,
    pub wanted: WantedKey,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Budget {
    minute: i64,
    spent: u32,
}

/// Its text is safe to log.
#[derive(Debug, thiserror::Error)]
enum Failure {
    /// Anyone can cause this by inventing ids, so it is no fault of ours.
    #[error("the key is unknown, or too many have been asked for")]
    Declined,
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

impl Fetch {
    /// Passes on each list that it finds. `None` if it finds none of at most `age`.
    pub async fn run(&self, age: Duration, found: impl Fn(KeyList)) -> Option<()> {
        let result = tokio::time::timeout(TIMEOUT, self.look_up(age, found)).await;
        let failure = match result.unwrap_or(Err(Failure::Timeout)) {
            Ok(()) => return Some(()),
            Err(Failure::Declined) => return None,
            Err(failure) => failure,
        };
        let cause = format!("source {:?}: {failure}", self.source);
        self.ledger.emit(Telemetry::Fault { during: "key_fetch", cause: &cause });
        None
    }

    async fn look_up(&self, age: Duration, found: impl Fn(KeyList)) -> Result<(), Failure> {
        let ledger = &self.ledger;
        let key =
            ledger.keyed(RecordKind::PublishedKeys, &[&self.source, &self.wanted.cache_name()]);
        let mut stored: Keyed<KeyList> = ledger.read(key).await?;
        let is_known = stored.value.is_some() || !self.wanted.is_fetched_by_id();
        if let Some(list) = stored.value.take() {
            let will_do = ledger.now().since(list.fetched) <= age;
            found(list);
            if will_do {
                return Ok(());
            }
        }
        self.spend(is_known).await?;
        let fetched = ledger.now();
        let keys = match self.ask().await {
            Err(Failure::Key(KeyProblem::Withdrawn)) => Vec::new(),
            Err(Failure::Status(
                StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND,
            )) if !is_known && self.wanted.key_use() == KeyUse::None => {
                return Err(Failure::Declined);
            }
            other => other?,
        };
        let list = KeyList { fetched, keys };
        let Time(expiry) = fetched + STALE;
        let write = ledger.put_with(&stored, &list, |item| item.expires = Some(expiry / 1000));
        found(list);
        // If another process was first, its list is as good.
        ledger.try_write(vec![write]).await?;
        Ok(())
    }

    async fn spend(&self, is_known: bool) -> Result<(), Failure> {
        let class = if is_known { "known" } else { "new" };
        let key = self.ledger.keyed(RecordKind::FetchBudget, &[&self.source, class]);
        let minute = self.ledger.now().0 / 60_000;
        let spend = |budget: &mut Budget| {
            // Clocks differ a little, and two processes must not take turns to start a minute afresh.
            if !(minute..=minute + 1).contains(&budget.minute) {
                *budget = Budget { minute, spent: 0 };
            }
            let is_allowed = budget.spent < FETCHES_A_MINUTE;
            budget.spent += u32::from(is_allowed);
            is_allowed
        };
        self.ledger.change(key, spend).await?.0.then_some(()).ok_or(Failure::Declined)
    }

    async fn ask(&self) -> Result<Vec<PublishedKey>, Failure> {
        let (wanted, credential) = (&self.wanted, self.credential().await?);
        let token = self.send_any(wanted.token_request(credential.as_ref())?).await?;
        let answer = self.send(wanted.key_request(credential.as_ref(), token.as_deref())?).await?;
        let issuer = self.send_any(wanted.issuer_request(&answer)).await?;
        let public_roots = if wanted.needs_public_roots() { self.servers.roots() } else { &[] };
        let gathered = Gathered { answer: &answer, issuer: issuer.as_deref(), public_roots };
        Ok(wanted.read(gathered, self.ledger.timestamp())?)
    }

    /// The source's newest secret. Fetches are rare, so it is always read afresh.
    async fn credential(&self) -> Result<Option<SecretString>, Unavailable> {
        if self.wanted.key_use() != KeyUse::Credential {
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
