//! Limits the fetches that strangers can cause, without letting them block a genuine new key.
//!
//! Only the sender can tell a new key id from an invented one, so any limit on all fetches would let
//! a flood of invented ids keep a new key out. The budget therefore counts only the fetches that do
//! harm: those that use the account's API quota, and those that find the key server overloaded.

use std::time::Duration;

use crate::{
    Fault, Ledger,
    ports::Key,
    rate_limit::{RateLimit, WindowCount},
    record::RecordKind,
};

const LIMIT: RateLimit = RateLimit { most: 20, window: Duration::from_secs(60) };

/// One source's count of harmful fetches, which all processes share.
pub(super) struct Budget<'a> {
    ledger: &'a Ledger,
    key: Key,
}

impl<'a> Budget<'a> {
    /// Key sets and known ids have a budget of their own, which invented ids cannot use up.
    pub fn new(ledger: &'a Ledger, source: &str, is_known: bool) -> Self {
        let class = if is_known { "known" } else { "new" };
        Self { ledger, key: ledger.keyed(RecordKind::FetchBudget, &[source, class]) }
    }

    pub async fn has_room(&self) -> Result<bool, Fault> {
        let count: Option<WindowCount> = self.ledger.read(self.key.clone()).await?.value;
        Ok(LIMIT.try_use(&mut count.unwrap_or_default(), self.ledger.now()))
    }

    /// Counts one fetch. Returns whether the budget had room for it.
    pub async fn spend(&self) -> Result<bool, Fault> {
        let spend = |count: &mut WindowCount| LIMIT.try_use(count, self.ledger.now());
        Ok(self.ledger.change(self.key.clone(), spend).await?.0)
    }
}
