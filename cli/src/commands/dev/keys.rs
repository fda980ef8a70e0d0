//! Makes development keys, but only where no real sender or application can be using another key.
//!
//! A source without a key answers 503, and the sender retries. With a made-up key the source
//! answers 401, which some senders take as final. So sources get keys only while the folder has
//! never had a source key, and destinations likewise. The exceptions are the demo destination and
//! the sealing key, which are always safe to make.

use anyhow::Result;
use pokea_inbox::{
    activity::Activity,
    config::{Address, Target as Kind},
    keys::fingerprint,
};

use crate::{
    http::{is_demo, is_loopback},
    keys::{self, Purpose, Side, Slot},
    target::Target,
};

/// Returns the names that got a key. `is_private` says that the inbox listens only on loopback.
pub async fn provide(target: &Target, is_private: bool) -> Result<Vec<String>> {
    let mut made = Vec::new();
    for side in Side::BOTH {
        let ring = target.ring(side).await?;
        let is_new = ring.names().next().is_none();
        let is_safe = |slot: &Slot| match &slot.purpose {
            Purpose::Source(scheme) => {
                is_new && is_private && scheme.can_sign() && !scheme.hands_over_key()
            }
            Purpose::UrlSecret(_) | Purpose::Decryption(_) => is_new && is_private,
            // A real application already verifies with the sender's key, so only the demo gets one.
            Purpose::Application(_) => {
                matches!(&target.config().destinations[&slot.name].target, Kind::Http { url: Address::Url(url), .. } if is_demo(url))
            }
            Purpose::Destination => match &target.config().destinations[&slot.name].target {
                Kind::Http { url: Address::Url(url), .. } => {
                    is_demo(url) || (is_new && is_loopback(url))
                }
                _ => false,
            },
            _ => false,
        };
        for slot in keys::slots(target.config()) {
            if slot.side == side
                && is_safe(&slot)
                && ring.names().all(|name| name != slot.name)
                && let Some(key) = target.generate_if(&slot, |set| set.keys.is_empty()).await?
            {
                if matches!(&slot.purpose, Purpose::Source(_)) {
                    let note = |it: &mut Activity| {
                        it.keys.entry(fingerprint(&key)).or_default().made_up = true
                    };
                    target.ledger().change_activity(&slot.name, note).await?;
                }
                made.push(slot.name);
            }
        }
    }
    target.provide_sealing_key().await?;
    Ok(made)
}
