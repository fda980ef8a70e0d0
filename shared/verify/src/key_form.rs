//! What a sender's keys look like. A wrong key is refused when it is added, and not found out by lost events.

use std::fmt;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use crate::{
    Encoding, Invalid, Scheme,
    crypto::{Key, sha256},
    rules::Rules,
};

/// What a sender's keys look like.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct KeyForm {
    /// Every key starts with one of these.
    starts: Vec<String>,
    /// How many characters the whole key has: a number, or `[least, most]`.
    length: Option<Length>,
    /// Which characters follow the start.
    characters: Option<Characters>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(inline))]
#[serde(untagged, expecting = "a length is a number, or [least, most]")]
enum Length {
    Exactly(u16),
    Between([u16; 2]),
}

impl Length {
    fn bounds(self) -> [usize; 2] {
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
    fn mismatch(&self, key: &str) -> Option<String> {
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

/// Reads after "a key".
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

impl Rules {
    /// Each way in which the sender may use a key.
    pub(crate) fn key_readings(&self, pasted: &SecretString) -> impl Iterator<Item = Key> {
        let text = pasted.expose_secret();
        // Anyone could sign with a public key as an HMAC's, or with a prefix that has lost its key.
        let is_secret = self.algorithm().is_hmac()
            && !text.strip_prefix(&self.key_prefix).unwrap_or(text).trim().is_empty();
        let as_text = self.description.key_also_text == Some(true) && is_secret;
        self.decode_key(pasted).into_iter().chain(as_text.then(|| text.as_bytes().to_vec().into()))
    }
}

impl Scheme {
    /// A key that suits this scheme, as secret as `seed` is. `None` if only the sender can make one.
    pub fn key_from(&self, seed: &[u8]) -> Option<SecretString> {
        let rules = &*self.rules;
        let form = rules.description.key_form.clone().unwrap_or_default();
        let start = form.starts.first().unwrap_or(&rules.key_prefix);
        let encoding = match rules.key_encoding {
            Encoding::Text => Encoding::Hex,
            decoded => decoded,
        };
        // Whole groups of three bytes, so that base64 has no padding in the middle.
        let blocks = (0_u32..).map(|n| encoding.encode(&sha256(&[seed, &n.to_be_bytes()])[..24]));
        let usual = start.len() + 64;
        let length =
            form.length.map(Length::bounds).map_or(usual, |[min, max]| usual.min(max).max(min));
        let random = blocks.flat_map(|block| block.into_bytes()).map(char::from);
        let key: String = start.chars().chain(random).take(length).collect();
        // Basic credentials also need a user.
        let shapes = [key.clone(), format!("pokea:{key}")].map(SecretString::from);
        shapes.into_iter().find(|key| self.can_sign() && self.check_key(key).is_ok())
    }

    pub(crate) fn check_key_form(&self, key: &SecretString) -> Result<(), Invalid> {
        let key = key.expose_secret();
        if key.contains(['•', '●', '∙', '…']) || key.contains("****") {
            let help = "reveal it at the sender, then copy it again";
            return Err(Invalid::new("key", "this key is masked or cut short", help));
        }
        if is_assignment(key) {
            let help = "give only what follows the `=`, without quotes";
            return Err(Invalid::new("key", "this is a variable's name and its value", help));
        }
        let Some(form) = &self.rules.description.key_form else { return Ok(()) };
        let Some(mismatch) = form.mismatch(key) else { return Ok(()) };
        let help = match self.about().filter(|about| !about.secret.is_empty()) {
            Some(about) => format!("the key to use: {}", about.secret),
            None => "copy the whole key from the sender again, and nothing else".into(),
        };
        Err(Invalid::new("key", format!("this sender's key {form}, but this one {mismatch}"), help))
    }
}

/// Whether this is a line of a `.env` file or a shell script. Base64 has its `=` only at the end.
fn is_assignment(key: &str) -> bool {
    let Some((name, value)) = key.split_once('=') else { return false };
    let is_in_name = |char: char| char.is_ascii_uppercase() || char.is_ascii_digit() || char == '_';
    let is_name = name.trim_end().len() >= 4 && name.trim_end().chars().all(is_in_name);
    (is_name || name.starts_with("export ")) && !value.trim().trim_matches('=').is_empty()
}
