//! The inbox that a command works on: a data folder, or a deployed stack.

mod account;
mod endpoint_file;
mod stack;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail};
use clap::builder::NonEmptyStringValueParser;
use pokea_inbox::{Config, Ledger, config::Source, ports::Vault};
use pokea_local::Local;
use pokea_operator::Operator;
use url::Url;

pub use self::{account::Account, endpoint_file::EndpointFile, stack::Stack};
use crate::{
    config_file,
    error::{problem, unknown, warn},
    input,
    output::text::shell_word,
};

/// Where a running `pokea dev` leaves its URL, in the data folder.
const ENDPOINT_FILE: &str = "inbox.url";
/// Names the environment that a data folder is for.
const ENVIRONMENT_FILE: &str = "inbox.environment";

/// Which inbox.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Which inbox")]
pub struct TargetArgs {
    /// The local data folder [default: .pokea]
    #[arg(long, global = true, value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// The local configuration [default: pokea.toml]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// A deployed stack, with its deployed configuration
    #[arg(long, global = true, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub stack: Option<String>,
    /// The AWS profile for --stack
    #[arg(long, global = true, value_name = "NAME")]
    pub profile: Option<String>,
    /// The AWS Region for --stack
    #[arg(long, global = true, value_name = "NAME")]
    pub region: Option<String>,
}

impl TargetArgs {
    pub fn data(&self) -> &Path {
        self.data.as_deref().unwrap_or(Path::new(".pokea"))
    }

    pub fn config_path(&self) -> &Path {
        self.config.as_deref().unwrap_or(Path::new("pokea.toml"))
    }

    pub fn endpoint_file(&self) -> PathBuf {
        self.data().join(ENDPOINT_FILE)
    }

    /// The configuration alone, which needs no data folder.
    pub async fn config(&self) -> Result<Config> {
        match self.deployed().await? {
            Some(stack) => stack.config().await,
            None => config_file::read(self.config_path()),
        }
    }

    /// Opens an inbox that exists. A mistyped folder is an error, so that it cannot look like an
    /// empty inbox.
    pub async fn open(&self) -> Result<Target> {
        if self.stack.is_none() && !self.data().exists() {
            self.config().await?;
            bail!(problem(
                format!("there is no data folder {}", self.data().display()),
                "`pokea dev` makes one; name another with --data DIR, or a stack with --stack NAME",
            ));
        }
        self.open_or_create().await
    }

    /// The inbox, with a new data folder if there is none.
    pub async fn open_or_create(&self) -> Result<Target> {
        let (config, ports, source_keys, destination_keys, place);
        if let Some(stack) = self.deployed().await? {
            (config, ports) = (stack.config().await?, stack.ports()?);
            source_keys = stack.vault("SourceSecret")?;
            destination_keys = stack.vault("DestinationSecret")?;
            place = Location::Stack(Box::new(stack));
        } else {
            config = config_file::read(self.config_path())?;
            let local = Local::open(self.data())?;
            self.claim_data(&config.environment)?;
            ports = local.ports(Arc::new(()));
            (source_keys, destination_keys) = (local.source_keys(), local.destination_keys());
            place = Location::Local(local);
        }
        let operator = Operator::new(Ledger::new(ports, Arc::new(config)));
        Ok(Target { operator, source_keys, destination_keys, place, args: self.clone() })
    }

    /// `pokea ARGUMENTS` for this same inbox, to suggest to a person.
    pub fn command(&self, arguments: &str) -> String {
        let path = |path: &Option<PathBuf>| path.as_ref().map(|it| it.display().to_string());
        let options = [
            ("data", path(&self.data)),
            ("config", path(&self.config)),
            ("stack", self.stack.clone()),
            ("profile", self.profile.clone()),
            ("region", self.region.clone()),
        ];
        let given = options.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let options: String =
            given.map(|(name, value)| format!(" --{name} {}", shell_word(&value))).collect();
        format!("pokea {arguments}{options}")
    }

    /// Ties the data folder to one environment, as a stack is tied. In a shared folder, the
    /// sandbox's unfinished events would be delivered to production's destinations.
    fn claim_data(&self, wanted: &str) -> Result<()> {
        let (folder, file) = (self.data().display(), self.data().join(ENVIRONMENT_FILE));
        match fs::read_to_string(&file).unwrap_or_default().trim() {
            "" => fs::write(&file, wanted).with_context(|| format!("cannot write to {folder}")),
            found if found == wanted => Ok(()),
            found => Err(problem(
                format!("the data folder {folder} is for environment {found:?}, not {wanted:?}"),
                format!("give {wanted:?} a folder of its own, with --data .pokea/{wanted}"),
            )),
        }
    }

    async fn deployed(&self) -> Result<Option<Stack>> {
        match &self.stack {
            Some(_) if self.data.is_some() || self.config.is_some() => Err(problem(
                "a stack has its own data and configuration",
                "leave out either --stack, or --data and --config",
            )),
            Some(name) => Ok(Some(Stack::find(name, self).await?)),
            None if self.profile.is_some() || self.region.is_some() => {
                Err(problem("--profile and --region are for a stack", "add --stack NAME"))
            }
            None => Ok(None),
        }
    }
}

/// An open inbox.
pub struct Target {
    pub operator: Operator,
    pub source_keys: Arc<dyn Vault>,
    pub destination_keys: Arc<dyn Vault>,
    pub place: Location,
    pub args: TargetArgs,
}

/// Where an inbox is.
pub enum Location {
    Local(Local),
    Stack(Box<Stack>),
}

impl Target {
    pub fn ledger(&self) -> &Ledger {
        self.operator.ledger()
    }

    pub fn config(&self) -> &Config {
        &self.ledger().config
    }

    pub fn source(&self, name: &str) -> Result<&Source> {
        source(self.config(), name)
    }

    pub fn require_destination(&self, name: &str) -> Result<()> {
        let known = &self.config().destinations;
        match known.contains_key(name) {
            true => Ok(()),
            false => Err(unknown("destination", name, known.keys().map(String::as_str))),
        }
    }

    /// Records the caller's ARN with each later action on a stack's events. Work on an incident
    /// must not depend on STS, so a failure is only a warning.
    pub async fn identify_caller(&mut self) {
        let Location::Stack(stack) = &self.place else { return };
        match aws_sdk_sts::Client::new(&stack.sdk).get_caller_identity().send().await {
            Ok(caller) => self.operator = self.operator.clone().acting_as(caller.arn),
            Err(error) => warn(
                format!("cannot tell who you are: {}", pokea_aws::unavailable("STS", &error)),
                "the events' timelines will not name you",
            ),
        }
    }

    /// For a data folder, completes at Ctrl-Z, which then no longer suspends the process. A process
    /// that was suspended during a write would keep the database locked, and senders would get 503.
    pub async fn suspended(&self) {
        match self.place {
            Location::Local(_) => pokea_local::suspended().await,
            Location::Stack(_) => std::future::pending().await,
        }
    }

    /// Prints a stack's account and Region, because several accounts can have a stack of the same
    /// name.
    pub fn tell_whereabouts(&self) {
        if let Location::Stack(stack) = &self.place {
            tell!("This is {}.", stack.whereabouts());
        }
    }

    /// Goes on with a change to this inbox only if a person agrees, now or by `--yes`.
    pub fn confirm(&self, question: &str, yes: bool) -> Result<()> {
        self.tell_whereabouts();
        input::confirm(question, yes)
    }

    /// Whether this is a data folder on which no `pokea dev` runs.
    pub fn is_stopped(&self) -> bool {
        matches!(self.place, Location::Local(_)) && self.url("/").is_none()
    }

    /// The URL of a path such as `/webhooks/kyc`. A data folder has one only under `pokea dev`.
    pub fn url(&self, path: &str) -> Option<Url> {
        let endpoint = match &self.place {
            Location::Stack(stack) => stack.output("Endpoint").ok()?.to_owned(),
            Location::Local(_) => EndpointFile::read(&self.args.endpoint_file())?,
        };
        Url::parse(&format!("{}{path}", endpoint.trim().trim_end_matches('/'))).ok()
    }
}

pub fn source<'a>(config: &'a Config, name: &str) -> Result<&'a Source> {
    let sources = &config.sources;
    sources.get(name).ok_or_else(|| unknown("source", name, sources.keys().map(String::as_str)))
}
