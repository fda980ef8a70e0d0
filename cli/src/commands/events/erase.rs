use std::{collections::BTreeSet, process::ExitCode, time::Duration};

use anyhow::{Context, Result, bail};
use clap::ArgGroup;
use jiff::Timestamp;
use pokea_inbox::{ports::Key, quarantine::Entry};
use pokea_operator::{Receipt, Summary};
use serde::Serialize;

use super::{
    Common, ambiguous,
    filter::{FilterArgs, NOT_WITH_ID},
    preview,
    progress::Searcher,
    require_one_source, warn_of_unreadable, with_variants,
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

struct Chosen {
    events: Vec<Summary>,
    /// Refused requests, each with its source.
    quarantined: Vec<(String, Entry)>,
    unreadable: Vec<Key>,
}

impl Args {
    pub async fn run(self, common: &Common, target: &Target) -> Result<ExitCode> {
        let Chosen { events, quarantined, unreadable } = match &self.id {
            Some(id) => by_id(target, id, self.filter.source.as_deref()).await?,
            None => by_search(target, &self.filter).await?,
        };
        warn_of_unreadable(&unreadable);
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
}

/// An id names an event of one source only. That event may be stored, in quarantine, or both.
async fn by_id(target: &Target, given: &str, source: Option<&str>) -> Result<Chosen> {
    let (firsts, ring) =
        (target.operator.find(given, source).await?, target.ring(Side::Source).await?);
    let (id, source) = firsts.first().map_or((given, source), |it| (&it.id, Some(&it.source)));
    let quarantined = target.operator.find_quarantined(source, id, &ring).await?;
    let sources = firsts.iter().map(|it| &it.source).chain(quarantined.iter().map(|it| &it.0));
    require_one_source(target, given, sources.map(String::as_str))?;

    let mut events = Vec::new();
    // Each app's or hook's copy of an event has the same content.
    for first in firsts {
        let family = with_variants(target, given, first).await?;
        if family.len() > 1
            && target.operator.is_id_shared(&family[0].source, &family[0].key).await?
        {
            let message = format!("this sender has given several events the id {given:?}");
            bail!(ambiguous(message, &family));
        }
        events.extend(family);
    }
    Ok(Chosen { events, quarantined, unreadable: Vec::new() })
}

async fn by_search(target: &Target, args: &FilterArgs) -> Result<Chosen> {
    let (filter, mut events) = (args.resolve(target).await?, Vec::new());
    let searcher = Searcher::new(&target.operator);
    let unreadable = searcher.operator.each(&filter, |it| events.push(it.into())).await?;
    searcher.report(&filter, true);

    // A refused request may have any format, so it matches if it contains the values anywhere.
    let (source, ring) = (args.source.as_deref(), target.ring(Side::Source).await?);
    let mut quarantined = target.operator.search_quarantines(source, &args.values(), &ring).await?;
    quarantined.retain(|(_, entry)| args.covers(entry.arrived.into()));
    Ok(Chosen { events: with_first_events(target, events).await?, quarantined, unreadable })
}

/// Adds each variant's first event, which is most likely about the same person.
async fn with_first_events(target: &Target, mut events: Vec<Summary>) -> Result<Vec<Summary>> {
    let mut firsts = Vec::new();
    for variant in events.iter().filter(|it| it.variant) {
        if !target.operator.is_id_shared(&variant.source, &variant.key).await? {
            firsts.extend(target.operator.find(&variant.id, Some(&variant.source)).await?);
        }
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
        "perhaps a failed request's copy of a large body, for about an hour".into(),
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
        remains.push("quarantined requests that encode it or cannot be opened, or any with --type, --state, --destination or --when: `pokea recover --discard`".into());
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
