use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderMap, HeaderName, Method};
use jiff::Timestamp;
use pokea_verify::{
    Invalid, Keys, OneOrMore, Outgoing, Refusal, Reply, Scheme, Signed, Verdict, Verified,
};
use secrecy::SecretString;
use sha2::Sha256;

pub const NOW: Timestamp = Timestamp::constant(1_790_000_000, 0);
pub const URL: &str = "https://hooks.example.com/webhooks/test";
/// Both keys read as text, as hex and as base64, so they suit every symmetric scheme.
pub const KEY: &str = "0123456789abcdef0123456789abcdef";
pub const OTHER_KEY: &str = "fedcba9876543210fedcba9876543210";

pub fn builtin(name: &str) -> Scheme {
    let scheme =
        Scheme::builtin(name).unwrap_or_else(|| panic!("{name} is not a valid description"));
    let examples = scheme.settings().map(|(name, setting)| (name.into(), setting.example().into()));
    scheme.with_values(&examples.collect()).unwrap()
}

pub fn symmetric() -> impl Iterator<Item = (&'static str, Scheme)> {
    Scheme::builtin_names()
        .map(|name| (name, builtin(name)))
        .filter(|(_, scheme)| scheme.can_sign())
}

/// Whether the signature or token is one of the body's own fields.
pub fn signs_in_body(scheme: &Scheme) -> bool {
    let places = match &scheme.description().signature {
        Some(OneOrMore::One(place)) => std::slice::from_ref(place),
        Some(OneOrMore::More(places)) => places,
        None => &[],
    };
    places.iter().any(|place| place.starts_with('/') || place.starts_with("form:"))
}

pub fn described(toml: &str) -> Result<Scheme, Invalid> {
    Scheme::new(toml::from_str(toml).unwrap())
}

pub fn secrets(keys: &[&str]) -> Vec<SecretString> {
    keys.iter().map(|&key| key.into()).collect()
}

/// The key as this scheme takes it: Basic credentials also need a user.
pub fn key_for(scheme: &Scheme, key: &str) -> String {
    let needs_user = [KEY, OTHER_KEY].contains(&key) && !scheme.can_decode(&key.into());
    if needs_user { format!("user:{key}") } else { key.into() }
}

pub fn keys_for(scheme: &Scheme, keys: &[&str]) -> Vec<SecretString> {
    keys.iter().map(|key| key_for(scheme, key).into()).collect()
}

pub fn sign(scheme: &Scheme, id: &str, body: impl AsRef<[u8]>) -> Signed {
    let body = Bytes::copy_from_slice(body.as_ref());
    let event = Outgoing { id, event_type: "header.type", body: &body, url: Some(URL) };
    scheme.sign(&event, &keys_for(scheme, &[KEY]), NOW).unwrap()
}

pub fn sign_sample(scheme: &Scheme, keys: &[&str], at: Timestamp) -> Signed {
    scheme
        .sign(&scheme.sample("evt_1", None, at).outgoing(Some(URL)), &keys_for(scheme, keys), at)
        .unwrap()
}

pub fn unsigned(method: Method, query: &str, body: &str) -> Signed {
    Signed {
        method,
        query: query.into(),
        headers: HeaderMap::new(),
        body: body.to_owned().into(),
        secret_url: None,
    }
}

pub fn with_header(mut request: Signed, name: &str, value: &str) -> Signed {
    request.headers.insert(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
    request
}

pub fn header<'a>(request: &'a Signed, name: &str) -> &'a str {
    request.headers[name].to_str().unwrap()
}

pub fn edited(request: &Signed, from: &str, to: &str) -> Signed {
    let body = str::from_utf8(&request.body).unwrap();
    assert!(body.contains(from), "the body has no {from}");
    Signed { body: body.replacen(from, to, 1).into(), ..request.clone() }
}

pub fn judge_with(scheme: &Scheme, request: &Signed, keys: &[&str]) -> Result<Verdict, Refusal> {
    scheme.verify(
        &request.request(Some(URL)),
        Keys { signing: &keys_for(scheme, keys), ..Keys::default() },
        NOW,
    )
}

pub fn refusal(scheme: &Scheme, request: &Signed) -> Option<Refusal> {
    judge_with(scheme, request, &[KEY]).err()
}

#[track_caller]
pub fn event(scheme: &Scheme, request: &Signed) -> Verified {
    match judge_with(scheme, request, &[KEY]) {
        Ok(Verdict::Event(event)) => event,
        other => panic!("{scheme:?} gave {other:?}"),
    }
}

#[track_caller]
pub fn handshake(scheme: &Scheme, request: &Signed) -> Reply {
    match judge_with(scheme, request, &[KEY]) {
        Ok(Verdict::Handshake(reply)) => reply,
        other => panic!("{scheme:?} gave {other:?}"),
    }
}

/// A request with the headers of Shopify's Events, which lack the `X-`.
pub fn shopify_event() -> Signed {
    let signed = sign(&builtin("shopify"), "w1", "{}");
    let headers = [
        ("shopify-hmac-sha256", header(&signed, "x-shopify-hmac-sha256")),
        ("shopify-webhook-id", "w1"),
        ("shopify-topic", "Product"),
        ("shopify-action", "update"),
    ];
    let bare = unsigned(Method::POST, "", "{}");
    headers.into_iter().fold(bare, |request, (name, value)| with_header(request, name, value))
}

/// Mail with an attachment, as a Mailgun route forwards it, signed with `KEY` at `NOW`.
pub fn mailgun_mail(boundary: &str, token: &str, attachment: &str) -> Signed {
    let time = NOW.as_second().to_string();
    let mac = Hmac::<Sha256>::new_from_slice(KEY.as_bytes()).unwrap();
    let signature =
        hex::encode(mac.chain_update(&time).chain_update(token).finalize().into_bytes());
    let parts = [
        ("name=\"recipient\"", "support@example.com"),
        ("name=\"timestamp\"", &time),
        ("name=\"token\"", token),
        ("name=signature", &signature),
        ("filename=\"token\"; name=\"attachment-1\"\r\nContent-Type: text/plain", attachment),
    ];
    let parts = parts.map(|(head, content)| {
        format!("--{boundary}\r\ncontent-disposition: form-data; {head}\r\n\r\n{content}\r\n")
    });
    let request = unsigned(Method::POST, "", &format!("{}--{boundary}--\r\n", parts.concat()));
    with_header(request, "content-type", &format!("multipart/form-data; boundary=\"{boundary}\""))
}

/// Whether the scheme's proof or its form needs a body with certain fields.
pub fn needs_fields(scheme: &Scheme) -> bool {
    let d = scheme.description();
    let signs_a_field = d.signed.as_ref().is_some_and(|text| text.contains("{/"));
    signs_in_body(scheme) || signs_a_field || d.document.is_some() || d.expect.is_some()
}
