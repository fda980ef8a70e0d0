//! HTTP Message Signatures (RFC 9421), and the `Content-Digest` (RFC 9530) through which they cover the body.

use http::{HeaderMap, HeaderName, Uri};
use sfv::{BareItem, Dictionary, InnerList, ListEntry, ListSerializer, Parser};
use sha2::{Digest, Sha256, Sha512};

use crate::{
    Algorithm, Check, MAX_SIGNATURES, Refusal, Request, Scheme, claim::Token, fields::Fields,
    place::Place, url::UrlForm,
};

pub(super) const SIGNATURE_INPUT: HeaderName = HeaderName::from_static("signature-input");
pub(super) const CONTENT_DIGEST: HeaderName = HeaderName::from_static("content-digest");

impl Algorithm {
    /// The algorithm's name in the `alg` of a `Signature-Input`.
    pub(crate) fn http_name(self) -> Option<&'static str> {
        Some(match self {
            Self::HmacSha256 => "hmac-sha256",
            Self::Ed25519 => "ed25519",
            Self::EcdsaP256 => "ecdsa-p256-sha256",
            Self::EcdsaP384 => "ecdsa-p384-sha384",
            Self::RsaSha256 => "rsa-v1_5-sha256",
            Self::RsaPssSha512 => "rsa-pss-sha512",
            _ => return None,
        })
    }
}

/// The first signature that meets the scheme's rules. A proxy may have added its own signature.
pub(super) fn choose(
    scheme: &Scheme,
    request: &Request<'_>,
    signatures: &[u8],
) -> Result<Token, Refusal> {
    let inputs = dictionary(&header(request.headers, &SIGNATURE_INPUT).ok_or(Refusal::Missing)?)?;
    let signatures = dictionary(signatures)?;
    if inputs.len() > MAX_SIGNATURES {
        return Err(Refusal::Malformed);
    }
    let mut first_refusal = None;
    for (label, input) in &inputs {
        match token(scheme, request, input, signatures.get(label)) {
            Ok(token) => return Ok(token),
            Err(refusal) => first_refusal = first_refusal.or(Some(refusal)),
        }
    }
    Err(first_refusal.unwrap_or(Refusal::Missing))
}

fn token(
    scheme: &Scheme,
    request: &Request<'_>,
    input: &ListEntry,
    signature: Option<&ListEntry>,
) -> Result<Token, Refusal> {
    let rules = &*scheme.rules;
    let ListEntry::InnerList(input) = input else { return Err(Refusal::Malformed) };
    let signature = bytes(signature.ok_or(Refusal::Missing)?).ok_or(Refusal::Malformed)?.to_vec();
    let parameter = |(name, value): (&sfv::Key, &BareItem)| {
        let number = value.as_integer().map(|number| i64::from(number).into());
        let value = number.or_else(|| Some(value.as_string()?.as_str().into()))?;
        Some((name.as_str().to_owned(), value))
    };
    let claims = serde_json::Value::Object(input.params.iter().filter_map(parameter).collect());
    let token = Token {
        header: Vec::new(),
        claims: claims.to_string().into(),
        signature,
        signed: Vec::new(),
    };
    let token = token.with_known_algorithm(rules)?;
    let fields = Fields::new(request, &[], &[]).with_token(Some(&token));
    (rules.expectations.iter())
        .filter(|expectation| expectation.places.iter().all(Place::is_in_token))
        .try_for_each(|expectation| expectation.check(&fields, &scheme.values))?;

    let covers =
        |name: &HeaderName| input.items.iter().any(|it| component_name(it) == Some(name.as_str()));
    if !covers(&CONTENT_DIGEST) || !rules.require.iter().filter_map(Place::header).all(covers) {
        return Err(Check::Coverage.into());
    }
    Ok(Token { signed: signature_base(request, input)?, ..token })
}

/// `None` for a component with parameters. No webhook sender is known to use such parameters.
fn component_name(item: &sfv::Item) -> Option<&str> {
    Some(item.bare_item.as_string()?.as_str()).filter(|_| item.params.is_empty())
}

/// What is signed. The URL's parts come from the configured URL, never from the request's `Host`.
pub(super) fn signature_base(request: &Request<'_>, input: &InnerList) -> Result<Vec<u8>, Refusal> {
    let url = UrlForm::Exact
        .spellings(request.url.ok_or(Refusal::Unconfigured)?, request.query)
        .remove(0);
    let uri: Uri = url.parse().map_err(|_| Refusal::Malformed)?;
    let (mut base, mut seen) = (Vec::new(), Vec::new());
    for item in &input.items {
        let name =
            component_name(item).filter(|name| !seen.contains(name)).ok_or(Refusal::Malformed)?;
        let scheme = uri.scheme_str().unwrap_or_default().to_ascii_lowercase();
        let value: Vec<u8> = match name {
            "@method" => request.method.as_str().into(),
            "@target-uri" => url.as_str().into(),
            "@authority" => {
                let authority = uri.authority().map_or("", |it| it.as_str()).to_ascii_lowercase();
                let default_port = if scheme == "http" { ":80" } else { ":443" };
                authority.strip_suffix(default_port).unwrap_or(&authority).into()
            }
            "@scheme" => scheme.into(),
            "@request-target" => uri.path_and_query().map_or("/", |it| it.as_str()).into(),
            "@path" => uri.path().into(),
            "@query" => format!("?{}", request.query).into(),
            _ => {
                let name =
                    HeaderName::from_lowercase(name.as_bytes()).map_err(|_| Refusal::Malformed)?;
                header(request.headers, &name).ok_or(Refusal::Missing)?
            }
        };
        base.extend([b"\"", name.as_bytes(), b"\": ", &value, b"\n"].concat());
        seen.push(name);
    }
    base.extend(format!("\"@signature-params\": {}", written(input)).bytes());
    Ok(base)
}

pub(super) fn written(input: &InnerList) -> String {
    let mut list = ListSerializer::new();
    list.members([&ListEntry::InnerList(input.clone())]);
    list.finish().unwrap_or_default()
}

/// Whether `Content-Digest` has a SHA-256 or SHA-512 digest, and each such digest fits the body.
pub(super) fn digest_fits(headers: &HeaderMap, body: &[u8]) -> bool {
    let digests = header(headers, &CONTENT_DIGEST).and_then(|text| dictionary(&text).ok());
    let fits = |(kind, digest): (&sfv::Key, &ListEntry)| match kind.as_str() {
        "sha-256" => Some(bytes(digest) == Some(&Sha256::digest(body))),
        "sha-512" => Some(bytes(digest) == Some(&Sha512::digest(body))),
        _ => None,
    };
    digests.iter().flatten().filter_map(fits).reduce(|all, next| all && next).unwrap_or(false)
}

fn dictionary(text: &[u8]) -> Result<Dictionary, Refusal> {
    Parser::new(text).parse().map_err(|_| Refusal::Malformed)
}

fn bytes(entry: &ListEntry) -> Option<&[u8]> {
    if let ListEntry::Item(item) = entry { item.bare_item.as_byte_sequence() } else { None }
}

/// All of a header's lines, joined as the RFC says.
fn header(headers: &HeaderMap, name: &HeaderName) -> Option<Vec<u8>> {
    let lines: Vec<_> =
        headers.get_all(name).iter().map(|line| line.as_bytes().trim_ascii()).collect();
    (!lines.is_empty()).then(|| lines.join(&b", "[..]))
}
