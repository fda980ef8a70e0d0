//! The checks of a deployed stack's resources. None of them changes anything.

use anyhow::Result;
use aws_sdk_dynamodb::types::{PointInTimeRecoveryStatus, TimeToLiveStatus};
use aws_sdk_eventbridge::types::RuleState;
use aws_sdk_lambda::types::FunctionResponseType;
use futures_util::future::{FutureExt, join_all};
use pokea_aws::{WorkQueue, unavailable};
use pokea_inbox::{Config, config::Target, ports::Queue};

use super::Finding;
use crate::{
    output::words,
    project::{
        VERSION,
        concurrency::{self, Quota, RAISE_QUOTA, USUAL_WORKERS},
        parameters::GRANTS,
    },
    target::Stack,
};

pub async fn examine(stack: &Stack, config: &Config) -> Vec<Finding> {
    let checks = [
        ("ttl", time_to_live(stack).boxed_local()),
        ("backups", backups(stack).boxed_local()),
        ("mapping", event_mapping(stack).boxed_local()),
        ("concurrency", workers(stack).boxed_local()),
        ("schedule", schedule(stack).boxed_local()),
        ("dead_letters", dead_letters(stack).boxed_local()),
        ("alarms", subscribers(stack).boxed_local()),
    ];
    let run = checks.map(|(name, check)| {
        check.map(move |it| it.unwrap_or_else(|it| Finding::failed(name, &it)))
    });
    let mut findings = vec![deployment(stack, config)];
    findings.extend(grants(stack, config));
    findings.extend(join_all(run).await);
    findings
}

fn deployment(stack: &Stack, config: &Config) -> Finding {
    let Stack { status, .. } = stack;
    let [environment, version] =
        ["Environment", "Version"].map(|key| stack.output(key).unwrap_or("?"));
    if environment != config.environment {
        let message = format!(
            "the stack is for environment {environment:?} and its pokea.toml for {:?}, so it answers 503",
            config.environment
        );
        Finding::error("stack", message, "deploy again, with the stack's environment in pokea.toml")
    } else if status.contains("FAILED") || status.contains("ROLLBACK") {
        let help = "read its events in CloudFormation, and deploy again";
        Finding::warning("stack", format!("the last deployment ended in {status}"), help)
    } else if version != VERSION {
        let message = format!("the stack runs Pokea {version}, and this command is {VERSION}");
        Finding::warning(
            "stack",
            message,
            "deploy again, or use the stack's version of the command",
        )
    } else {
        Finding::ok("stack", format!("{}, runs Pokea {version}", stack.whereabouts()))
    }
}

fn grants(stack: &Stack, config: &Config) -> Vec<Finding> {
    let examine = |(name, target): (&String, &Target)| {
        let Target::Service { service, arn } = target else { return None };
        let (_, parameter) = GRANTS.into_iter().find(|(granted, _)| granted == service)?;
        let granted = stack.parameters.get(parameter).map_or("", String::as_str);
        Some(match granted.split(',').any(|it| it.trim() == arn) {
            true => Finding::ok("grants", format!("the worker may send to destination {name:?}")),
            false => Finding::error(
                "grants",
                format!("the worker may not send to destination {name:?}"),
                format!("run `pokea deploy`, or add {arn} to the parameter {parameter}"),
            ),
        })
    };
    config.destinations.iter().map(|(name, it)| (name, &it.target)).filter_map(examine).collect()
}

async fn time_to_live(stack: &Stack) -> Result<Finding> {
    let (client, table) = (aws_sdk_dynamodb::Client::new(&stack.sdk), stack.output("Table")?);
    let reply = client.describe_time_to_live().table_name(table).send().await;
    let ttl = reply.map_err(|error| unavailable("DynamoDB", &error))?.time_to_live_description;
    let is_on = ttl.is_some_and(|it| {
        matches!(
            it.time_to_live_status,
            Some(TimeToLiveStatus::Enabled | TimeToLiveStatus::Enabling)
        ) && it.attribute_name() == Some("expires")
    });
    Ok(match is_on {
        true => Finding::ok("ttl", "finished events expire"),
        false => Finding::error(
            "ttl",
            "the table's time to live is off, so events outlast their retention",
            format!(
                "run `aws dynamodb update-time-to-live --table-name {table} \
                 --time-to-live-specification Enabled=true,AttributeName=expires`"
            ),
        ),
    })
}

async fn backups(stack: &Stack) -> Result<Finding> {
    let (client, table) = (aws_sdk_dynamodb::Client::new(&stack.sdk), stack.output("Table")?);
    let reply = client.describe_continuous_backups().table_name(table).send().await;
    let backups =
        reply.map_err(|error| unavailable("DynamoDB", &error))?.continuous_backups_description;
    let status =
        backups.and_then(|it| it.point_in_time_recovery_description?.point_in_time_recovery_status);
    Ok(match status {
        Some(PointInTimeRecoveryStatus::Enabled) => {
            Finding::ok("backups", "the table can be restored")
        }
        _ => Finding::warning(
            "backups",
            "the table's point-in-time recovery is off",
            format!(
                "run `aws dynamodb update-continuous-backups --table-name {table} \
                 --point-in-time-recovery-specification PointInTimeRecoveryEnabled=true`"
            ),
        ),
    })
}

async fn event_mapping(stack: &Stack) -> Result<Finding> {
    let client = aws_sdk_lambda::Client::new(&stack.sdk);
    let request =
        client.list_event_source_mappings().function_name(stack.output("WorkerFunction")?);
    let reply = request.send().await.map_err(|error| unavailable("Lambda", &error))?;
    let queue = stack.output("QueueUrl")?.rsplit('/').next();
    let mut mappings = reply.event_source_mappings().iter();
    let Some(mapping) =
        mappings.find(|it| it.event_source_arn().and_then(|arn| arn.rsplit(':').next()) == queue)
    else {
        let help = "add the queue as the worker's trigger, with batch item failures reported";
        return Ok(Finding::error("mapping", "no worker reads the queue", help));
    };
    let uuid = mapping.uuid().unwrap_or_default();
    let fix =
        |option| format!("run `aws lambda update-event-source-mapping --uuid {uuid} {option}`");
    Ok(if mapping.state() != Some("Enabled") {
        let state = mapping.state().unwrap_or("off").to_lowercase();
        let message = format!("the worker's trigger is {state}, so nothing is delivered");
        Finding::error("mapping", message, fix("--enabled"))
    } else if !mapping
        .function_response_types()
        .contains(&FunctionResponseType::ReportBatchItemFailures)
    {
        let help = fix("--function-response-types ReportBatchItemFailures");
        Finding::warning("mapping", "the worker's trigger ignores failed messages", help)
    } else {
        Finding::ok("mapping", "the worker reads the queue")
    })
}

async fn workers(stack: &Stack) -> Result<Finding> {
    const CHECK: &str = "concurrency";
    let quota = Quota::read(&stack.sdk).await?;
    let workers = stack.parameters.get(concurrency::PARAMETER).map_or(Ok(0), |it| it.parse())?;
    let fit = format!("{workers} workers leave room to answer senders");
    Ok(match quota.objection(workers) {
        Some(objection) => {
            Finding::warning(CHECK, objection, format!("lower WorkerConcurrency, or {RAISE_QUOTA}"))
        }
        None if workers < USUAL_WORKERS && quota.objection(USUAL_WORKERS).is_none() => {
            Finding::ok(CHECK, format!("{fit}, and so would WorkerConcurrency={USUAL_WORKERS}"))
        }
        None => Finding::ok(CHECK, fit),
    })
}

async fn schedule(stack: &Stack) -> Result<Finding> {
    let (client, rule) = (aws_sdk_eventbridge::Client::new(&stack.sdk), stack.output("SweepRule")?);
    let reply = client.describe_rule().name(rule).send().await;
    Ok(match reply.map_err(|error| unavailable("EventBridge", &error))?.state {
        Some(RuleState::Disabled) | None => Finding::error(
            "schedule",
            "the sweeper's schedule is off, so retries wait for ever",
            format!("run `aws events enable-rule --name {rule}`"),
        ),
        Some(_) => Finding::ok("schedule", "the sweeper is scheduled"),
    })
}

async fn dead_letters(stack: &Stack) -> Result<Finding> {
    let url = stack.output("DeadLetterQueueUrl")?;
    Ok(match WorkQueue::new(&stack.sdk, url).depth().await? {
        0 => Finding::ok("dead_letters", "the dead-letter queue is empty"),
        count => Finding::warning(
            "dead_letters",
            format!(
                "the worker has given up on {}; no event is lost",
                words::count(count, "message")
            ),
            format!("read the worker's log, then run `aws sqs purge-queue --queue-url {url}`"),
        ),
    })
}

async fn subscribers(stack: &Stack) -> Result<Finding> {
    let (client, topic) = (aws_sdk_sns::Client::new(&stack.sdk), stack.output("AlarmTopic")?);
    let pages = client.list_subscriptions_by_topic().topic_arn(topic).into_paginator();
    let all: Vec<_> =
        pages.items().send().try_collect().await.map_err(|error| unavailable("SNS", &error))?;
    // An unconfirmed subscription has the text `PendingConfirmation` in place of its ARN.
    let confirmed =
        all.iter().filter(|it| it.subscription_arn().is_some_and(|arn| arn.starts_with("arn:")));
    Ok(match confirmed.count() {
        0 if all.is_empty() => Finding::warning(
            "alarms",
            "the alarms reach nobody",
            format!("deploy with the parameter AlarmEmail, or subscribe to {topic}"),
        ),
        0 => Finding::warning(
            "alarms",
            "the alarms reach nobody until their subscription is confirmed",
            "follow the link in the mail from AWS Notifications",
        ),
        count => {
            Finding::ok("alarms", format!("the alarms reach {}", words::count(count, "subscriber")))
        }
    })
}
