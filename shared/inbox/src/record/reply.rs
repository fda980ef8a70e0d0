//! The start of a failing answer.

use std::fmt;

use std::cmp::Reverse;

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

/// A secret shorter than this would also match ordinary text, so it is not redacted.
const SHORTEST_SECRET: usize = 4;
const BLOT: &str = "****";

/// The first bytes of what a destination answered, as text. It may quote the event, so it is event
/// data: it is erased with the event, and `Debug` does not show it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reply(String);

impl Reply {
    /// The most bytes that are kept.
    pub const MAX_BYTES: usize = 512;

    /// `None` for an empty answer. Bytes that are not text become `?`, which JSON need not escape.
    pub fn new(body: &[u8]) -> Option<Self> {
        let start = String::from_utf8_lossy(&body[..body.len().min(Self::MAX_BYTES)]);
        let is_binary = |c: char| c == '\u{fffd}' || (c.is_control() && !c.is_ascii_whitespace());
        (!body.is_empty()).then(|| Self(start.replace(is_binary, "?")))
    }

    /// The reply with these secrets redacted, even a secret that the end of the reply cuts off.
    pub fn without(&self, secrets: &[SecretString]) -> Self {
        let mut text = self.0.clone();
        // One secret can be a part of another.
        let mut secrets = Vec::from_iter(secrets.iter().map(ExposeSecret::expose_secret));
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        for secret in secrets {
            if secret.len() >= SHORTEST_SECRET {
                text = text.replace(secret, BLOT);
                let starts = (1..secret.len()).rev().filter_map(|end| secret.get(..end));
                let mut cut_off = starts.filter(|start| start.len() >= SHORTEST_SECRET);
                if let Some(rest) = cut_off.find_map(|start| text.strip_suffix(start)) {
                    text = format!("{rest}{BLOT}");
                }
            }
        }
        Self(text)
    }

    /// Outside text, which whoever shows it must escape.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reply({} bytes)", self.0.len())
    }
}
