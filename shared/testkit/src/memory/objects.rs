use std::{collections::BTreeMap, ops::Bound, sync::Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use pokea_inbox::ports::{Objects, Unavailable};

use super::lock;

/// [`Objects`] in a map.
#[derive(Default)]
pub struct MemoryObjects(Mutex<BTreeMap<String, Bytes>>);

impl MemoryObjects {
    /// Every object, by name.
    pub fn all(&self) -> BTreeMap<String, Bytes> {
        lock(&self.0).clone()
    }
}

#[async_trait]
impl Objects for MemoryObjects {
    async fn put(&self, name: &str, bytes: Bytes) -> Result<(), Unavailable> {
        lock(&self.0).insert(name.to_owned(), bytes);
        Ok(())
    }

    async fn get(&self, name: &str) -> Result<Option<Bytes>, Unavailable> {
        Ok(lock(&self.0).get(name).cloned())
    }

    async fn delete(&self, name: &str) -> Result<(), Unavailable> {
        lock(&self.0).remove(name);
        Ok(())
    }

    async fn list(&self, after: &str, limit: usize) -> Result<Vec<String>, Unavailable> {
        let objects = lock(&self.0);
        let later = objects.range::<str, _>((Bound::Excluded(after), Bound::Unbounded));
        Ok(later.map(|(name, _)| name.clone()).take(limit).collect())
    }
}
