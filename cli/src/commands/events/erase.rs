use std::{collections::BTreeSet, process::ExitCode, time::Duration};

use anyhow::{Context, Result, bail};
use clap::ArgGroup;
use jiff::Timestamp;
use pokea_inbox::{ports::Key, quarantine::Entry};
use pokea_operator::{Receipt, Summary};
use pokea_verify::Variants;
use serde::Serialize;

use super::{
    Common, ambiguous,
    filter::{FilterArgs, NOT_WITH_ID},
    find_in_scopes, preview,
    progress::Searcher,
    warn_of_unreadable, with_variants,
};
use crate::{
    commands::verdict,
    keys::Side,
    output::{self, words},
    target::{Location, Target},
};

/// The longest that DynamoDB's point-in-time recovery reaches back.
const RECOVERY: Duration = Duration::from_secs(35 * 24 * 60 * 60);

/// Remove events' content for good, to answer an erasure request
///
/// Variants, effects and handlers' records are erased too, and pending deliveries are cancelled. What
/// deduplication needs stays, so a resend restores nothing. A variant's key erases it alone. Exits
/// with 1 if nothing matches, or if a record could not be read.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pokea events erase evt_123
  pokea events erase --contains user-1001 --dry-run")]
#[command(group(ArgGroup::new("events").args(["id", "fields", "contains", "when"]).required(true).multiple(true)))]
pub struct Args {
    /// One event, by the sender's id or by its key
    #[arg(conflicts_with_all = NOT_WITH_ID, conflicts_with = "destination")]
    id: Option<String>,
    /// List the events that match, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(Serialize)]
struct FullReceipt {
    at: Timestamp,
    #[serde(flatten)]
    receipt: Receipt,
    /// How many refused requests were removed.
    quarantined: usize,
    /// The data that this erasure did not remove.
    remains: Vec<String>,
}

impl Args {
    pub async fn run(self, common: &Common, target: &Target) -> Result<ExitCode> {
        let (events, unreadable) = self.choose(target).await?;
        warn_of_unreadable(&unreadable);
        let quarantined = self.choose_quarantined(target, &events).await?;
        let is_empty = events.is_empty() && quarantined.is_empty();
        let mut count = words::count(events.len(), "event");
        if !quarantined.is_empty() {
            count += &format!(" and {}", words::count(quarantined.len(), "quarantined request"));
        }
        let code = verdict(unreadable.is_empty() && !is_empty);
        if !common.json {
            preview(events.iter(), self.dry_run);
        } else if self.dry_run {
            events.iter().try_for_each(output::json)?;
        }
        if self.dry_run {
            tell!("This would erase {count}, with any variants and effects.");
            return Ok(code);
        }
        if !is_empty {
            tell!("What has not been delivered yet never will be, a handler's refund included.");
            target.confirm(&format!("Erase the content of {count} for good?"), common.yes)?;
        }

        // Erase even if nothing matched, because that finishes an earlier, interrupted erasure.
        let unfinished = "the erasure is not finished; run it again";
        let keys = events.into_iter().map(|event| event.key).collect();
        let receipt = target.operator.erase(keys).await.context(unfinished)?;
        let ring = target.ring(Side::Source).await.context(unfinished)?;
        target.operator.erase_quarantined(&quarantined, &ring).await.context(unfinished)?;
        if let Location::Local(local) = &target.place {
            local.scrub().await.context(unfinished)?;
        }
        if receipt.events.is_empty() && quarantined.is_empty() {
            tell!("No events match, so nothing was erased.");
            return Ok(code);
        }
        let (mut remains, quarantined) = (remains(target, &receipt), quarantined.len());
        if quarantined > 0 {
            remains.push("the sender's copy of a quarantined request, which a resend can bring: erase again then".into());
        }
        let receipt = FullReceipt { at: Timestamp::now(), receipt, quarantined, remains };
        if common.json {
            output::json(&receipt)?
        } else {
            print(&receipt)
        }
        Ok(verdict(unreadable.is_empty()))
    }

    /// A refused request may have any format, so it matches if it contains the id or the searched
    /// values anywhere.
    async fn choose_quarantined(
        &self,
        target: &Target,
        events: &[Summary],
    ) -> Result<Vec<(String, Entry)>> {
        let values = match &self.id {
            Some(given) => vec![events.first().map_or(given, |event| &event.id).as_str()],
            None => self.filter.values(),
        };
        let (source, ring) = (self.filter.source.as_deref(), target.ring(Side::Source).await?);
        let mut found = target.operator.search_quarantines(source, &values, &ring).await?;
        found.retain(|(_, entry)| self.filter.covers(entry.arrived.into()));
        Ok(found)
    }

    async fn choose(&self, target: &Target) -> Result<(Vec<Summary>, Vec<Key>)> {
        let Some(id) = &self.id else {
            let (filter, mut events) = (self.filter.resolve(target).await?, Vec::new());
            let searcher = Searcher::new(&target.operator);
            let unreadable = searcher.operator.each(&filter, |it| events.push(it.into())).await?;
            searcher.report(&filter, true);
            return Ok((with_first_events(target, events).await?, unreadable));
        };
        let mut events = Vec::new();
        // Each app's or hook's copy of an event has the same content.
        for first in find_in_scopes(target, id, self.filter.source.as_deref()).await? {
            let family = with_variants(target, id, first).await?;
            if family.len() > 1 && shares_its_id(target, &family[0]) {
                bail!(ambiguous(
                    format!("this sender has given several events the id {id:?}"),
                    &family
                ));
            }
            events.extend(family);
        }
        Ok((events, Vec::new()))
    }
}

/// Whether the event's sender may give the same id to unrelated events.
fn shares_its_id(target: &Target, event: &Summary) -> bool {
    target.source(&event.source).is_ok_and(|it| it.scheme.variants() == Variants::Deliver)
}

/// Adds each variant's first event, which is most likely about the same person.
async fn with_first_events(target: &Target, mut events: Vec<Summary>) -> Result<Vec<Summary>> {
    let mut firsts = Vec::new();
    for variant in events.iter().filter(|it| it.variant && !shares_its_id(target, it)) {
        firsts.extend(target.operator.find(&variant.id, Some(&variant.source)).await?);
    }
    events.extend(firsts);
    let mut seen = BTreeSet::new();
    events.retain(|event| seen.insert(event.key.clone()));
    Ok(events)
}

fn remains(target: &Target, receipt: &Receipt) -> Vec<String> {
    let mut remains = vec![
        "each event's source, id, type, content hash and attempts, until its retention ends".into(),
        "whatever destinations have already received".into(),
        "events of a source that pokea.toml no longer has, unless --source names it".into(),
    ];
    match target.place {
        Location::Local(_) => {
            remains.push("any backup or snapshot of the data folder or its disk".into())
        }
        Location::Stack(_) => {
            let until = words::time((target.ledger().now() + RECOVERY).into());
            remains.push(format!("the table's point-in-time backups, until {until} at the latest"));
            remains.push("any backup or export that you made of the table or the bucket".into());
            remains.push("ids and types in the logs, until their retention ends".into());
        }
    }
    if target.config().sources.values().any(|source| source.quarantine.is_some()) {
        remains.push("quarantined requests that encode it, or any with --type, --state, --destination or --when: `pokea recover --discard`".into());
    }
    if receipt.under_way > 0 {
        let attempts = words::count(receipt.under_way, "attempt");
        remains.push(format!("{attempts} that had begun, and may still arrive"));
    }
    if receipt.batches > 0 {
        remains.push("a batch's items, which are events of their own: erase them too".into());
    }
    remains
}

fn print(FullReceipt { at, receipt, quarantined, remains }: &FullReceipt) {
    say!("\nErased at {}:", words::time(*at));
    say!("  - the content of {}", words::count(receipt.events.len(), "event"));
    for (count, noun, verb) in [
        (receipt.objects, "large body file", "removed"),
        (receipt.records, "handler record", "removed"),
        (*quarantined, "quarantined request", "removed"),
        (receipt.cancelled, "delivery", "cancelled"),
    ] {
        if count > 0 {
            say!("  - {} {verb}", words::count(count, noun));
        }
    }
    say!("Not erased:");
    remains.iter().for_each(|what| say!("  - {what}"));
}
