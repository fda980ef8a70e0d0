//! `[[expect]]`: values that a signed request must have, above all the account that it is for.

use std::collections::BTreeMap;

use memchr::memmem;

use super::Rules;
use crate::{
    Check, Invalid, OneOrMore, Refusal, SettingDescription,
    description::{proof::ExpectDescription, settings::Values},
    fields::Fields,
    json,
    pattern::Pattern,
    place::Place,
    template::Piece,
    text::Value,
};

#[derive(Debug)]
pub(crate) struct Expectation {
    pub(crate) places: Vec<Place>,
    allowed: Vec<Allowed>,
    pattern: Option<Pattern>,
    pub(crate) optional: bool,
    unless: Option<Place>,
    when: BTreeMap<String, String>,
}

#[derive(Debug)]
enum Allowed {
    Text(String),
    Setting(String),
    SameAs(Place),
}

impl Allowed {
    fn parse(text: &str) -> Result<Self, Invalid> {
        let braced = text.strip_prefix('{').and_then(|text| text.strip_suffix('}'));
        match (braced, braced.and_then(|name| name.strip_prefix("settings."))) {
            (_, Some(name)) => Ok(Self::Setting(name.into())),
            (Some(place), _) => Place::parse("expect", place).map(Self::SameAs),
            _ if text.contains('{') => Err(Invalid::new(
                "expect",
                format!("{text:?} mixes text with braces"),
                "give plain text, or one setting or place in braces",
            )),
            _ => Ok(Self::Text(text.into())),
        }
    }
}

impl Expectation {
    pub(crate) fn new(d: &ExpectDescription) -> Result<Self, Invalid> {
        let place = |text: &String| Place::parse("expect", text);
        let allowed = d.equals.iter().flat_map(OneOrMore::as_slice);
        Ok(Self {
            places: d.at.as_slice().iter().map(place).collect::<Result<_, _>>()?,
            allowed: allowed.map(|text| Allowed::parse(text)).collect::<Result<_, _>>()?,
            pattern: d.matches.as_deref().map(|text| Pattern::new("expect", text)).transpose()?,
            optional: d.optional,
            unless: d.unless.as_ref().map(place).transpose()?,
            when: d.when.clone(),
        })
    }

    /// The settings that a value is compared with.
    pub(crate) fn pins(&self) -> impl Iterator<Item = &str> {
        self.allowed.iter().filter_map(|allowed| match allowed {
            Allowed::Setting(name) => Some(name.as_str()),
            Allowed::Text(_) | Allowed::SameAs(_) => None,
        })
    }

    pub(crate) fn pins_with(&self, name: &str) -> bool {
        self.pins().any(|pin| pin == name)
    }

    /// Every setting that is read.
    pub(crate) fn settings(&self) -> impl Iterator<Item = &str> {
        self.pins().chain(self.when.keys().map(String::as_str))
    }

    pub(crate) fn applies(&self, values: &Values) -> bool {
        values.meet(&self.when) && self.pins().all(|name| values.get(name).is_some())
    }

    /// An allowed value, for signing a sample.
    pub(crate) fn example<'a>(&'a self, values: &'a Values) -> Option<&'a str> {
        self.allowed.iter().find_map(|allowed| match allowed {
            Allowed::Text(text) => Some(text.as_str()),
            Allowed::Setting(name) => values.get(name),
            Allowed::SameAs(_) => None,
        })
    }

    /// The checked place, and the header or parameter that must have the same value.
    pub(crate) fn repeat(&self) -> Option<(&Place, &Place)> {
        match (&self.places[..], &self.allowed[..]) {
            ([inner], [Allowed::SameAs(outer)]) if !outer.is_in_body() => Some((inner, outer)),
            _ => None,
        }
    }

    pub(crate) fn check(&self, fields: &Fields<'_>, values: &Values) -> Result<(), Refusal> {
        if !values.is_settled() && self.settings().next().is_some() {
            return Err(Refusal::Unconfigured);
        }
        if !self.applies(values) {
            return Ok(());
        }
        let mut found = self.places.iter().filter(|place| fields.has(place)).peekable();
        let excused = || self.optional || self.unless.as_ref().is_some_and(|it| fields.has(it));
        let fits =
            |place| candidates(fields, place).iter().any(|it| self.allows(it, fields, values));
        match (found.peek().is_some() || excused()) && found.all(fits) {
            true => Ok(()),
            false if matches!(self.allowed[..], [Allowed::SameAs(_)]) => Err(Refusal::IdMismatch),
            false => Err(Check::Recipient.into()),
        }
    }

    /// Refuses, without parsing, a body whose bytes contain none of the settings' values. Such a
    /// body is sure to fail [`Self::check`].
    pub(crate) fn check_unparsed(&self, body: &[u8], values: &Values) -> Result<(), Refusal> {
        let is_required = self.applies(values)
            && !self.optional
            && self.unless.is_none()
            && self.places.iter().all(Place::is_in_body);
        // JSON and form encoders may escape other characters, and a search would then miss the value.
        let is_never_escaped = |text: &str| {
            text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        };
        let is_absent = |value: &String| {
            is_never_escaped(value) && memmem::find(body, value.as_bytes()).is_none()
        };
        let cannot_match = |allowed: &Allowed| match allowed {
            Allowed::Setting(name) => values.all(name).iter().all(is_absent),
            Allowed::Text(_) | Allowed::SameAs(_) => false,
        };
        if is_required && !self.allowed.is_empty() && self.allowed.iter().all(cannot_match) {
            return Err(Check::Recipient.into());
        }
        Ok(())
    }

    fn allows(&self, value: &[u8], fields: &Fields<'_>, values: &Values) -> bool {
        let equals = |allowed: &Allowed| match allowed {
            Allowed::Text(text) => text.as_bytes() == value,
            Allowed::Setting(name) => values.all(name).iter().any(|it| it.as_bytes() == value),
            Allowed::SameAs(place) => fields.get(place).is_some_and(|other| other == value),
        };
        (self.allowed.is_empty() || self.allowed.iter().any(equals))
            && self.pattern.as_ref().is_none_or(|pattern| pattern.matches(value))
    }
}

/// The value at a place or, since a token's `aud` may be a list, each of its elements.
/// A repeated parameter gives no value, because the application might read another copy than we do.
fn candidates<'a>(fields: &Fields<'a>, place: &Place) -> Vec<Value<'a>> {
    if fields.parameters(place).nth(1).is_some() {
        return Vec::new();
    }
    let list = fields.in_token(place).and_then(|list| {
        let elements = json::elements(list, &(0..list.len()))?;
        Some(elements.filter_map(|span| json::scalar(&list[span])).collect())
    });
    list.unwrap_or_else(|| Vec::from_iter(fields.get(place)))
}

impl Rules {
    /// The expectations that compare a value with a setting which every source must give.
    fn pinning(&self) -> impl Iterator<Item = &Expectation> {
        self.expectations.iter().filter(|it| it.pins().any(|name| self.requires_setting(name)))
    }

    fn requires_setting(&self, name: &str) -> bool {
        let setting = self.description.settings.as_ref().and_then(|settings| settings.get(name));
        setting.is_some_and(SettingDescription::is_required)
    }

    /// Whether the signature binds a request to one of the source's settings.
    pub(crate) fn pins_account(&self) -> bool {
        self.pinning().any(|expectation| !expectation.optional)
            || self.signed.settings().any(|name| self.requires_setting(name))
            || self.signed.has(&Piece::EndpointId)
    }

    pub(crate) fn check_expectations(&self) -> Result<(), Invalid> {
        let mut places = self.pinning().flat_map(|it| it.places.iter().chain(&it.unless));
        // `expect` reads a batch's envelope, which its items' own signatures do not cover.
        let is_envelope = |place: &Place| self.signed_items().is_some() && place.is_in_body();
        match places.find(|place| !self.signs(place) || is_envelope(place)) {
            Some(place) if !self.algorithm().is_credential() => Err(Invalid::new(
                "expect",
                format!("{place} is not signed, so comparing it with a setting proves nothing"),
                "compare a place that the signature covers",
            )),
            _ => Ok(()),
        }
    }
}
