use std::{process::ExitCode, sync::Arc};

use anyhow::{Result, bail};
use pokea_fetch::KeyClient;
use pokea_inbox::{
    Receiver, Recovery,
    keys::KeyCache,
    quarantine::{MAX_BYTES, MAX_REQUESTS, Quarantine},
};
use serde_json::json;

use super::{Common, verdict};
use crate::{
    error::{problem, warn},
    output::{self, words},
    target::Target,
};

/// Judge a source's quarantined requests again, with today's keys
///
/// Requests whose signature is now valid become events, once. The others stay until they expire.
#[derive(clap::Args)]
#[command(after_help = "After a wrong key:\n  pokea secret add payments\n  pokea recover payments")]
pub struct Args {
    /// Its name in pokea.toml
    source: String,
    /// Empty the quarantine instead
    #[arg(long)]
    discard: bool,
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<ExitCode> {
        let (target, name) = (common.target.open().await?, &self.source);
        if self.discard {
            return self.discard(common, &target).await;
        }
        let is_on = target.source(name)?.quarantine.is_some();
        if !is_on && Quarantine::of(target.ledger(), name).entries().await?.is_empty() {
            let help = r#"add quarantine = "24h" to it for the next time; `pokea catch-up` or the sender's resend can bring these"#;
            bail!(problem(
                format!("source {name:?} has no quarantine, so it has kept nothing"),
                help
            ));
        }
        let keys = KeyCache::new(target.source_keys.clone(), target.ledger().host().clone());
        let receiver = Receiver::new(target.ledger().clone(), keys)
            .with_key_servers(Arc::new(KeyClient::default()));
        let recovery = receiver.recover(name).await?;

        let Recovery { recovered, duplicates, still_refused, sealed, not_kept } = recovery;
        if common.json {
            output::json(&recovery)?;
        } else {
            let duplicates = words::count(duplicates, "duplicate");
            say!(
                "{recovered} recovered, {duplicates}, {still_refused} still refused, {not_kept} not kept for lack of room."
            );
        }
        if not_kept > 0 {
            let message = format!(
                "a quarantine holds {MAX_REQUESTS} requests and {} MiB, and needs its sealing key",
                MAX_BYTES >> 20
            );
            warn(message, "get the rest with `pokea catch-up`, or have the sender resend them");
        }
        if sealed > 0 {
            let message = format!("no sealing key opens {}", words::count(sealed, "request"));
            warn(message, "add the `callback-sealing` key of that time again");
        }
        if still_refused > 0 {
            tell!("Those still refused are strangers', or need a key that is not here yet.");
        }
        Ok(verdict(still_refused + sealed == 0 && not_kept == 0))
    }

    async fn discard(&self, common: &Common, target: &Target) -> Result<ExitCode> {
        let quarantine = Quarantine::of(target.ledger(), &self.source);
        let entries = quarantine.entries().await?;
        let requests = words::count(entries.len(), "request");
        if !entries.is_empty() {
            target.confirm(&format!("Discard {requests} for good?"), common.yes)?;
            quarantine.remove(&entries).await?;
        }
        match common.json {
            true => output::json(&json!({ "discarded": entries.len() }))?,
            false => say!("Discarded {requests}."),
        }
        Ok(ExitCode::SUCCESS)
    }
}
