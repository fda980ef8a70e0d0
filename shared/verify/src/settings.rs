//! Applies a source's `settings` to its scheme.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, de};

use crate::{
    Algorithm, Invalid, OneOrMore, Scheme, SettingDescription, SettingValue,
    description::settings::{Values, named_in},
    rules::Rules,
};

/// The setting that replaces the scheme's `algorithm`.
const ALGORITHM: &str = "algorithm";
/// The setting that every scheme has: where the URL has a secret.
const SECRET_IN: &str = "secret_in";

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

    /// The scheme with a source's `settings`. Fails if a required setting is missing.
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

    /// The scheme with only the given settings, to diagnose a captured request. The result skips
    /// the checks of [missing settings](Self::missing_settings), so it must not guard an endpoint.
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
        // Settings with `from` come last, so that an error names the setting that the user wrote.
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
        self.apply_settings(values)
    }

    /// The required settings that have no value.
    pub fn missing_settings(&self) -> impl Iterator<Item = (&str, &SettingDescription)> {
        self.settings().filter(|(name, setting)| {
            setting.is_required()
                && self.values.meet(&setting.when)
                && self.values.get(name).is_none()
        })
    }

    /// The required settings that still have their example value, which is nobody's account.
    pub fn example_settings(&self) -> impl Iterator<Item = &str> {
        let examples = self.settings().filter(|(name, setting)| {
            let example = setting.resolve(name, setting.example()).ok();
            let is_example = example.is_some_and(|it| self.values.all(name).contains(&it));
            setting.is_required() && setting.choices.is_empty() && is_example
        });
        examples.map(|(name, _)| name)
    }

    /// Most settings are read as a request is judged. `prefix` and `algorithm` change the rules themselves.
    fn apply_settings(&self, values: Values) -> Result<Self, Invalid> {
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
