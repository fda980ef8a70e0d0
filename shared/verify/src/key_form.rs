//! Makes keys that suit a scheme, and catches the usual mistakes in a pasted key.

use secrecy::{ExposeSecret, SecretString};

use crate::{
    Invalid, Scheme,
    crypto::{Encoding, sha256},
    description::key_form::Length,
};

impl Scheme {
    /// Derives a key of this scheme's form from `seed`, which must be secret. `None` if only the
    /// sender can make a key.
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
