use std::process::ExitCode;

use anyhow::{Result, bail};
use pokea_inbox::record::Stage;
use pokea_operator::Error;
use url::Url;

use super::{Common, copy::CopyArgs, find};
use crate::{commands::verdict, error::problem, http, target::Target};

/// Send a copy of one event to your own machine, and change nothing
///
/// It is signed with the key from POKEA_SECRET, a prompt or standard input. Exits with 1 unless the
/// answer is 2xx.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pokea events forward evt_123 --url http://localhost:3000/hooks --stack pokea
  pokea events forward evt_123 --url http://localhost:3000/stripe --sign-as sender")]
pub struct Args {
    /// The sender's id, or the key that names a variant
    id: String,
    /// Where to send it
    #[arg(long, value_parser = http::parse_url)]
    url: Url,
    /// Which source's, if several have the id
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
    /// Make it as this destination would get it, with its route's transform
    #[arg(long, value_name = "NAME")]
    destination: Option<String>,
    #[command(flatten)]
    copy: CopyArgs,
}

impl Args {
    pub async fn run(self, common: &Common, target: &Target) -> Result<ExitCode> {
        let event = find(target, &self.id, self.source.as_deref()).await?;
        let loaded = target.ledger().load(&event.key).await?.ok_or(Error::NoSuchEvent)?;
        match loaded.event().stage {
            Stage::Erased(_) => {
                bail!(problem("this event's content has been erased", "choose another event"))
            }
            Stage::Split(_) => bail!(problem(
                "this is a batch, whose items are events of their own",
                "forward one of them"
            )),
            _ => {}
        }
        let copier = self.copy.copier(target, self.url.clone(), self.destination)?;
        let answer = copier.send(&loaded).await.map_err(|error| match error.downcast() {
            Ok(error) => {
                http::unreachable(&self.url, error, "check that your application is running")
            }
            Err(error) => error,
        })?;
        answer.print(common.json)?;
        Ok(verdict(answer.is_success()))
    }
}
