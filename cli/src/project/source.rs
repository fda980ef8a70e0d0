//! The sources of a new project: which senders, and the settings that each needs.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use dialoguer::{Input, Select};
use pokea_verify::{Scheme, SettingValue};
use toml::Value;

use super::placeholders::NO_ENDPOINT_ID;
use crate::{error::problem, senders};

/// The setting that tells a sender's sandbox from its production.
const ENVIRONMENT: &str = "environment";

type Settings = BTreeMap<String, SettingValue>;

pub struct Source {
    pub name: String,
    scheme_name: String,
    scheme: Scheme,
    /// The settings for production. The sandbox gets none, so that it refuses production's events.
    settings: Settings,
}

impl Source {
    pub fn new(name: &str, scheme_name: &str) -> Result<Self> {
        let scheme = senders::builtin(scheme_name)?;
        // This only keeps the name safe in TOML. The configuration's own rules are checked later.
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        if name.is_empty() || !name.bytes().all(is_plain) {
            bail!(problem(format!("a source cannot be named {name:?}"), "use a-z, 0-9, - and _"));
        }
        Ok(Self { name: name.into(), scheme_name: scheme_name.into(), scheme, settings: [].into() })
    }

    /// Gives a setting a value. A setting that is a list gains a further value.
    pub fn set(&mut self, setting: &str, value: &str) -> Result<()> {
        let mut settings = self.settings.clone();
        settings
            .entry(setting.into())
            .or_insert(SettingValue(Vec::new()))
            .0
            .push(value.trim().into());
        self.scheme.with_some_values(&settings)?;
        self.settings = settings;
        Ok(())
    }

    /// Asks for each required setting. An answer may be empty, because some senders give a value
    /// out only once they have the URL.
    pub fn ask_for_settings(&mut self) -> Result<()> {
        for (name, setting) in self.scheme.with_some_values(&self.settings)?.missing_settings() {
            tell!("{} needs `{name}`, such as {}. {}", self.name, setting.example(), setting.help);
            Input::<String>::new()
                .with_prompt(format!("Its {name} in production (empty to fill in later)"))
                .allow_empty(true)
                .validate_with(|text: &String| match text.trim() {
                    "" => Ok(()),
                    value => self.set(name, value).map_err(|error| error.to_string()),
                })
                .interact_text()?;
        }
        Ok(())
    }

    /// The source's TOML table, for the configuration of this environment.
    pub fn table(&self, environment: &str) -> Result<String> {
        let Self { name, scheme_name, scheme, .. } = self;
        let mut text = format!("\n[sources.{name}]\nscheme = \"{scheme_name}\"\n");
        if scheme.signs_url() {
            text += "# This sender signs the URL. Put in the one that `pokea deploy` prints.\n";
            text += &format!("url = \"http://127.0.0.1:8787/webhooks/{name}\"\n");
        }
        if scheme.signs_endpoint_id() {
            text += "# This sender signs the id that it gives the endpoint.\n";
            text += &format!("endpoint_id = \"{NO_ENDPOINT_ID}\"\n");
        }
        let settings = self.settings_in(environment);
        for (name, SettingValue(values)) in &settings {
            let value = match &values[..] {
                [one] => Value::from(one.as_str()),
                several => Value::from(several.to_vec()),
            };
            text += &format!("settings.{name} = {value}\n");
        }
        for (name, setting) in scheme.with_some_values(&settings)?.missing_settings() {
            text += &format!("# Replace this example. {}\n", setting.help);
            text += &format!("settings.{name} = {}\n", Value::from(setting.example()));
        }
        Ok(text)
    }

    fn settings_in(&self, environment: &str) -> Settings {
        if environment == "production" {
            return self.settings.clone();
        }
        let own = Settings::from([(ENVIRONMENT.into(), environment.into())]);
        if self.scheme.with_some_values(&own).is_ok() { own } else { Settings::new() }
    }
}

/// Asks who sends webhooks, and names each source after its scheme.
pub fn ask_for_senders() -> Result<Vec<(String, String)>> {
    let is_known = |words: &str| match senders::search(words).is_empty() {
        true => {
            Err(format!("there is no scheme for {words:?}; {}", senders::suggestion(words, [])))
        }
        false => Ok(()),
    };
    let answer: String = Input::new()
        .with_prompt("Who sends you webhooks? (such as: stripe, whatsapp, myaza)")
        .validate_with(|text: &String| phrases(text).into_iter().try_for_each(is_known))
        .interact_text()?;

    let mut sources = Vec::new();
    for words in phrases(&answer) {
        let found = senders::search(words);
        let label = |(name, scheme): &(&str, Scheme)| {
            format!("{name}: {}", scheme.about().map_or("", |about| &about.sender))
        };
        let labels: Vec<_> = found.iter().map(label).collect();
        // Any match but a scheme's own name needs confirming.
        let chosen = match &found[..] {
            [(name, _)] if name.eq_ignore_ascii_case(words) => 0,
            _ => {
                let question = Select::new().with_prompt(format!("Which is {words:?}?"));
                question.items(&labels).default(0).interact()?
            }
        };
        let source = (found[chosen].0.to_owned(), found[chosen].0.to_owned());
        if !sources.contains(&source) {
            sources.push(source);
        }
    }
    Ok(sources)
}

/// Commas separate senders. So do spaces, unless the words together name a sender.
fn phrases(text: &str) -> Vec<&str> {
    let parts = text.split(',').map(str::trim);
    let split = parts.flat_map(|part| match senders::search(part).is_empty() {
        true => part.split_whitespace().collect(),
        false => vec![part],
    });
    split.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spaces_separate_senders_but_not_the_words_of_one() {
        let typed = "stripe github, Microsoft Teams,,help scout";
        assert_eq!(phrases(typed), ["stripe", "github", "Microsoft Teams", "help scout"]);
    }
}
