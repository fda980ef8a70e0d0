//! Callbacks that have a secret of their own, one for each attempt at a subject.

mod issue;
mod reference;

use jiff::Timestamp;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

pub use self::issue::{CallbackError, Callbacks, Issued, Secret};
pub(crate) use self::reference::{Likelihood, judge_reference};
use crate::{
    Fault, Keyed, Ledger,
    keys::{KeyRing, SEALING, seal},
    record::RecordKind,
};

/// One attempt's callback.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Callback {
    /// The last part of its URL.
    pub reference: String,
    /// A later attempt at its subject has been made.
    pub replaced: bool,
    /// `None` until the sender's secret has been imported.
    sealed: Option<String>,
}

impl Callback {
    /// Its secret, if it has one that a live sealing key opens.
    pub fn open(&self, ring: &KeyRing, now: Timestamp) -> Option<SecretString> {
        seal::open(self.sealed.as_ref()?, &self.reference, &ring.live(SEALING, now))
    }
}

impl Ledger {
    /// The callback with this reference, read consistently.
    pub async fn callback(&self, source: &str, reference: &str) -> Result<Option<Callback>, Fault> {
        Ok(self.read_callback(source, reference).await?.value)
    }

    async fn read_callback(&self, source: &str, reference: &str) -> Result<Keyed<Callback>, Fault> {
        self.read(self.keyed(RecordKind::Callback, &[source, reference])).await
    }
}

/// 32 random bytes as 64 lower-case hex characters: a callback's secret, or a sealing key.
pub fn generate_secret(host: &dyn crate::ports::Host) -> SecretString {
    (0..4).map(|_| format!("{:016x}", host.random())).collect::<String>().into()
}
