//! The parts of a URL, and the ways in which a sender may have written the URL that it signed.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde::Deserialize;

use crate::urlencoded::pairs;

/// What JavaScript's `encodeURIComponent` escapes.
const NOT_IN_COMPONENT: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'!')
    .remove(b'~')
    .remove(b'*')
    .remove(b'\'')
    .remove(b'(')
    .remove(b')');

/// The fewest characters of a secret in a path. A shorter segment is never read as a secret.
pub(crate) const SHORTEST_SECRET: usize = 16;

/// How a signed URL is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum UrlForm {
    /// The configured URL and the request's query, as they are.
    #[default]
    Exact,
    /// The same, with or without the port, and with the query escaped in any way that Twilio signs it.
    AnyPort,
    /// The same, with the escapes of ``:/?@!$'()*,;`` decoded.
    PartlyDecoded,
    /// The same, with or without a slash at the end of the path.
    AnySlash,
}

impl UrlForm {
    /// Each spelling of the configured URL with the request's query, the likeliest first.
    pub(crate) fn spellings(self, configured: &str, query: &str) -> Vec<String> {
        let (base, _) = split(configured);
        let with = |query: &str| match query {
            "" => base.to_owned(),
            _ => format!("{base}?{query}"),
        };
        match self {
            Self::Exact => vec![with(query)],
            Self::PartlyDecoded => vec![unescaped(&with(query), ":/?@!$'()*,;")],
            Self::AnySlash => {
                let other = base.strip_suffix('/').map_or_else(|| format!("{base}/"), Into::into);
                vec![with(query), Self::Exact.spellings(&other, query).remove(0)]
            }
            Self::AnyPort => twilio_queries(query)
                .iter()
                .map(|query| with(query))
                .flat_map(with_and_without_port)
                .collect(),
        }
    }
}

/// What comes before the query, and the query.
pub(crate) fn split(url: &str) -> (&str, &str) {
    url.split_once('?').unwrap_or((url, ""))
}

/// A URL's path, without its query.
pub(crate) fn path(url: &str) -> &str {
    let (base, _) = split(url);
    let rest = base.split_once("://").map_or(base, |(_, rest)| rest);
    rest.find('/').map_or("/", |start| &rest[start..])
}

/// The URL, and then the same URL with its port removed or, if it has none, the default port added.
pub(crate) fn with_and_without_port(url: String) -> impl Iterator<Item = String> {
    let other = url.split_once("://").map(|(scheme, rest)| {
        let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        match authority.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()) {
            Some((host, _)) => format!("{scheme}://{host}{path}"),
            None if scheme == "http" => format!("{scheme}://{authority}:80{path}"),
            None => format!("{scheme}://{authority}:443{path}"),
        }
    });
    [url].into_iter().chain(other)
}

/// The spellings of a query that Twilio may have signed. Twilio may escape a query in one way to
/// sign it and in another to send it. All the spellings decode to the same values.
fn twilio_queries(sent: &str) -> Vec<String> {
    let escape = |text: &[u8]| percent_encode(text, NOT_IN_COMPONENT).to_string();
    let fields: Vec<_> =
        pairs(sent.as_bytes()).map(|(name, value)| escape(&name) + "=" + &escape(&value)).collect();
    let mut queries = vec![sent.to_owned()];
    for other in [fields.join("&"), sent.replace('\'', "%27"), unescaped(sent, ":@")] {
        if !queries.contains(&other) {
            queries.push(other);
        }
    }
    queries
}

fn unescaped(text: &str, marks: &str) -> String {
    marks.chars().fold(text.to_owned(), |text, mark| {
        text.replace(&format!("%{:02X}", u32::from(mark)), &mark.to_string())
    })
}

/// The last segment of the URL's path, if it is long enough to be a secret.
pub(crate) fn last_segment(url: &str) -> Option<&str> {
    let (_, segment) = split(url).0.trim_end_matches('/').rsplit_once('/')?;
    (segment.len() >= SHORTEST_SECRET).then_some(segment)
}

/// Whether the secret is hard to guess, and passes through every gateway unchanged.
pub(crate) fn fits_a_path(secret: &str) -> bool {
    secret.len() >= SHORTEST_SECRET
        && secret.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}
