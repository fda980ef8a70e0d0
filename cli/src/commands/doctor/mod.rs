//! `pokea doctor`.

pub mod arrivals;
mod folder;
mod probe;
mod project;
mod routes;
mod stack;

use std::{process::ExitCode, time::Duration};

use anyhow::{Result, bail};
use console::style;
use pokea_delivery::Handlers;
use pokea_inbox::status::Health;
use serde::Serialize;

use super::{Common, verdict};
use crate::{
    error::{Problem, problem},
    output::{self, table::Table, text::Line, words},
    project::placeholders::Placeholder,
    target::{Location, Target},
};

/// Check the configuration, the keys and a deployed stack, and name each fix
///
/// Exits with 1 if it finds an error. Warnings alone do not fail it.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  pokea doctor\n  pokea doctor --stack pokea\n  pokea doctor --stack pokea --probe"
)]
pub struct Args {
    /// Also send marked events through the stack's gateway. They reach none of your destinations
    #[arg(long)]
    probe: bool,
    /// How long a probe waits for its delivery
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = humantime::parse_duration, requires = "probe")]
    wait: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Level {
    Ok,
    Warning,
    Error,
}

impl Level {
    fn label(self) -> String {
        match self {
            Self::Ok => style("ok     ").green(),
            Self::Warning => style("warning").yellow().bold(),
            Self::Error => style("error  ").red().bold(),
        }
        .to_string()
    }
}

/// The name of the check that a source has a real key. `pokea dev` skips this warning when its
/// greeting has just listed the keys that it made up.
pub const MADE_UP: &str = "development keys";

/// What one check found.
#[derive(Serialize)]
pub struct Finding {
    pub check: &'static str,
    level: Level,
    pub message: String,
    /// The fix, for a warning or an error.
    pub help: Option<String>,
}

impl Finding {
    fn ok(check: &'static str, message: impl Into<String>) -> Self {
        Self { check, level: Level::Ok, message: message.into(), help: None }
    }

    fn warning(check: &'static str, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { check, level: Level::Warning, message: message.into(), help: Some(help.into()) }
    }

    fn error(check: &'static str, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { level: Level::Error, ..Self::warning(check, message, help) }
    }

    /// The finding for a check that could not run, which counts as an error.
    fn failed(check: &'static str, error: &anyhow::Error) -> Self {
        match error.downcast_ref() {
            Some(Problem { message, help, .. }) => Self::error(check, message, help),
            None => {
                let help = "try again; on a stack, you need its OperatorPolicy";
                Self::error(check, format!("cannot check: {error:#}"), help)
            }
        }
    }
}

impl From<Placeholder> for Finding {
    fn from(Placeholder { message, help }: Placeholder) -> Self {
        Self::warning("configuration", message, help)
    }
}

impl Args {
    pub async fn run(self, common: &Common, handlers: &Handlers) -> Result<ExitCode> {
        if self.probe && common.target.stack.is_none() {
            bail!(problem("the probes are for a deployed stack", "add --stack NAME"));
        }
        if common.target.stack.is_none() && !common.target.data().exists() {
            let findings = project::examine_file(&common.target, handlers).await?;
            show(&findings, common.json)?;
            return Ok(sum_up(&findings));
        }
        let target = common.target.open().await?;
        let mut findings = examine(&target, handlers).await;
        let arrivals = arrivals::examine(&target).await;
        findings.extend(arrivals.unwrap_or_else(|it| vec![Finding::failed("arrivals", &it)]));
        findings
            .extend(work(&target).await.unwrap_or_else(|it| vec![Finding::failed("work", &it)]));

        if let Location::Local(local) = &target.place {
            findings.extend(folder::examine(local).await);
        }
        show(&findings, common.json)?;
        if let (true, Location::Stack(stack)) = (self.probe, &target.place) {
            tell!("\nProbing {}.", stack.whereabouts());
            let probed = probe::run(stack, self.wait).await?;
            match common.json {
                true => probed.iter().try_for_each(output::json)?,
                false => print_table(&probed),
            }
            findings.extend(probed);
        }
        Ok(sum_up(&findings))
    }
}

fn show(findings: &[Finding], json: bool) -> Result<()> {
    for finding in findings {
        if json { output::json(finding)? } else { print(finding) }
    }
    Ok(())
}

fn sum_up(findings: &[Finding]) -> ExitCode {
    let count = |level| findings.iter().filter(|it| it.level == level).count();
    let (errors, warnings) = (count(Level::Error), count(Level::Warning));
    tell!("\n{}, {}.", words::count(errors, "error"), words::count(warnings, "warning"));
    verdict(errors == 0)
}

/// Checks how an inbox is set up, and not what has become of its events.
pub async fn examine(target: &Target, handlers: &Handlers) -> Vec<Finding> {
    let mut findings = project::examine(target, handlers).await;
    if let Location::Stack(stack) = &target.place {
        findings.extend(stack::examine(stack, target.config()).await);
    }
    findings
}

pub fn print(Finding { level, message, help, .. }: &Finding) {
    say!("{}  {}", level.label(), Line(message));
    if let Some(help) = help {
        say!("         {} {}", style("help:").cyan(), Line(help));
    }
}

fn print_table(findings: &[Finding]) {
    let mut table = Table::new(["PROBE", "RESULT", "SEEN"]);
    for Finding { check, level, message, help } in findings {
        table.row([check.to_string(), level.label(), Line(message).to_string()]);
        if let Some(help) = help {
            table.row([String::new(), style("help:").cyan().to_string(), Line(help).to_string()]);
        }
    }
    table.print();
}

/// Checks for dead or held events, and for destinations that are paused or unhealthy.
async fn work(target: &Target) -> Result<Vec<Finding>> {
    let status = target.operator.status().await?;
    let run = |arguments: String| format!("run `{}`", target.args.command(&arguments));
    let mut findings = Vec::new();
    for (count, state) in [(status.total.dead, "dead"), (status.total.held, "held")] {
        if count.count > 0 {
            let help = run(format!("events list --state {state}"));
            findings.push(Finding::warning(
                "work",
                format!("{count} {state}, waiting for you"),
                help,
            ));
        }
    }
    for (name, _) in status.destinations.iter().filter(|(_, it)| it.paused.is_some()) {
        let message = format!("destination {name:?} is paused");
        findings.push(Finding::warning("work", message, run(format!("resume {name}"))));
    }
    for (name, it) in status.destinations.iter().filter(|(_, it)| it.health != Health::Healthy) {
        let trouble = if it.health == Health::TimingOut { "timing out" } else { "failing" };
        let help = run(format!("events list --destination {name}"));
        findings.push(Finding::error("work", format!("destination {name:?} is {trouble}"), help));
    }
    if findings.is_empty() {
        findings.push(Finding::ok("work", "nothing is dead, held or paused"));
    }
    Ok(findings)
}
