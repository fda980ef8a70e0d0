//! The mistakes that break a signature. A mistake is reported only if undoing it makes the signature valid.

use secrecy::{ExposeSecret, SecretString};

use super::{Case, Cause, Finding, body};
use crate::{
    Algorithm, Keys, OneOrMore, Request, Scheme,
    crypto::Encoding,
    fields::Fields,
    place::Place,
    text::into_text,
    url::{self, with_and_without_port},
};

impl Case<'_> {
    pub(super) fn signature(&self) -> Option<Finding> {
        let attempts = [
            Self::key_whitespace,
            Self::key_encoding,
            Self::body,
            Self::url,
            Self::other_scheme,
            Self::format,
        ];
        attempts.iter().find_map(|attempt| attempt(self))
    }

    fn holds_by(&self, scheme: Option<Scheme>) -> bool {
        scheme.is_some_and(|scheme| {
            Case { scheme: &scheme.form_of(self.request, self.keys.signing), ..*self }.is_signed()
        })
    }

    fn holds_for(&self, request: Request<'_>) -> bool {
        Case { request: &request, ..*self }.is_signed()
    }

    fn holds_with_key(&self, change: impl Fn(&str) -> String) -> bool {
        let signing: Vec<SecretString> =
            self.keys.signing.iter().map(|k| change(k.expose_secret()).into()).collect();
        Case { keys: Keys { signing: &signing, ..self.keys }, ..*self }.is_signed()
    }

    fn key_whitespace(&self) -> Option<Finding> {
        let stray = |c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '"' | '\'');
        if self.holds_with_key(|key| key.trim_matches(stray).into()) {
            let problem = "your copy of the secret has whitespace or quotes around it";
            return Some(Cause::KeyWhitespace.found(problem, "add it again without them"));
        }
        let paddings = [("", "\n"), ("", "\r\n"), ("", " "), (" ", ""), (" ", " ")];
        let padded = |(before, after): &(&str, &str)| {
            self.holds_with_key(|key| format!("{before}{key}{after}"))
        };
        paddings.iter().any(padded).then(|| {
            let problem = "the sender's copy of the secret has whitespace around it";
            Cause::KeyWhitespace.found(
                problem,
                "enter it again at the sender; `echo` adds a newline and `printf` does not",
            )
        })
    }

    fn key_encoding(&self) -> Option<Finding> {
        let rules = &*self.scheme.rules;
        let encodings = [Encoding::Text, Encoding::Hex, Encoding::Base64, Encoding::Base64Url];
        let prefixes = [rules.key_prefix.as_str(), "", "whsec_"];
        let mut readings =
            prefixes.into_iter().flat_map(|prefix| encodings.map(|encoding| (encoding, prefix)));
        let reading = readings.find(|&(encoding, prefix)| {
            self.holds_by(self.altered(|d| {
                (d.key_encoding, d.key_prefix) = (Some(encoding), Some(prefix.into()))
            }))
        });
        let Some((encoding, prefix)) = reading else {
            return self.holds_with_key(|key| format!("whsec_{key}")).then(|| {
                Cause::KeyEncoding
                    .found("your copy of the secret has lost its `whsec_`", "add the whole secret")
            });
        };
        let (used, expected) =
            (key_reading(encoding, prefix), key_reading(rules.key_encoding, &rules.key_prefix));
        Some(Cause::KeyEncoding.found(
            format!("it was signed with the key {used}, but this scheme takes the key {expected}"),
            format!("fix the signer, or extend the scheme with `key_encoding = {:?}` and `key_prefix = {prefix:?}`", encoding.name()),
        ))
    }

    fn body(&self) -> Option<Finding> {
        let mut originals = body::originals(self.request.body);
        let (cause, problem, _) = originals.find(|(.., body)| {
            self.holds_for(Request { body: &body.clone().into(), ..*self.request })
        })?;
        Some(cause.found(
            problem,
            "verify the bytes as received: let no parser, editor, shell or proxy touch them first",
        ))
    }

    fn url(&self) -> Option<Finding> {
        let (url, _) = url::split(self.request.url.filter(|_| self.scheme.signs_url())?);
        let (_, rest) = url.split_once("://")?;
        let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let fields = Fields::new(self.request, &[], &[]);
        let named = ["host", "x-forwarded-host"]
            .map(|name| Place::Header(http::HeaderName::from_static(name)));
        let named = named
            .iter()
            .filter_map(|header| fields.get(header))
            .map(|host| into_text(host.into_owned()));
        let www = host.strip_prefix("www.").map_or_else(|| format!("www.{host}"), Into::into);
        // API Gateway puts its stage first in the path, but a custom domain does not.
        let unstaged =
            path.get(1..).and_then(|path| Some(&path[path.find('/')?..])).unwrap_or(path);
        let paths = [
            path.into(),
            path.strip_suffix('/').map_or_else(|| format!("{path}/"), Into::into),
            unstaged.into(),
        ];

        let hosts = [host.into(), www].into_iter().chain(named);
        let origins =
            hosts.flat_map(|host| ["https", "http"].map(|scheme| format!("{scheme}://{host}")));
        let urls = origins
            .flat_map(|origin| paths.each_ref().map(|path: &String| format!("{origin}{path}")));
        let mut targets = urls
            .flat_map(with_and_without_port)
            .flat_map(|url| [(url.clone(), self.request.query), (url, "")]);
        let (url, query) = targets.find(|(url, query)| {
            self.holds_for(Request { url: Some(url), query, ..*self.request })
        })?;
        let unqueried = if query == self.request.query { "" } else { ", without the query" };
        Some(Cause::OtherUrl.found(
            format!("it was signed for another URL: {}{unqueried}", url.escape_debug()),
            "configure the public URL exactly as the sender has it",
        ))
    }

    fn other_scheme(&self) -> Option<Finding> {
        let signers = Scheme::builtins().filter(|(_, scheme)| self.holds_by(Some(scheme.clone())));
        let names: Vec<_> = signers.map(|(name, _)| name).collect();
        // Senders that sign alike still differ in their ids and types.
        let help = match names[..] {
            [] => return None,
            [name] => format!("set `scheme = {name:?}`"),
            _ => "set `scheme` to the one of these that is your sender's".into(),
        };
        Some(
            Cause::OtherScheme
                .found(format!("it is signed by another scheme: {}", names.join(" or ")), help),
        )
    }

    fn format(&self) -> Option<Finding> {
        let rules = &*self.scheme.rules;
        let found = |problem: String, setting: String| {
            Cause::SignatureFormat
                .found(problem, format!("fix the signer, or extend the scheme with `{setting}`"))
        };
        let encoding = [Encoding::Hex, Encoding::Base64, Encoding::Base64Url]
            .into_iter()
            .find(|&encoding| self.holds_by(self.altered(|d| d.encoding = Some(encoding))))
            .map(Encoding::name)
            .map(|name| {
                found(
                    format!("the signature is in {name}, not {}", rules.encoding.name()),
                    format!("encoding = {name:?}"),
                )
            });
        let algorithm = Algorithm::HMACS
            .into_iter()
            // A public key must never be tried as an HMAC key, since anyone has it.
            .filter(|_| rules.algorithm().is_hmac())
            .find(|&algorithm| {
                self.holds_by(self.altered(|d| d.algorithm = Some(OneOrMore::One(algorithm))))
            })
            .map(Algorithm::name)
            .map(|name| {
                found(
                    format!("the signature is {name}, not {}", rules.algorithm().name()),
                    format!("algorithm = {name:?}"),
                )
            });
        let prefix = ["", "sha256=", "v0=", "v1="]
            .into_iter()
            .find(|&prefix| self.holds_by(self.altered(|d| d.prefix = Some(prefix.into()))))
            .map(|prefix| {
                found(
                    format!("the signature's prefix is {prefix:?}, not {:?}", rules.prefix),
                    format!("prefix = {prefix:?}"),
                )
            });
        let body_alone = self
            .altered(|d| (d.signed, d.timestamp) = (Some("{body}".into()), Some(String::new())));
        let coverage = self.holds_by(body_alone).then(|| {
            let signed = rules.description.signed.as_deref().unwrap_or_default();
            Cause::SignatureFormat.found("only the body was signed", format!("sign `{signed}`"))
        });
        encoding.or(algorithm).or(prefix).or(coverage)
    }
}

fn key_reading(encoding: Encoding, prefix: &str) -> String {
    let reading = match encoding {
        Encoding::Text => "as text, not decoded".into(),
        _ => format!("decoded from {}", encoding.name()),
    };
    if prefix.is_empty() { reading } else { format!("{reading}, after `{prefix}`") }
}
