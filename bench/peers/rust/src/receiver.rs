//! The receiver that a team would write from the Rust runtime's and the SDK's own guides.

use std::{env, time::SystemTime};

use aws_sdk_dynamodb::{primitives::Blob, types::AttributeValue};
use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use lambda_http::{Body, Error, Request, Response, run, service_fn, tracing};
use serde_json::Value;
use sha2::Sha256;

const WINDOW_SECONDS: u64 = 300;

struct Receiver {
    dynamodb: aws_sdk_dynamodb::Client,
    sqs: aws_sdk_sqs::Client,
    table: String,
    queue_url: String,
    keys: Value,
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    tracing::init_default_subscriber();
    let config = aws_config::load_from_env().await;
    let secrets = aws_sdk_secretsmanager::Client::new(&config);
    let secret = secrets.get_secret_value().secret_id(env::var("SECRET")?).send().await?;
    let keys: Value = serde_json::from_str(secret.secret_string().ok_or("no secret")?)?;
    let receiver = Receiver {
        dynamodb: aws_sdk_dynamodb::Client::new(&config),
        sqs: aws_sdk_sqs::Client::new(&config),
        table: env::var("TABLE")?,
        queue_url: env::var("QUEUE_URL")?,
        keys,
    };
    run(service_fn(async |request| -> Result<_, Error> {
        let status = receiver.receive(request).await?;
        Ok(Response::builder().status(status).body(Body::Empty)?)
    }))
    .await
}

impl Receiver {
    async fn receive(&self, request: Request) -> Result<u16, Error> {
        let Some(id) = &self.verified_id(&request) else {
            tracing::warn!("refused");
            return Ok(401);
        };
        let put = self
            .dynamodb
            .put_item()
            .table_name(&self.table)
            .item("pk", AttributeValue::S(id.clone()))
            .item("body", AttributeValue::B(Blob::new(request.body().to_vec())))
            .condition_expression("attribute_not_exists(pk)");
        match put.send().await.map_err(|error| error.into_service_error()) {
            Ok(_) => {
                self.sqs.send_message().queue_url(&self.queue_url).message_body(id).send().await?;
                tracing::info!(id, "accepted");
            }
            Err(error) if error.is_conditional_check_failed_exception() => {
                tracing::info!(id, "duplicate");
            }
            Err(error) => return Err(error.into()),
        }
        Ok(200)
    }

    fn verified_id(&self, request: &Request) -> Option<String> {
        let header = |name: &str| request.headers().get(name)?.to_str().ok();
        let sender = request.uri().path().strip_prefix("/webhooks/")?;
        let mac = Hmac::<Sha256>::new_from_slice(self.keys[sender].as_str()?.as_bytes()).ok()?;
        let check = |mac: Hmac<Sha256>, signature: &[u8]| {
            mac.chain_update(request.body()).verify_slice(signature).ok()
        };
        match sender {
            "stripe" => {
                let (time, signature) =
                    header("stripe-signature")?.strip_prefix("t=")?.split_once(",v1=")?;
                check(mac.chain_update(time).chain_update("."), &hex::decode(signature).ok()?)?;
                let now = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs();
                (now.abs_diff(time.parse().ok()?) <= WINDOW_SECONDS).then_some(())?;
                let event: Value = serde_json::from_slice(request.body()).ok()?;
                event["id"].as_str().map(str::to_owned)
            }
            "github" => {
                let signature = header("x-hub-signature-256")?.strip_prefix("sha256=")?;
                check(mac, &hex::decode(signature).ok()?)?;
                header("x-github-delivery").map(str::to_owned)
            }
            _ => {
                check(mac, &BASE64_STANDARD.decode(header("x-shopify-hmac-sha256")?).ok()?)?;
                header("x-shopify-webhook-id").map(str::to_owned)
            }
        }
    }
}
