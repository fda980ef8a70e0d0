//! The ports through which deliveries leave.

use async_trait::async_trait;
use bytes::Bytes;
use pokea_inbox::config::Service;
pub use pokea_inbox::record::{Failure, FailureClass};

pub use crate::outbound::{fill_url, judge};

/// An HTTP client that follows no redirect and retries nothing. The caller sets the deadline.
#[async_trait]
pub trait Http: Send + Sync {
    /// Sends the request. A reply over `read_limit` bytes is a failure, unless the limit is zero:
    /// then the body of a success is not wanted. Of a failing reply, only the start is needed.
    async fn send(
        &self,
        request: http::Request<Bytes>,
        read_limit: usize,
    ) -> Result<http::Response<Bytes>, Failure>;
}

/// One JSON message for an AWS service, already within that service's size limit.
pub struct Message<'a> {
    /// The service that takes the message.
    pub service: Service,
    /// The queue, bus or function.
    pub arn: &'a str,
    /// The event's source.
    pub source: &'a str,
    /// The event's type: outside text of up to 128 bytes, or empty.
    pub event_type: &'a str,
    /// The same on every attempt; letters, digits and `_`.
    pub idempotency_key: &'a str,
    /// The same for all events of one ordered entity, or else the idempotency key.
    pub group: &'a str,
    /// The JSON object.
    pub json: String,
}

/// SQS, EventBridge and Lambda as destinations.
#[async_trait]
pub trait Services: Send + Sync {
    /// The bucket that holds large bodies, for messages that go by reference.
    fn bucket(&self) -> &str;

    /// Succeeds only if the service took this very message, or the function returned no error.
    async fn publish(&self, message: Message<'_>) -> Result<(), Failure>;
}
