//! Ports that fail when a test says so.

use std::{
    num::NonZeroU8,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use pokea_inbox::{
    QueueMessage,
    ports::{
        Item, Key, Page, Query, Queue, Revision, Store, Unavailable, Vault, Write, WriteError,
    },
};
use secrecy::SecretString;

/// What goes wrong with a call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    Refused,
    /// It takes effect, and is reported as a failure.
    LostAnswer,
    /// It takes effect, and the SDK sends it again.
    Repeated,
    /// It never returns, as when the process dies before it.
    Hang,
    /// It takes effect and never returns.
    HangAfter,
}

#[derive(Default)]
struct Plan {
    always: Option<Trouble>,
    once: Option<(usize, Trouble)>,
}

/// A port, and what is to go wrong with it.
pub struct Faulty<T: ?Sized> {
    inner: Arc<T>,
    plan: Mutex<Plan>,
    reads: AtomicUsize,
    entries: AtomicUsize,
}

impl<T: ?Sized> Faulty<T> {
    pub fn new(inner: Arc<T>) -> Arc<Self> {
        Arc::new(Self { inner, plan: Mutex::default(), reads: 0.into(), entries: 0.into() })
    }

    pub fn always(&self, trouble: impl Into<Option<Trouble>>) {
        self.plan.lock().unwrap().always = trouble.into();
    }

    /// Lets this many calls through first.
    pub fn after(&self, calls: usize, trouble: Trouble) {
        self.plan.lock().unwrap().once = Some((calls, trouble));
    }

    /// Withdraws what [`Self::after`] planned, and says whether it had yet to happen.
    pub fn disarm(&self) -> bool {
        self.plan.lock().unwrap().once.take().is_some()
    }

    /// How many records have been read since the last call.
    pub fn take_reads(&self) -> usize {
        self.reads.swap(0, Relaxed)
    }

    /// How many entries the indexes have returned since the last call.
    pub fn take_entries(&self) -> usize {
        self.entries.swap(0, Relaxed)
    }

    fn next(&self) -> Option<Trouble> {
        let mut plan = self.plan.lock().unwrap();
        match &mut plan.once {
            Some((0, _)) => return plan.once.take().map(|(_, trouble)| trouble),
            Some((calls, _)) => *calls -= 1,
            None => {}
        }
        plan.always
    }

    async fn call<R, E, F>(&self, call: impl Fn() -> F) -> Result<R, E>
    where
        E: From<Unavailable>,
        F: Future<Output = Result<R, E>>,
    {
        // Lets racing tasks interleave at every call.
        tokio::task::yield_now().await;
        let Some(trouble) = self.next() else { return call().await };
        if !matches!(trouble, Trouble::Refused | Trouble::Hang) {
            let _ = call().await;
        }
        match trouble {
            Trouble::Repeated => call().await,
            Trouble::Refused | Trouble::LostAnswer => Err(Unavailable::new("test", "down").into()),
            Trouble::Hang | Trouble::HangAfter => std::future::pending().await,
        }
    }
}

#[async_trait]
impl Store for Faulty<dyn Store> {
    fn shards(&self) -> NonZeroU8 {
        self.inner.shards()
    }

    async fn get(&self, key: &Key) -> Result<Option<Item>, Unavailable> {
        self.reads.fetch_add(1, Relaxed);
        self.call(|| self.inner.get(key)).await
    }

    async fn write(&self, writes: Vec<Write>) -> Result<(), WriteError> {
        self.call(|| self.inner.write(writes.clone())).await
    }

    async fn replace_record(&self, item: Item, old: Revision) -> Result<Bytes, WriteError> {
        self.call(|| self.inner.replace_record(item.clone(), old)).await
    }

    async fn members(&self, group: &str) -> Result<Vec<Key>, Unavailable> {
        self.call(|| self.inner.members(group)).await
    }

    async fn query(&self, query: &Query) -> Result<Page, Unavailable> {
        let page = self.call(|| self.inner.query(query)).await?;
        self.entries.fetch_add(page.entries.len(), Relaxed);
        Ok(page)
    }
}

#[async_trait]
impl Queue for Faulty<dyn Queue> {
    async fn send(&self, messages: &[QueueMessage], delay: Duration) -> Result<(), Unavailable> {
        self.call(|| self.inner.send(messages, delay)).await
    }

    async fn depth(&self) -> Result<usize, Unavailable> {
        self.call(|| self.inner.depth()).await
    }
}

#[async_trait]
impl Vault for Faulty<dyn Vault> {
    async fn read(&self) -> Result<Option<SecretString>, Unavailable> {
        self.call(|| self.inner.read()).await
    }

    async fn write(&self, text: SecretString) -> Result<(), Unavailable> {
        self.call(|| self.inner.write(text.clone())).await
    }
}
