//! `key_form`: what a sender's keys look like, so that a wrong key is refused when it is added.

use std::fmt;

use serde::Deserialize;

/// What a sender's keys look like.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct KeyForm {
    /// Every key starts with one of these.
    pub(crate) starts: Vec<String>,
    /// How many characters the whole key has: a number, or `[least, most]`.
    pub(crate) length: Option<Length>,
    /// Which characters follow the start.
    characters: Option<Characters>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(inline))]
#[serde(untagged, expecting = "a length is a number, or [least, most]")]
pub(crate) enum Length {
    Exactly(u16),
    Between([u16; 2]),
}

impl Length {
    pub(crate) fn bounds(self) -> [usize; 2] {
        match self {
            Self::Exactly(length) => [length; 2],
            Self::Between(bounds) => bounds,
        }
        .map(usize::from)
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(inline))]
#[serde(rename_all = "kebab-case")]
enum Characters {
    Hex,
    Alphanumeric,
    UrlSafe,
}

impl Characters {
    fn admit(self, char: char) -> bool {
        match self {
            Self::Hex => char.is_ascii_hexdigit(),
            Self::Alphanumeric => char.is_ascii_alphanumeric(),
            Self::UrlSafe => char.is_ascii_alphanumeric() || matches!(char, '-' | '_'),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Hex => "hex digits",
            Self::Alphanumeric => "letters and digits",
            Self::UrlSafe => "letters, digits, `-` and `_`",
        }
    }
}

impl KeyForm {
    /// How the key differs from this form, in words that do not quote the key.
    pub(crate) fn mismatch(&self, key: &str) -> Option<String> {
        let start = self.starts.iter().find(|start| key.starts_with(*start));
        if start.is_none() && !self.starts.is_empty() {
            return Some(match self.starts.iter().find(|start| key.contains(*start)) {
                Some(start) => format!("has text before `{start}`"),
                None => "starts otherwise".into(),
            });
        }
        let (rest, count) = (&key[start.map_or(0, String::len)..], key.chars().count());
        if self.length.map(Length::bounds).is_some_and(|[min, max]| count < min || count > max) {
            Some(format!("has {count} characters"))
        } else if self.characters.is_some_and(|set| !rest.chars().all(|char| set.admit(char))) {
            Some("has other characters".into())
        } else {
            rest.is_empty().then(|| "ends too soon".into())
        }
    }
}

/// Completes a sentence that starts with "a key".
impl fmt::Display for KeyForm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let starts = format!("starts with `{}`", self.starts.join("` or `"));
        let length = self.length.map(|length| match length {
            Length::Exactly(length) => format!("has {length} characters"),
            Length::Between([min, max]) => format!("has {min} to {max} characters"),
        });
        let characters = self.characters.map(|set| format!("is made of {}", set.name()));
        let rules = [(!self.starts.is_empty()).then_some(starts), length, characters];
        let rules: Vec<_> = rules.into_iter().flatten().collect();
        f.write_str(&if rules.is_empty() { "is not empty".into() } else { rules.join(" and ") })
    }
}
