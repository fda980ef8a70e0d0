//! The Lambda function that issues callback secrets. It is invoked directly, under IAM.

mod api;

use std::{env, sync::Arc};

use lambda_runtime::{Diagnostic, Error, LambdaEvent, service_fn};
use pokea_aws::{Function, Logs, SetupError, sdk::Timeouts};
use pokea_inbox::callbacks::Callbacks;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let logs = Logs::install();
    let callbacks = start(logs.clone()).await.inspect_err(|error| error.report(&*logs));
    let endpoint = env::var("POKEA_ENDPOINT").ok();
    lambda_runtime::run(service_fn(async |event: LambdaEvent<_>| -> Result<_, Diagnostic> {
        api::issue(callbacks.as_ref()?, endpoint.as_deref(), event.payload).await
    }))
    .await
}

async fn start(logs: Arc<Logs>) -> Result<Callbacks, SetupError> {
    let function = Function::from_env(logs, Timeouts::STEADY).await?;
    let keys = function.source_keys()?;
    Ok(Callbacks::new(function.ledger, keys))
}
