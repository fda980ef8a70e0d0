//! One module for each command.

mod console;
mod pause;
mod records;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use pokea_delivery::Handlers;

use crate::{output, target::TargetArgs};

/// A webhook inbox that runs in your own AWS account
#[derive(Parser)]
#[command(name = "pokea", version, max_term_width = 100)]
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
    Pause(pause::Pause),
    Resume(pause::Resume),
    Console(console::Args),
    Records(records::Args),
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
    pub async fn run(self, _handlers: Handlers) -> Result<ExitCode> {
        let common = &self.common;
        match self.command {
            Command::Pause(args) => args.run(common).await?,
            Command::Resume(args) => args.run(common).await?,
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
