mod add;
mod label;
mod list;
mod retire;

use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::json;

use super::Common;
use crate::{
    error::problem,
    output::{self, words},
};

/// While a key is expected, no request gets 401 for its signature. This limit ends that state if
/// the operator forgets to.
const LONGEST_EXPECTATION: Duration = Duration::from_secs(24 * 60 * 60);

/// Add, list and retire keys
///
/// NAME is a source, an HTTP destination, a secret that a header names, SOURCE.verify-token,
/// SOURCE.url-secret, SOURCE.decryption-key or callback-sealing.
#[derive(clap::Args)]
#[command(after_help = "To rotate a source's key without losing an event:
  pokea secret expect kyc     then roll the key at the sender
  pokea secret add kyc        paste the new key
  pokea secret retire kyc     the old one works for another day")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    Add(add::Args),
    List(list::Args),
    Label(label::Args),
    Retire(retire::Args),
    Expect(Expect),
}

/// Answer 503 instead of 401 until a source's new key has been added and has verified a request
///
/// A source without a key also takes one that its sender hands over in a handshake.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  pokea secret expect returns --within 30m")]
struct Expect {
    /// Its name in pokea.toml
    source: String,
    /// How long to wait for the key, up to 24h; 0s stops waiting
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = humantime::parse_duration)]
    within: Duration,
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<()> {
        match self.action {
            Action::Add(args) => args.run(common).await,
            Action::List(args) => args.run(common).await,
            Action::Label(args) => args.run(common).await,
            Action::Retire(args) => args.run(common).await,
            Action::Expect(args) => args.run(common).await,
        }
    }
}

impl Expect {
    async fn run(self, common: &Common) -> Result<()> {
        let Self { source, within } = self;
        if within > LONGEST_EXPECTATION {
            bail!(problem("a key can be expected for a day at most", "pass --within 24h or less"));
        }
        let target = common.target.open().await?;
        target.source(&source)?;
        let slot = target.slot(&source)?;
        let until = (!within.is_zero()).then(|| (target.ledger().now() + within).into());
        let is_handed = target.source(&source)?.scheme.hands_over_key()
            && target.key_set(&slot).await?.live(target.ledger().timestamp()).is_empty();
        if is_handed {
            target.make_sealing_key().await?;
        }
        target.ledger().change_activity(&source, |activity| activity.awaited = None).await?;
        target.edit_keys(&slot, |set| set.expect_until = until).await?;
        match until {
            _ if common.json => output::json(&json!({ "name": source, "expect_until": until }))?,
            Some(until) if is_handed => say!(
                "Until {}, {source} takes the first key that a handshake brings.\nCreate the \
                 webhook at the sender, then run `{}`.",
                words::time(until),
                common.target.command(&format!("{} --handshake", slot.add_command())),
            ),
            Some(until) => say!(
                "Until {}, {source} answers an unknown signature with 503, so its sender tries \
                 again.\nRoll the key at the sender, then run `{}`.",
                words::time(until),
                common.target.command(&slot.add_command()),
            ),
            None => say!("{source} no longer expects a new key."),
        }
        Ok(())
    }
}
