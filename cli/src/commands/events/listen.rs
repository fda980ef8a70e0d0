use std::time::Duration;

use anyhow::Result;
use pokea_inbox::{
    Fault, Loaded,
    record::{Origin, Stage},
};
use pokea_operator::Filter;
use url::Url;

use super::{
    Common,
    copy::{Copier, CopyArgs},
    filter::FilterArgs,
    follow::Feed,
};
use crate::{
    error::{self, warn},
    http,
    output::{self, text::Line},
};

const RETRY: Duration = Duration::from_secs(1);

/// Send a copy of each new event to your own machine, and change nothing
///
/// It reads the inbox, so it needs no tunnel. Copies are signed with the key from POKEA_SECRET, a
/// prompt or standard input. While your application is not running, they wait. With --since it
/// starts with the events from then on.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pokea listen --forward-to http://localhost:3000/hooks --stack pokea-sandbox
  pokea listen --forward-to http://localhost:3000/stripe --source payments --sign-as sender")]
pub struct Listen {
    /// Where to send the copies
    #[arg(long, value_name = "URL", value_parser = http::parse_url)]
    forward_to: Url,
    #[command(flatten)]
    copy: CopyArgs,
    #[command(flatten)]
    filter: FilterArgs,
}

impl Listen {
    pub async fn run(self, common: &Common) -> Result<()> {
        let target = common.target.open().await?;
        let filter = self.filter.resolve(&target).await?;
        let copier =
            self.copy.copier(&target, self.forward_to.clone(), filter.destination.clone())?;
        let mut feed =
            Feed::new(target.operator.follow(&filter, filter.since.map(Into::into)).await?);
        tell!(
            "Sending copies of new events to {}. Press Ctrl-C to stop.",
            self.forward_to.origin().ascii_serialization()
        );
        while output::is_open() {
            for loaded in feed.next().await.iter().filter(|it| is_wanted(it, &filter)) {
                send(&copier, loaded, common.json).await?;
            }
        }
        Ok(())
    }
}

/// Skips batches, as delivery does, and erased events. A held event is sent only if the filter
/// names a state. A handler's effect, which may be a refund, is sent only if the filter names a
/// source or a destination.
fn is_wanted(loaded: &Loaded, filter: &Filter) -> bool {
    let event = loaded.event();
    match event.stage {
        Stage::Batch(_) | Stage::Split(_) | Stage::Erased(_) => false,
        Stage::Held(_) if filter.state.is_none() => {
            tell!("{} is held, so no copy is sent.", Line(&event.id));
            false
        }
        _ => {
            !matches!(event.origin, Origin::Effect { .. })
                || filter.source.is_some()
                || filter.destination.is_some()
        }
    }
}

/// Retries while the application cannot be connected to or the inbox is unavailable, because the
/// copy has then not arrived. Any other error is only reported.
async fn send(copier: &Copier<'_>, loaded: &Loaded, json: bool) -> Result<()> {
    let (id, mut has_warned) = (Line(&loaded.event().id), false);
    loop {
        let error = match copier.send(loaded).await {
            Ok(answer) => return answer.print(json),
            Err(error) => error,
        };
        let is_unreachable = error.downcast_ref().is_some_and(reqwest::Error::is_connect);
        if !is_unreachable && !matches!(error.downcast_ref(), Some(Fault::Unavailable(_))) {
            error::report(&error.context(format!("no answer for {id}")));
            return Ok(());
        }
        if !std::mem::replace(&mut has_warned, true) {
            let who = if is_unreachable { "your application" } else { "the inbox" };
            warn(
                format!("{id} waits: {}", error.root_cause()),
                format!("it is sent as soon as {who} answers"),
            );
        }
        tokio::time::sleep(RETRY).await;
    }
}
