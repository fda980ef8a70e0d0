//! Makes callbacks, and moves their secrets to a new sealing key.

use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};

use super::{Callback, generate_secret, reference};
use crate::{
    Fault, Keyed, Ledger, Scan, Time,
    keys::{KeyCache, KeyRing, SEALING, seal},
    ports::{Order, Write},
    record::RecordKind,
};

/// The log that lists all callbacks. No source can have this name.
const LOG: &str = "#callbacks";
const MAX_SECRET: usize = 1024;
const MAX_RACES: usize = 10;

/// Where an attempt's secret comes from.
#[derive(Clone, Debug)]
pub enum Secret {
    /// Pokea makes the secret, to be given to the sender.
    Generate,
    /// The sender will make the secret. Until it is imported the callback answers 503.
    Later,
    /// The sender has made this secret.
    Import(SecretString),
}

/// The stored callback of one attempt.
#[derive(Clone, Debug)]
pub struct Issued {
    /// Opaque, and new for each attempt.
    pub reference: String,
    /// The callback's URL without the endpoint's base.
    pub path: String,
    /// `None` until the sender's secret has been imported.
    pub secret: Option<SecretString>,
    /// A later attempt at the subject has been made.
    pub replaced: bool,
}

/// Why there is no callback.
#[derive(Debug, thiserror::Error)]
pub enum CallbackError {
    /// The source is unknown, or its sender has no such callbacks.
    #[error("the source must be a configured one whose scheme has callbacks, such as alkax")]
    Source,
    /// A name is blank, or a secret is blank or absurdly long.
    #[error("give a subject, an attempt key, and any secret as 1 to {MAX_SECRET} bytes")]
    Input,
    /// There is nothing to encrypt with.
    #[error("there is no sealing key; add one with `pokea secret add {SEALING} --generate`")]
    NoSealingKey,
    /// The key that encrypted a stored secret is no longer live.
    #[error("no live `{SEALING}` key opens the secret of callback {0}; add the old key again")]
    Stranded(String),
    /// An attempt's secret never changes.
    #[error("this attempt already has another secret; use a new attempt key")]
    OtherSecret,
    /// The store or the vault failed. Asking again is safe.
    #[error(transparent)]
    Fault(#[from] Fault),
}

/// Issues callbacks.
pub struct Callbacks {
    ledger: Ledger,
    keys: Arc<KeyCache>,
}

impl Callbacks {
    /// `keys` holds the sources' keys, and with them the sealing keys.
    pub fn new(ledger: Ledger, keys: impl Into<Arc<KeyCache>>) -> Self {
        Self { ledger, keys: keys.into() }
    }

    /// The callback for an attempt at a subject, stored before it is returned. The same attempt key
    /// gives the same callback; a new attempt key replaces the subject's earlier attempt.
    pub async fn issue(
        &self,
        source: &str,
        subject: &str,
        attempt_key: &str,
        secret: Secret,
    ) -> Result<Issued, CallbackError> {
        let ledger = &self.ledger;
        if !ledger.config.sources.get(source).is_some_and(|known| known.scheme.callbacks()) {
            return Err(CallbackError::Source);
        }
        let fits = |text: &str| !text.trim().is_empty() && text.len() <= MAX_SECRET;
        let imported = if let Secret::Import(secret) = &secret { Some(secret) } else { None };
        if subject.trim().is_empty()
            || attempt_key.trim().is_empty()
            || imported.is_some_and(|secret| !fits(secret.expose_secret()))
        {
            return Err(CallbackError::Input);
        }
        let ring = self.keys.fresh().await.map_err(Fault::from)?;

        let attempt_key =
            ledger.keyed(RecordKind::CallbackAttempt, &[source, subject, attempt_key]);
        for _ in 0..MAX_RACES {
            let attempt: Keyed<String> = ledger.read(attempt_key.clone()).await?;
            let (callback, writes) = match &attempt.value {
                Some(reference) => self.resume(source, reference, imported, &ring).await?,
                None => self.begin(source, subject, &attempt, &secret, &ring).await?,
            };
            if writes.is_empty() || ledger.try_write(writes).await? {
                let secret = self.secret_of(&callback, &ring)?;
                if let (Some(given), Some(stored)) = (imported, &secret)
                    && given.expose_secret() != stored.expose_secret()
                {
                    return Err(CallbackError::OtherSecret);
                }
                let Callback { reference, replaced, .. } = callback;
                let path = format!("/webhooks/{source}/{reference}");
                return Ok(Issued { reference, path, secret, replaced });
            }
        }
        Err(Fault::Contended(attempt_key).into())
    }

    /// Encrypts every stored secret anew under the newest sealing key, so that the older keys can
    /// be retired. Returns the number of secrets. Safe to interrupt and run again.
    pub async fn reseal(&self) -> Result<usize, CallbackError> {
        let ring = self.keys.fresh().await.map_err(Fault::from)?;
        let mut scan = Scan::new(Order::OldestFirst).log(LOG, "");
        let mut count = 0;
        loop {
            let page = self.ledger.scan(&scan, 100).await?;
            for entry in page.entries {
                loop {
                    let seen: Keyed<Callback> =
                        self.ledger.read(entry.position.key.clone()).await?;
                    let Some(mut callback) = seen.value.clone() else { break };
                    let Some(secret) = self.secret_of(&callback, &ring)? else { break };
                    self.seal(&mut callback, &secret, &ring)?;
                    if self.ledger.try_write(vec![self.put(&seen, &callback)]).await? {
                        count += 1;
                        break;
                    }
                }
            }
            let Some(next) = page.next else { return Ok(count) };
            scan.after = Some(next);
        }
    }

    async fn begin(
        &self,
        source: &str,
        subject: &str,
        attempt: &Keyed<String>,
        secret: &Secret,
        ring: &KeyRing,
    ) -> Result<(Callback, Vec<Write>), CallbackError> {
        let ledger = &self.ledger;
        let reference = reference::new(&self.sealing_key(ring)?, &**ledger.host());
        let mut callback = Callback { reference: reference.clone(), replaced: false, sealed: None };
        match secret {
            Secret::Generate => {
                self.seal(&mut callback, &generate_secret(&**ledger.host()), ring)?
            }
            Secret::Import(secret) => self.seal(&mut callback, secret, ring)?,
            Secret::Later => {}
        }
        let current: Keyed<String> =
            ledger.read(ledger.keyed(RecordKind::CallbackSubject, &[source, subject])).await?;
        let mut writes = vec![
            ledger.put(attempt, &reference),
            ledger.put(&current, &reference),
            self.put(
                &Keyed::absent(ledger.keyed(RecordKind::Callback, &[source, &reference])),
                &callback,
            ),
        ];
        if let Some(earlier) = &current.value {
            let seen = ledger.read_callback(source, earlier).await?;
            let replaced = seen.value.clone().map(|earlier| Callback { replaced: true, ..earlier });
            writes.extend(replaced.map(|replaced| self.put(&seen, &replaced)));
        }
        Ok((callback, writes))
    }

    async fn resume(
        &self,
        source: &str,
        reference: &str,
        imported: Option<&SecretString>,
        ring: &KeyRing,
    ) -> Result<(Callback, Vec<Write>), CallbackError> {
        let seen = self.ledger.read_callback(source, reference).await?;
        let mut callback = seen.value.clone().ok_or_else(|| Fault::Gone(seen.key.clone()))?;
        let mut writes = Vec::new();
        if let Some(secret) = imported.filter(|_| callback.sealed.is_none()) {
            self.seal(&mut callback, secret, ring)?;
            writes.push(self.put(&seen, &callback));
        }
        Ok((callback, writes))
    }

    /// Every callback is indexed under the same fixed time. A rewrite therefore never moves a
    /// callback in the index, where a reseal that is under way could miss it.
    fn put(&self, seen: &Keyed<Callback>, callback: &Callback) -> Write {
        let place = self.ledger.index_key(LOG, &seen.key, Time::default());
        self.ledger.put_with(seen, callback, |item| item.log = Some(place))
    }

    fn sealing_key(&self, ring: &KeyRing) -> Result<SecretString, CallbackError> {
        let keys = ring.live(SEALING, self.ledger.timestamp());
        keys.into_iter().next().ok_or(CallbackError::NoSealingKey)
    }

    fn seal(
        &self,
        callback: &mut Callback,
        secret: &SecretString,
        ring: &KeyRing,
    ) -> Result<(), CallbackError> {
        let (key, host) = (self.sealing_key(ring)?, &**self.ledger.host());
        callback.sealed = Some(seal::seal(secret, &callback.reference, &key, host));
        Ok(())
    }

    fn secret_of(
        &self,
        callback: &Callback,
        ring: &KeyRing,
    ) -> Result<Option<SecretString>, CallbackError> {
        match callback.open(ring, self.ledger.timestamp()) {
            None if callback.sealed.is_some() => {
                Err(CallbackError::Stranded(callback.reference.clone()))
            }
            secret => Ok(secret),
        }
    }
}
