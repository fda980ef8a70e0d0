//! How many workers an account has room for.
//!
//! All functions of a Region share its Lambda concurrency. If workers could take all of it, a
//! backlog would starve the function that answers senders.

use anyhow::Result;
use pokea_aws::{SdkConfig, unavailable};

pub const PARAMETER: &str = "WorkerConcurrency";
/// The workers that `pokea deploy` gives a new stack, if the account has room for them.
pub const USUAL_WORKERS: i32 = 50;
pub const RAISE_QUOTA: &str =
    "ask for more `Concurrent executions` in Service Quotas, under AWS Lambda";

/// The concurrency that no function has reserved.
pub struct Quota(pub i32);

impl Quota {
    pub async fn read(sdk: &SdkConfig) -> Result<Self> {
        let reply = aws_sdk_lambda::Client::new(sdk).get_account_settings().send().await;
        let limit = reply.map_err(|error| unavailable("Lambda", &error))?.account_limit;
        let free =
            limit.map(|it| it.unreserved_concurrent_executions.unwrap_or(it.concurrent_executions));
        Ok(Self(free.ok_or_else(|| anyhow::anyhow!("Lambda did not give the account's limits"))?))
    }

    pub fn most_workers(&self) -> i32 {
        self.0 / 2
    }

    /// Explains why this many workers do not fit the quota, or returns `None` if they fit.
    pub fn objection(&self, workers: i32) -> Option<String> {
        (workers > self.most_workers()).then(|| {
            format!(
                "{workers} workers would take over half of the account's {} concurrent functions, \
                 so a backlog could keep senders from being answered",
                self.0
            )
        })
    }
}
