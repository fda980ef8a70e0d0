//! The queue, on SQS.

use std::time::Duration;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_sqs::{
    Client,
    config::Builder,
    types::{QueueAttributeName::ApproximateNumberOfMessages, SendMessageBatchRequestEntry},
};
use futures_util::{StreamExt, stream};
use pokea_inbox::{
    QueueMessage,
    ports::{Queue, Unavailable},
};

use crate::{
    error::{unavailable, word},
    probe::Envelope,
    sdk::FewHeaders,
};

const SERVICE: &str = "SQS";
const MAX_BATCH: usize = 10;
const MAX_DELAY_SECONDS: i32 = 900;
const BATCHES_IN_FLIGHT: usize = 8;

/// Pokea's SQS queue.
#[derive(Clone, Debug)]
pub struct WorkQueue {
    client: Client,
    url: String,
    probe: Option<String>,
}

impl WorkQueue {
    /// Makes no call.
    pub fn new(sdk: &SdkConfig, url: impl Into<String>) -> Self {
        let config = Builder::from(sdk).interceptor(FewHeaders).build();
        Self { client: Client::from_conf(config), url: url.into(), probe: None }
    }

    /// Marks its messages as those of one run of the probes.
    pub(crate) fn for_probe(self, run: &str) -> Self {
        Self { probe: Some(run.to_owned()), ..self }
    }

    fn body(&self, message: &QueueMessage) -> String {
        let envelope = match self.probe.clone() {
            Some(probe) => Envelope::Probe { probe, message: message.clone() },
            None => Envelope::Ordinary(message.clone()),
        };
        serde_json::to_string(&envelope).expect("a message is plain JSON")
    }

    async fn send_one(&self, message: &QueueMessage, delay: i32) -> Result<(), Unavailable> {
        let request = self.client.send_message().queue_url(&self.url).delay_seconds(delay);
        let reply = request.message_body(self.body(message)).send().await;
        reply.map(drop).map_err(|error| unavailable(SERVICE, &error))
    }

    async fn send_batch(&self, messages: &[QueueMessage], delay: i32) -> Result<(), Unavailable> {
        let entries = messages.iter().enumerate().map(|(index, message)| {
            let entry = SendMessageBatchRequestEntry::builder().id(index.to_string());
            let entry = entry.message_body(self.body(message)).delay_seconds(delay);
            entry.build().expect("the id and the body are set")
        });
        let request = self.client.send_message_batch().queue_url(&self.url);
        let reply = request.set_entries(Some(entries.collect())).send().await;
        // A batch is answered 200 even if entries failed.
        match reply.map_err(|error| unavailable(SERVICE, &error))?.failed() {
            [] => Ok(()),
            [failed, ..] => Err(Unavailable::new(SERVICE, word(failed.code()))),
        }
    }
}

#[async_trait]
impl Queue for WorkQueue {
    async fn send(&self, messages: &[QueueMessage], delay: Duration) -> Result<(), Unavailable> {
        let delay = delay_seconds(delay);
        if let [message] = messages {
            return self.send_one(message, delay).await;
        }
        let batches: Vec<_> =
            messages.chunks(MAX_BATCH).map(|batch| self.send_batch(batch, delay)).collect();
        let mut replies = stream::iter(batches).buffer_unordered(BATCHES_IN_FLIGHT);
        while let Some(reply) = replies.next().await {
            reply?;
        }
        Ok(())
    }

    async fn depth(&self) -> Result<usize, Unavailable> {
        let request = self.client.get_queue_attributes().queue_url(&self.url);
        let reply = request.attribute_names(ApproximateNumberOfMessages).send().await;
        let attributes = reply.map_err(|error| unavailable(SERVICE, &error))?.attributes;
        attributes
            .and_then(|attributes| attributes.get(&ApproximateNumberOfMessages)?.parse().ok())
            .ok_or_else(|| Unavailable::new(SERVICE, "no depth in the reply"))
    }
}

/// Rounded up, or the message would come before its work is due.
fn delay_seconds(delay: Duration) -> i32 {
    i32::try_from(delay.as_millis().div_ceil(1000)).unwrap_or(i32::MAX).min(MAX_DELAY_SECONDS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delay_is_rounded_up_and_kept_within_the_limit_of_sqs() {
        let delays = [0, 1, 1000, 1001, 901_000, u64::MAX].map(Duration::from_millis);
        assert_eq!(delays.map(delay_seconds), [0, 1, 1, 2, 900, 900]);
    }
}
