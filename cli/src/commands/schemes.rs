use anyhow::Result;
use pokea_verify::{About, Scheme};
use serde_json::{Value, json};

use super::Common;
use crate::{
    output::{self, table::Table, text::Line, words},
    senders,
    target::TargetArgs,
};

/// List or search the senders' schemes, or say what one needs
///
/// EVIDENCE is what a scheme was checked against: the sender's own SDK, its own docs or code, or
/// only the word of third parties.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pokea schemes
  pokea schemes stripe
  pokea schemes microsoft")]
pub struct Args {
    /// A scheme's name, built in or in pokea.toml, or words of a sender's name
    #[arg(value_name = "NAME")]
    words: Vec<String>,
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<()> {
        let words = self.words.join(" ");
        let mut schemes = all_for(&words, &common.target).await?;
        let mut related = Vec::new();
        if !self.words.is_empty() {
            let (found, others): (Vec<_>, Vec<_>) =
                schemes.into_iter().partition(|(name, it)| senders::matches(&words, name, it));
            if found.is_empty() {
                return Err(senders::unknown(&words, others.iter().map(|(name, _)| name.as_str())));
            }
            let is_named = found.iter().any(|(name, _)| *name == words);
            (schemes, related) =
                found.into_iter().partition(|(name, _)| !is_named || *name == words);
        }

        if common.json {
            return schemes.iter().try_for_each(|(name, it)| output::json(&as_json(name, it)));
        }
        let mut table = Table::new(["SCHEME", "SENDER", "EVIDENCE", "SIGNS"]);
        for (name, scheme) in &schemes {
            let sender = Line(scheme.about().map_or("-", |it| &it.sender)).to_string();
            let evidence = scheme.about().and_then(About::evidence);
            let evidence = evidence.map_or("-", |(kind, _)| kind.name());
            table.row([name.clone(), sender, evidence.into(), signs(scheme)]);
        }
        table.print();
        if let [(_, scheme)] = &schemes[..] {
            print_details(scheme);
        }
        if !related.is_empty() {
            let names: Vec<_> = related.into_iter().map(|(name, _)| name).collect();
            say!("See also: {}", names.join(", "));
        }
        Ok(())
    }
}

fn as_json(name: &str, scheme: &Scheme) -> Value {
    let about = scheme.about();
    let (evidence, checked_against) = about.and_then(About::evidence).unzip();
    let settings = scheme.settings().map(|(name, it)| {
        json!({ "name": name, "required": it.is_required(), "example": it.example(), "help": it.help })
    });
    json!({
        "name": name,
        "sender": about.map(|it| &it.sender),
        "secret": about.map(|it| &it.secret),
        "evidence": evidence,
        "checked_against": checked_against,
        "settings": settings.collect::<Value>(),
        "signs_body": scheme.signs_body(),
        "signs_url": scheme.signs_url(),
        "window_seconds": scheme.window().map(|it| it.behind.as_secs()),
        "can_send": scheme.can_sign() || scheme.local().is_some(),
    })
}

fn print_details(scheme: &Scheme) {
    let Some(about) = scheme.about() else { return };
    say!("\nKey: {}", Line(&about.secret));
    for (name, setting) in scheme.settings() {
        let need = if setting.is_required() { "Needs" } else { "May have" };
        let (name, example) = (Line(name), setting.example());
        say!("{need}: settings.{name} = {example:?}. {}", Line(&setting.help));
    }
    if let Some((_, source)) = about.evidence() {
        say!("Checked against: {}.", Line(source));
    }
    about.notes.iter().chain(&about.policy).for_each(|note| say!("{}", Line(note)));
}

fn signs(scheme: &Scheme) -> String {
    let parts = [
        scheme.signs_body().then(|| "body".to_owned()),
        scheme.window().map(|window| format!("time (good for {})", words::span(window.behind))),
        scheme.signs_url().then(|| "URL".to_owned()),
    ];
    let signs = parts.into_iter().flatten().collect::<Vec<_>>().join(", ");
    match signs.as_str() {
        _ if scheme.signs_body() => signs,
        "" => "not the whole body".into(),
        _ => signs + ", but not the whole body",
    }
}

fn builtins() -> Vec<(String, Scheme)> {
    Scheme::builtins().map(|(name, it)| (name.to_owned(), it)).collect()
}

/// The built-in schemes, and the project's own schemes if there is a project. A project's scheme
/// replaces a built-in scheme of the same name.
async fn all(target: &TargetArgs) -> Result<Vec<(String, Scheme)>> {
    let mut schemes = builtins();
    if target.stack.is_some() || target.config.is_some() || target.config_path().exists() {
        let own = target.config().await?.schemes;
        schemes.retain(|(name, _)| !own.contains_key(name));
        schemes.extend(own);
    }
    Ok(schemes)
}

/// The schemes to search for `name`. A built-in scheme is found even if the project's configuration
/// is invalid.
async fn all_for(name: &str, target: &TargetArgs) -> Result<Vec<(String, Scheme)>> {
    all(target).await.or_else(|error| Scheme::builtin(name).map(|_| builtins()).ok_or(error))
}

pub async fn find(name: &str, target: &TargetArgs) -> Result<Scheme> {
    let schemes = all_for(name, target).await?;
    let found = schemes.iter().find(|(known, _)| known == name).map(|(_, it)| it.clone());
    found.ok_or_else(|| senders::unknown(name, schemes.iter().map(|(name, _)| name.as_str())))
}
