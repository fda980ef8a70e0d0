//! Reads and changes a document of keys. A document that cannot be parsed is never overwritten.

use std::time::Duration;

use anyhow::{Result, bail};
use pokea_inbox::{
    Keyed, Time,
    callbacks::Callbacks,
    keys::{KeyCache, KeyRing, KeySet, Malformed, SEALING},
    ports::Vault,
    record::RecordKind,
};
use secrecy::{ExposeSecret, SecretString};

use super::{Purpose, SETTLE, Side, Slot};
use crate::{
    error::problem,
    target::{Location, Target},
};

/// How long a lock lasts, and so how long a killed command can block other commands.
const LOCK_TIME: Duration = Duration::from_secs(30);
const LOCK_POLL: Duration = Duration::from_millis(50);
const MAX_DOCUMENT: usize = 64 * 1024;

impl Target {
    pub async fn ring(&self, side: Side) -> Result<KeyRing> {
        let text = self.vault(side).read().await?;
        KeyRing::parse(text.as_ref()).map_err(|error| self.malformed(side, "the keys", &error))
    }

    /// The slot of this name, among those that the configuration calls for.
    pub fn slot(&self, name: &str) -> Result<Slot> {
        super::pick(&super::slots(self.config()), name)
    }

    /// The slots that the configuration calls for, and any others that hold keys.
    pub async fn all_slots(&self) -> Result<Vec<Slot>> {
        let mut slots = super::slots(self.config());
        for side in Side::BOTH {
            for name in self.ring(side).await?.names() {
                if !slots.iter().any(|slot| slot.side == side && slot.name == name) {
                    slots.push(Slot { name: name.into(), side, purpose: Purpose::Unused });
                }
            }
        }
        Ok(slots)
    }

    pub async fn key_set(&self, slot: &Slot) -> Result<KeySet> {
        self.set_in(&self.ring(slot.side).await?, slot)
    }

    /// A source's live keys, newest first: at least one.
    pub async fn signing_keys(&self, source: &str) -> Result<Vec<SecretString>> {
        self.source(source)?;
        let slot = self.slot(source)?;
        let keys = self.key_set(&slot).await?.live(self.ledger().now().into());
        let help = format!("add one with `{}`", self.args.command(&slot.add_command()));
        match keys.is_empty() {
            true => Err(problem(format!("source {source:?} has no key"), help)),
            false => Ok(keys),
        }
    }

    pub fn callbacks(&self) -> Callbacks {
        let keys = KeyCache::new(self.source_keys.clone(), self.ledger().host().clone());
        Callbacks::new(self.ledger().clone(), keys)
    }

    /// Adds a random key to the slot if `lacks` is true of the slot's keys, and returns the new
    /// key.
    pub async fn generate_if(
        &self,
        slot: &Slot,
        lacks: impl Fn(&KeySet) -> bool,
    ) -> Result<Option<SecretString>> {
        if !lacks(&self.key_set(slot).await?) {
            return Ok(None);
        }
        let key = slot.generate()?;
        // Another command may have added a key meanwhile.
        let add = |set: &mut KeySet| lacks(set).then_some(key).inspect(|key| set.add(key.clone()));
        self.edit_keys(slot, add).await
    }

    /// Makes the sealing key if a source has a quarantine, which cannot keep a request without that key.
    pub async fn provide_sealing_key(&self) -> Result<()> {
        if self.config().sources.values().any(|source| source.quarantine.is_some()) {
            self.make_sealing_key().await?;
        }
        Ok(())
    }

    /// Makes a sealing key unless one is live, and says whether it did.
    pub async fn make_sealing_key(&self) -> Result<bool> {
        let lacks = |set: &KeySet| set.live(self.ledger().timestamp()).is_empty();
        Ok(self.generate_if(&self.slot(SEALING)?, lacks).await?.is_some())
    }

    /// Changes the keys in one slot.
    pub async fn edit_keys<T>(
        &self,
        slot: &Slot,
        change: impl FnOnce(&mut KeySet) -> T,
    ) -> Result<T> {
        let lock = self.lock_keys().await?;
        let edit = async {
            let before = self.newest_ring(slot.side).await?;
            let mut ring = before.clone();
            let mut set = self.set_in(&ring, slot)?;
            let value = change(&mut set);
            ring.set(&slot.name, set);
            let document = ring.to_secret();
            self.check_size(slot.side, &document)?;
            self.vault(slot.side).write(document).await?;
            // The key is already stored, so a failure here is no error.
            let _ = self.note_replaced(slot.side, &before, &ring).await;
            Ok(value)
        };
        let result = edit.await;
        // The lock expires by itself, and an error here would hide that the key has been stored.
        let _ = self.ledger().try_write(vec![lock.delete()]).await;
        // Wait for the receivers to notice, so that a new key works once the command has ended.
        if result.is_ok() && slot.side == Side::Source && self.url("").is_some() {
            tokio::time::sleep(SETTLE).await;
        }
        result
    }

    /// A vault has no conditional write. Without this lock, one of two concurrent commands would
    /// lose its change.
    async fn lock_keys(&self) -> Result<Keyed<(u64, Time)>> {
        let ledger = self.ledger();
        let (key, token) = (ledger.keyed(RecordKind::Lock, &["keys"]), ledger.random());
        loop {
            let seen: Keyed<(u64, Time)> = ledger.read(key.clone()).await?;
            match seen.value {
                Some((owner, _)) if owner == token => return Ok(seen),
                Some((_, taken))
                    if taken.since(ledger.now()).max(ledger.now().since(taken)) < LOCK_TIME =>
                {
                    tokio::time::sleep(LOCK_POLL).await;
                }
                _ => drop(ledger.try_write(vec![ledger.put(&seen, &(token, ledger.now()))]).await?),
            }
        }
    }

    pub fn set_in(&self, ring: &KeyRing, slot: &Slot) -> Result<KeySet> {
        let what = format!("{:?}", slot.name);
        ring.get(&slot.name).cloned().map_err(|error| self.malformed(slot.side, &what, &error))
    }

    /// Secrets Manager would refuse a larger document with an error that does not name the cause.
    fn check_size(&self, side: Side, document: &SecretString) -> Result<()> {
        if matches!(self.place, Location::Stack(_)) && document.expose_secret().len() > MAX_DOCUMENT
        {
            bail!(problem(
                format!(
                    "the stack's {side} keys would pass 64 KiB, which is Secrets Manager's limit"
                ),
                "delete unused keys from that secret, or move some sources to another stack",
            ));
        }
        Ok(())
    }

    fn vault(&self, side: Side) -> &dyn Vault {
        match side {
            Side::Source => &*self.source_keys,
            Side::Destination => &*self.destination_keys,
        }
    }

    fn malformed(&self, side: Side, what: &str, error: &Malformed) -> anyhow::Error {
        let document = match &self.place {
            Location::Local(_) => {
                self.args.data().join(format!("{side}-keys.json")).display().to_string()
            }
            Location::Stack(_) => format!("the stack's {side} secret in Secrets Manager"),
        };
        let help = "correct it by hand; Pokea does not write over what it cannot read";
        problem(format!("cannot read {what} in {document}: {error}"), help)
    }
}
