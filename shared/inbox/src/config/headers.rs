//! `headers`, of a destination, a reconciliation or an API, and a source's `forward_headers`.

use http::{HeaderName, HeaderValue};
use pokea_verify::Scheme;
use wildmatch::WildMatch;

use super::{
    Header,
    error::{Checked, Path},
    file::{Headers, OrTable},
    names,
    never_kept::is_never_kept,
};

const OWN_NAMES: [&str; 11] = [
    "accept-encoding",
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "expect",
    "host",
    "idempotency-key",
    "te",
    "transfer-encoding",
    "upgrade",
];
const OWN_PREFIXES: [&str; 2] = ["pokea-", "webhook-"];
const HOLDS_CREDENTIAL: &str = "this header holds a credential, and pokea.toml must not";

pub fn resolve(written: Option<Headers>, at: &Path) -> Checked<Vec<Header>> {
    let mut headers: Vec<Header> = Vec::new();
    for (key, value) in written.unwrap_or_default() {
        let at = at.key(&key);
        let name = name(&key, &at).map_err(|mistake| mistake.in_key())?;
        if headers.iter().any(|header| header.name == name) {
            let help = "remove one: case does not matter in a header's name";
            return Err(at.mistake("this header is given twice", help).in_key());
        }
        let (prefix, secret) = match value {
            OrTable::Plain(text) => (text, None),
            OrTable::Table(table) => (table.prefix.unwrap_or_default(), Some(table.secret)),
        };
        let is_literal_credential = names::suggests_a_secret(name.as_str())
            && (secret.is_none() || names::looks_random(&prefix));
        if is_literal_credential {
            let help = r#"store it with `pokea secret add NAME`, and write { secret = "NAME", prefix = "Bearer " }"#;
            return Err(at.mistake(HOLDS_CREDENTIAL, help));
        }
        check_value(&prefix, &at)?;
        headers.push(Header { name, prefix, secret });
    }
    Ok(headers)
}

/// Checks a header of a sender's API, which can name no secret.
pub fn check_literal(key: &str, value: &str, at: &Path) -> Checked<()> {
    if names::suggests_a_secret(name(key, at).map_err(|mistake| mistake.in_key())?.as_str()) {
        let help = "remove it: the source's `catch_up.secret` is sent as a bearer token";
        return Err(at.mistake(HOLDS_CREDENTIAL, help));
    }
    check_value(value, at)
}

fn check_value(text: &str, at: &Path) -> Checked<()> {
    if !text.is_ascii() || HeaderValue::from_str(text).is_err() {
        return Err(
            at.mistake("this text cannot go in a header", "use printable ASCII on one line")
        );
    }
    Ok(())
}

/// Reads a name in `forward_headers`, and refuses one that could never be forwarded.
pub fn forwarded(pattern: &str, scheme: &Scheme, at: &Path) -> Checked<WildMatch> {
    if let Ok(name) = HeaderName::try_from(pattern) {
        if scheme.forwards(&name) {
            return Ok(WildMatch::new(name.as_str()));
        }
        if !pattern.contains('*') && (scheme.is_credential(&name) || is_never_kept(&name)) {
            let message = "Pokea never keeps this header: it carries a credential, or describes the connection";
            let help = r#"remove it; a destination's own `headers` can send a secret, and sign_as = "sender" a signature"#;
            return Err(at.mistake(message, help));
        }
    }
    Ok(WildMatch::new(name(pattern, at)?.as_str()))
}

fn name(key: &str, at: &Path) -> Checked<HeaderName> {
    let name = HeaderName::try_from(key).map_err(|_| {
        at.mistake("this is not a header's name", "use letters, digits and `-`, with no colon")
    })?;
    let text = name.as_str();
    if OWN_NAMES.contains(&text) || OWN_PREFIXES.iter().any(|prefix| text.starts_with(prefix)) {
        return Err(
            at.mistake("Pokea controls this header itself", "remove it, or use another name")
        );
    }
    Ok(name)
}
