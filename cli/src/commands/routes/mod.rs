//! `pokea routes`.

mod file;
mod report;

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Result, bail};
use pokea_delivery::plan::Planner;
use pokea_operator::{Baseline, Trial};

use self::report::Report;
use super::{
    Common,
    events::filter::{FilterArgs, NOT_WITH_ID},
    verdict,
};
use crate::{config_file, error::problem, input, target::TargetArgs};

/// Try routes before you deploy them
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Test(Test),
}

/// Run this folder's routes over stored events or a file, and deliver nothing
///
/// With --stack, the events are the stack's, and the result is compared with the stack's routes.
/// The exit code is 1 if an expression fails, or a `when` takes none of the events of its types.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pokea routes test
  pokea routes test --stack pokea --since 7d --example
  pokea routes test invoice.json --source payments")]
struct Test {
    /// An export, a body, or one JSON body on each line, in place of stored events; - is standard input
    #[arg(conflicts_with_all = NOT_WITH_ID.into_iter().filter(|name| *name != "event_type"))]
    file: Option<PathBuf>,
    /// Print what each transform makes of one event
    #[arg(long)]
    example: bool,
    /// JSON for `$state`, in place of what a route with `reconcile` would fetch
    #[arg(long, value_name = "FILE")]
    state_file: Option<PathBuf>,
    /// Try at most so many stored events, the newest first
    #[arg(long, value_name = "N", default_value = "1000")]
    limit: NonZeroUsize,
    #[command(flatten)]
    filter: FilterArgs,
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<ExitCode> {
        let Command::Test(test) = self.command;
        let planner = Planner::new(Arc::new(config_file::read(common.target.config_path())?));
        // Only this command takes both --stack and --config: it compares the two sets of routes.
        let mut inbox = common.target.clone();
        inbox.config.take_if(|_| inbox.stack.is_some());
        match &test.file {
            Some(path) => test.over_file(path, &planner, &inbox, common).await,
            None => test.over_stored_events(&planner, &inbox, common).await,
        }
    }
}

impl Test {
    async fn over_file(
        &self,
        path: &Path,
        planner: &Planner,
        inbox: &TargetArgs,
        common: &Common,
    ) -> Result<ExitCode> {
        let (source, event_type) =
            (self.filter.source.as_deref(), self.filter.event_type.as_deref());
        let deployed = match inbox.stack {
            Some(_) => Some(Planner::new(Arc::new(inbox.config().await?))),
            None => None,
        };
        let baseline = deployed.as_ref().map_or(Baseline::None, Baseline::Routes);
        let state = self.state()?;
        let mut trial = Trial::new(planner, baseline).with_state(state.as_deref());
        file::try_all(&mut trial, path, planner.config(), source, event_type)?;
        self.report(Report { trial: &trial, config: planner.config(), baseline }, common)
    }

    async fn over_stored_events(
        &self,
        planner: &Planner,
        inbox: &TargetArgs,
        common: &Common,
    ) -> Result<ExitCode> {
        let target = inbox.open().await?;
        let baseline = match inbox.stack {
            Some(_) => Baseline::Routes(target.operator.planner()),
            None => Baseline::Deliveries,
        };
        let (state, filter) = (self.state()?, self.filter.resolve(&target).await?);
        let mut trial = Trial::new(planner, baseline).with_state(state.as_deref());
        let has_more = target.operator.try_routes(&mut trial, &filter, self.limit.get()).await?;
        if trial.events == 0 {
            let help = "widen the filters, or name a file: pokea routes test FILE --source NAME";
            bail!(problem("there is no stored event to try the routes on", help));
        }
        if has_more {
            tell!("Trying only the newest {} events; --limit takes more.", trial.events);
        }
        self.report(Report { trial: &trial, config: planner.config(), baseline }, common)
    }

    fn state(&self) -> Result<Option<String>> {
        let Some(path) = &self.state_file else { return Ok(None) };
        let text = input::text_file(path, "check the file's name")?;
        if pokea_json::document(text.as_bytes()).is_none() {
            let help = "save one answer of the route's `reconcile.url` in it";
            bail!(problem(format!("{} is not JSON", path.display()), help));
        }
        Ok(Some(text))
    }

    fn report(&self, report: Report<'_>, common: &Common) -> Result<ExitCode> {
        match common.json {
            true => report.print_json(self.example)?,
            false => report.print(self.example),
        }
        Ok(verdict(report.is_sound()))
    }
}
