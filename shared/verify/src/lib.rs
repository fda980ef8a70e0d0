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

mod about;
mod answer;
mod builtin;
mod check;
mod claim;
mod context;
mod crypto;
mod description;
mod diagnose;
mod encrypted;
mod expect;
mod fields;
mod filter;
mod forms;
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
mod pairs;
mod pattern;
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
mod token;
mod url;
mod verified;
mod verify;

use pokea_json as json;

pub use about::{About, Evidence};
pub use answer::{ConfirmDescription, MAX_ECHO};
pub use claim::MAX_SIGNATURES;
pub use crypto::{Algorithm, Encoding};
pub use description::{
    DefaultOrder, Description, OneOrMore, ReplyDescription, SampleDescription, Twins, UrlForm,
    Variants,
};
pub use diagnose::{Cause, Diagnosis, Finding, diagnose, diagnose_url, diagnose_with};
pub use encrypted::EncryptedDescription;
pub use expect::ExpectDescription;
pub use freshness::{TimeUnit, Window};
pub use handshake::Duty;
pub use key_form::KeyForm;
pub use local::LocalKey;
pub use message::MAX_FORM_FIELDS;
pub use pairs::PairsDescription;
pub use published::{
    CertificateDescription, Fetched, Gathered, KeyProblem, KeyUse, OauthDescription,
    PublicKeyDescription, PublishedKey, WantedKey,
};
pub use refusal::{Check, Invalid, Refusal};
pub use request::{Keys, Request};
pub use resend::Resend;
pub use sample::Sample;
pub use scheme::{Scheme, Settings};
pub use secret_url::UrlSecret;
pub use settings::{SettingDescription, SettingValue};
pub use sign::Outgoing;
pub use signed::Signed;
pub use token::Format;
pub use verified::{Batch, Id, Reply, Verdict, Verified};
