//! A handler's reads, writes and effects, gathered for one commit.

use std::collections::{BTreeMap, btree_map::Entry};

use bytes::Bytes;
use pokea_inbox::{
    Keyed, Ledger,
    config::Destination,
    ingest::{self, Proven},
    ports::{Key, Write},
    record::{FailureClass, RecordKind},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::value::{RawValue, to_raw_value};

use crate::Failure;

/// These limits keep a commit within a DynamoDB transaction: 100 items and 4 MB.
const MAX_RECORDS: usize = 32;
const MAX_EFFECTS: usize = 32;
const MAX_RECORD_SIZE: usize = 100 * 1024;

/// A side effect of a handler: a new event that is delivered to a destination like any other.
#[derive(Clone, Copy, Debug)]
pub struct Effect<'a, T> {
    /// A unique name, such as `refund:{return id}`. Each name is accepted only once, whichever
    /// event emits it. The name becomes the new event's id, so it appears in logs.
    pub name: &'a str,
    /// A configured destination.
    pub to: &'a str,
    /// The new event's type.
    pub event_type: &'a str,
    /// Sent as JSON, up to 3 MiB.
    pub body: T,
}

struct Touched {
    seen: Keyed<Box<RawValue>>,
    /// `Some` once the handler has put or deleted the record.
    replacement: Option<Option<Box<RawValue>>>,
    /// Whether erasing the event also removes this record.
    personal: bool,
}

/// A handler's access to the store.
///
/// Nothing is written until the handler has returned. Then all its changes commit together, on
/// condition that no record it read, or found absent, has changed. Otherwise the handler runs
/// again. One run may touch 32 records of up to 100 KiB, and emit 32 effects.
pub struct Context<'a> {
    ledger: &'a Ledger,
    cause: &'a Key,
    records: BTreeMap<Key, Touched>,
    /// The writes of each effect, by the key of the record that claims its name.
    effects: BTreeMap<Key, [Write; 2]>,
}

/// What a run of a handler wants to commit.
#[derive(Default)]
pub struct Changes {
    /// These commit together with the delivery's "done" mark.
    pub writes: Vec<Write>,
    /// The records that an erasure of the event must remove.
    pub records: Vec<Key>,
    /// The events that the writes create.
    pub effects: Vec<Key>,
}

impl<'a> Context<'a> {
    pub(crate) fn new(ledger: &'a Ledger, cause: &'a Key) -> Self {
        Self { ledger, cause, records: BTreeMap::new(), effects: BTreeMap::new() }
    }

    /// The record of this name, with this run's changes. All handlers share one set of names.
    pub async fn get<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>, Failure> {
        let touched = self.touch(name).await?;
        let json = touched.replacement.as_ref().unwrap_or(&touched.seen.value);
        let value = json.as_ref().map(|json| serde_json::from_str(json.get())).transpose();
        value.map_err(|_| FailureClass::UnexpectedRecord.into())
    }

    /// Sets the record of this name. It does not expire, but is removed when this event is erased.
    pub async fn put(
        &mut self,
        name: &str,
        value: &(impl Serialize + Sync),
    ) -> Result<(), Failure> {
        self.set(name, value, true).await
    }

    /// Sets a record that holds no personal data, such as a total over many people's events. No
    /// erasure removes it.
    pub async fn put_shared(
        &mut self,
        name: &str,
        value: &(impl Serialize + Sync),
    ) -> Result<(), Failure> {
        self.set(name, value, false).await
    }

    async fn set(
        &mut self,
        name: &str,
        value: &(impl Serialize + Sync),
        personal: bool,
    ) -> Result<(), Failure> {
        let json = to_raw_value(value).map_err(|_| FailureClass::RecordNotJson)?;
        if json.get().len() > MAX_RECORD_SIZE {
            return Err(FailureClass::RecordTooLarge.into());
        }
        let touched = self.touch(name).await?;
        (touched.replacement, touched.personal) = (Some(Some(json)), personal);
        Ok(())
    }

    /// Removes the record of this name, if there is one.
    pub async fn delete(&mut self, name: &str) -> Result<(), Failure> {
        self.touch(name).await?.replacement = Some(None);
        Ok(())
    }

    /// Emits the effect, unless its name has been accepted before. Says whether it is new.
    pub async fn emit<T: Serialize + Send>(
        &mut self,
        effect: Effect<'_, T>,
    ) -> Result<bool, Failure> {
        let Effect { name, to, event_type, body } = effect;
        if self.ledger.config.destinations.get(to).is_none_or(Destination::signs_as_sender) {
            return Err(FailureClass::EffectToNowhere.into());
        }
        let body = Bytes::from(serde_json::to_vec(&body).map_err(|_| FailureClass::EffectNotJson)?);
        if body.len() > pokea_inbox::MAX_BODY {
            return Err(FailureClass::EffectTooLarge.into());
        }
        // The effect's event will expire, so a separate, permanent record keeps the name taken.
        let claim: Keyed<Key> =
            self.ledger.read(self.ledger.keyed(RecordKind::EffectName, &[name])).await?;
        if claim.value.is_some() || self.effects.contains_key(&claim.key) {
            return Ok(false);
        }
        if self.effects.len() >= MAX_EFFECTS {
            return Err(FailureClass::TooManyEffects.into());
        }
        let effect = Proven::effect(self.ledger, self.cause, to, [name, event_type], body);
        let creation = ingest::creation(self.ledger, effect).await?;
        self.effects.insert(claim.key.clone(), [self.ledger.put(&claim, self.cause), creation]);
        Ok(true)
    }

    async fn touch(&mut self, name: &str) -> Result<&mut Touched, Failure> {
        let full = self.records.len() >= MAX_RECORDS;
        match self.records.entry(self.ledger.handler_record(name)) {
            Entry::Occupied(entry) => Ok(entry.into_mut()),
            Entry::Vacant(_) if full => Err(FailureClass::TooManyRecords.into()),
            Entry::Vacant(entry) => {
                let seen = self.ledger.read(entry.key().clone()).await?;
                Ok(entry.insert(Touched { seen, replacement: None, personal: false }))
            }
        }
    }

    pub(crate) fn into_changes(self) -> Changes {
        let mut changes = Changes::default();
        for (key, Touched { seen, replacement, personal }) in self.records {
            changes.writes.push(match replacement {
                None => seen.check(),
                Some(None) => seen.delete(),
                Some(Some(json)) => {
                    changes.records.extend(personal.then_some(key));
                    self.ledger.put(&seen, &json)
                }
            });
        }
        for [claim, creation] in self.effects.into_values() {
            changes.effects.push(creation.key().clone());
            changes.writes.extend([claim, creation]);
        }
        changes
    }
}
