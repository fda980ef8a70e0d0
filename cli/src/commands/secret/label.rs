use anyhow::{Result, bail};
use pokea_inbox::activity::Activity;
use serde_json::json;

use super::Common;
use crate::{error::problem, keys, output};

const MAX_LABEL: usize = 24;

/// Say what a key is for, so that `list` and `retire` can tell a source's keys apart
#[derive(clap::Args)]
#[command(after_help = "Example:\n  pokea secret label payments 3fa85c01 connect")]
pub struct Args {
    /// A source, a destination or another name that `pokea secret list` shows
    name: String,
    /// The key's fingerprint in `pokea secret list`
    fingerprint: String,
    /// What to call it
    label: String,
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<()> {
        let (target, label) = (common.target.open().await?, checked(&self.label)?);
        let slot = keys::pick(&target.all_slots().await?, &self.name)?;
        let known =
            Vec::from_iter(target.key_set(&slot).await?.keys.iter().map(|key| key.fingerprint()));
        if !known.contains(&self.fingerprint) {
            // The error does not quote the argument, which may be a key pasted by mistake.
            bail!(problem(
                "no key has that fingerprint",
                format!("use one of {}", known.join(", "))
            ));
        }
        let set = |it: &mut Activity| {
            it.keys.entry(self.fingerprint.clone()).or_default().label = Some(label.clone())
        };
        target.ledger().change_activity(&slot.name, set).await?;
        match common.json {
            true => output::json(
                &json!({ "name": slot.name, "fingerprint": self.fingerprint, "label": label }),
            )?,
            false => say!("Key {} is labelled {label}.", self.fingerprint),
        }
        Ok(())
    }
}

/// A label is stored unencrypted, so the length limit keeps out a key that was pasted by mistake.
pub fn checked(label: &str) -> Result<String> {
    let is_plain = label.chars().all(|c| c.is_alphanumeric() || " -_.".contains(c));
    if !is_plain || !(1..=MAX_LABEL).contains(&label.trim().chars().count()) {
        bail!(problem(
            "this is not a label",
            format!("use up to {MAX_LABEL} letters, digits, spaces, `-`, `_` and `.`")
        ));
    }
    Ok(label.trim().to_owned())
}
