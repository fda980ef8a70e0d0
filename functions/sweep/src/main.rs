//! The Lambda function that queues overdue work.

use lambda_runtime::{Diagnostic, Error, LambdaEvent, service_fn};
use pokea_aws::{Function, Logs, sdk::Timeouts, time_left};
use pokea_delivery::Sweeper;
use serde::de::IgnoredAny;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let logs = Logs::install();
    let sweeper = Function::from_env(logs.clone(), Timeouts::STEADY)
        .await
        .map(|function| Sweeper::new(function.ledger))
        .inspect_err(|error| error.report(&*logs));
    lambda_runtime::run(service_fn(async |event: LambdaEvent<IgnoredAny>| {
        let round = sweeper.as_ref()?.sweep(time_left(&event.context)).await;
        round.map_err(|fault| Diagnostic::from(fault.to_string()))
    }))
    .await
}
