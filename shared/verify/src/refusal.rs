/// Why a request was not accepted. Tell the log and the metric, never the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The signature, the timestamp or the event id is absent.
    #[error("the signature, the timestamp or the event id is missing")]
    Missing,
    /// One of them is present but unreadable, ambiguous or past a limit.
    #[error("the signature, the timestamp or the event id is malformed")]
    Malformed,
    /// No key made any of the signatures.
    #[error("the signature does not match")]
    Signature,
    /// Signed, but too long ago or too far ahead.
    #[error("the timestamp is outside the window")]
    Timestamp,
    /// Signed, but the header and the body name different events.
    #[error("the header and the body disagree on the event id")]
    IdMismatch,
    /// None of our keys can be decoded as this scheme's key.
    #[error("there is no key that this scheme can use")]
    UnusableKey,
    /// The scheme signs the public URL or an endpoint id, and the source does not give it.
    #[error("the scheme signs a URL or an endpoint id that is not configured")]
    Unconfigured,
}

impl Refusal {
    /// A short stable name, for logs and metrics.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Missing => "missing",
            Self::Malformed => "malformed",
            Self::Signature => "signature",
            Self::Timestamp => "timestamp",
            Self::IdMismatch => "id_mismatch",
            Self::UnusableKey => "unusable_key",
            Self::Unconfigured => "unconfigured",
        }
    }

    /// The HTTP status to answer. Our own faults are 503, since some senders take a 4xx as final.
    pub fn status(self) -> u16 {
        match self {
            Self::Missing | Self::Malformed | Self::Signature | Self::Timestamp => 401,
            Self::IdMismatch => 400,
            Self::UnusableKey | Self::Unconfigured => 503,
        }
    }

    /// Whether fresher keys could change the verdict.
    pub fn depends_on_keys(self) -> bool {
        matches!(self, Self::Signature | Self::UnusableKey)
    }
}

/// What is wrong with a description, a setting or a key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem}")]
pub struct Invalid {
    /// The top-level key at fault, as it is written in `pokea.toml`.
    pub field: &'static str,
    /// What is wrong.
    pub problem: String,
    /// How to fix it.
    pub help: String,
}

impl Invalid {
    pub(crate) fn new(
        field: &'static str,
        problem: impl Into<String>,
        help: impl Into<String>,
    ) -> Self {
        Self { field, problem: problem.into(), help: help.into() }
    }
}
