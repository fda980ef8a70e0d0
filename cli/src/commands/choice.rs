//! A scheme and its keys, for `verify` and `check`.

use anyhow::{Result, bail};
use jiff::Timestamp;
use pokea_inbox::keys::verify_token_name;
use pokea_verify::{Scheme, Settings};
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

/// What a [`Choice`] comes to.
pub struct Chosen {
    pub scheme: Scheme,
    pub keys: Vec<SecretString>,
    pub verify_token: Vec<SecretString>,
    pub others: OtherKeys,
    /// The source's public URL, if it is configured.
    pub url: Option<String>,
}

impl Choice {
    pub async fn resolve(self, args: &TargetArgs) -> Result<Chosen> {
        if let Some(name) = &self.source {
            let target = args.open().await?;
            let (source, keys) = (target.source(name)?.clone(), target.signing_keys(name).await?);
            let ring = target.ring(Side::Source).await?;
            let token = verify_token_name(name);
            let verify_token = ring.live(&token, Timestamp::now());
            return Ok(Chosen {
                scheme: source.scheme,
                keys,
                verify_token,
                others: OtherKeys::of(name, &ring),
                url: source.url,
            });
        }
        let scheme = find(&self.scheme.unwrap_or_default(), args).await?;
        if scheme.signs_endpoint_id() && self.endpoint_id.is_none() {
            bail!(problem("this scheme signs the endpoint's id", "pass it with --endpoint-id"));
        }
        let scheme = scheme.with(Settings { window: None, endpoint_id: self.endpoint_id })?;
        let keys = input::secrets("the signing key")?;
        let others = OtherKeys { decryption: keys.clone(), ..OtherKeys::default() };
        Ok(Chosen { scheme, verify_token: keys.clone(), others, keys, url: None })
    }
}
