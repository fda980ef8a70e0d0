//! `settings.NAME`: what a scheme asks of each source, such as the account that events must be for.

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde::{Deserialize, Deserializer, de};

use crate::{Algorithm, Invalid, OneOrMore, Scheme, pattern::Pattern, rules::Rules};

/// The setting that replaces the scheme's `algorithm`.
const ALGORITHM: &str = "algorithm";
/// The setting that every scheme has: where the URL has a secret.
const SECRET_IN: &str = "secret_in";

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
    /// Whether a source must give it, at least while the other settings have their defaults.
    pub fn is_required(&self) -> bool {
        !self.optional && self.default.is_none() && self.from.is_none()
    }

    /// A value that shows the form.
    pub fn example(&self) -> &str {
        let choice = self.choices.keys().next();
        self.example.as_ref().or(self.default.as_ref()).or(choice).map_or("...", String::as_str)
    }

    fn resolve(&self, name: &str, written: &str) -> Result<String, Invalid> {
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

    fn how_to_set(&self, name: &str) -> String {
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

/// One source's settings, checked. The default is a scheme that has been given none yet.
#[derive(Clone, Debug, Default)]
pub(crate) struct Values {
    given: BTreeMap<String, Vec<String>>,
    /// Whether a setting that is absent was left out on purpose.
    settled: bool,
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

    /// The text with each `{settings.NAME}` filled in; `None` if one of them has no value.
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

impl Rules {
    fn declared_settings(&self) -> impl Iterator<Item = (&String, &SettingDescription)> {
        self.description.settings.iter().flatten()
    }

    /// Refuses a description that reads a setting which it does not declare.
    pub(crate) fn check_settings(&self) -> Result<(), Invalid> {
        let d = &self.description;
        let declared = |name: &str| d.settings.as_ref().and_then(|settings| settings.get(name));
        let texts = d.signed.iter().chain(&d.prefix).map(String::as_str);
        let texts =
            texts.chain(d.public_key.iter().flat_map(|key| {
                key.texts().chain(key.certificate_names().iter().map(String::as_str))
            }));
        let single: Vec<_> = texts
            .flat_map(named_in)
            .chain(self.handshakes.iter().chain(&self.reply).flat_map(|answer| answer.settings()))
            .collect();
        let own = self.declared_settings().flat_map(|(_, it)| it.when.keys().chain(&it.from));
        let mut used = (single.iter().copied())
            .chain(self.expectations.iter().flat_map(|expectation| expectation.settings()))
            .chain(own.map(String::as_str));
        if let Some(name) = used.find(|name| declared(name).is_none()) {
            let problem = format!("the scheme reads `settings.{name}`, which it does not declare");
            let help = format!("add `settings.{name}.help = \"...\"` to the scheme");
            return Err(Invalid::new("settings", problem, help));
        }
        match single.iter().find(|name| declared(name).is_some_and(|it| it.list || it.optional)) {
            Some(name) => Err(Invalid::new(
                "settings",
                format!("the scheme needs exactly one value of `settings.{name}`"),
                "remove its `list` and `optional`, which suit only `[[expect]]`",
            )),
            None => Ok(()),
        }
    }
}

impl Scheme {
    /// The settings that a source may give, in alphabetical order.
    pub fn settings(&self) -> impl Iterator<Item = (&str, &SettingDescription)> {
        let given = self.rules.declared_settings().filter(|(_, setting)| setting.from.is_none());
        given.map(|(name, setting)| (name.as_str(), setting))
    }

    /// The scheme with a source's `settings`. All that the scheme requires must be among them.
    pub fn with_values(&self, given: &BTreeMap<String, SettingValue>) -> Result<Self, Invalid> {
        let scheme = self.with_some_values(given)?;
        let Some((name, setting)) = scheme.missing_settings().next() else { return Ok(scheme) };
        let problem = match self.rules.expectations.iter().any(|it| it.pins_with(name)) {
            true => {
                format!("without `settings.{name}`, events for other accounts would be accepted")
            }
            false => format!("this scheme needs `settings.{name}`"),
        };
        Err(Invalid::new("settings", problem, setting.how_to_set(name)))
    }

    /// The scheme with whichever settings are at hand, to judge a capture. It skips the comparisons with
    /// [missing settings](Self::missing_settings), so it must not guard an endpoint.
    pub fn with_some_values(
        &self,
        given: &BTreeMap<String, SettingValue>,
    ) -> Result<Self, Invalid> {
        if let Some(place) = given.get(SECRET_IN) {
            let mut others = given.clone();
            others.remove(SECRET_IN);
            return self.with_secret_in(place)?.with_some_values(&others);
        }
        if let Some(name) =
            given.keys().find(|name| self.settings().all(|(known, _)| known != *name))
        {
            let known: Vec<_> = self.settings().map(|(name, _)| name).collect();
            let help = match known.is_empty() {
                true => "remove it; this scheme has no settings".into(),
                false => format!("its settings are {}", known.join(", ")),
            };
            return Err(Invalid::new(
                "settings",
                format!("this scheme has no setting {name:?}"),
                help,
            ));
        }
        let mut values = Values { given: BTreeMap::new(), settled: true };
        // Those that are taken from others come last, so that a mistake is blamed on what was written.
        let mut declared: Vec<_> = self.rules.declared_settings().collect();
        declared.sort_by_key(|(_, setting)| setting.from.is_some());
        for (name, setting) in declared {
            let written = given.get(setting.from.as_ref().unwrap_or(name));
            let written = written.map_or(setting.default.as_slice(), |value| &value.0);
            if written.len() > 1 && !setting.list {
                let problem = format!("`settings.{name}` takes one value");
                return Err(Invalid::new(
                    "settings",
                    problem,
                    "give each value a source of its own",
                ));
            }
            let resolved = written.iter().map(|text| setting.resolve(name, text));
            values.given.insert(name.clone(), resolved.collect::<Result<_, _>>()?);
        }
        self.under(values)
    }

    /// The required settings that have no value.
    pub fn missing_settings(&self) -> impl Iterator<Item = (&str, &SettingDescription)> {
        self.settings().filter(|(name, setting)| {
            setting.is_required()
                && self.values.meet(&setting.when)
                && self.values.get(name).is_none()
        })
    }

    /// The required settings whose value is only the example, which is nobody's account.
    pub fn example_settings(&self) -> impl Iterator<Item = &str> {
        let examples = self.settings().filter(|(name, setting)| {
            let example = setting.resolve(name, setting.example()).ok();
            let is_example = example.is_some_and(|it| self.values.all(name).contains(&it));
            setting.is_required() && setting.choices.is_empty() && is_example
        });
        examples.map(|(name, _)| name)
    }

    /// Most settings are read as a request is judged. `prefix` and `algorithm` change the rules themselves.
    fn under(&self, values: Values) -> Result<Self, Invalid> {
        let prefix = self.rules.description.prefix.as_deref();
        let prefix = prefix
            .filter(|text| named_in(text).next().is_some())
            .and_then(|text| values.fill(text));
        let algorithm = values.get(ALGORITHM).map(|name| {
            Algorithm::deserialize(de::value::StrDeserializer::<de::value::Error>::new(name))
                .map_err(|error| Invalid::new("settings", error.to_string(), "name an algorithm"))
        });
        let algorithm = algorithm.transpose()?.map(OneOrMore::One);
        let scheme = Self { values: Arc::new(values), ..self.clone() };
        if prefix.is_none() && algorithm.is_none() {
            return Ok(scheme);
        }
        scheme.changed(|description| {
            description.prefix = prefix.or(description.prefix.take());
            description.algorithm = algorithm.or(description.algorithm.take());
        })
    }
}
