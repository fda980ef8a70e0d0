//! The checks of the AWS account that `pokea deploy` makes before it changes anything.
//!
//! If the deployer lacks the permission for a check, the result is only a warning, because
//! CloudFormation may act under a role that has more permissions.

use anyhow::{Result, bail};
use futures_util::future::join_all;
use pokea_aws::{Presence, look_for, unavailable};
use pokea_inbox::Config;

use super::{
    concurrency::{self, Quota, RAISE_QUOTA, USUAL_WORKERS},
    parameters::{self, Parameters},
    template::Template,
};
use crate::{
    error::{problem, warn},
    target::{Account, Stack},
};

/// A deployment that is about to be made.
pub struct Preflight<'a> {
    pub account: &'a Account,
    pub account_id: &'a str,
    pub template: &'a Template,
    /// The parameters that this deployment sets.
    pub given: &'a Parameters,
    /// The stack that this deployment updates, or `None` if it creates the stack.
    pub stack: Option<&'a Stack>,
}

impl Preflight<'_> {
    /// The value that a parameter will have.
    fn parameter(&self, name: &str) -> String {
        let kept = || self.stack?.parameters.get(name);
        self.given
            .get(name)
            .or_else(kept)
            .cloned()
            .unwrap_or_else(|| self.template.default_of(name))
    }

    /// Checks the number of workers against the account's quota. Returns the number to deploy, or
    /// `None` to leave the parameter as it is.
    pub async fn workers(&self) -> Result<Option<i32>> {
        let quota = match Quota::read(&self.account.sdk).await {
            Ok(quota) => quota,
            Err(error) => {
                unchecked("the account's Lambda concurrency", error, "lambda:GetAccountSettings");
                return Ok(None);
            }
        };
        let is_given = self.given.contains_key(concurrency::PARAMETER);
        let wanted = match is_given || self.stack.is_some() {
            // CloudFormation names the allowed values if this is not a number.
            true => self.parameter(concurrency::PARAMETER).parse().unwrap_or_default(),
            false => USUAL_WORKERS,
        };
        let Some(objection) = quota.objection(wanted) else {
            return Ok((!is_given && self.stack.is_none()).then_some(wanted));
        };
        let allowed = self.template.allowed_values_of(concurrency::PARAMETER);
        let fitting =
            allowed.filter_map(|it| it.parse().ok()).filter(|it| *it <= quota.most_workers());
        match fitting.max() {
            None => bail!(problem(objection, RAISE_QUOTA)),
            Some(most) if is_given => {
                bail!(problem(objection, format!("set WorkerConcurrency={most}, or {RAISE_QUOTA}")))
            }
            Some(most) => {
                let help = format!("for more, {RAISE_QUOTA}, then set WorkerConcurrency");
                warn(format!("{objection}; this deploys {most}"), help);
                Ok(Some(most))
            }
        }
    }

    /// A REST API's stage cannot be created in a Region that has no logging role.
    pub async fn gateway_log_role(&self) -> Result<()> {
        let sets_role = self.parameter("SetGatewayLogRole") == "true";
        let had = |name, value| {
            self.stack.is_some_and(|it| it.parameters.get(name).is_some_and(|it| it == value))
        };
        let role_is_ours = had("FrontDoor", "rest") && had("SetGatewayLogRole", "true");
        if self.parameter("FrontDoor") != "rest" || role_is_ours {
            return Ok(());
        }
        let Account { sdk, region } = self.account;
        match aws_sdk_apigateway::Client::new(sdk).get_account().send().await {
            Ok(reply) => match reply.cloudwatch_role_arn.filter(|arn| !arn.is_empty()) {
                None if !sets_role => bail!(problem(
                    format!("a REST API needs API Gateway's logging role, and {region} has none"),
                    "pass --parameter SetGatewayLogRole=true, which sets one for the whole Region",
                )),
                Some(role) if sets_role => warn(
                    format!("this replaces {role}, which all REST APIs in {region} log through"),
                    "to keep that role, set SetGatewayLogRole=false",
                ),
                _ => {}
            },
            Err(error) => {
                let error = unavailable("API Gateway", &error);
                unchecked("the gateway's logging role", error, "apigateway:GET on /account");
            }
        }
        Ok(())
    }

    /// Checks that each queue, bus and function exists, and that the worker may use its KMS key.
    pub async fn destinations(&self, config: &Config, may_be_missing: bool) -> Result<()> {
        let lookups = parameters::service_destinations(config).map(async |(name, service, arn)| {
            (name, arn, look_for(&self.account.sdk, self.account_id, service, arn).await)
        });
        let keys = self.parameter("DestinationKeyArns");
        for (name, arn, presence) in join_all(lookups).await {
            match presence {
                Ok(Presence::Missing) => {
                    let message = format!("destination {name:?} is {arn}, which does not exist");
                    if !may_be_missing {
                        let help = "correct the ARN or create it; --allow-missing-destinations deploys anyway";
                        bail!(problem(message, help));
                    }
                    warn(message, "its deliveries fail and are retried until it does");
                }
                // An alias cannot be compared with ARNs, so any granted key is assumed to match.
                Ok(Presence::Encrypted { key })
                    if keys.is_empty() || (!key.contains("alias/") && !keys.contains(&key)) =>
                {
                    let message =
                        format!("the worker may not use {key}, the key of destination {name:?}");
                    warn(message, "add the key's ARN to the parameter DestinationKeyArns");
                }
                Ok(_) => {}
                Err(error) => {
                    unchecked(&format!("destination {name:?}"), error, "permission to read it")
                }
            }
        }
        Ok(())
    }
}

fn unchecked(what: &str, error: impl ToString, needs: &str) {
    warn(format!("cannot check {what}: {}", error.to_string()), format!("the check needs {needs}"));
}
