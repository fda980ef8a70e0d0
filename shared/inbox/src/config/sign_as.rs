//! `sign_as`.

use serde::Deserialize;

use super::{
    Config,
    error::{Checked, Path},
};

/// Whose signature an HTTP destination gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum SignAs {
    /// Pokea's own, which any Standard Webhooks library verifies.
    #[default]
    StandardWebhooks,
    /// The sender's, made afresh with the destination's key, for an application that stays as it is.
    Sender,
}

/// Refuses a route whose events cannot be signed as their sender's.
pub fn check(config: &Config, at: &Path) -> Checked<()> {
    let help = "send these events to a destination without `sign_as`, and verify Pokea's signature";
    for (index, route) in config.routes.iter().enumerate() {
        if !config.destinations[&route.to].signs_as_sender() {
            continue;
        }
        let reason = match config.sources.get(&route.source) {
            Some(source) if source.scheme.can_sign() => continue,
            Some(_) => "only this source's sender has the private key that signs",
            None => "a handler's effect has no sender",
        };
        let message = format!(r#"this destination has sign_as = "sender", but {reason}"#);
        return Err(at.key(index).key("to").mistake(message, help));
    }
    Ok(())
}
