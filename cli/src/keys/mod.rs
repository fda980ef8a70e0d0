//! The keys that a configuration calls for, and the two documents that hold them.

mod edit;
mod stale;

use std::{collections::BTreeMap, fmt, time::Duration};

use anyhow::Result;
use jiff::Timestamp;
use pokea_delivery::{check_signing_key, generate_signing_key, secrets_needed};
use pokea_inbox::{
    Config,
    callbacks::generate_secret,
    config::{Address, Target},
    keys::{KeyRing, SEALING, decryption_key_name, url_secret_name, verify_token_name},
    ports::System,
};
use pokea_verify::{KeyUse, Scheme, UrlSecret};
use secrecy::{ExposeSecret, SecretString};

use crate::{
    error::{problem, suggestion},
    output::text::shell_word,
};

const SHORTEST_SEALING_KEY: usize = 32;

/// Before it refuses a request, a receiver reloads keys that it has cached for longer than this. So
/// after this time, every receiver knows of a change.
pub const SETTLE: Duration = Duration::from_secs(2);

/// One of the two documents of keys. The receiver cannot read the destinations' document.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Source,
    Destination,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Source, Self::Destination];
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Source { "source" } else { "destination" })
    }
}

/// What the keys under a name are for.
#[derive(Clone, Debug)]
pub enum Purpose {
    /// A sender signs with them.
    Source(Scheme),
    /// A sender presents one of these tokens in its handshake.
    VerifyToken,
    /// The named source's URL contains one of these secrets, besides the sender's signature.
    UrlSecret(String),
    /// They decrypt a sender's events.
    Decryption(Scheme),
    /// They encrypt callbacks' secrets, keys that senders hand over, and quarantined requests.
    Sealing,
    /// Deliveries are signed with them.
    Destination,
    /// Deliveries are signed with them in these senders' schemes, for an application that verifies
    /// the senders' signatures.
    Application(Vec<Scheme>),
    /// The newest goes into a header of Pokea's requests.
    Header,
    /// The newest is the URL of a destination.
    DestinationUrl,
    /// Catch-up calls the sender's API with the newest key. The key is sent as it is, or is a
    /// private key that signs tokens.
    Api { signs_tokens: bool },
    /// The configuration no longer names them.
    Unused,
}

/// A name that keys are kept under.
#[derive(Clone, Debug)]
pub struct Slot {
    pub name: String,
    pub side: Side,
    pub purpose: Purpose,
}

/// A source's live keys besides those that sign, each list newest first.
#[derive(Clone, Default)]
pub struct OtherKeys {
    pub url_secret: Vec<SecretString>,
    pub decryption: Vec<SecretString>,
}

impl OtherKeys {
    pub fn of(source: &str, ring: &KeyRing) -> Self {
        let live = |name: String| ring.live(&name, Timestamp::now());
        Self {
            url_secret: live(url_secret_name(source)),
            decryption: live(decryption_key_name(source)),
        }
    }
}

/// The slots that the configuration calls for. A valid configuration gives each slot a unique name.
pub fn slots(config: &Config) -> Vec<Slot> {
    let mut slots = Vec::new();
    let mut add = |name: &str, side, purpose| slots.push(Slot { name: name.into(), side, purpose });
    for (name, source) in &config.sources {
        if source.scheme.key_use() != KeyUse::None {
            add(name, Side::Source, Purpose::Source(source.scheme.clone()));
        }
        if source.scheme.needs_verify_token() {
            add(&verify_token_name(name), Side::Source, Purpose::VerifyToken);
        }
        if source.scheme.url_secret() == Some(UrlSecret::Extra) {
            add(&url_secret_name(name), Side::Source, Purpose::UrlSecret(name.clone()));
        }
        if source.scheme.needs_decryption_key() {
            add(
                &decryption_key_name(name),
                Side::Source,
                Purpose::Decryption(source.scheme.clone()),
            );
        }
    }
    if config.sources.values().any(|source| {
        source.quarantine.is_some() || source.scheme.callbacks() || source.scheme.hands_over_key()
    }) {
        add(SEALING, Side::Source, Purpose::Sealing);
    }
    for name in secrets_needed(config) {
        let purpose = match config.destinations.get(name) {
            Some(destination) if destination.signs_as_sender() => {
                Purpose::Application(config.sources_of(name).map(|it| it.scheme.clone()).collect())
            }
            Some(_) => Purpose::Destination,
            None if is_url(config, name) => Purpose::DestinationUrl,
            None => Purpose::Header,
        };
        add(name, Side::Destination, purpose);
    }
    let apis = config.sources.values().filter_map(|source| source.catch_up.as_ref());
    let apis = BTreeMap::from_iter(apis.map(|it| (it.secret.as_str(), it.issuer.is_some())));
    // An API key that a header also uses, as in a reconcile request, already has a slot.
    for (name, signs_tokens) in
        apis.into_iter().filter(|(name, _)| !secrets_needed(config).contains(name))
    {
        add(name, Side::Destination, Purpose::Api { signs_tokens });
    }
    slots
}

fn is_url(config: &Config, name: &str) -> bool {
    let names_it = |target: &Target| matches!(target, Target::Http { url: Address::Secret(it), .. } if it == name);
    config.destinations.values().any(|destination| names_it(&destination.target))
}

/// The slot of this name.
pub fn pick(slots: &[Slot], name: &str) -> Result<Slot> {
    let slot = slots.iter().find(|slot| slot.name == name).cloned();
    let names = slots.iter().map(|slot| slot.name.as_str());
    // The error does not quote the name, which may be a key pasted by mistake.
    slot.ok_or_else(|| {
        problem("nothing of that name takes a key", suggestion("key name", name, names))
    })
}

impl Slot {
    /// The arguments of the command that adds a key to this slot.
    pub fn add_command(&self) -> String {
        let is_theirs = matches!(
            self.purpose,
            Purpose::Source(_)
                | Purpose::Decryption(_)
                | Purpose::Application(_)
                | Purpose::Header
                | Purpose::DestinationUrl
                | Purpose::Api { .. }
        );
        let is_ours = !is_theirs || self.url_of().is_some();
        format!("secret add {}{}", shell_word(&self.name), if is_ours { " --generate" } else { "" })
    }

    /// The source whose URL has this key in it, if any does.
    pub fn url_of(&self) -> Option<&str> {
        match &self.purpose {
            Purpose::Source(scheme) if scheme.url_secret() == Some(UrlSecret::Key) => {
                Some(&self.name)
            }
            Purpose::UrlSecret(source) => Some(source),
            _ => None,
        }
    }

    pub fn kind(&self) -> &'static str {
        match self.purpose {
            Purpose::Source(_) => "source",
            Purpose::VerifyToken => "verify token",
            Purpose::UrlSecret(_) => "URL secret",
            Purpose::Decryption(_) => "decryption key",
            Purpose::Sealing => "sealing key",
            Purpose::Destination | Purpose::Application(_) => "destination",
            Purpose::Header => "header secret",
            Purpose::DestinationUrl => "destination URL",
            Purpose::Api { .. } => "API key",
            Purpose::Unused => "unused",
        }
    }

    /// What goes wrong while the slot has no key, if anything does.
    pub fn without_key(&self) -> Option<&'static str> {
        match self.purpose {
            Purpose::Source(_) => Some("it answers 503"),
            Purpose::UrlSecret(_) | Purpose::Decryption(_) => Some("its source answers 503"),
            Purpose::VerifyToken => Some("the sender's handshake fails"),
            Purpose::Destination | Purpose::Application(_) => Some("its deliveries wait"),
            Purpose::Header | Purpose::DestinationUrl => Some("the deliveries that need it wait"),
            Purpose::Api { .. } => Some("missing events are not fetched"),
            Purpose::Sealing | Purpose::Unused => None,
        }
    }

    /// Refuses a key that could never do the job.
    pub fn check(&self, key: &SecretString) -> Result<()> {
        let generate = "let Pokea make one, with --generate";
        match &self.purpose {
            Purpose::Source(scheme) => Ok(scheme.check_key(key)?),
            Purpose::Application(schemes) => {
                Ok(schemes.iter().try_for_each(|it| it.check_key(key))?)
            }
            Purpose::UrlSecret(_) => Ok(Scheme::check_url_secret(key)?),
            Purpose::Decryption(scheme) => Ok(scheme.check_decryption_key(key)?),
            Purpose::Destination => check_signing_key(key)
                .map_err(|_| problem("a destination's key is `whsec_` and base64", generate)),
            Purpose::DestinationUrl => Address::parse_secret(key.expose_secret())
                .map(drop)
                .map_err(|why| problem(why, "paste the whole URL, which starts with https://")),
            Purpose::Api { signs_tokens: true } if !pokea_catch_up::is_private_key(key) => {
                Err(problem(
                    "with `issuer`, the key is an RSA private key",
                    "pipe in the app's .pem file",
                ))
            }
            Purpose::Sealing if key.expose_secret().len() < SHORTEST_SEALING_KEY => {
                let message =
                    format!("a sealing key has {SHORTEST_SEALING_KEY} characters or more");
                Err(problem(message, generate))
            }
            _ => Ok(()),
        }
    }

    pub fn generate(&self) -> Result<SecretString> {
        match &self.purpose {
            Purpose::Source(scheme) => generate_for(scheme),
            Purpose::Application(schemes) if !schemes.is_empty() => generate_for(&schemes[0]),
            Purpose::Decryption(scheme) => {
                let hex = generate_secret(&System);
                // The key must be 32 bytes: 32 digits if the scheme reads it as text, or 64 if as
                // hex.
                let shapes =
                    [&hex.expose_secret()[..32], hex.expose_secret()].map(SecretString::from);
                let key = shapes.into_iter().find(|key| scheme.check_decryption_key(key).is_ok());
                key.ok_or_else(|| {
                    problem("only the sender can make this key", "copy it from there")
                })
            }
            Purpose::Destination => Ok(generate_signing_key(&System)),
            _ => Ok(generate_secret(&System)),
        }
    }
}

/// A random key, in a shape that the scheme takes.
pub fn generate_for(scheme: &Scheme) -> Result<SecretString> {
    let key = scheme.key_from(generate_secret(&System).expose_secret().as_bytes());
    key.ok_or_else(|| problem("only the sender can make this scheme's key", "copy it from there"))
}
