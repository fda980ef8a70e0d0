//! Each test makes its own resources on the emulator that `AWS_ENDPOINT_URL` names.

use std::{collections::HashSet, env, sync::Arc, time::Duration};

use aws_sdk_dynamodb::types::{
    AttributeDefinition, BillingMode, GlobalSecondaryIndex, KeySchemaElement, KeyType, Projection,
    ProjectionType, ScalarAttributeType,
};
use pokea_aws::{Bucket, SdkConfig, Secret, Table, WorkQueue, sdk};
use pokea_inbox::{
    QueueMessage,
    ports::{Key, Queue, Vault},
};
use pokea_testkit::contract;
use secrecy::ExposeSecret;

async fn emulator() -> SdkConfig {
    let endpoint = env::var("AWS_ENDPOINT_URL").expect("AWS_ENDPOINT_URL names the emulator");
    let host = endpoint.parse::<http::Uri>().unwrap().host().map(str::to_owned);
    assert_eq!(host.as_deref(), Some("127.0.0.1"), "AWS_ENDPOINT_URL must be on loopback");
    let loader = sdk::for_operator().unwrap().endpoint_url(endpoint);
    loader.region("us-east-1").credentials_provider(credentials()).load().await
}

pub fn credentials() -> aws_credential_types::Credentials {
    aws_credential_types::Credentials::new("test", "test", None, None, "tests")
}

fn unique() -> String {
    format!("test-{:016x}", fastrand::u64(..))
}

async fn create_table(sdk: &SdkConfig) -> Table {
    let keys = |prefix: &str| {
        let key = |name, kind| {
            let key = KeySchemaElement::builder().attribute_name(format!("{prefix}{name}"));
            key.key_type(kind).build().unwrap()
        };
        Some(vec![key("pk", KeyType::Hash), key("sk", KeyType::Range)])
    };
    let name = unique();
    let mut request = aws_sdk_dynamodb::Client::new(sdk)
        .create_table()
        .table_name(&name)
        .billing_mode(BillingMode::PayPerRequest)
        .set_key_schema(keys(""));
    for attribute in ["pk", "sk", "open_pk", "open_sk", "log_pk", "log_sk"] {
        let definition = AttributeDefinition::builder().attribute_name(attribute);
        let definition = definition.attribute_type(ScalarAttributeType::S);
        request = request.attribute_definitions(definition.build().unwrap());
    }
    for index in ["open", "log"] {
        let tag = Projection::builder().projection_type(ProjectionType::Include);
        let index = GlobalSecondaryIndex::builder()
            .index_name(index)
            .set_key_schema(keys(&format!("{index}_")))
            .projection(tag.non_key_attributes("tag").build());
        request = request.global_secondary_indexes(index.build().unwrap());
    }
    request.send().await.unwrap();
    Table::new(sdk, name)
}

async fn create_queue(sdk: &SdkConfig) -> String {
    let request = aws_sdk_sqs::Client::new(sdk).create_queue().queue_name(unique());
    request.send().await.unwrap().queue_url.unwrap()
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn the_table_keeps_the_store_contract() {
    contract::store(Arc::new(create_table(&emulator().await).await)).await;
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn the_bucket_keeps_the_objects_contract() {
    let (sdk, name) = (emulator().await, unique());
    aws_sdk_s3::Client::new(&sdk).create_bucket().bucket(&name).send().await.unwrap();
    contract::objects(Arc::new(Bucket::new(&sdk, name))).await;
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn every_message_reaches_the_queue_and_a_delayed_one_waits() {
    let sdk = emulator().await;
    let url = create_queue(&sdk).await;
    let queue = WorkQueue::new(&sdk, &url);
    let message = |n: usize| QueueMessage::to_event(Key::new(n.to_string(), "e"));
    // Two full batches and one alone.
    let messages: Vec<_> = (0..21).map(message).collect();
    queue.send(&messages, Duration::ZERO).await.unwrap();
    queue.send(&[message(99)], Duration::from_secs(900)).await.unwrap();
    assert_eq!(queue.depth().await.unwrap(), 21);

    let receive = aws_sdk_sqs::Client::new(&sdk).receive_message().queue_url(url);
    let receive = receive.max_number_of_messages(10).visibility_timeout(900);
    let mut received = HashSet::new();
    for _ in 0..3 {
        for message in receive.clone().send().await.unwrap().messages() {
            received.insert(serde_json::from_str::<QueueMessage>(message.body().unwrap()).unwrap());
        }
    }
    assert_eq!(received, messages.into_iter().collect());
}

#[tokio::test]
#[ignore = "needs the emulator"]
async fn a_secret_reads_as_its_last_value() {
    let sdk = emulator().await;
    let name = unique();
    let secret = Secret::new(&sdk, &name);
    assert!(secret.read().await.unwrap().is_none());
    aws_sdk_secretsmanager::Client::new(&sdk).create_secret().name(name).send().await.unwrap();
    for text in [r#"{"kyc":"first"}"#, r#"{"kyc":"ufunguo ✓"}"#] {
        secret.write(text.into()).await.unwrap();
        assert_eq!(secret.read().await.unwrap().unwrap().expose_secret(), text);
    }
}
