//! Signs in to AWS as SAM and the AWS CLI would, so that all three act on one account.
//!
//! Left to itself, the Rust SDK prefers keys in the environment to a profile that was named,
//! ignores `AWS_DEFAULT_PROFILE`, and prefers any profile to a web identity.

use std::{env, iter};

use anyhow::{Result, bail};
use aws_config::{
    ConfigLoader, Region,
    credential_process::CredentialProcessProvider,
    profile::{self, Profile, ProfileFileCredentialsProvider, ProfileSet},
    provider_config::ProviderConfig,
    web_identity_token::WebIdentityTokenCredentialsProvider,
};
use pokea_aws::{SdkConfig, sdk, unavailable};

use super::TargetArgs;
use crate::{error::problem, output::text::shell_word};

pub const SIGN_IN: &str = "sign in to AWS (`aws sso login`, say) or pass --profile NAME";

/// The operator's credentials for one Region of one account.
pub struct Account {
    pub sdk: SdkConfig,
    pub region: String,
}

impl Account {
    /// Loads the credentials and the Region, and calls no service.
    pub async fn sign_in(args: &TargetArgs) -> Result<Self> {
        let name = (args.profile.clone())
            .or_else(|| variable("AWS_DEFAULT_PROFILE"))
            .or_else(|| variable("AWS_PROFILE"))
            .unwrap_or_else(|| "default".to_owned());
        let loader = || {
            let loader = sdk::for_operator()?.profile_name(&name);
            anyhow::Ok(match &args.region {
                Some(region) => loader.region(Region::new(region.clone())),
                None => loader,
            })
        };
        let mut sdk = loader()?.load().await;
        let region = sdk
            .region()
            .map(ToString::to_string)
            .ok_or_else(|| problem("no AWS Region is set", "pass --region, or set AWS_REGION"))?;
        if args.profile.is_some() || variable("AWS_ACCESS_KEY_ID").is_none() {
            let is_named = args.profile.is_some();
            sdk = with_profile(loader()?, &sdk, &name, is_named).await?.load().await;
        }
        Ok(Self { sdk, region })
    }

    /// The account's twelve-digit id.
    pub async fn id(&self) -> Result<String> {
        match aws_sdk_sts::Client::new(&self.sdk).get_caller_identity().send().await {
            Ok(caller) => Ok(caller.account.unwrap_or_default()),
            Err(error) => {
                let cause = unavailable("STS", &error).cause;
                Err(problem(format!("cannot tell which AWS account this is: {cause}"), SIGN_IN))
            }
        }
    }
}

/// Chooses the credentials when keys in the environment are absent, or overruled by `--profile`.
async fn with_profile(
    loader: ConfigLoader,
    sdk: &SdkConfig,
    name: &str,
    is_named: bool,
) -> Result<ConfigLoader> {
    let (fs, env, files) = Default::default();
    let profiles = profile::load(&fs, &env, &files, None).await?;
    let chain: Vec<_> = source_profiles(&profiles, name).collect();
    let has = |setting| chain.iter().any(|profile| profile.get(setting).is_some());
    let export = format!("aws configure export-credentials --profile {}", shell_word(name));
    let mut config = ProviderConfig::without_region().with_region(sdk.region().cloned());
    if let Some(client) = sdk.http_client() {
        config = config.with_http_client(client);
    }

    Ok(if is_named && chain.is_empty() {
        let help = "`aws configure list-profiles` lists them; check --profile and samconfig.toml";
        bail!(problem(format!("there is no AWS profile {name:?}"), help))
    } else if !is_named && variable("AWS_WEB_IDENTITY_TOKEN_FILE").is_some() && !has("role_arn") {
        let provider = WebIdentityTokenCredentialsProvider::builder().configure(&config);
        loader.credentials_provider(provider.build())
    } else if has("role_arn") && has("mfa_serial") {
        bail!(problem(
            format!("the AWS profile {name:?} needs an MFA code, which Pokea cannot ask for"),
            format!("add a profile with `credential_process = {export}`, and use that one"),
        ))
    } else if has("login_session") {
        // Whoever ran `aws login` has the AWS CLI, which also renews the session.
        loader.credentials_provider(CredentialProcessProvider::new(export))
    } else if is_named && variable("AWS_ACCESS_KEY_ID").is_some() {
        let provider = ProfileFileCredentialsProvider::builder().configure(&config);
        loader.credentials_provider(provider.profile_name(name).build())
    } else {
        loader
    })
}

/// A profile, and its chain of `source_profile`s. The length limit stops a cycle.
fn source_profiles<'a>(profiles: &'a ProfileSet, name: &str) -> impl Iterator<Item = &'a Profile> {
    let source = |profile: &&'a Profile| profiles.get_profile(profile.get("source_profile")?);
    iter::successors(profiles.get_profile(name), source).take(profiles.profiles().count())
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
