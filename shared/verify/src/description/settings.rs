//! `settings.NAME`: what a scheme asks of each source, such as the account that events must be for.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Deserializer, de};

use crate::{Invalid, pattern::Pattern};

/// A value that each source gives as `settings.NAME`, and that the scheme reads as `{settings.NAME}`.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct SettingDescription {
    /// What the value is, and where a user finds it.
    pub help: String,
    /// A value of the right form.
    pub example: Option<String>,
    /// The value if the source gives none.
    pub default: Option<String>,
    /// Whether a source may do without it. An `[[expect]]` that uses it is then skipped.
    pub optional: bool,
    /// It is required only if these other settings have these values.
    pub when: BTreeMap<String, String>,
    /// Whether a source may give several values, any of which meets an `[[expect]]`.
    pub list: bool,
    /// A regular expression that the whole value must match. Its first group, if any, is what is used.
    pub pattern: Option<String>,
    /// The allowed values, in any case, each with the text that it stands for.
    pub choices: BTreeMap<String, String>,
    /// Another setting from whose value this one is taken. A source cannot give it.
    pub from: Option<String>,
}

impl SettingDescription {
    /// Whether the setting is required. This ignores `when`, which may excuse a source.
    pub fn is_required(&self) -> bool {
        !self.optional && self.default.is_none() && self.from.is_none()
    }

    /// An example value, for help texts and samples.
    pub fn example(&self) -> &str {
        let choice = self.choices.keys().next();
        self.example.as_ref().or(self.default.as_ref()).or(choice).map_or("...", String::as_str)
    }

    pub(crate) fn resolve(&self, name: &str, written: &str) -> Result<String, Invalid> {
        let shown = self.from.as_deref().unwrap_or(name);
        let written = written.trim();
        let pattern = self.pattern.as_deref().map(|text| Pattern::new("settings", text));
        let value = match pattern.transpose()? {
            _ if written.is_empty() || written.contains(char::is_control) => None,
            Some(pattern) => pattern.extract(written),
            None => Some(written),
        };
        let value = value.ok_or_else(|| {
            let problem =
                format!("`settings.{shown}` does not have the form that this scheme needs");
            Invalid::new("settings", problem, self.how_to_set(shown))
        })?;
        if self.choices.is_empty() {
            return Ok(value.into());
        }
        let chosen = self.choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(value));
        chosen.map(|(_, meaning)| meaning.clone()).ok_or_else(|| {
            let help = format!("use one of {}", listed(self.choices.keys()));
            Invalid::new("settings", format!("{value:?} is not known in `settings.{shown}`"), help)
        })
    }

    pub(crate) fn how_to_set(&self, name: &str) -> String {
        format!("write `settings.{name} = {:?}`. {}", self.example(), self.help).trim_end().into()
    }
}

/// What a source gives for a setting: text, a whole number, or a list of those.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct SettingValue(
    #[cfg_attr(feature = "schema", schemars(with = "Written"))] pub Vec<String>,
);

#[cfg(feature = "schema")]
#[derive(schemars::JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code, reason = "it only describes the format")]
enum Written {
    Text(String),
    Number(u64),
    List(Vec<SettingValue>),
}

impl From<&str> for SettingValue {
    fn from(text: &str) -> Self {
        Self(vec![text.into()])
    }
}

impl<'de> Deserialize<'de> for SettingValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = SettingValue;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("text in quotes, a whole number or a list")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
                Ok(text.into())
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self::Value, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self::Value, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
                let list =
                    Vec::<SettingValue>::deserialize(de::value::SeqAccessDeserializer::new(list))?;
                Ok(SettingValue(list.into_iter().flat_map(|value| value.0).collect()))
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}

/// One source's settings, checked. The default value means that no settings have been given yet.
#[derive(Clone, Debug, Default)]
pub(crate) struct Values {
    pub(crate) given: BTreeMap<String, Vec<String>>,
    /// Whether a source's settings have been applied, so that an absent setting was left out on
    /// purpose.
    pub(crate) settled: bool,
}

impl Values {
    pub(crate) fn all(&self, name: &str) -> &[String] {
        self.given.get(name).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.all(name).first().map(String::as_str)
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.settled
    }

    pub(crate) fn meet(&self, conditions: &BTreeMap<String, String>) -> bool {
        conditions.iter().all(|(name, value)| self.all(name).contains(value))
    }

    /// The text with each `{settings.NAME}` filled in; `None` if any setting has no value.
    pub(crate) fn fill(&self, text: &str) -> Option<String> {
        let mut pieces = text.split("{settings.");
        let start = pieces.next().unwrap_or_default().to_owned();
        pieces.try_fold(start, |text, piece| {
            let (name, rest) = piece.split_once('}')?;
            Some(text + self.get(name)? + rest)
        })
    }
}

/// The settings that a text names as `{settings.NAME}`.
pub(crate) fn named_in(text: &str) -> impl Iterator<Item = &str> {
    text.split("{settings.")
        .skip(1)
        .map(|piece| piece.split_once('}').map_or(piece, |(name, _)| name))
}

fn listed<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    names.into_iter().map(String::as_str).collect::<Vec<_>>().join(", ")
}
