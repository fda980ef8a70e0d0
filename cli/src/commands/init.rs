//! `pokea init`.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use anyhow::{Context, Result, bail};
use dialoguer::Input;
use serde_json::json;
use url::Url;

use super::Common;
use crate::{
    error::problem,
    http::is_loopback,
    input, output,
    project::{
        CONFIG, parse_pair,
        scaffold::{DEMO_URL, Plan},
        source::{self, Source},
        starter::Tool,
    },
};

const EXAMPLE_SOURCES: [(&str, &str); 2] = [("kyc", "myaza"), ("returns", "alkax")];
/// The template makes longer names from the stack's name, and those must fit AWS's limits.
const LONGEST_STACK_NAME: usize = 64;

/// Write a new project in this folder
///
/// On a terminal, without --source, it asks. It overwrites nothing. --stack names the production
/// stack, which is otherwise `pokea`; the sandbox's has `-sandbox` added.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pokea init
  pokea init --source payments=stripe --forward-to https://app.example.com/hooks
  pokea init --with terraform")]
pub struct Args {
    /// An endpoint, and its sender from `pokea schemes` [default: kyc=myaza, returns=alkax]
    #[arg(long = "source", value_name = "NAME=SCHEME", value_parser = parse_pair)]
    sources: Vec<(String, String)>,
    /// What a source's scheme needs in production, such as mail.topic_arn=ARN
    #[arg(long = "setting", value_name = "SOURCE.NAME=VALUE", value_parser = parse_pair)]
    settings: Vec<(String, String)>,
    /// Your application's URL [default: a demo that `pokea dev` serves]
    #[arg(long, value_name = "URL")]
    forward_to: Option<String>,
    /// Its URL for sandbox events [default: the demo, or --forward-to if that is on loopback]
    #[arg(long, value_name = "URL")]
    sandbox_forward_to: Option<String>,
    /// Whose signature your application verifies. With `sender`, it needs no change
    #[arg(long, value_name = "FORM", value_parser = ["standard-webhooks", "sender"])]
    sign_as: Option<String>,
    /// Who is told of alarms
    #[arg(long, value_name = "ADDRESS")]
    alarm_email: Option<String>,
    /// Deploy with this tool instead of `pokea deploy`
    #[arg(long = "with", value_name = "TOOL")]
    tool: Option<Tool>,
}

impl Args {
    pub fn run(mut self, common: &Common) -> Result<()> {
        // Check before asking, so that nobody answers the questions in a folder that has a project.
        check_absent(CONFIG)?;
        let asks = self.sources.is_empty() && input::can_ask() && !common.yes;
        if asks {
            self.sources = source::ask_for_senders()?;
        }
        let mut sources = self.sources()?;
        if asks {
            sources.iter_mut().try_for_each(Source::ask_for_settings)?;
            self.ask()?;
        }
        let plan = self.plan(sources, common.target.stack.as_deref().unwrap_or("pokea"))?;
        let files = plan.files()?;
        let names: Vec<_> = files.iter().map(|(name, _)| *name).collect();
        names.iter().try_for_each(|name| check_absent(name))?;
        for (name, text) in &files {
            create(Path::new(name), text).with_context(|| format!("cannot write {name}"))?;
        }

        if common.json {
            return output::json(&json!({ "files": names }));
        }
        say!("Wrote {}. Next:\n", names.join(", "));
        let step = |command: &str, effect: &str| say!("  {command:29}{effect}");
        step("pokea dev", "run it on this machine");
        match plan.tool {
            Some(tool) => {
                tool.steps().into_iter().for_each(|(command, effect)| step(command, effect))
            }
            None => {
                step(
                    "pokea deploy --env sandbox",
                    &format!("deploy the stack {}-sandbox", plan.stack),
                );
                step("pokea deploy", &format!("deploy production, the stack {}", plan.stack));
            }
        }
        Ok(())
    }

    fn ask(&mut self) -> Result<()> {
        for (answer, question) in [
            (&mut self.forward_to, "Your application's URL (empty for a demo)"),
            (&mut self.sandbox_forward_to, "Its URL for sandbox events (empty for a demo)"),
            (&mut self.alarm_email, "An e-mail address for alarms (empty for none)"),
        ] {
            if answer.is_none() {
                let text: String =
                    Input::new().with_prompt(question).allow_empty(true).interact_text()?;
                *answer = Some(text.trim().to_owned()).filter(|text| !text.is_empty());
            }
        }
        Ok(())
    }

    fn sources(&mut self) -> Result<Vec<Source>> {
        if self.sources.is_empty() {
            self.sources = EXAMPLE_SOURCES.map(|(name, it)| (name.into(), it.into())).into();
        }
        let mut names = BTreeSet::new();
        if let Some((name, _)) = self.sources.iter().find(|(name, _)| !names.insert(name)) {
            bail!(problem(format!("two sources are named {name:?}"), "give each its own name"));
        }
        let sources = self.sources.iter().map(|(name, scheme)| Source::new(name, scheme));
        let mut sources = sources.collect::<Result<Vec<_>>>()?;
        for (key, value) in &self.settings {
            let (name, setting) = key.split_once('.').unwrap_or_default();
            let Some(source) = sources.iter_mut().find(|source| source.name == name) else {
                let help = "write --setting SOURCE.NAME=VALUE, with a name from --source";
                bail!(problem(format!("the setting {key:?} names no source"), help));
            };
            source.set(setting.trim_start_matches("settings."), value)?;
        }
        Ok(sources)
    }

    fn plan(self, sources: Vec<Source>, stack: &str) -> Result<Plan> {
        if !is_stack_name(stack) {
            let help =
                format!("use up to {LONGEST_STACK_NAME} letters, digits and -, a letter first");
            bail!(problem(format!("a stack cannot be named {stack:?}"), help));
        }
        if self.alarm_email.as_deref().is_some_and(|email| !is_email(email)) {
            bail!(problem("that is not one e-mail address", "write it like you@example.com"));
        }
        if self.sign_as.as_deref() == Some("sender") && sources.len() > 1 {
            bail!(problem(
                "each sender has its own secret, so `--sign-as sender` takes one source",
                "start with one --source, then add each further source with its own destination",
            ));
        }
        // A sandbox's events must never reach the production application by default.
        let is_local = |url: &String| Url::parse(url).is_ok_and(|url| is_loopback(&url));
        let sandbox_url = self.sandbox_forward_to.or(self.forward_to.clone().filter(is_local));
        Ok(Plan {
            sources,
            production_url: self.forward_to.unwrap_or_else(|| DEMO_URL.into()),
            sandbox_url: sandbox_url.unwrap_or_else(|| DEMO_URL.into()),
            sign_as: self.sign_as,
            stack: stack.to_owned(),
            alarm_email: self.alarm_email,
            tool: self.tool,
        })
    }
}

fn check_absent(file: &str) -> Result<()> {
    if fs::symlink_metadata(file).is_ok() {
        let help = "edit the project that is here, or start one in an empty folder";
        bail!(problem(format!("there is a {file} here already, so nothing was written"), help));
    }
    Ok(())
}

fn create(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::create_new(path)?.write_all(text.as_bytes())
}

fn is_stack_name(name: &str) -> bool {
    name.len() <= LONGEST_STACK_NAME
        && name.starts_with(|char: char| char.is_ascii_alphabetic())
        && name.chars().all(|char| char.is_ascii_alphanumeric() || char == '-')
}

fn is_email(text: &str) -> bool {
    let is_odd = |char: char| char.is_whitespace() || "@\"\\,{".contains(char);
    let is_part = |part: &str| !part.is_empty() && !part.contains(is_odd);
    text.split_once('@').is_some_and(|(user, host)| is_part(user) && is_part(host))
}
