//! The store, on DynamoDB.

mod index;
mod item;
mod write;

use std::{collections::BTreeSet, num::NonZeroU8, time::Duration};

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_dynamodb::{Client, config::Builder, types::KeysAndAttributes};
use bytes::Bytes;
use pokea_inbox::ports::{
    Entry, Item, Key, Order, Page, Query, Revision, Store, Unavailable, Write, WriteError,
};

use self::{
    index::{Schema, bounds, position},
    item::{Attributes, GROUP, MEMBER, TAG, address, decode, text, text_of},
};
use crate::{error::unavailable, sdk::FewHeaders};

const SERVICE: &str = "DynamoDB";

/// DynamoDB leaves keys of a batch unprocessed while it throttles, and asks for a wait.
const UNPROCESSED_WAIT: Duration = Duration::from_millis(50);

/// An index partition takes only about a thousand writes a second.
const SHARDS: NonZeroU8 = NonZeroU8::new(16).expect("it is not zero");

/// DynamoDB limits a page before it filters, so a filtered query looks at least this far.
const FILTERED_PAGE: usize = 1000;

/// The most keys that one BatchGetItem takes.
const MAX_BATCH: usize = 100;

/// Pokea's DynamoDB table.
#[derive(Clone, Debug)]
pub struct Table {
    client: Client,
    name: String,
}

impl Table {
    /// Makes no call.
    pub fn new(sdk: &SdkConfig, name: impl Into<String>) -> Self {
        let config = Builder::from(sdk).interceptor(FewHeaders).build();
        Self { client: Client::from_conf(config), name: name.into() }
    }
}

#[async_trait]
impl Store for Table {
    fn shards(&self) -> NonZeroU8 {
        SHARDS
    }

    async fn get(&self, key: &Key) -> Result<Option<Item>, Unavailable> {
        let request = self.client.get_item().table_name(&self.name).set_key(Some(address(key)));
        let reply = request.consistent_read(true).send().await;
        let attributes = reply.map_err(|error| unavailable(SERVICE, &error))?.item;
        Ok(attributes.map(|attributes| decode(key, attributes)))
    }

    async fn existing(&self, keys: &[Key]) -> Result<BTreeSet<Key>, Unavailable> {
        let mut found = BTreeSet::new();
        for chunk in keys.chunks(MAX_BATCH) {
            let wanted = KeysAndAttributes::builder()
                .set_keys(Some(chunk.iter().map(address).collect()))
                .projection_expression("#group, #member")
                .expression_attribute_names("#group", GROUP)
                .expression_attribute_names("#member", MEMBER);
            let mut wanted = wanted.build().ok();
            // A reply has at least one of the items, or is an error, so this loop ends.
            while let Some(keys) = wanted {
                let reply =
                    self.client.batch_get_item().request_items(&self.name, keys).send().await;
                let reply = reply.map_err(|error| unavailable(SERVICE, &error))?;
                let items = reply.responses.into_iter().flatten().flat_map(|(_, items)| items);
                found.extend(
                    items.filter_map(|it| {
                        Some(Key::new(text_of(&it, GROUP)?, text_of(&it, MEMBER)?))
                    }),
                );
                wanted = reply.unprocessed_keys.and_then(|mut rest| rest.remove(&self.name));
                if wanted.is_some() {
                    tokio::time::sleep(UNPROCESSED_WAIT).await;
                }
            }
        }
        Ok(found)
    }

    async fn write(&self, writes: Vec<Write>) -> Result<(), WriteError> {
        self.apply(|index| writes[index].key(), || self.send(&writes)).await
    }

    async fn replace_record(&self, item: Item, old: Revision) -> Result<Bytes, WriteError> {
        self.apply(|_| &item.key, || self.update(&item, old)).await
    }

    async fn members(&self, group: &str) -> Result<Vec<Key>, Unavailable> {
        let request = self
            .client
            .query()
            .table_name(&self.name)
            .consistent_read(true)
            .key_condition_expression("#group = :group")
            .projection_expression("#member")
            .expression_attribute_names("#group", GROUP)
            .expression_attribute_names("#member", MEMBER)
            .expression_attribute_values(":group", text(group));
        let items = request.into_paginator().items().send().try_collect().await;
        let items = items.map_err(|error| unavailable(SERVICE, &error))?;
        Ok(items.iter().filter_map(|item| Some(Key::new(group, text_of(item, MEMBER)?))).collect())
    }

    async fn query(&self, query: &Query) -> Result<Page, Unavailable> {
        let Some((low, high)) = bounds(query) else { return Ok(Page::default()) };
        let schema = Schema::of(query.index);
        let mut request = self
            .client
            .query()
            .table_name(&self.name)
            .index_name(schema.name)
            .key_condition_expression("#partition = :partition AND #sort BETWEEN :low AND :high")
            .expression_attribute_names("#partition", schema.partition)
            .expression_attribute_names("#sort", schema.sort)
            .expression_attribute_values(":partition", text(&query.partition))
            .expression_attribute_values(":low", text(low))
            .expression_attribute_values(":high", text(high))
            .scan_index_forward(query.order == Order::OldestFirst);
        let mut limit = query.limit;
        if !query.tag_prefix.is_empty() {
            limit = limit.max(FILTERED_PAGE);
            request = request
                .filter_expression("begins_with(#tag, :tag)")
                .expression_attribute_names("#tag", TAG)
                .expression_attribute_values(":tag", text(&query.tag_prefix));
        }
        let reply = request.limit(limit.try_into().unwrap_or(i32::MAX)).send().await;
        let reply = reply.map_err(|error| unavailable(SERVICE, &error))?;

        let position = |item: &Attributes| position(text_of(item, schema.sort)?);
        let entry = |item| {
            let tag = text_of(item, TAG).unwrap_or_default().to_owned();
            Some(Entry { position: position(item)?, tag })
        };
        let mut entries: Vec<Entry> = reply.items().iter().filter_map(entry).collect();
        let mut next = reply.last_evaluated_key().and_then(position);
        if entries.len() > query.limit {
            entries.truncate(query.limit);
            next = entries.last().map(|entry| entry.position.clone());
        }
        Ok(Page { entries, next })
    }
}
