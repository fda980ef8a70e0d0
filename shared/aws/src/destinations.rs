//! SQS, EventBridge and Lambda as destinations.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use aws_config::{Region, SdkConfig, retry::RetryConfig, timeout::TimeoutConfig};
use aws_sdk_eventbridge::types::PutEventsRequestEntry;
use aws_sdk_lambda::primitives::Blob;
use aws_sdk_sqs::{
    error::{ProvideErrorMetadata, SdkError},
    types::QueueAttributeName,
};
use pokea_delivery::transport::{Failure, FailureClass, Message, Services};
use pokea_inbox::{config::Service, ports::Unavailable};

use crate::error::{code, unavailable, word};

/// How long a bus is assumed to exist after a lookup. EventBridge allows far fewer lookups than
/// events. A bus can be deleted only after its rules, so events in its last seconds would reach
/// nobody anyway.
const BUS_SEEN_FOR: Duration = Duration::from_secs(10);

/// Publishes to any queue, bus or function that the worker's role may use, in any region.
#[derive(Debug)]
pub struct Destinations {
    sdk: SdkConfig,
    bucket: String,
    account: String,
    /// When each bus was last found. This is wall-clock time, which advances while Lambda has
    /// frozen the process.
    buses_seen: Mutex<HashMap<String, SystemTime>>,
}

impl Destinations {
    /// Makes no call. `bucket` holds the large bodies, and `account` is the worker's AWS account.
    pub fn new(sdk: &SdkConfig, bucket: impl Into<String>, account: impl Into<String>) -> Self {
        // Each destination has its own timeout, and a slow function must not be invoked twice.
        // The SDK's retries would hide throttling, and make requests that no limit counts.
        let sdk = sdk.to_builder().timeout_config(TimeoutConfig::disabled());
        let sdk = sdk.retry_config(RetryConfig::disabled()).build();
        Self { sdk, bucket: bucket.into(), account: account.into(), buses_seen: Mutex::default() }
    }

    /// EventBridge reports success for an event that it drops because the bus does not exist.
    async fn require_bus(&self, sdk: &SdkConfig, arn: &Arn<'_>) -> Result<(), Failure> {
        let seen = || self.buses_seen.lock().unwrap_or_else(PoisonError::into_inner);
        let bus = format!("{}:{}", arn.region, arn.resource);
        let age = seen().get(&bus).and_then(|time| time.elapsed().ok());
        if age.is_none_or(|age| age > BUS_SEEN_FOR) {
            let asked = SystemTime::now();
            let client = aws_sdk_eventbridge::Client::new(sdk);
            client.describe_event_bus().name(arn.bus_name()).send().await.map_err(failure)?;
            seen().insert(bus, asked);
        }
        Ok(())
    }
}

#[async_trait]
impl Services for Destinations {
    fn bucket(&self) -> &str {
        &self.bucket
    }

    async fn publish(&self, message: Message<'_>) -> Result<(), Failure> {
        let arn = Arn::parse(message.arn).ok_or(FailureClass::BadArn)?;
        let sdk = arn.sdk(&self.sdk);
        match message.service {
            Service::Sqs => enqueue(&sdk, &arn, message).await,
            Service::EventBridge => {
                // Another account's bus needs no lookup. Only the bus's own policy can allow the
                // call, so a success proves that the bus exists.
                if arn.account == self.account {
                    self.require_bus(&sdk, &arn).await?;
                }
                put_event(&sdk, message).await
            }
            Service::Lambda => invoke(&sdk, message).await,
        }
    }
}

/// What AWS says of a queue, a bus or a function.
#[derive(Debug, PartialEq, Eq)]
pub enum Presence {
    /// It does not exist.
    Missing,
    /// It exists.
    Found,
    /// It exists, and whoever sends to it must be able to use a customer's KMS key.
    Encrypted {
        /// The key's id, ARN or alias.
        key: String,
    },
}

/// Looks for a destination, and sends nothing to it. `account` is the caller's.
pub async fn look_for(
    sdk: &SdkConfig,
    account: &str,
    service: Service,
    arn: &str,
) -> Result<Presence, Unavailable> {
    let Some(parts) = Arn::parse(arn) else { return Ok(Presence::Missing) };
    let sdk = parts.sdk(sdk);
    match service {
        Service::Sqs => {
            let name = QueueAttributeName::KmsMasterKeyId;
            let request = aws_sdk_sqs::Client::new(&sdk).get_queue_attributes();
            let reply =
                request.queue_url(parts.queue_url()).attribute_names(name.clone()).send().await;
            presence("SQS", reply.map(|it| it.attributes?.remove(&name)))
        }
        Service::EventBridge if parts.account != account => {
            Err(Unavailable::new("EventBridge", "the bus is in another account"))
        }
        Service::EventBridge => {
            let request =
                aws_sdk_eventbridge::Client::new(&sdk).describe_event_bus().name(parts.bus_name());
            presence("EventBridge", request.send().await.map(|it| it.kms_key_identifier))
        }
        Service::Lambda => {
            let request = aws_sdk_lambda::Client::new(&sdk).get_function_configuration();
            presence("Lambda", request.function_name(arn).send().await.map(|_| None))
        }
    }
}

fn presence<E: ProvideErrorMetadata>(
    service: &'static str,
    key: Result<Option<String>, SdkError<E>>,
) -> Result<Presence, Unavailable> {
    const MISSING: [&str; 3] = [
        "ResourceNotFoundException",
        "QueueDoesNotExist",
        "AWS.SimpleQueueService.NonExistentQueue",
    ];
    match key {
        Ok(Some(key)) if !key.is_empty() && !key.contains("alias/aws/") => {
            Ok(Presence::Encrypted { key })
        }
        Ok(_) => Ok(Presence::Found),
        Err(error) if error.code().is_some_and(|code| MISSING.contains(&code)) => {
            Ok(Presence::Missing)
        }
        Err(error) => Err(unavailable(service, &error)),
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

    /// The SDK's configuration for the resource's region. Clients are cheap, since all share one
    /// pool of connections.
    fn sdk(&self, sdk: &SdkConfig) -> SdkConfig {
        sdk.to_builder().region(Region::new(self.region.to_owned())).build()
    }

    fn bus_name(&self) -> &str {
        self.resource.strip_prefix("event-bus/").unwrap_or(self.resource)
    }

    /// The URL only names the queue: the SDK picks the host from the region.
    fn queue_url(&self) -> String {
        let Self { partition, region, account, resource } = self;
        let domain = if *partition == "aws-cn" { "amazonaws.com.cn" } else { "amazonaws.com" };
        format!("https://sqs.{region}.{domain}/{account}/{resource}")
    }
}
