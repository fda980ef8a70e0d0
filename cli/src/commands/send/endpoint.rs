//! Finds where a source's events go, and the keys that sign them.

use anyhow::{Result, bail};
use jiff::Timestamp;
use pokea_inbox::config::Source;
use pokea_verify::LocalKey;
use secrecy::SecretString;
use url::Url;

use super::{Args, Common, START_IT, lambda::GATEWAY};
use crate::{
    error::problem,
    http, input,
    keys::{OtherKeys, Side},
    sender::Signer,
    target::{self, Location, Target},
};

/// Where one source's events go.
pub struct Endpoint {
    pub source: String,
    pub signer: Signer,
    pub url: Url,
    /// The URL that the sender would sign, before an event's query is added.
    public: String,
    pub client: reqwest::Client,
}

impl Endpoint {
    /// Sets the URL that the signer signs: the public URL, with `parts` added to its query.
    pub fn use_query<'a>(&mut self, parts: impl Iterator<Item = &'a String>) {
        self.signer.url.clone_from(&self.public);
        for part in parts.map(|part| part.trim_start_matches('?')).filter(|part| !part.is_empty()) {
            let joint = if self.signer.url.contains('?') { '&' } else { '?' };
            self.signer.url.extend([joint.to_string(), part.replace(' ', "%20")]);
        }
    }
}

impl Args {
    pub(super) async fn endpoint(&self, common: &Common, source: &str) -> Result<Endpoint> {
        let path = match &self.reference {
            Some(reference) if reference.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
                format!("/webhooks/{source}/{reference}")
            }
            Some(_) => bail!(problem("that is no reference", "`pokea callback` prints one")),
            None => format!("/webhooks/{source}"),
        };
        let (signer, own_url) = self.look_up(common, source, &path).await?;
        let url = match (&self.url, own_url) {
            _ if self.lambda_event => Url::parse(&format!("https://{GATEWAY}{path}"))?,
            (Some(base), _) if base.path() == "/" && base.query().is_none() => base.join(&path)?,
            (Some(url), _) => url.clone(),
            (None, url) => url.ok_or_else(|| problem("no inbox is running here", START_IT))?,
        };
        let public = if signer.url.is_empty() { url.to_string() } else { signer.url.clone() };
        Ok(Endpoint {
            source: source.to_owned(),
            signer,
            public,
            client: http::client_for(&url)?,
            url,
        })
    }

    /// The source's signer, and the inbox's URL. No data folder is needed if the key comes from
    /// `POKEA_SECRET`, and `--url` or `--lambda-event` is given.
    async fn look_up(
        &self,
        common: &Common,
        name: &str,
        path: &str,
    ) -> Result<(Signer, Option<Url>)> {
        let signer = |source: &Source, keys, others| Signer {
            scheme: source.scheme.clone(),
            keys,
            url: source.url.clone().unwrap_or_default(),
            others,
            local: None,
        };
        let given = input::secrets_in_environment()?;
        if let Some(keys) = given.clone().filter(|_| self.url.is_some() || self.lambda_event) {
            let config = common.target.config().await?;
            let source = target::source(&config, name)?;
            if source.scheme.can_sign() {
                return Ok((signer(source, keys, OtherKeys::default()), None));
            }
        }
        let target = common.target.open().await?;
        let source = target.source(name)?;
        let others = OtherKeys::of(name, &target.ring(Side::Source).await?);
        if let Some(scheme) = source.scheme.local() {
            let local = self.local_key(&target)?;
            let signer = signer(source, local.public().to_vec(), others);
            return Ok((Signer { scheme, local: Some(local), ..signer }, target.url(path)));
        }
        let keys = match (given, &self.reference) {
            (Some(keys), _) => keys,
            (None, Some(reference)) => vec![callback_secret(&target, name, reference).await?],
            (None, None) => target.signing_keys(name).await?,
        };
        Ok((signer(source, keys, others), target.url(path)))
    }

    fn local_key(&self, target: &Target) -> Result<LocalKey> {
        match &target.place {
            Location::Local(local) if !self.lambda_event => Ok(local.local_key()?),
            _ => Err(problem(
                "only the sender has this scheme's private key, and a stack trusts no other",
                "have the sender send a test event, or send to `pokea dev`",
            )),
        }
    }
}

async fn callback_secret(target: &Target, name: &str, reference: &str) -> Result<SecretString> {
    let callback = target.ledger().callback(name, reference).await?;
    let ring = target.ring(Side::Source).await?;
    callback.and_then(|it| it.open(&ring, Timestamp::now())).ok_or_else(|| {
        let message = format!("source {name:?} has no secret for that callback");
        problem(message, "`pokea callback` makes a callback, or imports its secret")
    })
}
