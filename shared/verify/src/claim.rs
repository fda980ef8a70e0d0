//! What a request claims about its signature, and what a good signature proves.

use crate::crypto::Key;

/// The most signatures that one header may carry.
pub const MAX_SIGNATURES: usize = 16;

/// Signatures, and the time that they are said to cover.
pub(crate) struct Claim {
    pub(crate) timestamp: Option<Vec<u8>>,
    pub(crate) signatures: Vec<Vec<u8>>,
}

/// A parsed token. Nothing in a token is proven until its signature has been checked.
pub(crate) struct Token {
    /// JSON, or empty if the format has no header.
    pub(crate) header: Vec<u8>,
    /// JSON, or empty if the format has no claims.
    pub(crate) claims: Vec<u8>,
    pub(crate) signature: Vec<u8>,
    /// What is signed or, for a detached JWS, what comes before the payload.
    pub(crate) signed: Vec<u8>,
}

/// What a good signature establishes.
pub(crate) struct Proof {
    pub(crate) key: Key,
    pub(crate) timestamp: Option<Vec<u8>>,
    /// A digest of the signed text, if the scheme allows only one body for each signed text.
    pub(crate) single_use: Option<[u8; 32]>,
    pub(crate) token: Option<Token>,
}
