//! The answers that the emulator never gives.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::Duration,
};

use aws_config::{BehaviorVersion, Region};
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_smithy_runtime_api::client::{
    http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn},
    orchestrator::{HttpRequest, HttpResponse},
};
use pokea_aws::{Bucket, Destinations, SdkConfig, Secret, Table, WorkQueue};
use pokea_delivery::transport::{Failure, Message, Services};
use pokea_inbox::{
    QueueMessage,
    config::Service,
    ports::{Key, Objects, Queue, Revision, Store, Vault, WriteError},
};
use pokea_testkit::contract::{create, item};
use serde_json::{Value, json};

/// Answers each call from a list, with no network, and remembers it.
#[derive(Clone, Debug, Default)]
struct Script {
    replies: Arc<Mutex<VecDeque<HttpResponse>>>,
    calls: Arc<Mutex<Vec<HttpRequest>>>,
}

impl HttpConnector for Script {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        self.calls.lock().unwrap().push(request);
        let reply = self.replies.lock().unwrap().pop_front();
        HttpConnectorFuture::ready(Ok(reply.expect("the script has a reply for each call")))
    }
}

impl Script {
    fn new(replies: impl IntoIterator<Item = HttpResponse>) -> Self {
        Self { replies: Arc::new(Mutex::new(replies.into_iter().collect())), ..Self::default() }
    }

    fn sdk(&self) -> SdkConfig {
        let connector = SharedHttpConnector::new(self.clone());
        SdkConfig::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::new("us-east-1"))
            .credentials_provider(SharedCredentialsProvider::new(crate::emulated::credentials()))
            .http_client(http_client_fn(move |_, _| connector.clone()))
            .build()
    }

    /// Each call's URL and JSON.
    fn calls(&self) -> Vec<(String, Value)> {
        let json = |call: &HttpRequest| serde_json::from_slice(call.body().bytes().unwrap());
        let calls = self.calls.lock().unwrap();
        calls.iter().map(|call| (call.uri().to_owned(), json(call).unwrap())).collect()
    }
}

fn reply(status: u16, body: impl ToString) -> HttpResponse {
    let mut reply = HttpResponse::new(status.try_into().unwrap(), body.to_string().into());
    reply.headers_mut().insert("x-amzn-requestid", "R1");
    reply
}

fn refusal(code: &str) -> HttpResponse {
    reply(400, json!({ "__type": code, "message": "MARKER" }))
}

fn cancelled(reasons: Value) -> HttpResponse {
    reply(400, json!({ "__type": "TransactionCanceledException", "CancellationReasons": reasons }))
}

async fn write(script: &Script, count: usize) -> Result<(), WriteError> {
    let writes = (0..count).map(|n| create(&item("group", &n.to_string()))).collect();
    Table::new(&script.sdk(), "table").write(writes).await
}

const OUR_BUS: &str = "arn:aws:events:us-east-1:999999999999:event-bus/orders";

fn destinations(script: &Script) -> Destinations {
    Destinations::new(&script.sdk(), "bucket", "999999999999")
}

async fn publish(script: &Script, service: Service, arn: &str) -> Result<(), Failure> {
    destinations(script).publish(message(service, arn)).await
}

fn message(service: Service, arn: &str) -> Message<'_> {
    Message {
        service,
        arn,
        source: "kyc",
        event_type: "",
        idempotency_key: "key",
        group: "entity",
        json: r#"{"text":"hello"}"#.into(),
    }
}

#[tokio::test]
async fn a_write_that_meets_a_transaction_is_tried_again() {
    let script = Script::new([refusal("TransactionConflictException"), reply(200, "{}")]);
    write(&script, 1).await.unwrap();
    assert_eq!(script.calls().len(), 2);
}

#[tokio::test]
async fn a_contended_transaction_is_tried_again_and_is_never_a_conflict() {
    let contended = |code| cancelled(json!([{ "Code": "None" }, { "Code": code }]));
    let codes = ["TransactionConflict", "ThrottlingError"].repeat(3);
    let script = Script::new(codes.into_iter().map(contended));
    assert!(matches!(write(&script, 2).await, Err(WriteError::Unavailable(_))));
    assert_eq!(script.calls().len(), 6);
}

#[tokio::test]
async fn a_failed_condition_outranks_contention() {
    let failed = json!({ "Code": "ConditionalCheckFailed", "Item": { "r": { "N": "7" } } });
    let script = Script::new([cancelled(json!([{ "Code": "TransactionConflict" }, failed]))]);
    let Err(WriteError::Conflict { index: 1, found: Some(found) }) = write(&script, 2).await else {
        panic!("the second write's condition failed");
    };
    assert_eq!((found.key, found.revision), (Key::new("group", "1"), Revision(7)));
}

#[tokio::test]
async fn a_conflict_without_the_item_is_followed_by_a_consistent_read() {
    let stored = reply(200, json!({ "Item": { "r": { "N": "7" } } }));
    let script = Script::new([refusal("ConditionalCheckFailedException"), stored]);
    let Err(WriteError::Conflict { found: Some(found), .. }) = write(&script, 1).await else {
        panic!("the item is there");
    };
    assert_eq!(found.revision, Revision(7));
    assert_eq!(script.calls()[1].1["ConsistentRead"], true);
}

#[tokio::test]
async fn an_error_holds_the_code_and_the_request_id_and_nothing_else() {
    let script = Script::new([refusal("ValidationException"), reply(200, r#"{"Item":"MARKER"#)]);
    let Err(WriteError::Unavailable(error)) = write(&script, 1).await else { panic!("it failed") };
    assert_eq!(error.cause, "ValidationException (request R1)");
    let error = Table::new(&script.sdk(), "table").get(&Key::new("a", "b")).await.unwrap_err();
    assert_eq!(error.cause, "status 200 (request R1)");
}

#[tokio::test]
async fn a_failed_entry_fails_its_batch() {
    let failed = json!([{ "Id": "1", "Code": "InternalError", "SenderFault": false }]);
    let script = Script::new([reply(200, json!({ "Successful": [], "Failed": failed }))]);
    let messages = ["a", "b"].map(|group| QueueMessage::to_event(Key::new(group, "e")));
    let error = WorkQueue::new(&script.sdk(), "url").send(&messages, Duration::ZERO).await;
    assert_eq!(error.unwrap_err().cause, "InternalError");
}

#[tokio::test]
async fn a_denied_read_is_not_taken_for_absence() {
    let denied = reply(403, "<Error><Code>AccessDenied</Code></Error>");
    let sdk = Script::new([denied, refusal("AccessDeniedException")]).sdk();
    assert!(Bucket::new(&sdk, "bucket").get("name").await.is_err());
    assert!(Secret::new(&sdk, "arn").read().await.is_err());
}

#[tokio::test]
async fn a_fifo_queue_in_another_region_gets_its_group_and_its_deduplication_id() {
    let script = Script::new([reply(200, "{}")]);
    publish(&script, Service::Sqs, "arn:aws:sqs:af-south-1:111122223333:jobs.fifo").await.unwrap();
    let sent = json!({
        "QueueUrl": "https://sqs.af-south-1.amazonaws.com/111122223333/jobs.fifo",
        "MessageBody": r#"{"text":"hello"}"#,
        "MessageGroupId": "entity",
        "MessageDeduplicationId": "key",
    });
    assert_eq!(script.calls(), [("https://sqs.af-south-1.amazonaws.com/".to_owned(), sent)]);
}

#[tokio::test]
async fn an_entry_that_the_bus_did_not_take_is_a_failure() {
    let entries = json!({ "FailedEntryCount": 1, "Entries": [{ "ErrorCode": "InternalFailure" }] });
    let script = Script::new([reply(200, entries)]);
    let arn = "arn:aws:events:us-east-1:111122223333:event-bus/default";
    let failure = publish(&script, Service::EventBridge, arn).await.unwrap_err();
    assert_eq!(failure.class, "InternalFailure".into());
    assert_eq!(script.calls()[0].1["Entries"][0]["DetailType"], "event");
}

#[tokio::test]
async fn an_event_is_put_only_on_a_bus_that_has_been_seen() {
    let taken = reply(200, json!({ "Entries": [{ "EventId": "1" }] }));
    let script = Script::new([refusal("ResourceNotFoundException"), reply(200, "{}"), taken]);
    let destinations = destinations(&script);
    let failure = destinations.publish(message(Service::EventBridge, OUR_BUS)).await.unwrap_err();
    assert!(failure.to_string().contains("ResourceNotFoundException"));

    destinations.publish(message(Service::EventBridge, OUR_BUS)).await.unwrap();
    let calls = script.calls();
    assert_eq!([&calls[0].1, &calls[1].1], [&json!({ "Name": "orders" }); 2]);
    assert_eq!(calls[2].1["Entries"][0]["EventBusName"], OUR_BUS);
}

#[tokio::test]
async fn a_function_that_raises_an_error_is_a_failure() {
    let mut raised = reply(200, r#"{"errorMessage":"MARKER"}"#);
    raised.headers_mut().insert("x-amz-function-error", "Unhandled");
    let arn = "arn:aws:lambda:us-east-1:111122223333:function:app:live";
    let failure = publish(&Script::new([raised]), Service::Lambda, arn).await;
    assert_eq!(failure, Err(Failure::new("function_error")));
}
