use anyhow::Result;
use console::style;
use jiff::Timestamp;
use pokea_inbox::{
    activity::Activity,
    keys::{KeySet, StoredKey},
};
use serde_json::json;

use super::Common;
use crate::{
    keys::{self, Side, Slot},
    output::{self, table::Table, text::Line, words},
};

/// List keys by their fingerprints, and the names that lack one
#[derive(clap::Args)]
#[command(after_help = "Example:\n  pokea secret list --stack pokea")]
pub struct Args {
    /// Only this name's
    name: Option<String>,
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<()> {
        let target = common.target.open().await?;
        let mut slots = target.all_slots().await?;
        if let Some(name) = &self.name {
            keys::pick(&slots, name)?;
            slots.retain(|slot| slot.name == *name);
        }
        let (now, mut table) = (
            Timestamp::now(),
            Table::new(["NAME", "FOR", "KEY", "LABEL", "LAST VERIFIED", "STATUS"]),
        );
        for side in Side::BOTH {
            let ring = target.ring(side).await?;
            for slot in slots.iter().filter(|slot| slot.side == side) {
                let set = target.set_in(&ring, slot)?;
                let activity = target.ledger().activity(&slot.name).await?;
                if common.json {
                    print_json(slot, &set, &activity, now)?;
                } else {
                    for (key, status) in rows(slot, &set, &activity, now) {
                        let notes = activity.keys.get(&key).cloned().unwrap_or_default();
                        let label = notes.label.unwrap_or_else(|| {
                            if notes.made_up { "made up by dev" } else { "-" }.into()
                        });
                        let used = notes
                            .verified
                            .map_or_else(|| "-".into(), |at| words::relative(at.into()));
                        let name = Line(&slot.name).to_string();
                        table.row([
                            name,
                            slot.kind().into(),
                            key,
                            Line(&label).to_string(),
                            used,
                            status,
                        ]);
                    }
                }
            }
        }
        table.print();
        Ok(())
    }
}

fn print_json(slot: &Slot, set: &KeySet, activity: &Activity, now: Timestamp) -> Result<()> {
    let key = |key: &StoredKey| {
        let notes = activity.keys.get(&key.fingerprint()).cloned().unwrap_or_default();
        json!({
            "label": notes.label, "last_verified": notes.verified.map(Timestamp::from),
            "fingerprint": key.fingerprint(), "live": key.is_live(now), "expires": key.expires,
        })
    };
    output::json(&json!({
        "name": slot.name,
        "for": slot.side,
        "kind": slot.kind(),
        "keys": set.keys.iter().map(key).collect::<Vec<_>>(),
        "expect_until": set.expect_until.filter(|_| activity.expects_key(set, now.into())),
    }))
}

fn rows(slot: &Slot, set: &KeySet, activity: &Activity, now: Timestamp) -> Vec<(String, String)> {
    let status = |key: &StoredKey| match key.expires {
        Some(end) if end <= now => style(format!("retired {}", words::relative(end))).dim(),
        _ if !key.is_live(now) || slot.check(&key.key).is_err() => style("unusable".into()).red(),
        Some(end) => style(format!("live, retires {}", words::relative(end))).yellow(),
        None => style("live".into()).green(),
    };
    let mut rows: Vec<_> = set.keys.iter().map(|key| (key.fingerprint(), status(key))).collect();
    if let Some(until) = set.expect_until.filter(|_| activity.expects_key(set, now.into())) {
        let what =
            if activity.awaited.is_some() { "the new key's first request" } else { "a new key" };
        let text = format!("{what} is expected until {}", words::time(until));
        rows.push(("-".into(), style(text).cyan()));
    }
    if set.live(now).is_empty() {
        let lack = match slot.without_key() {
            Some(effect) => style(format!("no key, so {effect}")).red(),
            None => style("none needed yet".into()).dim(),
        };
        rows.push(("-".into(), lack));
    }
    rows.into_iter().map(|(key, status)| (key, status.to_string())).collect()
}
