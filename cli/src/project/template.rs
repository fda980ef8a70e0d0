//! The template, of which a project can have its own copy.

use std::path::Path;

use anyhow::{Result, bail};
use serde_json::{Value, json};
use serde_norway::Value as Yaml;

use super::VERSION;
use crate::{error::problem, input};

pub const FILE: &str = "template.yaml";

/// Pokea's own template. The path is a link, which `cargo package` replaces with the file.
pub const TEXT: &str = include_str!("../../template.yaml");

const _: () = assert!(TEXT.len() > 100, "check Pokea out with git's core.symlinks turned on");

/// A template of this version. The user may have added to it.
pub struct Template {
    pub text: String,
    /// The template in CloudFormation's JSON form.
    pub json: Value,
}

impl Template {
    pub fn read(path: &Path) -> Result<Self> {
        let help = format!("go to your project's folder, or run `pokea template > {FILE}`");
        Self::parse(input::text_file(path, &help)?)
    }

    pub fn parse(text: String) -> Result<Self> {
        let json = serde_norway::from_str(&text)
            .and_then(long_form)
            .map_err(|error| problem(format!("{FILE}: {error}"), "correct that line"))?;
        match json["Outputs"]["Version"]["Value"].as_str() {
            Some(VERSION) => Ok(Self { text, json }),
            Some(other) => bail!(problem(
                format!("{FILE} is for Pokea {other}, and this is {VERSION}"),
                format!(
                    "run `pokea template > {FILE}`, then redo any changes of your own; \
                     or use Pokea {other}"
                ),
            )),
            None => bail!(problem(
                format!("{FILE} is not Pokea's, since it has no output `Version`"),
                "go to your project's folder; `pokea template` prints Pokea's template",
            )),
        }
    }

    pub fn parameter_names(&self) -> impl Iterator<Item = &str> {
        self.json["Parameters"].as_object().into_iter().flatten().map(|(name, _)| name.as_str())
    }

    pub fn default_of(&self, parameter: &str) -> String {
        text_of(&self.json["Parameters"][parameter]["Default"])
    }

    pub fn allowed_values_of(&self, parameter: &str) -> impl Iterator<Item = String> {
        self.json["Parameters"][parameter]["AllowedValues"]
            .as_array()
            .into_iter()
            .flatten()
            .map(text_of)
    }
}

/// CloudFormation takes `5` and `"5"` alike.
fn text_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Spells out the short forms of functions, such as `!Ref Table`, which JSON lacks.
fn long_form(yaml: Yaml) -> Result<Value, serde_norway::Error> {
    Ok(match yaml {
        Yaml::Tagged(tagged) => {
            let tag = tagged.tag.to_string();
            match (tag.trim_start_matches('!'), long_form(tagged.value)?) {
                (name @ ("Ref" | "Condition"), value) => json!({ name: value }),
                ("GetAtt", Value::String(path)) => {
                    json!({ "Fn::GetAtt": path.splitn(2, '.').collect::<Vec<_>>() })
                }
                (name, value) => json!({ format!("Fn::{name}"): value }),
            }
        }
        Yaml::Sequence(items) => items.into_iter().map(long_form).collect::<Result<_, _>>()?,
        Yaml::Mapping(members) => {
            let member = |(name, value)| Ok((text_of(&long_form(name)?), long_form(value)?));
            Value::Object(
                members.into_iter().map(member).collect::<Result<_, serde_norway::Error>>()?,
            )
        }
        scalar => serde_norway::from_value(scalar)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_template_has_the_version_of_the_command_whatever_its_line_ends() {
        for end in ["\n", "\r\n", "\r"] {
            let template = Template::parse(TEXT.replace('\n', end)).expect("this version's");
            assert_eq!(template.json["Outputs"]["Table"]["Value"], json!({ "Ref": "Table" }));
        }
    }
}
