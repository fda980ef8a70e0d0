//! A stack whose last operation did not end well.

use std::time::Duration;

use anyhow::{Result, bail};
use aws_sdk_cloudformation::{Client, client::Waiters, types::ResourceStatus};
use pokea_aws::unavailable;

use crate::{error::problem, output::text::Line, target::Stack};

/// The longest wait for a deletion. A rolled-back stack has no resources, so this is ample.
const DELETION: Duration = Duration::from_mins(10);

/// Refuses a stack that CloudFormation would not update, and names the way out.
pub fn check_status(stack: &Stack) -> Result<()> {
    let Stack { name, status, .. } = stack;
    let aws = |command| format!("run `aws cloudformation {command} --stack-name {name}`");
    let help = match status.as_str() {
        "UPDATE_ROLLBACK_FAILED" => {
            format!("fix what its events report, and {}", aws("continue-update-rollback"))
        }
        "ROLLBACK_FAILED" | "DELETE_FAILED" => {
            format!("fix what its events report, and {}", aws("delete-stack"))
        }
        busy if busy.ends_with("_IN_PROGRESS") => "deploy again when that has finished".to_owned(),
        _ => return Ok(()),
    };
    Err(problem(format!("stack {name:?} is in state {status}, so it cannot be deployed"), help))
}

/// Whether a failed create left the stack. CloudFormation can only delete such a stack.
pub fn is_rolled_back(stack: &Stack) -> bool {
    stack.status == "ROLLBACK_COMPLETE"
}

/// Prints why the create failed, since the reason is deleted with the stack.
pub async fn explain(stack: &Stack) -> Result<()> {
    let request = Client::new(&stack.sdk).describe_stack_events().stack_name(&stack.name);
    let events: Vec<_> = (request.into_paginator().items().send().try_collect().await)
        .map_err(|error| unavailable("CloudFormation", &error))?;
    tell!("The first deployment of stack {} failed, and was rolled back.", stack.name);
    // Events are listed newest first. The earliest failure is the cause of the others.
    let failed = Some(&ResourceStatus::CreateFailed);
    if let Some(event) = events.iter().rfind(|event| event.resource_status() == failed) {
        let [resource, reason] = [event.logical_resource_id(), event.resource_status_reason()];
        tell!("  {}: {}", Line(resource.unwrap_or("?")), Line(reason.unwrap_or("no reason given")));
    }
    Ok(())
}

/// Deletes the stack by its id, which no later stack of the same name has.
pub async fn delete(stack: &Stack) -> Result<()> {
    let client = Client::new(&stack.sdk);
    let reply = client.delete_stack().stack_name(&stack.id).send().await;
    reply.map_err(|error| unavailable("CloudFormation", &error))?;
    if client.wait_until_stack_delete_complete().stack_name(&stack.id).wait(DELETION).await.is_err()
    {
        let message = format!("the failed stack {:?} has not been deleted", stack.name);
        bail!(problem(message, "read its events in CloudFormation, and deploy again"));
    }
    Ok(())
}
