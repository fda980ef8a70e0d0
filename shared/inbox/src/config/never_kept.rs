//! The headers and query parameters that no event keeps, whatever the configuration says.

use http::HeaderName;

use super::names::suggests_a_secret;

/// These describe the connection, or carry a login. The content type is in the event's record.
const NEVER_KEPT: [&str; 17] = [
    "accept-encoding",
    "authorization",
    "connection",
    "content-length",
    "content-type",
    "cookie",
    "expect",
    "forwarded",
    "host",
    "keep-alive",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "via",
    "x-amz-cf-id",
    "x-real-ip",
];

/// A gateway or a proxy adds headers with these prefixes.
const NEVER_KEPT_PREFIXES: [&str; 4] = ["cloudfront-", "proxy-", "x-amzn-", "x-forwarded-"];

/// Whether a header is left out whatever the source says.
pub(super) fn is_never_kept(name: &HeaderName) -> bool {
    is_transport(name.as_str()) || looks_like_a_credential(name.as_str())
}

pub(crate) fn is_transport(name: &str) -> bool {
    NEVER_KEPT.contains(&name) || NEVER_KEPT_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// `name` is in lower case.
pub(crate) fn looks_like_a_credential(name: &str) -> bool {
    let last_word = name.rsplit(['-', '_', '.']).next().unwrap_or(name);
    suggests_a_secret(name)
        || ["signature", "hmac", "credential"].iter().any(|word| name.contains(word))
        || ["auth", "jwt", "pass", "passwd", "pwd", "sig"].contains(&last_word)
        || name == "key"
}
