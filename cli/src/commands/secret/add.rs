use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;
use pokea_inbox::{
    activity::Activity,
    keys::{KeySet, StoredKey, fingerprint},
    quarantine::Quarantine,
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use super::Common;
use crate::{
    error::problem,
    input,
    keys::{Purpose, Side},
    output::{self, words},
    target::{Location, Target},
};

/// A retired key stays this long, in case it was retired by mistake.
const KEEP_EXPIRED: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// Add a key, from a prompt, standard input or POKEA_SECRET
///
/// Older keys keep working until they are retired.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pokea secret add kyc
  pokea secret add kyc --stack pokea < key.txt
  pokea secret add payments --label connect
  pokea secret add app --generate")]
pub struct Args {
    /// A source, a destination or another name that `pokea secret list` shows
    name: String,
    /// Make a random key, and print it this once, or the URL that it goes in
    #[arg(long)]
    generate: bool,
    /// Take the key that the sender has handed over since `pokea secret expect`, and print it
    #[arg(long, conflicts_with = "generate")]
    handshake: bool,
    /// What to call it in `pokea secret list`, where a source has keys for several endpoints
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    /// Takes a key that was typed as an argument, so that the parser's own error does not repeat a key.
    #[arg(hide = true)]
    stray: Vec<String>,
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<()> {
        if !self.stray.is_empty() {
            bail!(problem(
                "a key is never an argument, where other users and the shell's history see it",
                "leave it out and paste it at the prompt, pipe it in, or set POKEA_SECRET",
            ));
        }
        let target = common.target.open_or_create().await?;
        let slot = target.slot(&self.name)?;
        let name = &slot.name;
        target.tell_whereabouts();
        let key = match self.generate {
            true => slot.generate()?,
            false if self.handshake => handed_key(&target, name).await?,
            false => input::secret(&format!("the key for {name}"))?,
        };
        slot.check(&key)?;

        let label = self.label.as_deref().map(super::label::checked).transpose()?;
        let (fingerprint, now) = (fingerprint(&key), target.ledger().now());
        let expects = target.key_set(&slot).await?.expects_new_key(now.into());
        let note = |activity: &mut Activity| {
            let notes = activity.keys.entry(fingerprint.clone()).or_default();
            (notes.added, notes.made_up) = (Some(now), false);
            notes.label = label.clone().or(notes.label.take());
            activity.awaited = expects.then(|| (fingerprint.clone(), now));
            activity.clone()
        };
        let Activity { keys: notes, .. } = target.ledger().change_activity(name, note).await?;
        let is_made_up =
            |key: &StoredKey| notes.get(&key.fingerprint()).is_some_and(|it| it.made_up);

        let long_ago = Timestamp::from(now - KEEP_EXPIRED);
        let add = |set: &mut KeySet| {
            let ended = set.keys.iter().filter(|key| is_made_up(key)).count();
            set.keys.retain(|key| key.expires.is_none_or(|end| end > long_ago) && !is_made_up(key));
            set.add(key.clone());
            (ended, set.keys[1..].iter().filter(|key| key.expires.is_none()).count())
        };
        let is_shown =
            (self.generate || self.handshake) && !matches!(slot.purpose, Purpose::Sealing);
        let shown = is_shown.then(|| key.expose_secret());
        let source = slot.url_of().filter(|_| is_shown);
        let url = source.map(|source| secret_url(&target, source, &key)).transpose()?;
        if slot.side == Side::Source && !matches!(slot.purpose, Purpose::Sealing) {
            target.provide_sealing_key().await?;
        }

        // A generated key is shown only once, so nothing may fail between storing and showing it.
        let (ended, older) = target.edit_keys(&slot, add).await?;
        if self.handshake {
            target.ledger().forget_handed_key(name).await?;
        }
        if common.json {
            let mut added =
                json!({ "name": name, "for": slot.side, "fingerprint": fingerprint, "key": shown });
            if let Some(url) = url {
                added["url"] = url.into();
            }
            return output::json(&added);
        }
        tell!("Added key {fingerprint} to {} {name}.", slot.kind());
        if let Some(url) = url {
            match url.starts_with('/') {
                true => tell!(
                    "Give the sender the inbox's address followed by this, and keep it secret:"
                ),
                false => tell!("Give the sender this URL, and keep it secret:"),
            }
            say!("{url}");
        } else if let Some(key) = shown {
            match slot.purpose {
                Purpose::Destination | Purpose::Application(_) => {
                    tell!("Your application verifies deliveries with it:")
                }
                _ if self.handshake => {
                    tell!("If the sender asks you to confirm its key, this is it:")
                }
                _ => tell!("Give it to the other side:"),
            }
            say!("{key}");
        }
        if slot.side == Side::Destination && matches!(target.place, Location::Stack(_)) {
            tell!("Workers take it up within five minutes.");
        }
        if ended > 0 {
            tell!("The key that `pokea dev` made up no longer works.");
        }
        if expects && slot.side == Side::Source {
            tell!("An unknown signature still gets 503 until this key has verified a request.");
        }
        let source = name.split_once('.').map_or(name.as_str(), |(source, _)| source);
        let kept = Quarantine::of(target.ledger(), source).entries().await?.len();
        if kept > 0 {
            let recover = common.target.command(&format!("recover {source}"));
            tell!(
                "{source} has {} in quarantine. To judge them again: {recover}",
                words::count(kept, "request")
            );
        }
        if older > 0 {
            let retire = common.target.command(&format!("secret retire {name}"));
            tell!("Once nothing uses the older keys, run `{retire}`.");
        }
        Ok(())
    }
}

/// The source's URL with this secret in it; only its path if the inbox has no address yet.
fn secret_url(target: &Target, name: &str, secret: &SecretString) -> Result<String> {
    let (source, path) = (target.source(name)?, format!("/webhooks/{name}"));
    let endpoint = source.url.clone().or_else(|| target.url(&path).map(String::from));
    Ok(source.scheme.secret_url(&endpoint.unwrap_or(path), secret))
}

async fn handed_key(target: &Target, source: &str) -> Result<SecretString> {
    let ring = target.ring(Side::Source).await?;
    target.ledger().handed_key(source, &ring).await?.ok_or_else(|| {
        let expect = target.args.command(&format!("secret expect {source}"));
        let help = format!("run `{expect}`, and then create the webhook at the sender");
        problem(format!("no handshake has brought a key for {source:?}"), help)
    })
}
