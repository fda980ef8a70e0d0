//! A scheme and its keys, for `verify` and `check`.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use ipnet::IpNet;
use jiff::Timestamp;
use pokea_inbox::keys::verify_token_name;
use pokea_verify::{KeyUse, Scheme, SettingValue, Settings};
use secrecy::SecretString;

use super::schemes::find;
use crate::{
    error::problem,
    input,
    keys::{OtherKeys, Side},
    target::TargetArgs,
};

#[derive(clap::Args)]
pub struct Choice {
    /// A built-in scheme, or one in pokea.toml; keys come from a prompt, standard input (one to a
    /// line) or POKEA_SECRET
    #[arg(long, value_name = "NAME", required_unless_present = "source")]
    scheme: Option<String>,
    /// Take the scheme, its settings and the keys from this source instead
    #[arg(long, value_name = "NAME", conflicts_with_all = ["scheme", "endpoint_id"])]
    source: Option<String>,
    /// The endpoint's id at the sender, for a scheme that signs it
    #[arg(long, value_name = "ID")]
    endpoint_id: Option<String>,
}

/// The scheme, keys and settings that a [`Choice`] names.
pub struct Chosen {
    pub scheme: Scheme,
    /// Empty if the scheme's keys are published, or if no handshake has delivered a key yet.
    pub keys: Vec<SecretString>,
    pub verify_token: Vec<SecretString>,
    pub others: OtherKeys,
    /// The source's public URL, if it is configured.
    pub url: Option<String>,
    /// The addresses that may call the source; any, if empty.
    pub allow_ips: Vec<IpNet>,
}

/// What a captured request adds to the command line's [`Choice`].
#[derive(Default)]
pub struct Given {
    /// These settings apply only to a scheme that is chosen by name.
    pub settings: BTreeMap<String, SettingValue>,
    /// Whether the request can only be a handshake, and has no verify token with it.
    pub lacks_token: bool,
}

impl Choice {
    pub async fn resolve(self, args: &TargetArgs, given: Given) -> Result<Chosen> {
        if let Some(name) = &self.source {
            let target = args.open().await?;
            let source = target.source(name)?.clone();
            let keys = match source.scheme.key_use() {
                KeyUse::Signing => target.signing_keys(name).await?,
                KeyUse::Credential | KeyUse::None => Vec::new(),
            };
            let ring = target.ring(Side::Source).await?;
            let verify_token = ring.live(&verify_token_name(name), Timestamp::now());
            return Ok(Chosen {
                scheme: source.scheme,
                keys,
                verify_token,
                others: OtherKeys::of(name, &ring),
                url: source.url,
                allow_ips: source.allow_ips,
            });
        }
        let scheme = find(&self.scheme.unwrap_or_default(), args).await?;
        if scheme.signs_endpoint_id() && self.endpoint_id.is_none() {
            bail!(problem("this scheme signs the endpoint's id", "pass it with --endpoint-id"));
        }
        let scheme = scheme.with(Settings { window: None, endpoint_id: self.endpoint_id })?;
        let scheme = scheme.with_some_values(&given.settings)?;
        let keys = match scheme.key_use() {
            KeyUse::Signing if scheme.hands_over_key() => {
                input::secrets("the signing key").unwrap_or_default()
            }
            KeyUse::Signing => input::secrets("the signing key")?,
            _ if given.lacks_token && scheme.needs_verify_token() => {
                input::secrets("the verify token")?
            }
            KeyUse::Credential | KeyUse::None => Vec::new(),
        };
        let others = OtherKeys { decryption: keys.clone(), ..OtherKeys::default() };
        Ok(Chosen {
            scheme,
            verify_token: keys.clone(),
            others,
            keys,
            url: None,
            allow_ips: Vec::new(),
        })
    }
}
