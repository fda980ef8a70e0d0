//! A deployed stack, reached with the operator's own credentials.

use std::{
    collections::BTreeMap,
    io::{self, Cursor},
    sync::Arc,
};

use anyhow::{Context, Result};
use aws_sdk_cloudformation::error::ProvideErrorMetadata;
use pokea_aws::{Bucket, SdkConfig, Secret, Table, WorkQueue, unavailable};
use pokea_inbox::{
    Config,
    ports::{Ports, System, Vault},
};
use url::Url;
use zip::ZipArchive;

use super::{Account, TargetArgs, account::SIGN_IN};
use crate::{config_file, error::problem, http};

/// What CloudFormation says of a stack.
pub struct Stack {
    pub name: String,
    /// Its ARN.
    pub id: String,
    pub sdk: SdkConfig,
    /// Such as `UPDATE_COMPLETE`.
    pub status: String,
    pub parameters: BTreeMap<String, String>,
    outputs: BTreeMap<String, String>,
}

impl Stack {
    pub async fn find(name: &str, args: &TargetArgs) -> Result<Self> {
        let account = Account::sign_in(args).await?;
        match Self::look_up(name, &account).await? {
            Some(stack) => Ok(stack),
            None => Err(problem(
                format!(
                    "there is no stack {name:?} in {} of account {}",
                    account.region,
                    account.id().await?
                ),
                "check its name, the Region (--region) and the account (--profile)",
            )),
        }
    }

    /// `None` if there is no such stack.
    pub async fn look_up(name: &str, account: &Account) -> Result<Option<Self>> {
        let client = aws_sdk_cloudformation::Client::new(&account.sdk);
        let reply = match client.describe_stacks().stack_name(name).send().await {
            Ok(reply) => reply,
            Err(error) if error.code() == Some("ValidationError") => return Ok(None),
            Err(error) => {
                let cause = unavailable("CloudFormation", &error).cause;
                let help = format!("{SIGN_IN}; you need the stack's OperatorPolicy");
                return Err(problem(format!("cannot read stack {name:?}: {cause}"), help));
            }
        };
        let Some(stack) = reply.stacks().first() else { return Ok(None) };

        let pair = |key: &Option<String>, value: &Option<String>| key.clone().zip(value.clone());
        let parameters = stack.parameters().iter();
        let outputs = stack.outputs().iter();
        Ok(Some(Self {
            name: name.to_owned(),
            status: stack.stack_status().map(ToString::to_string).unwrap_or_default(),
            parameters: parameters
                .filter_map(|it| pair(&it.parameter_key, &it.parameter_value))
                .collect(),
            outputs: outputs.filter_map(|it| pair(&it.output_key, &it.output_value)).collect(),
            id: stack.stack_id().unwrap_or_default().to_owned(),
            sdk: account.sdk.clone(),
        }))
    }

    /// Which stack this is, for a person who is about to change it.
    pub fn whereabouts(&self) -> String {
        let part = |index| self.id.split(':').nth(index).unwrap_or("?");
        format!("stack {} in account {}, {}", self.name, part(4), part(3))
    }

    pub fn output(&self, key: &str) -> Result<&str> {
        self.outputs.get(key).map(String::as_str).ok_or_else(|| {
            let Self { name, status, .. } = self;
            let message = format!("stack {name:?} ({status}) has no output {key}");
            problem(message, "check that it is Pokea's, and that its deployment has finished")
        })
    }

    /// The deployed `pokea.toml`, from the functions' layer. The local file may have changed since.
    pub async fn config(&self) -> Result<Config> {
        let client = aws_sdk_lambda::Client::new(&self.sdk);
        let layer = client.get_layer_version_by_arn().arn(self.output("ConfigLayer")?).send().await;
        let layer = layer.map_err(|error| unavailable("Lambda", &error))?;
        let location = layer.content().and_then(|content| content.location());
        let url = Url::parse(location.context("Lambda gave no address for the stack's layer")?)?;
        let download = async |client: reqwest::Client| {
            client.get(url.clone()).send().await?.error_for_status()?.bytes().await
        };
        let zip = download(http::client_for(&url)?).await.map_err(|error| {
            http::unreachable(&url, error, "the stack's pokea.toml is kept there; try again")
        })?;
        let unzip = || {
            let mut archive = ZipArchive::new(Cursor::new(zip))?;
            anyhow::Ok(io::read_to_string(archive.by_name("pokea.toml")?)?)
        };
        let text = unzip().context("cannot read pokea.toml in the stack's layer")?;
        config_file::parse(&text, &format!("pokea.toml of stack {}", self.name))
    }

    pub(super) fn ports(&self) -> Result<Ports> {
        Ok(Ports {
            store: Arc::new(Table::new(&self.sdk, self.output("Table")?)),
            objects: Arc::new(Bucket::new(&self.sdk, self.output("Bucket")?)),
            queue: Arc::new(WorkQueue::new(&self.sdk, self.output("QueueUrl")?)),
            host: Arc::new(System),
            observer: Arc::new(()),
        })
    }

    pub(super) fn vault(&self, output: &str) -> Result<Arc<dyn Vault>> {
        Ok(Arc::new(Secret::new(&self.sdk, self.output(output)?)))
    }
}
