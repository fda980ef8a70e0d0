//! One module for each command.

mod callback;
mod catch_up;
mod check;
mod choice;
mod console;
mod deploy;
mod dev;
pub mod doctor;
mod events;
mod init;
mod order;
mod package;
mod pause;
mod records;
mod recover;
mod routes;
mod schemes;
mod secret;
mod send;
mod status;
mod verify;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use pokea_delivery::Handlers;

use crate::{output, project, target::TargetArgs};

const FIRST_STEPS: &str = "First steps:
  pokea init           start a project in this folder
  pokea dev            run the inbox on this machine
  pokea send kyc       in another terminal, send it a signed event
  pokea events list    see what became of it

Exit codes: 0 for success, 1 for a no (refused, failed, nothing matched), 2 for an error.";

/// A webhook inbox that runs in your own AWS account
#[derive(Parser)]
#[command(name = "pokea", version, max_term_width = 100, after_help = FIRST_STEPS)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

/// The options that every command takes.
#[derive(clap::Args)]
#[command(next_display_order = 100)]
pub struct Common {
    /// Print JSON Lines
    #[arg(long, global = true)]
    pub json: bool,
    /// Go ahead without asking
    #[arg(long, short, global = true)]
    pub yes: bool,
    #[command(flatten)]
    pub target: TargetArgs,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Args),
    Dev(dev::Args),
    Deploy(deploy::Args),
    Package(package::Args),
    Send(send::Args),
    Secret(secret::Args),
    Events(events::Args),
    Routes(routes::Args),
    Listen(events::Listen),
    Status(status::Args),
    Pause(pause::Pause),
    Resume(pause::Resume),
    CatchUp(catch_up::Args),
    Recover(recover::Args),
    Order(order::Args),
    Console(console::Args),
    Doctor(doctor::Args),
    Callback(callback::Args),
    Records(records::Args),
    Verify(verify::Args),
    Check(check::Args),
    Schemes(schemes::Args),
    /// Print this version's SAM template, to update a project with
    #[command(after_help = "Example:\n  pokea template > template.yaml")]
    Template,
    /// Print the JSON Schema of pokea.toml, for editors
    Schema,
    /// Print a shell's completions
    #[command(after_help = "Examples:
  source <(pokea completions bash)
  pokea completions zsh > ~/.zfunc/_pokea")]
    Completions {
        /// Which shell
        shell: clap_complete::Shell,
    },
}

impl Cli {
    pub async fn run(mut self, handlers: Handlers) -> Result<ExitCode> {
        // For these two, `--stack` names the stack to make.
        if !matches!(self.command, Command::Init(_) | Command::Deploy(_)) {
            project::samconfig::locate_stack(&mut self.common.target)?;
        }
        let common = &self.common;
        match self.command {
            Command::Init(args) => args.run(common)?,
            Command::Deploy(args) => args.run(common, &handlers).await?,
            Command::Package(args) => args.run(common, &handlers)?,
            Command::Template => output::write(project::template::TEXT.as_bytes()),
            Command::Dev(args) => args.run(common, handlers).await?,
            Command::Send(args) => return args.run(common).await,
            Command::Secret(args) => args.run(common).await?,
            Command::Events(args) => return args.run(common).await,
            Command::Routes(args) => return args.run(common).await,
            Command::Listen(args) => args.run(common).await?,
            Command::Status(args) => args.run(common).await?,
            Command::Doctor(args) => return args.run(common, &handlers).await,
            Command::Callback(args) => args.run(common).await?,
            Command::Verify(args) => return args.run(common).await,
            Command::Check(args) => return args.run(common).await,
            Command::Schemes(args) => args.run(common).await?,
            Command::Pause(args) => args.run(common).await?,
            Command::Resume(args) => args.run(common).await?,
            Command::CatchUp(args) => return args.run(common).await,
            Command::Recover(args) => return args.run(common).await,
            Command::Order(args) => return args.run(common).await,
            Command::Console(args) => args.run(common).await?,
            Command::Records(args) => return args.run(common).await,
            Command::Schema if common.json => output::json(&pokea_inbox::config::json_schema())?,
            Command::Schema => say!("{:#}", pokea_inbox::config::json_schema()),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "pokea", &mut script);
                output::write(&script);
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The exit code of a command that did its work, and whose answer is yes or no.
fn verdict(is_yes: bool) -> ExitCode {
    if is_yes { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
