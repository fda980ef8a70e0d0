//! SQS, EventBridge and Lambda as destinations.

use async_trait::async_trait;
use aws_config::{Region, SdkConfig, timeout::TimeoutConfig};
use aws_sdk_eventbridge::types::PutEventsRequestEntry;
use aws_sdk_lambda::primitives::Blob;
use aws_sdk_sqs::error::{ProvideErrorMetadata, SdkError};
use pokea_delivery::transport::{Failure, FailureClass, Message, Services};
use pokea_inbox::config::Service;

use crate::error::{code, word};

/// Publishes to any queue, bus or function that the worker's role may use, in any region.
#[derive(Debug)]
pub struct Destinations {
    sdk: SdkConfig,
    bucket: String,
}

impl Destinations {
    /// Makes no call. `bucket` is the one that holds large bodies.
    pub fn new(sdk: &SdkConfig, bucket: impl Into<String>) -> Self {
        // Each destination has its own timeout, and a slow function must not be invoked twice.
        let sdk = sdk.to_builder().timeout_config(TimeoutConfig::disabled()).build();
        Self { sdk, bucket: bucket.into() }
    }
}

#[async_trait]
impl Services for Destinations {
    fn bucket(&self) -> &str {
        &self.bucket
    }

    async fn publish(&self, message: Message<'_>) -> Result<(), Failure> {
        let arn = Arn::parse(message.arn).ok_or(FailureClass::BadArn)?;
        // Clients are cheap, since all share one pool of connections.
        let sdk = self.sdk.to_builder().region(Region::new(arn.region.to_owned())).build();
        match message.service {
            Service::Sqs => enqueue(&sdk, &arn, message).await,
            Service::EventBridge => put_event(&sdk, message).await,
            Service::Lambda => invoke(&sdk, message).await,
        }
    }
}

async fn enqueue(sdk: &SdkConfig, arn: &Arn<'_>, message: Message<'_>) -> Result<(), Failure> {
    let mut request = aws_sdk_sqs::Client::new(sdk).send_message().queue_url(arn.queue_url());
    if arn.resource.ends_with(".fifo") {
        request = request
            .message_group_id(message.group)
            .message_deduplication_id(message.idempotency_key);
    }
    request.message_body(message.json).send().await.map(drop).map_err(failure)
}

async fn put_event(sdk: &SdkConfig, message: Message<'_>) -> Result<(), Failure> {
    let entry = PutEventsRequestEntry::builder()
        .event_bus_name(message.arn)
        .source(format!("pokea.{}", message.source))
        .detail_type(if message.event_type.trim().is_empty() {
            "event"
        } else {
            message.event_type
        })
        .detail(message.json)
        .build();
    let request = aws_sdk_eventbridge::Client::new(sdk).put_events().entries(entry);
    // The call is answered 200 even if its entry failed.
    match request.send().await.map_err(failure)?.entries() {
        [entry] if entry.error_code.is_none() && entry.event_id.is_some() => Ok(()),
        entries => {
            let code = entries.first().and_then(|entry| entry.error_code());
            Err(Failure::new(word(code.unwrap_or("entry_failed"))))
        }
    }
}

async fn invoke(sdk: &SdkConfig, message: Message<'_>) -> Result<(), Failure> {
    let request = aws_sdk_lambda::Client::new(sdk).invoke().function_name(message.arn);
    let reply = request.payload(Blob::new(message.json)).send().await.map_err(failure)?;
    // The call is answered 200 even if the function failed.
    reply.function_error.map_or(Ok(()), |_| Err(FailureClass::FunctionError.into()))
}

fn failure<E: ProvideErrorMetadata>(error: SdkError<E>) -> Failure {
    let status = error.raw_response().map(|response| response.status().as_u16());
    Failure { status, ..Failure::new(code(&error)) }
}

struct Arn<'a> {
    partition: &'a str,
    region: &'a str,
    account: &'a str,
    resource: &'a str,
}

impl<'a> Arn<'a> {
    fn parse(arn: &'a str) -> Option<Self> {
        match arn.splitn(6, ':').collect::<Vec<_>>()[..] {
            ["arn", partition, _, region, account, resource] => {
                Some(Self { partition, region, account, resource })
            }
            _ => None,
        }
    }

    /// Only names the queue: the SDK picks the host from the region.
    fn queue_url(&self) -> String {
        let Self { partition, region, account, resource } = self;
        let domain = if *partition == "aws-cn" { "amazonaws.com.cn" } else { "amazonaws.com" };
        format!("https://sqs.{region}.{domain}/{account}/{resource}")
    }
}
