//! The template's parameters: those that Pokea works out, and those that a person sets.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use pokea_inbox::{
    Config,
    config::{Service, Target},
};

use super::{SAMCONFIG, template::Template};
use crate::error::{problem, unknown};

pub type Parameters = BTreeMap<String, String>;

/// Only a packaged template has this parameter.
pub const BUCKET_PARAMETER: &str = "PackageBucket";

/// The parameters that let the worker reach each service.
pub const GRANTS: [(Service, &str); 3] = [
    (Service::Sqs, "DestinationQueueArns"),
    (Service::EventBridge, "DestinationBusArns"),
    (Service::Lambda, "DestinationFunctionArns"),
];

/// The parameters that follow from the configuration and the packages. Every grant is included,
/// even if it is empty, because an update would otherwise keep the grant's earlier value.
pub fn derived(config: &Config, architecture: &str) -> Parameters {
    let arns = |wanted| {
        let arns = service_destinations(config).filter(|(_, service, _)| *service == wanted);
        arns.map(|(.., arn)| arn).collect::<Vec<_>>().join(",")
    };
    [("Environment", config.environment.clone()), ("Architecture", architecture.to_owned())]
        .into_iter()
        .chain(GRANTS.map(|(service, name)| (name, arns(service))))
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
}

/// The name, the service and the ARN of each destination on AWS.
pub fn service_destinations(config: &Config) -> impl Iterator<Item = (&str, Service, &str)> {
    config.destinations.iter().filter_map(|(name, destination)| match &destination.target {
        Target::Service { service, arn } => Some((name.as_str(), *service, arn.as_str())),
        _ => None,
    })
}

/// The parameters that the user has set. SAM itself would silently drop a misspelt name.
pub fn given(overrides: &[String], config: &Config, template: &Template) -> Result<Parameters> {
    let given: Parameters = overrides.iter().flat_map(|text| pairs(text)).collect();
    let derived = derived(config, "");
    for name in given.keys() {
        if derived.contains_key(name) {
            bail!(problem(
                format!("the parameter {name} follows from the configuration and the packages"),
                format!("take it out of --parameter and of {SAMCONFIG}"),
            ));
        }
        if template.parameter_names().all(|known| known != name) {
            bail!(unknown("parameter", name, template.parameter_names()));
        }
    }
    Ok(given)
}

/// Reads either of SAM's forms: `A=1 B="x y"`, or `ParameterKey=A,ParameterValue=1`.
fn pairs(text: &str) -> Vec<(String, String)> {
    // SAM allows a lone apostrophe, as in an e-mail address.
    let words = shell_words::split(text)
        .unwrap_or_else(|_| text.split_whitespace().map(str::to_owned).collect());
    let pair = |word: &String| {
        let (name, value) = match word.strip_prefix("ParameterKey=") {
            Some(rest) => rest.split_once(",ParameterValue=")?,
            None => word.split_once('=')?,
        };
        Some((name.to_owned(), value.to_owned()))
    };
    words.iter().filter_map(pair).collect()
}
