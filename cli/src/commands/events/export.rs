use std::{pin::pin, process::ExitCode};

use anyhow::Result;
use base64::{Engine, engine::general_purpose::STANDARD};
use futures_util::{StreamExt, stream};
use pokea_inbox::{Fault, Loaded, record::Stage};
use pokea_operator::{ContextDetails, Filter, Summary};
use serde::Serialize;

use super::{filter::FilterArgs, list, progress::Searcher, warn_of_unreadable};
use crate::{
    commands::verdict,
    output::{self, words},
    target::Target,
};

/// How many bodies are in memory at once.
const AT_ONCE: usize = 8;

/// Print events with their bodies and headers as JSON Lines, oldest first
///
/// `pokea send FILE` sends such a file. It may hold personal data, which a later erasure does not
/// reach. Exits with 1 if a record could not be read.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pokea events export --source payments --since 2h --stack pokea > incident.jsonl
  pokea send incident.jsonl")]
pub struct Args {
    /// At most this many
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(Serialize)]
struct Exported {
    #[serde(flatten)]
    summary: Summary,
    content_type: Option<String>,
    /// The number of items, if the event is a batch that has been split into events.
    items: Option<usize>,
    context: ContextDetails,
    /// Null once the event has been erased.
    body_base64: Option<String>,
}

impl Args {
    pub async fn run(self, target: &Target) -> Result<ExitCode> {
        let filter = Filter { oldest_first: true, ..self.filter.resolve(target).await? };
        let (searcher, mut count) = (Searcher::new(&target.operator), 0);
        let (mut unreadable, filter) = (Vec::new(), &filter);
        let print = async |events: Vec<Loaded>| {
            let lines = stream::iter(events).map(|loaded| export(target, filter, loaded));
            let mut lines = pin!(lines.buffered(AT_ONCE));
            while let Some(line) = lines.next().await {
                match line {
                    Ok(line) => {
                        output::json(&line)?;
                        count += 1;
                    }
                    Err(Fault::Gone(key) | Fault::Unreadable(key)) => unreadable.push(key),
                    Err(fault) => return Err(fault.into()),
                }
            }
            Ok(())
        };
        let read =
            list::read(&searcher.operator, filter, self.limit.unwrap_or(usize::MAX), print).await?;
        searcher.report(filter, !read.is_cut);
        warn_of_unreadable(&unreadable);
        tell!("Exported {}.", words::count(count, "event"));
        Ok(verdict(unreadable.len() + read.unreadable == 0))
    }
}

async fn export(target: &Target, filter: &Filter, loaded: Loaded) -> Result<Exported, Fault> {
    let (event, content) = (loaded.event(), target.ledger().content(&loaded).await?);
    Ok(Exported {
        summary: filter.summary(&loaded),
        content_type: event.content_type.clone(),
        items: if let Stage::Split(items) = event.stage { Some(items) } else { None },
        context: target.operator.describe_context(event, &content.context),
        body_base64: (!matches!(event.stage, Stage::Erased(_)))
            .then(|| STANDARD.encode(&content.body)),
    })
}
