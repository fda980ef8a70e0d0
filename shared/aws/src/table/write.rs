//! Conditional writes: one alone, or several as a transaction, which costs twice as much.

use std::{collections::HashMap, time::Duration};

use aws_sdk_dynamodb::{
    error::{ProvideErrorMetadata, SdkError},
    operation::{
        delete_item::DeleteItemError, put_item::PutItemError,
        transact_write_items::TransactWriteItemsError, update_item::UpdateItemError,
    },
    types::{
        CancellationReason, ConditionCheck, Delete, Put, ReturnValue,
        ReturnValuesOnConditionCheckFailure::AllOld, TransactWriteItem,
    },
};
use bytes::Bytes;
use pokea_inbox::ports::{Expect, Item, Key, Revision, Store, Unavailable, Write, WriteError};

use super::{
    SERVICE, Table,
    item::{Attributes, GROUP, REVISION, address, changeable, decode, encode, number},
};
use crate::error::unavailable;

/// The longest wait before each new try of a contended write, in milliseconds.
const CONTENTION_WAITS: [u64; 5] = [10, 25, 50, 100, 200];

/// Why a call wrote nothing, or is not known to have written.
pub(super) enum Rejection {
    Condition {
        index: usize,
        found: Option<Attributes>,
    },
    /// The write conflicted with a transaction, or was throttled as part of one. The SDK retries
    /// neither.
    Contended(Unavailable),
    Failed(Unavailable),
}

impl<E: ProvideErrorMetadata> From<SdkError<E>> for Rejection {
    fn from(error: SdkError<E>) -> Self {
        let cause = unavailable(SERVICE, &error);
        match error.code() {
            Some("TransactionConflictException") => Self::Contended(cause),
            _ => Self::Failed(cause),
        }
    }
}

/// Sets the table and the condition. The SDK's builders share these methods, but no trait.
macro_rules! conditional {
    ($builder:expr, $table:expr, $expect:expr) => {{
        let (expression, attribute, values) = match $expect {
            Expect::Absent => ("attribute_not_exists(#a)", GROUP, None),
            Expect::Revision(revision) => {
                ("#a = :r", REVISION, Some(HashMap::from([(":r".into(), number(revision.0))])))
            }
        };
        $builder
            .table_name(&$table.name)
            .condition_expression(expression)
            .expression_attribute_names("#a", attribute)
            .set_expression_attribute_values(values)
            .return_values_on_condition_check_failure(AllOld)
    }};
}

impl Table {
    /// Calls `send`, and retries a few times if its writes are contended. `key_of` gives the key of
    /// each write.
    pub(super) async fn apply<'a, T, Sent: Future<Output = Result<T, Rejection>>>(
        &self,
        key_of: impl Fn(usize) -> &'a Key,
        send: impl Fn() -> Sent,
    ) -> Result<T, WriteError> {
        let mut waits = CONTENTION_WAITS.into_iter();
        loop {
            match send().await {
                Ok(reply) => return Ok(reply),
                Err(Rejection::Failed(cause)) => return Err(cause.into()),
                Err(Rejection::Contended(cause)) => {
                    let wait = waits.next().ok_or(cause)?;
                    tokio::time::sleep(Duration::from_millis(fastrand::u64(..=wait))).await;
                }
                Err(Rejection::Condition { index, found }) => {
                    let key = key_of(index);
                    // AWS does not promise to send the item, so its absence proves nothing.
                    let found = match found {
                        Some(attributes) => Some(decode(key, attributes)),
                        None => self.get(key).await?,
                    };
                    return Err(WriteError::Conflict { index, found: found.map(Box::new) });
                }
            }
        }
    }

    pub(super) async fn send(&self, writes: &[Write]) -> Result<(), Rejection> {
        match writes {
            [] => Ok(()),
            [write @ Write::Put(item, _)] => {
                let put = conditional!(self.client.put_item(), self, write.expect());
                let Err(error) = put.set_item(Some(encode(item))).send().await else {
                    return Ok(());
                };
                Err(match error.as_service_error() {
                    Some(PutItemError::ConditionalCheckFailedException(it)) => failed(&it.item),
                    _ => error.into(),
                })
            }
            [write @ Write::Delete(key, _)] => {
                let delete = conditional!(self.client.delete_item(), self, write.expect());
                let Err(error) = delete.set_key(Some(address(key))).send().await else {
                    return Ok(());
                };
                Err(match error.as_service_error() {
                    Some(DeleteItemError::ConditionalCheckFailedException(it)) => failed(&it.item),
                    _ => error.into(),
                })
            }
            _ => self.transact(writes).await,
        }
    }

    /// Sets or removes every attribute but the key and the body, and returns the body.
    pub(super) async fn update(&self, item: &Item, old: Revision) -> Result<Bytes, Rejection> {
        let mut update = conditional!(self.client.update_item(), self, Expect::Revision(old));
        let (mut values, mut set, mut removed) = (encode(item), Vec::new(), Vec::new());
        for name in changeable() {
            update = update.expression_attribute_names(format!("#{name}"), name);
            match values.remove(name) {
                Some(value) => {
                    update = update.expression_attribute_values(format!(":new_{name}"), value);
                    set.push(format!("#{name} = :new_{name}"));
                }
                None => removed.push(format!("#{name}")),
            }
        }
        let remove = if removed.is_empty() { "" } else { " REMOVE " };
        let expression = format!("SET {}{remove}{}", set.join(", "), removed.join(", "));
        let update = update.set_key(Some(address(&item.key))).update_expression(expression);
        match update.return_values(ReturnValue::AllNew).send().await {
            Ok(reply) => Ok(decode(&item.key, reply.attributes.unwrap_or_default()).body),
            Err(error) => Err(match error.as_service_error() {
                Some(UpdateItemError::ConditionalCheckFailedException(it)) => failed(&it.item),
                _ => error.into(),
            }),
        }
    }

    async fn transact(&self, writes: &[Write]) -> Result<(), Rejection> {
        let actions = writes.iter().map(|write| self.action(write)).collect();
        let request = self.client.transact_write_items().set_transact_items(Some(actions));
        let Err(error) = request.send().await else { return Ok(()) };
        Err(match error.as_service_error() {
            Some(TransactWriteItemsError::TransactionCanceledException(cancelled)) => {
                let reasons = cancelled.cancellation_reasons();
                cancellation(
                    &reasons[..reasons.len().min(writes.len())],
                    unavailable(SERVICE, &error),
                )
            }
            _ => error.into(),
        })
    }

    fn action(&self, write: &Write) -> TransactWriteItem {
        const COMPLETE: &str = "the table, the key and the condition are set";
        let action = TransactWriteItem::builder();
        match write {
            Write::Put(item, _) => {
                let put = conditional!(Put::builder(), self, write.expect());
                action.put(put.set_item(Some(encode(item))).build().expect(COMPLETE))
            }
            Write::Delete(key, _) => {
                let delete = conditional!(Delete::builder(), self, write.expect());
                action.delete(delete.set_key(Some(address(key))).build().expect(COMPLETE))
            }
            Write::Check(key, _) => {
                let check = conditional!(ConditionCheck::builder(), self, write.expect());
                action.condition_check(check.set_key(Some(address(key))).build().expect(COMPLETE))
            }
        }
        .build()
    }
}

fn failed(found: &Option<Attributes>) -> Rejection {
    Rejection::Condition { index: 0, found: found.clone() }
}

/// Reasons come in the order of the writes, with the code `None` for those that were fine.
fn cancellation(reasons: &[CancellationReason], cause: Unavailable) -> Rejection {
    let find = |codes: &[&str]| {
        reasons.iter().position(|reason| reason.code().is_some_and(|code| codes.contains(&code)))
    };
    if let Some(index) = find(&["ConditionalCheckFailed"]) {
        return Rejection::Condition { index, found: reasons[index].item.clone() };
    }
    match find(&["TransactionConflict", "ThrottlingError", "ProvisionedThroughputExceeded"]) {
        Some(_) => Rejection::Contended(cause),
        None => Rejection::Failed(cause),
    }
}
