use anyhow::{Result, bail};
use pokea_inbox::{
    callbacks::{Issued, Secret},
    keys::SEALING,
};
use secrecy::ExposeSecret;
use serde_json::json;

use super::Common;
use crate::{
    error::{problem, warn},
    input,
    output::{self, table::Table, text::Line},
};

/// Make a callback URL that has a secret of its own
///
/// The secret is stored, encrypted, before it is shown. The same attempt key gives the same
/// callback again. A new one replaces the subject's earlier attempt.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pokea callback returns customer-42 attempt-1
  pokea callback returns customer-42 attempt-2 --await-secret
  pokea callback returns customer-42 attempt-2 --import < secret.txt")]
pub struct Args {
    /// A source whose scheme has callbacks, such as alkax
    source: String,
    /// What is being verified, such as your customer's id
    subject: String,
    /// Names this attempt at the subject
    attempt_key: String,
    /// The sender will make the secret; until it is imported, the URL answers 503
    #[arg(long)]
    await_secret: bool,
    /// Store the sender's secret, from a prompt, standard input or POKEA_SECRET
    #[arg(long, conflicts_with = "await_secret")]
    import: bool,
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<()> {
        let target = common.target.open_or_create().await?;
        if !target.source(&self.source)?.scheme.callbacks() {
            let message = format!("the scheme of source {:?} has no callbacks", self.source);
            bail!(problem(message, "name a source whose scheme has them, such as alkax"));
        }
        let secret = match (self.import, self.await_secret) {
            (true, _) => Secret::Import(input::secret("the callback's secret")?),
            (_, true) => Secret::Later,
            _ => Secret::Generate,
        };
        if target.make_sealing_key().await? {
            tell!("Made the key that encrypts callbacks' secrets: {SEALING}.");
        }

        let Issued { reference, path, secret, replaced } = target
            .callbacks()
            .issue(&self.source, &self.subject, &self.attempt_key, secret)
            .await?;
        let (url, secret) = (target.url(&path), secret.as_ref().map(ExposeSecret::expose_secret));
        if common.json {
            return output::json(&json!({
                "reference": reference, "url": url, "path": path,
                "secret": secret, "replaced": replaced,
            }));
        }
        let mut table = Table::untitled();
        table.row(["reference".into(), reference]);
        table.row(url.map_or(["path".into(), path], |url| ["url".into(), url.into()]));
        let secret = match secret {
            Some(_) if self.import => "imported".into(),
            Some(secret) => Line(secret).to_string(),
            None => "awaited: run this again with --import".into(),
        };
        table.row(["secret".into(), secret]);
        table.print();
        if replaced {
            let message = "a later attempt has replaced this one, so its events are not delivered";
            warn(message, "use a new attempt key");
        }
        Ok(())
    }
}
