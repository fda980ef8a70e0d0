//! The inputs of a verification.

use std::fmt;

use bytes::Bytes;
use http::{HeaderMap, Method};
use secrecy::SecretString;

/// A request as it arrived.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The HTTP method, which decides whether the event is in the body or the query.
    pub method: &'a Method,
    /// The configured public URL. `query` replaces any query in this URL. Never build the URL from
    /// a header, because the caller chooses the headers.
    pub url: Option<&'a str>,
    /// The raw query, without `?`.
    pub query: &'a str,
    /// All headers, including the signature's.
    pub headers: &'a HeaderMap,
    /// The body, byte for byte.
    pub body: &'a Bytes,
}

impl fmt::Debug for Request<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("method", self.method).finish_non_exhaustive()
    }
}

/// A source's live keys, as the user pasted them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Keys<'a> {
    /// Any of these may have signed a request.
    pub signing: &'a [SecretString],
    /// Any of these may authenticate a handshake that has a token and no signature, as Meta's has.
    pub verify_token: &'a [SecretString],
    /// Any of these may decrypt an event's content.
    pub decryption: &'a [SecretString],
}
