//! The Lambda function that takes the place of Pokea's own worker.

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), pokea_worker::Error> {
    pokea_worker::run(loyalty::handlers()).await
}
