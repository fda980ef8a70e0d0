use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;
use pokea_inbox::{
    activity::KeyNotes,
    keys::{KeySet, SEALING, StoredKey},
};
use serde_json::json;

use super::Common;
use crate::{
    error::{problem, warn},
    keys::{self, Purpose, Side, Slot},
    output::{self, text::Line, words},
    target::{Location, Target},
};

/// Retire the keys that the newest replaces, after a grace period
///
/// Of a source's keys, that is the older one with the same label.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pokea secret retire kyc
  pokea secret retire kyc 3fa85c01 --grace 0s")]
pub struct Args {
    /// A source, a destination or another name that `pokea secret list` shows
    name: String,
    /// Only the key that has this fingerprint in `pokea secret list`
    fingerprint: Option<String>,
    /// How long they keep working
    #[arg(long, value_name = "TIME", default_value = "24h", value_parser = humantime::parse_duration)]
    grace: Duration,
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<()> {
        let target = common.target.open().await?;
        let slot = keys::pick(&target.all_slots().await?, &self.name)?;
        let name = Line(&slot.name);
        let set = target.key_set(&slot).await?;
        let (live, mut retiring) = self.choose(common, &slot, &set)?;
        if self.fingerprint.is_none() && matches!(slot.purpose, Purpose::Source(_)) {
            retiring = replaced_by_newest(&target, &slot, &set).await?;
        }

        let stays = |key: &StoredKey| {
            let fingerprint = key.fingerprint();
            key.expires.is_none() && live.contains(&fingerprint) && !retiring.contains(&fingerprint)
        };
        if slot.side == Side::Source && slot.name == SEALING {
            if !set.keys.iter().find(|key| key.fingerprint() == live[0]).is_some_and(stays) {
                let help = format!("first run `{}`", common.target.command(&slot.add_command()));
                bail!(problem("callbacks' secrets need a newer sealing key to move to", help));
            }
            reseal(&target).await?;
        } else if let Some(effect) = slot.without_key().filter(|_| !set.keys.iter().any(stays)) {
            let message = format!("{name} will be left without a key, and then {effect}");
            warn(message, "add a new key to avoid that");
            target.confirm("Retire it anyway?", common.yes)?;
        }

        let end = Timestamp::from(target.ledger().now() + self.grace);
        let retire = |set: &mut KeySet| {
            let chosen = set.keys.iter_mut().filter(|key| retiring.contains(&key.fingerprint()));
            // A second run must not give a key more time.
            let shorten = |key: &mut StoredKey| {
                (key.fingerprint(), *key.expires.insert(key.expires.map_or(end, |it| it.min(end))))
            };
            chosen.map(shorten).collect::<Vec<_>>()
        };
        for (fingerprint, end) in target.edit_keys(&slot, retire).await? {
            if common.json {
                output::json(
                    &json!({ "name": slot.name, "fingerprint": fingerprint, "expires": end }),
                )?;
            } else if end <= Timestamp::now() {
                say!("Key {fingerprint} of {name} is retired.");
            } else {
                say!("Key {fingerprint} of {name} works until {}.", words::time(end));
            }
        }
        if matches!(target.place, Location::Stack(_)) {
            tell!("The functions learn of this within five minutes.");
        }
        Ok(())
    }

    /// Returns the fingerprints of the live keys, newest first, and those of the keys to retire.
    fn choose(
        &self,
        common: &Common,
        slot: &Slot,
        set: &KeySet,
    ) -> Result<(Vec<String>, Vec<String>)> {
        let live = set.keys.iter().filter(|key| key.is_live(Timestamp::now()));
        let live: Vec<_> = live.map(|key| key.fingerprint()).collect();
        let retiring = match (&self.fingerprint, &live[..]) {
            (_, []) => bail!("{:?} has no live key", slot.name),
            (Some(chosen), _) if live.contains(chosen) => vec![chosen.clone()],
            // The error does not quote the argument, which may be a key pasted by mistake.
            (Some(_), _) => bail!(problem(
                "no live key has that fingerprint",
                format!("use one of {}", live.join(", "))
            )),
            (None, [only]) => bail!(problem(
                format!("{:?} has no key but its newest", slot.name),
                format!(
                    "add the new one first with `{}`, or name this one: {only}",
                    common.target.command(&slot.add_command())
                ),
            )),
            (None, [_, older @ ..]) => older.to_vec(),
        };
        Ok((live, retiring))
    }
}

/// The fingerprints of the keys that the newest key replaces. A source can have a key for each of
/// several endpoints, and a rotation replaces only one endpoint's key.
async fn replaced_by_newest(target: &Target, slot: &Slot, set: &KeySet) -> Result<Vec<String>> {
    let activity = target.ledger().activity(&slot.name).await?;
    let notes =
        |key: &StoredKey| activity.keys.get(&key.fingerprint()).cloned().unwrap_or_default();
    let mut live = set.keys.iter().filter(|key| key.is_live(Timestamp::now()));
    let newest = live.next().map(notes).unwrap_or_default();
    let older = Vec::from_iter(live);
    let alike = Vec::from_iter(older.iter().filter(|key| notes(key).label == newest.label));
    let doubt = match &Vec::from_iter(alike.iter().filter(|key| key.expires.is_none()))[..] {
        [] if alike.is_empty() => "no older key has the label of the newest",
        [only]
            if newest.added.is_some()
                && notes(only).verified > newest.added.max(newest.verified) =>
        {
            "the older key has verified a request more recently than the newest"
        }
        [] | [_] => return Ok(alike.iter().map(|key| key.fingerprint()).collect()),
        _ => "there are several older keys, and another endpoint may still use one",
    };
    let line = |key: &&StoredKey| {
        let KeyNotes { label, verified, .. } = notes(key);
        let used = verified.map_or("has verified nothing".into(), |at| {
            format!("last verified {}", words::relative(at.into()))
        });
        let retire =
            target.args.command(&format!("secret retire {} {}", slot.name, key.fingerprint()));
        format!(
            "\n    {retire}   # {}{used}",
            label.map(|label| format!("{}, ", Line(&label))).unwrap_or_default()
        )
    };
    Err(problem(
        doubt,
        format!("name the key to retire:{}", String::from_iter(older.iter().map(line))),
    ))
}

async fn reseal(target: &Target) -> Result<()> {
    // Wait until every process that issues callbacks has read the newest sealing key.
    tokio::time::sleep(keys::SETTLE).await;
    let count = target.callbacks().reseal().await?;
    tell!("Moved {} to the newest sealing key.", words::count(count, "callback secret"));
    Ok(())
}
