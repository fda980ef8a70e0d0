//! The consumer that a team would write beside that receiver: claim, POST, mark done.

use std::{env, time::SystemTime};

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent};
use aws_sdk_dynamodb::types::{AttributeValue, ReturnValue};
use futures_util::future::join_all;
use lambda_runtime::{Error, LambdaEvent, run, service_fn, tracing};

const LEASE_SECONDS: u64 = 60;

struct Consumer {
    dynamodb: aws_sdk_dynamodb::Client,
    http: reqwest::Client,
    table: String,
    application: String,
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    tracing::init_default_subscriber();
    let consumer = Consumer {
        dynamodb: aws_sdk_dynamodb::Client::new(&aws_config::load_from_env().await),
        http: reqwest::Client::new(),
        table: env::var("TABLE")?,
        application: env::var("APPLICATION")?,
    };
    run(service_fn(async |event: LambdaEvent<SqsEvent>| -> Result<_, Error> {
        let records = &event.payload.records;
        let ids = records.iter().map(|record| record.body.as_deref().unwrap_or_default());
        let results = join_all(ids.map(|id| consumer.deliver(id))).await;
        let mut response = SqsBatchResponse::default();
        for (record, result) in records.iter().zip(results) {
            if let Err(error) = result {
                tracing::warn!(error, "not delivered");
                response.add_failure(record.message_id.clone().unwrap_or_default());
            }
        }
        Ok(response)
    }))
    .await
}

impl Consumer {
    async fn deliver(&self, id: &str) -> Result<(), Error> {
        let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs();
        let number = |number: u64| AttributeValue::N(number.to_string());
        let update = || {
            let update = self.dynamodb.update_item().table_name(&self.table);
            update.key("pk", AttributeValue::S(id.to_owned()))
        };
        let claimed = update()
            .update_expression("SET leased_until = :until")
            .condition_expression(
                "attribute_not_exists(done_at) \
                 AND (attribute_not_exists(leased_until) OR leased_until < :now)",
            )
            .expression_attribute_values(":until", number(now + LEASE_SECONDS))
            .expression_attribute_values(":now", number(now))
            .return_values(ReturnValue::AllNew)
            .send()
            .await?;
        let Some(AttributeValue::B(body)) = claimed.attributes.and_then(|mut it| it.remove("body"))
        else {
            return Err("no body".into());
        };
        let request = self.http.post(&self.application).header("content-type", "application/json");
        request
            .header("webhook-id", id)
            .body(body.into_inner())
            .send()
            .await?
            .error_for_status()?;
        let done = update().update_expression("SET done_at = :now");
        done.expression_attribute_values(":now", number(now)).send().await?;
        tracing::info!(id, "delivered");
        Ok(())
    }
}
