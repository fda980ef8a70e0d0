//! The Lambda function that verifies, stores and answers.

mod front_end;
mod gateway;
mod probe;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use lambda_runtime::Error;
use pokea_aws::{Function, Logs, SetupError, sdk::Timeouts};
use pokea_fetch::KeyClient;
use pokea_inbox::Receiver;

use crate::{front_end::FrontEnd, probe::ProbeEndpoint};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let logs = Logs::install();
    // A crash would make the gateway answer 500, with no `Retry-After` and no reason in the log.
    let (receiver, probes) =
        start(logs.clone()).await.inspect_err(|error| error.report(&*logs)).ok().unzip();
    FrontEnd::new(receiver, logs).with_probes(probes).serve().await
}

async fn start(logs: Arc<Logs>) -> Result<(Receiver, ProbeEndpoint), SetupError> {
    let function = Function::from_env(logs, Timeouts::BRIEF).await?;
    let keys = function.source_keys()?;
    function.warm_up(&keys).await;
    let probes = ProbeEndpoint::new(function.probes()?, keys.clone());
    let receiver =
        Receiver::new(function.ledger, keys).with_key_servers(Arc::new(KeyClient::default()));
    Ok((receiver, probes))
}
