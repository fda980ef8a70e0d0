use anyhow::Result;
use pokea_verify::Scheme;
use serde_json::json;

use super::Common;
use crate::{
    error::unknown,
    output::{self, table::Table, text::Line, words},
    target::TargetArgs,
};

/// List the senders' schemes, or say where one's key is found
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  pokea schemes\n  pokea schemes stripe")]
pub struct Args {
    /// A built-in scheme, or one in pokea.toml
    name: Option<String>,
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<()> {
        let schemes = match &self.name {
            Some(name) => vec![(name.clone(), find(name, &common.target).await?)],
            None => all(&common.target).await?,
        };
        let mut table = Table::new(["SCHEME", "SENDER", "SIGNS"]);
        for (name, scheme) in &schemes {
            let about = scheme.about();
            if common.json {
                output::json(&json!({
                    "name": name,
                    "sender": about.map(|it| &it.sender),
                    "secret": about.map(|it| &it.secret),
                    "signs_body": scheme.signs_body(),
                    "signs_url": scheme.signs_url(),
                    "window_seconds": scheme.window().map(|it| it.behind.as_secs()),
                    "can_send": scheme.can_sign(),
                }))?;
            } else {
                let sender = Line(about.map_or("-", |it| &it.sender)).to_string();
                table.row([name.clone(), sender, signs(scheme)]);
            }
        }
        table.print();
        if let (Some(about), Some(_), false) = (schemes[0].1.about(), &self.name, common.json) {
            say!("\nKey: {}", Line(&about.secret));
            about.notes.iter().chain(&about.policy).for_each(|note| say!("{}", Line(note)));
        }
        Ok(())
    }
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

/// The built-in schemes, and the project's own if there is a project.
async fn all(target: &TargetArgs) -> Result<Vec<(String, Scheme)>> {
    let mut schemes: Vec<_> = Scheme::builtins().map(|(name, it)| (name.to_owned(), it)).collect();
    if target.stack.is_some() || target.config.is_some() || target.config_path().exists() {
        schemes.extend(target.config().await?.schemes);
    }
    Ok(schemes)
}

pub async fn find(name: &str, target: &TargetArgs) -> Result<Scheme> {
    if let Some(scheme) = Scheme::builtin(name) {
        return Ok(scheme);
    }
    let schemes = all(target).await?;
    let found = schemes.iter().find(|(known, _)| known == name).map(|(_, it)| it.clone());
    found.ok_or_else(|| unknown("scheme", name, schemes.iter().map(|(name, _)| name.as_str())))
}
