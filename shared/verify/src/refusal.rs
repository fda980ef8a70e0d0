//! Why a request, a description or a published key was not accepted.

/// Why a request was not accepted. The reason goes to logs and metrics, never to the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The signature, the timestamp or the event id is absent.
    #[error("the signature, the timestamp or the event id is missing")]
    Missing,
    /// The signature, the timestamp or the event id is unreadable, ambiguous or over a limit.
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
    /// The scheme reads the public URL, an endpoint id or a setting, and the source does not give it.
    #[error("the scheme needs a URL, an endpoint id or a setting that is not configured")]
    Unconfigured,
    /// The request breaks another rule, whether or not its signature is valid.
    #[error(transparent)]
    Check(#[from] Check),
    /// The sender's published key could not be obtained.
    #[error("the sender's public key is not at hand")]
    KeyUnavailable,
}

/// A rule that a request must meet in addition to having a valid signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Check {
    /// The request names a URL or a key id that is not the sender's.
    #[error("the request names a URL or a key id that the scheme does not allow")]
    KeyUrl,
    /// The request's certificates are not the sender's.
    #[error("the request's certificates are not the sender's")]
    Chain,
    /// The token names an algorithm that the scheme does not use.
    #[error("the token names an algorithm that the scheme does not use")]
    Algorithm,
    /// The request is for another account or audience, or from another issuer.
    #[error("the request is for another recipient, or from another issuer")]
    Recipient,
    /// The body does not match the signed hash.
    #[error("the body does not match its signed hash")]
    BodyHash,
    /// The signature leaves out something that it must cover.
    #[error("the signature does not cover all that it must")]
    Coverage,
    /// Answering the handshake would give the caller a signature for a forged event.
    #[error("the challenge does not have the sender's form")]
    Oracle,
    /// The source does not allow the caller's address. The receiver checks this, not the scheme.
    #[error("the connection is not from an allowed address")]
    Address,
}

impl Check {
    /// A short stable name, for logs and metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::KeyUrl => "key_url",
            Self::Chain => "chain",
            Self::Algorithm => "algorithm",
            Self::Recipient => "recipient",
            Self::BodyHash => "body_hash",
            Self::Coverage => "coverage",
            Self::Oracle => "oracle",
            Self::Address => "address",
        }
    }
}

impl Refusal {
    /// A short stable name, for logs and metrics.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Missing => "missing",
            Self::Malformed => "malformed",
            Self::Signature | Self::Check(_) => "signature",
            Self::Timestamp => "timestamp",
            Self::IdMismatch => "id_mismatch",
            Self::UnusableKey => "unusable_key",
            Self::Unconfigured => "unconfigured",
            Self::KeyUnavailable => "key_unavailable",
        }
    }

    /// The name of the rule that is broken, where the [reason](Self::reason) only says `signature`.
    pub fn check(self) -> Option<&'static str> {
        if let Self::Check(check) = self { Some(check.name()) } else { None }
    }

    /// The HTTP status to answer. Our own faults are 503, since some senders take a 4xx as final.
    pub fn status(self) -> u16 {
        match self {
            Self::Missing | Self::Malformed | Self::Signature | Self::Timestamp => 401,
            Self::Check(_) => 401,
            Self::IdMismatch => 400,
            Self::UnusableKey | Self::Unconfigured | Self::KeyUnavailable => 503,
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

/// Why a published key cannot be obtained or used. The text is safe to log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyProblem {
    /// The source has no secret.
    #[error("the key server needs a credential, and the source has none")]
    NoCredential,
    /// The scheme's URL, headers or JSON do not make a valid HTTP request once filled in.
    #[error("the settings and the credential make no valid request for the key")]
    Request,
    /// [`Fetched`](crate::Fetched) lacks the URL.
    #[error("the key has not been fetched")]
    NotFetched,
    /// The answer has no usable key.
    #[error("there is no key of the scheme's type")]
    Unreadable,
    /// The answer is a list, and none of its keys can be used.
    #[error("the list has no usable key of the scheme's type")]
    EmptyList,
    /// The sender marks the key as no longer valid.
    #[error("the sender has withdrawn the key")]
    Withdrawn,
    /// The chain is broken, or does not end at a trusted root.
    #[error("the certificate does not chain to a trusted root")]
    Untrusted,
    /// A certificate is not valid now.
    #[error("a certificate has expired, or is not valid yet")]
    Dates,
    /// The common name differs.
    #[error("the certificate is for another name")]
    OtherName,
    /// The chain lacks an extension that the scheme requires, or has the wrong length.
    #[error("a certificate lacks the extension that marks it as the sender's")]
    Extension,
}
