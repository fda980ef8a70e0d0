//! The ports as one process sees them.

use std::{num::NonZeroU8, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use pokea_inbox::{
    QueueMessage, Telemetry,
    ports::{
        Host, Item, Key, Objects, Observer, Page, Query, Queue, Store, Unavailable, Vault, Write,
        WriteError,
    },
    record::{FailureClass, Wait},
};
use secrecy::SecretString;

use super::{Process, Role};
use crate::{Invariant, at_once, fault_plan::MAX_SKEW, previous};

/// A round of the sweeper makes about ten queries for each shard, and one failure fails the round.
const QUERY_RARITY_PER_SHARD: usize = 3;

#[async_trait]
impl Store for Process {
    fn shards(&self) -> NonZeroU8 {
        self.world.shards
    }

    async fn get(&self, key: &Key) -> Result<Option<Item>, Unavailable> {
        let key = key.clone();
        let item = self.call("store", move |world| at_once(world.memory.store.get(&key))).await?;
        let item = if self.is_previous_release() { item.map(previous::read) } else { item };
        Ok(item.map(|item| self.saboteur.read(item)))
    }

    async fn write(&self, writes: Vec<Write>) -> Result<(), WriteError> {
        let writes = Vec::from_iter(writes.into_iter().map(|write| {
            let write = self.saboteur.write(self.actor.role, write);
            if self.is_previous_release() { previous::write(write) } else { write }
        }));
        let (actor, seen) = (self.actor, self.saboteur.is_at_work().then(|| writes.clone()));
        let mut result = self.call("store", move |world| world.write(actor, &writes)).await?;
        seen.iter().for_each(|writes| self.saboteur.written(writes, &mut result));
        if self.is_previous_release() { result.map_err(previous::read_error) } else { result }
    }

    async fn members(&self, group: &str) -> Result<Vec<Key>, Unavailable> {
        let group = group.to_owned();
        self.call("store", move |world| at_once(world.memory.store.members(&group))).await
    }

    async fn query(&self, query: &Query) -> Result<Page, Unavailable> {
        match self.world.mishap(QUERY_RARITY_PER_SHARD * usize::from(self.world.shards.get())) {
            None => Ok(self.world.query(query)),
            mishap => {
                let query = query.clone();
                Box::pin(self.suffer(mishap, "store", move |world| world.query(&query))).await
            }
        }
    }
}

#[async_trait]
impl Objects for Process {
    async fn put(&self, name: &str, bytes: Bytes) -> Result<(), Unavailable> {
        let name = name.to_owned();
        self.call("objects", move |world| at_once(world.memory.objects.put(&name, bytes.clone())))
            .await
    }

    async fn get(&self, name: &str) -> Result<Option<Bytes>, Unavailable> {
        let name = name.to_owned();
        self.call("objects", move |world| at_once(world.memory.objects.get(&name))).await
    }

    async fn delete(&self, name: &str) -> Result<(), Unavailable> {
        if self.saboteur.keeps_objects(self.actor.role) {
            return Ok(());
        }
        let name = name.to_owned();
        self.call("objects", move |world| {
            world.audit().object_deleted(world, &name);
            at_once(world.memory.objects.delete(&name));
        })
        .await
    }

    async fn list(&self, after: &str, limit: usize) -> Result<Vec<String>, Unavailable> {
        let after = after.to_owned();
        self.call("objects", move |world| at_once(world.memory.objects.list(&after, limit))).await
    }
}

#[async_trait]
impl Queue for Process {
    async fn send(&self, messages: &[QueueMessage], delay: Duration) -> Result<(), Unavailable> {
        if self.saboteur.silences(self.actor.role) {
            return Ok(());
        }
        let mut messages = messages.to_vec();
        // Both change a record as it is stored, so the message's copy would differ from it.
        if self.is_previous_release() || self.saboteur.is_at_work() {
            messages.iter_mut().for_each(|message| message.record = None);
        }
        let delay = self.saboteur.delay(delay);
        self.call("queue", move |world| messages.iter().for_each(|it| world.enqueue(it, delay)))
            .await
    }

    async fn depth(&self) -> Result<usize, Unavailable> {
        self.call("queue", |world| world.queue.depth()).await
    }
}

#[async_trait]
impl Vault for Process {
    async fn read(&self) -> Result<Option<SecretString>, Unavailable> {
        let memory = &self.world.memory;
        let sends = matches!(self.actor.role, Role::Worker | Role::Sweeper);
        let vault = if sends { &memory.destination_keys } else { &memory.source_keys }.clone();
        self.call("secrets", move |_| at_once(vault.read())).await
    }

    async fn write(&self, _: SecretString) -> Result<(), Unavailable> {
        Err(Unavailable::new("secrets", "no function may write a secret"))
    }
}

impl Host for Process {
    fn now(&self) -> Timestamp {
        (self.world.now() + self.lead - MAX_SKEW).into()
    }

    fn random(&self) -> u64 {
        self.world.truth.random()
    }
}

impl Observer for Process {
    fn observe(&self, telemetry: Telemetry<'_>) {
        let world = &self.world;
        world.trace(format_args!("{} notes {telemetry:?}", self.actor));
        match telemetry {
            Telemetry::Waiting { wait, .. } => world.count(match wait {
                Wait::Paused => "waited: paused",
                Wait::NoKey => "waited: no key",
                Wait::BusyEntity => "waited: busy entity",
                Wait::SlowDestination => "waited: slow destination",
            }),
            Telemetry::Unreadable(_) if self.is_previous_release() => {
                world.count("left alone by the previous release");
            }
            Telemetry::Unreadable(_)
            | Telemetry::Unordered(_)
            | Telemetry::Fault { cause: "the worker panicked", .. } => {
                world.fail(Invariant::NoPanic, format_args!("{telemetry:?}"));
            }
            Telemetry::Attempted { attempt: Some(attempt), .. } => {
                world.require(
                    Invariant::NoPanic,
                    attempt.error != Some(FailureClass::Panic),
                    format_args!("{telemetry:?}"),
                );
            }
            _ => {}
        }
    }
}
