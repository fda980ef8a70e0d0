//! Proves who sent a webhook: one engine that reads scheme descriptions. It does no I/O and reads no clock.
//!
//! ```
//! use pokea_verify::{Id, Keys, Scheme, Verdict};
//!
//! let scheme = Scheme::builtin("stripe").expect("a built-in scheme");
//! let secrets = ["whsec_example".into()];
//! let now = "2027-01-02T03:04:05Z".parse()?;
//! let signed = scheme.sign(&scheme.sample("evt_1", None, now).outgoing(None), &secrets, now)?;
//!
//! let keys = Keys { signing: &secrets, ..Keys::default() };
//! let Verdict::Event(event) = scheme.verify(&signed.request(None), keys, now)? else { panic!("a handshake") };
//! assert_eq!(event.id(), &Id::Given("evt_1".into()));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// Modules import only from the layers before their own: the notations and primitives, `description` (the format
// that users write), `rules` (that format, parsed and checked), `scheme`, and then what a scheme does.
mod about;
mod alternatives;
mod builtin;
mod claim;
mod context;
mod crypto;
mod description;
mod diagnose;
mod encrypted;
mod fields;
mod filter;
mod freshness;
mod handshake;
mod identity;
mod key_form;
mod layout;
mod local;
#[cfg(test)]
mod manual;
mod message;
mod multipart;
mod pattern;
mod place;
mod public;
mod published;
mod refusal;
mod request;
mod resend;
mod rules;
mod sample;
mod scheme;
mod seal;
mod secret_url;
mod settings;
mod sign;
mod signed;
mod template;
mod text;
mod token;
mod url;
mod urlencoded;
mod verified;
mod verify;

use pokea_json as json;

pub use about::{About, Evidence};
pub use claim::MAX_SIGNATURES;
pub use crypto::Algorithm;
pub use description::{
    DefaultOrder, Description, Variants,
    one_or_more::OneOrMore,
    proof::Format,
    settings::{SettingDescription, SettingValue},
};
pub use diagnose::{Cause, Diagnosis, Finding, diagnose, diagnose_url, diagnose_with};
pub use freshness::{TimeUnit, Window};
pub use handshake::Duty;
pub use local::LocalKey;
pub use public::pem_blocks;
pub use published::{Fetched, Gathered, KeyUse, PublishedKey, WantedKey};
pub use refusal::{Check, Invalid, KeyProblem, Refusal};
pub use request::{Keys, Request};
pub use resend::Resend;
pub use rules::answer::MAX_ECHO;
pub use sample::Sample;
pub use scheme::{Scheme, Settings};
pub use secret_url::UrlSecret;
pub use signed::{Outgoing, Signed};
pub use urlencoded::MAX_FORM_FIELDS;
pub use verified::{Batch, Id, Reply, Verdict, Verified};
