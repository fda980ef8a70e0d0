//! The Lambda function that delivers events.

use pokea_worker::{Error, Handlers};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    pokea_worker::run(Handlers::builtin()).await
}
