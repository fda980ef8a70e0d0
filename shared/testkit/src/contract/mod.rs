//! What the ports' documentation promises, as cases that every adapter must pass unchanged.
//!
//! Each case works under names of its own, so the store need not be empty. A failure panics.

#![allow(clippy::unwrap_used)]

mod indexes;
mod objects;
mod races;
mod writes;

use std::sync::Arc;

use bytes::Bytes;
use pokea_inbox::ports::{Expect, Item, Key, Objects, Revision, Store, Write};

/// Runs every case of the [`Store`] contract.
pub async fn store(store: Arc<dyn Store>) {
    writes::all(&*store).await;
    races::all(&store).await;
    indexes::all(&*store).await;
}

/// Runs every case of the [`Objects`] contract.
pub async fn objects(objects: Arc<dyn Objects>) {
    objects::all(&*objects).await;
}

/// A name that no other case, and no other run, uses.
fn unique() -> String {
    format!("contract-{:032x}", fastrand::u128(..))
}

/// A minimal item, with a new revision.
pub fn item(group: &str, member: &str) -> Item {
    Item {
        key: Key::new(group, member),
        revision: Revision(fastrand::u64(..)),
        format: 1,
        data: "{}".to_owned(),
        body: Bytes::new(),
        open: None,
        log: None,
        tag: String::new(),
        expires: None,
    }
}

/// Puts an item if its key is free.
pub fn create(item: &Item) -> Write {
    Write::Put(Box::new(item.clone()), Expect::Absent)
}

/// Puts `new` if `old` is still there.
pub fn replace(old: &Item, new: &Item) -> Write {
    Write::Put(Box::new(new.clone()), Expect::Revision(old.revision))
}

/// Removes exactly this item.
pub fn delete(item: &Item) -> Write {
    Write::Delete(item.key.clone(), item.revision)
}
