//! The Lambda function that queues overdue work, and fetches the events that never arrived.

mod silence;

use std::sync::Arc;

use lambda_runtime::{Diagnostic, Error, LambdaEvent, service_fn};
use pokea_aws::{Function, Logs, sdk::Timeouts, time_left};
use pokea_catch_up::CatchUp;
use pokea_delivery::{HttpClient, Sweeper};
use serde::de::IgnoredAny;

use crate::silence::SilenceNotices;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let logs = Logs::install();
    let parts = Function::from_env(logs.clone(), Timeouts::STEADY)
        .await
        .and_then(|function| {
            let (keys, http) = (function.destination_keys()?, Arc::new(HttpClient::new()));
            let Function { sdk, ledger } = function;
            let notices =
                SilenceNotices { sns: aws_sdk_sns::Client::new(&sdk), ledger: ledger.clone() };
            Ok((CatchUp::new(ledger.clone(), keys, http), Sweeper::new(ledger), notices))
        })
        .inspect_err(|error| error.report(&*logs));
    lambda_runtime::run(service_fn(async |event: LambdaEvent<IgnoredAny>| {
        let ((catch_up, sweeper, notices), time_left) =
            (parts.as_ref()?, time_left(&event.context));
        // The two run concurrently, so that a sender's slow API delays no delivery.
        let (round, ()) =
            tokio::join!(notices.around(sweeper.sweep(time_left)), catch_up.run_due(time_left));
        round.map_err(|fault| Diagnostic::from(fault.to_string()))
    }))
    .await
}
