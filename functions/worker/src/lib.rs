//! The Lambda function that delivers events, as a library, so that you can add your own handlers.
//!
//! ```no_run
//! use pokea_worker::{Error, Handlers};
//! # use pokea_delivery::builtin::MyazaStatus as Loyalty;
//!
//! #[tokio::main(flavor = "current_thread")]
//! async fn main() -> Result<(), Error> {
//!     pokea_worker::run(Handlers::builtin().with("loyalty", Loyalty)).await
//! }
//! ```

#[cfg(panic = "abort")]
compile_error!(
    "one event's panic would end its whole batch: \
     put `panic = \"unwind\"` under [profile.release] in your Cargo.toml"
);

mod batch;
mod probe;

use std::{env, sync::Arc};

pub use lambda_runtime::Error;
use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use pokea_aws::{Function, Logs, SetupError, probe::Envelope, sdk::Timeouts, time_left};
pub use pokea_delivery::Handlers;
use pokea_delivery::{HttpClient, Worker};
use pokea_inbox::Telemetry;

use crate::probe::ProbeWorker;

/// The number of workers to assume if the template does not set `POKEA_WORKERS`.
const FEWEST_WORKERS: usize = 2;

/// Works through the queue's batches until Lambda ends the process.
pub async fn run(handlers: Handlers) -> Result<(), Error> {
    let logs = Logs::install();
    let worker = start(logs.clone(), handlers).await.inspect_err(|error| error.report(&*logs));
    lambda_runtime::run(service_fn(async |event: LambdaEvent<serde_json::Value>| {
        let ((worker, probes), time_left) = (worker.as_ref()?, time_left(&event.context));
        let work = async |envelope| match envelope {
            Envelope::Ordinary(message) => worker.work(&message, time_left).await.is_ok(),
            Envelope::Probe { probe, message } => {
                probes.work(&probe, &message, time_left).await;
                true
            }
        };
        // The parser's own message would quote the event.
        let batch = serde_json::from_value(event.payload).map_err(|_| "that is no SQS event")?;
        Ok::<_, Diagnostic>(batch::settle(batch, &*logs, work).await)
    }))
    .await
}

async fn start(logs: Arc<Logs>, handlers: Handlers) -> Result<(Worker, ProbeWorker), SetupError> {
    let function = Function::from_env(logs, Timeouts::STEADY).await?;
    // One destination's mistake must not stop the others.
    for problem in handlers.problems(&function.ledger.config) {
        function.ledger.emit(Telemetry::Fault { during: "setup", cause: &problem });
    }
    let (keys, services) = (function.destination_keys()?, function.destinations()?);
    let http = HttpClient::new();
    // An error is ignored here, so that only the attempts that need the HTTP client fail.
    let _ = http.prepare();
    function.warm_up(&keys).await;
    let probes = ProbeWorker { probes: function.probes()?, destination_keys: keys.clone() };
    let worker = Worker::new(function.ledger, keys, Arc::new(http));
    let workers = env::var("POKEA_WORKERS").ok().and_then(|text| text.parse().ok());
    let worker = worker.among(workers.unwrap_or(FEWEST_WORKERS));
    Ok((worker.with_services(Arc::new(services)).with_handlers(handlers), probes))
}
