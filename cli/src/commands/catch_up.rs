use std::{process::ExitCode, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use indicatif::ProgressBar;
use jiff::Timestamp;
use pokea_catch_up::{CatchUp, Counts, Error, Manual, Summary};
use pokea_delivery::HttpClient;
use pokea_inbox::{Time, keys::KeyCache};
use serde_json::json;

use super::{Common, events::When, verdict};
use crate::{
    error::{problem, warn},
    output::{self, table::Table, text::Line, words},
    target::Target,
};

const STATE_THE_SHAPE: &str = r#"have the sender send one event, or give catch_up expect = { "/api_version" = "...", "/livemode" = "true" }"#;

/// Fetch the events that the sender's API has and the inbox lacks
///
/// The source needs `catch_up` in pokea.toml, with which this also happens every few minutes. It is
/// safe to interrupt: the same command goes on where it stopped.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pokea catch-up payments --since 2d --dry-run
  pokea catch-up payments --since 2d --stack pokea")]
pub struct Args {
    /// Its name in pokea.toml
    source: String,
    /// From when: 2h (ago), 2027-01-02 (UTC) or 2027-01-02T03:04:05Z [default: the last comparison]
    #[arg(long, value_name = "TIME")]
    since: Option<When>,
    /// Count what is missing, by type, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<ExitCode> {
        let target = common.target.open().await?;
        if target.source(&self.source)?.catch_up.is_none() {
            let help = r#"add catch_up = { secret = "NAME" } to the source, and store an API key under that name"#;
            bail!(problem(format!("source {:?} has no `catch_up`", self.source), help));
        }
        let keys = KeyCache::new(target.destination_keys.clone(), target.ledger().host().clone());
        let catch_up = CatchUp::new(target.ledger().clone(), keys, Arc::new(HttpClient::new()));
        let since = self.since.as_ref().map(|when| (Time::from(when.at), when.typed.as_str()));
        let manual = Manual { source: &self.source, since, is_dry_run: self.dry_run };

        let spinner = ProgressBar::new_spinner();
        let show = |summary: &Summary, wait: Option<Duration>| {
            let missing = summary.listed - summary.other_types - summary.known;
            spinner.set_message(format!("{} listed, {missing} missing", summary.listed));
            spinner.tick();
            if let Some(wait) = wait {
                spinner
                    .suspend(|| tell!("Waiting {} for the API's rate limit.", words::span(wait)));
            }
        };
        let result = catch_up.run(manual, show).await;
        spinner.finish_and_clear();
        let (range, summary) = result.map_err(|error| self.explain(&target, error))?;

        let (start, end) = (Timestamp::from(*range.start()), Timestamp::from(*range.end()));
        if common.json {
            let mut json = serde_json::to_value(&summary)?;
            (json["since"], json["until"], json["dry_run"]) =
                (json!(start), json!(end), json!(self.dry_run));
            output::json(&json)?;
        } else {
            self.print(&summary, start);
        }
        if since.is_some_and(|(asked, _)| range.start().since(asked) > Duration::from_secs(60)) {
            let message = format!("this looked back only to {}", words::time(start));
            warn(
                message,
                "the API keeps nothing older, or older events may have been here and expired",
            );
        }
        if summary.lacks_shape {
            warn(format!("a real run would stop: {}", Error::NoShape), STATE_THE_SHAPE);
        }
        self.advise(&target, summary.missing);
        Ok(verdict(summary.missing.unavailable == 0))
    }

    fn print(&self, summary: &Summary, start: Timestamp) {
        let Summary { listed, other_types, known, missing, by_type, .. } = summary;
        say!("The API lists {} since {}.", words::count(*listed, "event"), words::time(start));
        let mut table = Table::untitled();
        for (count, fate, is_always_shown) in [
            (*known, "were here already", true),
            (*other_types, "are of types that catch_up.types leaves out", false),
            (
                missing.caught_up,
                if self.dry_run { "would be taken in" } else { "were taken in" },
                true,
            ),
            (missing.held, if self.dry_run { "would be held" } else { "are held" }, false),
            (missing.unavailable, "cannot be had: the API has no body, or one over 3 MiB", false),
        ] {
            if count > 0 || is_always_shown {
                table.row([format!("  {count}"), fate.to_owned()]);
            }
        }
        table.print();
        if !by_type.is_empty() {
            say!();
            let mut table = Table::new(["MISSING", "TYPE"]);
            by_type
                .iter()
                .for_each(|(name, count)| table.row([count.to_string(), Line(name).to_string()]));
            table.print();
        }
    }

    fn advise(&self, target: &Target, missing: Counts) {
        let settings = target.config().sources[&self.source].catch_up.as_deref();
        let takes_all =
            settings.is_some_and(|it| it.api.event_type.is_some() && it.types.is_empty());
        if self.dry_run && takes_all && missing.caught_up > 0 {
            tell!(
                "The API lists every type. If the endpoint subscribes to fewer, name them in catch_up.types."
            );
        }
        if missing.held > 0 {
            let message =
                "the held events are of another API version or mode than the source's webhooks";
            let list = target.args.command("events list --state held");
            warn(message, format!("resend them from the sender, or see `{list}` and release them"));
        }
        if target.is_stopped() && !self.dry_run && missing.caught_up > 0 {
            tell!("Delivery begins when `pokea dev` runs.");
        }
    }

    fn explain(&self, target: &Target, error: Error) -> anyhow::Error {
        let help = match &error {
            Error::NoKey(name) | Error::UnusableKey(name) => {
                format!(
                    "add the API's key with `{}`",
                    target.args.command(&format!("secret add {name}"))
                )
            }
            Error::Api(failure) if matches!(failure.status, Some(401 | 403 | 404)) => {
                "check the key, that it may read events, and `url` and `path` under catch_up"
                    .to_owned()
            }
            Error::NoShape => STATE_THE_SHAPE.to_owned(),
            Error::Unexpected(_) => {
                "check `url` under catch_up, and the API's description".to_owned()
            }
            _ => "run the same command again, and it goes on where it stopped".to_owned(),
        };
        problem(format!("cannot catch up on {:?}: {error}", self.source), help)
    }
}
