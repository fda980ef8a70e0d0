//! A batch of messages, each of which succeeds or fails alone.

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent, SqsMessage};
use futures_util::future::join_all;
use pokea_inbox::{QueueMessage, Telemetry, ports::Observer};
use serde::de::DeserializeOwned;

/// Works on all the messages concurrently, and names the messages that SQS must deliver again. A
/// message is named if its `work` returns false, or if it is unreadable. An unreadable message
/// therefore ends in the dead-letter queue.
pub(crate) async fn settle<M: DeserializeOwned + AsMut<QueueMessage>>(
    batch: SqsEvent,
    observer: &dyn Observer,
    work: impl AsyncFn(M) -> bool,
) -> SqsBatchResponse {
    let read =
        |record: &SqsMessage| serde_json::from_str::<M>(record.body.as_deref().unwrap_or_default());
    let mut messages: Vec<_> = batch.records.iter().map(read).collect();
    QueueMessage::share_longest_chain(messages.iter_mut().flatten().map(M::as_mut));
    let unfinished = batch.records.into_iter().zip(messages).map(async |(record, message)| {
        let finished = match message {
            Ok(message) => work(message).await,
            Err(_) => {
                observer.observe(Telemetry::Fault {
                    during: "queue",
                    cause: "a message is unreadable",
                });
                false
            }
        };
        record.message_id.filter(|_| !finished)
    });
    let mut response = SqsBatchResponse::default();
    join_all(unfinished).await.into_iter().flatten().for_each(|id| response.add_failure(id));
    response
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use pokea_inbox::record::event_key;
    use serde_json::{Value, json};
    use tokio::sync::Barrier;

    use super::*;

    fn batch(bodies: &[Value]) -> SqsEvent {
        let record = |(n, body)| json!({ "messageId": format!("m{n}"), "body": body });
        let records: Vec<_> = bodies.iter().enumerate().map(record).collect();
        serde_json::from_value(json!({ "Records": records })).unwrap()
    }

    fn message(group: &str) -> Value {
        json!({ "event": format!("{group}/e") }).to_string().into()
    }

    fn failed(response: SqsBatchResponse) -> Vec<String> {
        response.batch_item_failures.into_iter().map(|failure| failure.item_identifier).collect()
    }

    #[tokio::test]
    async fn garbage_and_unfinished_work_fail_only_their_own_messages() {
        let bodies = [message("fine"), "{".into(), message("stuck"), Value::Null, message("fine")];
        let response =
            settle(batch(&bodies), &(), async |it: QueueMessage| it.event.group == "fine").await;
        assert_eq!(failed(response), ["m1", "m2", "m3"]);
    }

    #[tokio::test]
    async fn a_new_message_inherits_the_chain_of_an_old_one_in_its_batch() {
        let old = json!({ "event": "old/e", "hops": 7 }).to_string().into();
        let new = json!({ "event": "new/e" }).to_string().into();
        assert!(
            failed(settle(batch(&[new, old]), &(), async |it: QueueMessage| it.hops == 7).await)
                .is_empty()
        );
    }

    #[tokio::test]
    async fn all_of_a_batch_runs_at_once() {
        let everyone = Barrier::new(10);
        let meet = async |_: QueueMessage| {
            tokio::time::timeout(Duration::from_secs(5), everyone.wait()).await.is_ok()
        };
        assert!(failed(settle(batch(&vec![message("a"); 10]), &(), meet).await).is_empty());
    }

    #[tokio::test]
    async fn the_sample_points_at_the_sample_request() {
        let sample = serde_json::from_str(include_str!("../../../events/worker.json")).unwrap();
        let expected = QueueMessage::to_event(event_key("development", "kyc", "evt_sample_0001"));
        assert!(
            failed(settle(sample, &(), async |it: QueueMessage| it == expected).await).is_empty()
        );
    }
}
