//! Small versioned records that outlive events: ordering marks, guards, callbacks and the like.

use serde::{Serialize, de::DeserializeOwned};

use super::{Fault, Ledger, MAX_RACES, layout};
use crate::{
    Time, digest,
    ports::{Item, Key, Revision, Write},
    record::RecordKind,
};

/// A keyed record as it was read.
#[derive(Clone, Debug)]
pub struct Keyed<T> {
    /// Its address.
    pub key: Key,
    /// What was read, or `None` if it was absent.
    pub revision: Option<Revision>,
    /// Its content, or `None` if it was absent.
    pub value: Option<T>,
}

impl<T> Keyed<T> {
    /// A record that is assumed to be absent, without a read.
    pub fn absent(key: Key) -> Self {
        Self { key, revision: None, value: None }
    }

    /// A write that changes nothing, and fails if the record has changed since it was read.
    pub fn check(&self) -> Write {
        Write::Check(self.key.clone(), self.revision.into())
    }

    /// A write that removes the record, unless it has changed since it was read.
    pub fn delete(&self) -> Write {
        self.revision.map_or_else(|| self.check(), |seen| Write::Delete(self.key.clone(), seen))
    }
}

impl Ledger {
    /// The address of a keyed record. Names are hashed, so they may be any text.
    pub fn keyed(&self, kind: RecordKind, name: &[&str]) -> Key {
        let name = digest(&[&[self.config.environment.as_str()], name].concat());
        Key::new(format!("{}:{name}", kind.prefix()), "k")
    }

    /// The address of a record that a handler keeps.
    pub fn handler_record(&self, name: &str) -> Key {
        self.keyed(RecordKind::HandlerRecord, &[name])
    }

    /// Reads a keyed record.
    pub async fn read<T: DeserializeOwned>(&self, key: Key) -> Result<Keyed<T>, Fault> {
        let item = self.ports.store.get(&key).await?;
        let value = item.as_ref().map(layout::decode).transpose()?;
        Ok(Keyed { key, revision: item.map(|item| item.revision), value })
    }

    /// A write that replaces the record, unless it has changed since it was read.
    pub fn put<T>(&self, seen: &Keyed<T>, value: &impl Serialize) -> Write {
        self.put_with(seen, value, |_| {})
    }

    /// [`Self::put`] of a record that the store may remove from `expires` on.
    pub fn put_until<T>(
        &self,
        seen: &Keyed<T>,
        value: &impl Serialize,
        expires: impl Into<Option<Time>>,
    ) -> Write {
        self.put_with(seen, value, |item| item.expires = expires.into().map(Time::seconds))
    }

    /// [`Self::put`], with a chance to place the item in an index.
    pub fn put_with<T>(
        &self,
        seen: &Keyed<T>,
        value: &impl Serialize,
        adjust: impl FnOnce(&mut Item),
    ) -> Write {
        let mut item =
            Item { revision: self.revision(), ..layout::encode(seen.key.clone(), value) };
        adjust(&mut item);
        Write::Put(Box::new(item), seen.revision.into())
    }

    /// Raises the record to at least `value`, and sets its expiry anew.
    pub(crate) async fn raise<T>(
        &self,
        key: Key,
        value: T,
        expires: Option<Time>,
    ) -> Result<(), Fault>
    where
        T: Copy + Ord + Serialize + DeserializeOwned,
    {
        for _ in 0..MAX_RACES {
            let seen = self.read::<T>(key.clone()).await?;
            let highest = seen.value.map_or(value, |known| known.max(value));
            if self.try_write(vec![self.put_until(&seen, &highest, expires)]).await? {
                return Ok(());
            }
        }
        Err(Fault::Contended(key))
    }

    /// Applies `change` to the record, or to the default if there is none, and saves what it did.
    /// If the record has changed meanwhile `change` runs again, perhaps on its own earlier result.
    pub async fn change<T, R>(
        &self,
        key: Key,
        change: impl FnMut(&mut T) -> R,
    ) -> Result<(R, Keyed<T>), Fault>
    where
        T: Clone + Default + PartialEq + Serialize + DeserializeOwned,
    {
        self.change_from(self.read(key).await?, change).await
    }

    /// [`Self::change`] without its first read, for a caller that can guess the record. Only a
    /// write tests the guess, so `change` must change the guessed value.
    pub async fn change_from<T, R>(
        &self,
        mut seen: Keyed<T>,
        mut change: impl FnMut(&mut T) -> R,
    ) -> Result<(R, Keyed<T>), Fault>
    where
        T: Clone + Default + PartialEq + Serialize + DeserializeOwned,
    {
        for _ in 0..MAX_RACES {
            let before = seen.value.clone().unwrap_or_default();
            let mut value = before.clone();
            let result = change(&mut value);
            if value == before {
                return Ok((result, seen));
            }
            let mut revision = None;
            let write = self.put_with(&seen, &value, |item| revision = Some(item.revision));
            if self.try_write(vec![write]).await? {
                return Ok((result, Keyed { key: seen.key, revision, value: Some(value) }));
            }
            seen = self.read(seen.key).await?;
        }
        Err(Fault::Contended(seen.key))
    }
}
