//! A description with its defaults filled in and its notations parsed.

pub(crate) mod answer;
pub(crate) mod certificate;
mod check;
mod claims;
pub(crate) mod encrypted;
pub(crate) mod expect;
pub(crate) mod headers;
pub(crate) mod key_source;
mod keys;
pub(crate) mod pairs;
pub(crate) mod token;

use std::time::Duration;

use http::{HeaderName, HeaderValue, Method};

use self::{
    answer::Answer,
    encrypted::Encrypted,
    expect::Expectation,
    headers::{Credential, HeaderPattern},
    key_source::KeySource,
    pairs::Pairs,
    token::TokenRules,
};
use crate::{
    Algorithm, Description, Format, Invalid, MAX_SIGNATURES, OneOrMore, TimeUnit, Window,
    crypto::Encoding,
    description::Twins,
    filter::Filter,
    json::Pointer,
    layout::Layout,
    place::{Place, header_name, method, place_in_url, pointer},
    template::{Piece, Purpose, Template},
    url::UrlForm,
};

const DEFAULT_WINDOW: Duration = Duration::from_secs(300);

/// Where the signed time is.
#[derive(Debug)]
pub(crate) enum Stamp {
    /// In the signature header, after this prefix. An empty prefix means the header's first part.
    Part(String),
    At(Place),
}

#[derive(Debug)]
pub(crate) struct Rules {
    pub(crate) signature: Place,
    /// Further places that may hold a good signature.
    pub(crate) other_signatures: Vec<Place>,
    pub(crate) signature_headers: Vec<(HeaderName, HeaderValue)>,
    pub(crate) prefix: String,
    pub(crate) separator: char,
    pub(crate) groups: bool,
    /// Never empty.
    pub(crate) algorithms: Vec<Algorithm>,
    pub(crate) encoding: Encoding,
    pub(crate) key_encoding: Encoding,
    pub(crate) key_prefix: String,
    pub(crate) derive_key: Vec<Filter>,
    pub(crate) signed: Template,
    /// `None` if `format` is `plain`.
    pub(crate) token: Option<TokenRules>,
    pub(crate) key_source: Option<KeySource>,
    pub(crate) expectations: Vec<Expectation>,
    /// Present if `signed` has `{pairs}`.
    pub(crate) pairs: Option<Pairs>,
    pub(crate) secret_in: Option<Place>,
    pub(crate) layout: Layout,
    pub(crate) encrypted: Option<Encrypted>,
    pub(crate) url_form: UrlForm,
    pub(crate) methods: Vec<Method>,
    pub(crate) require: Vec<Place>,
    pub(crate) headers: Vec<HeaderPattern>,
    pub(crate) credentials: Vec<Credential>,
    pub(crate) timestamp: Option<Stamp>,
    pub(crate) unit: TimeUnit,
    pub(crate) window: Window,
    pub(crate) window_header: Option<Place>,
    pub(crate) ids: Vec<Template>,
    pub(crate) scope: Vec<Template>,
    pub(crate) types: Vec<Template>,
    pub(crate) volatile: Vec<Pointer>,
    pub(crate) twins: Twins,
    pub(crate) items: Option<Pointer>,
    /// Whether the body may also be JSON Lines, or one event.
    pub(crate) items_may_be_values: bool,
    pub(crate) reply: Option<Answer>,
    pub(crate) handshakes: Vec<Answer>,
    /// The only pointers that are read before the signature is verified: the signature's inputs.
    pub(crate) proof_pointers: Vec<Pointer>,
    /// The pointers that are read from every event after its signature is verified.
    pub(crate) event_pointers: Vec<Pointer>,
    pub(crate) description: Description,
}

impl Rules {
    pub(crate) fn new(description: Description) -> Result<Self, Invalid> {
        let d = &description;
        let algorithms =
            d.algorithm.as_ref().map_or(&[Algorithm::HmacSha256][..], OneOrMore::as_slice).to_vec();
        let (signature, prefix, encoding, signed) = match algorithms.first() {
            Some(Algorithm::Basic) => {
                (Some("header:Authorization"), "Basic ", Encoding::Base64, None)
            }
            Some(Algorithm::Token) => (None, "", Encoding::Text, None),
            _ if d.format.is_some_and(Format::fixes_message) => (None, "", Encoding::Base64, None),
            _ => (None, "", Encoding::Hex, Some("{body}")),
        };
        let is_public = algorithms.first().is_some_and(|first| first.key_type().is_some());
        let key_encoding = if is_public { Encoding::Base64 } else { Encoding::Text };
        let mut signatures =
            signature_places(listed(&d.signature).collect(), signature)?.into_iter();
        let signature = signatures.next().ok_or_else(|| {
            Invalid::new(
                "signature",
                "the scheme does not say where the signature is",
                "add `signature = \"header:X-Signature\"`, or start from a built-in scheme with `extends`",
            )
        })?;
        let signed = given(&d.signed)
            .or(signed)
            .map(|text| Template::parse("signed", text, Purpose::Signed));
        let ahead = d.window.unwrap_or(DEFAULT_WINDOW);
        let (volatile_fields, volatile): (Vec<_>, Vec<_>) =
            d.volatile.iter().flatten().partition(|text| text.starts_with("form:"));
        let mut rules = Self {
            signature,
            other_signatures: signatures.collect(),
            signature_headers: (d.signature_headers.iter().flatten())
                .map(|(name, value)| fixed_header(name, value))
                .collect::<Result<_, _>>()?,
            prefix: d.prefix.as_deref().unwrap_or(prefix).into(),
            separator: d.separator.unwrap_or(','),
            groups: d.groups.unwrap_or_default(),
            algorithms,
            encoding: d.encoding.unwrap_or(encoding),
            key_encoding: d.key_encoding.unwrap_or(key_encoding),
            key_prefix: d.key_prefix.clone().unwrap_or_default(),
            signed: signed.transpose()?.unwrap_or_default(),
            token: TokenRules::new(d)?,
            key_source: d.public_key.as_ref().map(KeySource::new).transpose()?,
            expectations: each(&d.expect, Expectation::new)?,
            derive_key: given(&d.derive_key)
                .map_or(Ok(Vec::new()), |text| Filter::parse_all("derive_key", text))?,
            pairs: None,
            secret_in: given(&d.secret_in)
                .map(|text| place_in_url("secret_in", text))
                .transpose()?,
            layout: Layout {
                multipart: d.multipart.unwrap_or_default(),
                document: given(&d.document)
                    .map(|text| form_field("document", text))
                    .transpose()?,
                volatile: (volatile_fields.iter().map(|text| form_field("volatile", text)))
                    .collect::<Result<_, _>>()?,
            },
            encrypted: d.encrypted.as_ref().map(Encrypted::new).transpose()?,
            url_form: d.url_form.unwrap_or_default(),
            methods: match &d.methods {
                Some(names) => {
                    names.iter().map(|name| method("methods", name)).collect::<Result<_, _>>()?
                }
                None => vec![Method::POST],
            },
            require: each(&d.require, |name| header("require", name))?,
            headers: each(&d.headers, |name| HeaderPattern::parse("headers", name))?,
            credentials: each(&d.credentials, |text| Credential::parse(text))?,
            timestamp: given(&d.timestamp).map(stamp).transpose()?,
            unit: d.timestamp_unit.unwrap_or_default(),
            window: Window { behind: d.max_age.unwrap_or(ahead), ahead },
            window_header: given(&d.window_header)
                .map(|name| header("window_header", name))
                .transpose()?,
            ids: names("id", &d.id)?,
            scope: names("scope", &d.scope)?,
            types: names("type", &d.event_type)?,
            volatile: (volatile.iter().map(|text| pointer("volatile", text)))
                .collect::<Result<_, _>>()?,
            twins: d.twins.unwrap_or_default(),
            items: match given(&d.items) {
                Some("body" | "values") => Some(Pointer::default()),
                other => other.map(|text| pointer("items", text)).transpose()?,
            },
            items_may_be_values: given(&d.items) == Some("values"),
            reply: d.reply.as_ref().map(|reply| Answer::new("reply", reply)).transpose()?,
            handshakes: each(&d.handshakes, |handshake| Answer::new("handshakes", handshake))?,
            proof_pointers: Vec::new(),
            event_pointers: Vec::new(),
            description,
        };
        if rules.signed.has(&Piece::Pairs) {
            let format = rules.description.pairs.clone().unwrap_or_default();
            rules.pairs = Some(Pairs::new(format, rules.signature_places())?);
        }
        if let Some(Encrypted { ciphertext, nonce, .. }) = &rules.encrypted {
            // Decryption may be the only proof that an event is for this account, so the ciphertext
            // is required. It is volatile because the sender may encrypt each retry afresh.
            rules.require.push(Place::Json(ciphertext.clone()));
            rules.volatile.extend([ciphertext.clone(), nonce.clone()]);
        }
        if rules.signed_items().is_some() {
            // An item that is sent again under a newer key is still the same item.
            rules.volatile.extend(rules.signature.pointer().cloned());
        }
        rules.proof_pointers = distinct(rules.proof_places().filter_map(Place::pointer));
        rules.event_pointers =
            distinct(rules.event_places().filter_map(Place::pointer).chain(&rules.volatile));
        rules.check()?;
        Ok(rules)
    }

    pub(crate) fn algorithm(&self) -> Algorithm {
        self.algorithms[0]
    }

    pub(crate) fn all_methods(&self) -> impl Iterator<Item = &Method> {
        self.methods.iter().chain(self.handshakes.iter().map(|handshake| &handshake.method))
    }

    /// The method that the sender prefers for events.
    pub(crate) fn usual_method(&self) -> &Method {
        self.methods.iter().find(|method| !method.is_safe()).unwrap_or(&self.methods[0])
    }

    pub(crate) fn signature_places(&self) -> impl Iterator<Item = &Place> {
        [&self.signature].into_iter().chain(&self.other_signatures)
    }

    pub(crate) fn timestamp_place(&self) -> Option<&Place> {
        if let Some(Stamp::At(place)) = &self.timestamp { Some(place) } else { None }
    }

    /// The timestamp's place, if the timestamp is in the body and `signed` has no `{timestamp}`.
    /// Such a timestamp is read only after the signature is verified.
    pub(crate) fn late_timestamp(&self) -> Option<&Place> {
        self.timestamp_place()
            .filter(|place| place.is_in_body() && !self.signed.has(&Piece::Timestamp))
    }

    pub(crate) fn proof_places(&self) -> impl Iterator<Item = &Place> {
        let timestamp = self.timestamp_place().filter(|_| self.late_timestamp().is_none());
        let key = self.key_source.iter().flat_map(KeySource::places);
        self.signed.places().chain(self.signature_places()).chain(timestamp).chain(key)
    }

    pub(crate) fn event_places(&self) -> impl Iterator<Item = &Place> {
        let conditions =
            self.handshakes.iter().chain(&self.reply).filter_map(|answer| answer.when.as_ref());
        self.ids
            .iter()
            .chain(&self.scope)
            .chain(&self.types)
            .flat_map(Template::places)
            .chain(self.late_timestamp())
            .chain(conditions)
            .chain(self.expectations.iter().flat_map(|expectation| &expectation.places))
    }

    pub(crate) fn signs_body(&self) -> bool {
        self.signed.has(&Piece::Body)
            || self.signed.has(&Piece::SortedForm)
            || self.pairs.as_ref().is_some_and(|pairs| pairs.list.is_none())
            || self.token_signs_body()
    }

    /// Whether a request cannot be judged without the public URL.
    pub(crate) fn reads_url(&self) -> bool {
        let digests = self.handshakes.iter().filter_map(|handshake| handshake.digest.as_ref());
        digests.chain([&self.signed]).any(|it| it.has(&Piece::Url) || it.has(&Piece::Path))
            || self.token_signs_query()
            || self.format() == Format::HttpMessageSignature
    }

    /// Whether changing the value at `place` breaks the signature.
    pub(crate) fn signs(&self, place: &Place) -> bool {
        let is_omitted =
            !self.signed.has(&Piece::Body) && self.pairs.iter().any(|pairs| pairs.omits(place));
        // A request that lists its signed headers must include the timestamp's header.
        let is_always_listed = self.timestamp_place() == Some(place)
            && place.header().is_some()
            && self.pairs.iter().any(|pairs| pairs.list.is_some());
        self.signed.places().any(|signed| signed == place)
            || place
                .pointer()
                .is_some_and(|inner| self.signed.0.iter().any(|it| it.encloses(inner)))
            || (self.timestamp_place() == Some(place) && self.signed.has(&Piece::Timestamp))
            || (place.is_in_body()
                && self.signs_body()
                && !self.is_wrapped_in_token()
                && !is_omitted)
            || self.token_signs(place)
            || is_always_listed
            || (matches!(place, Place::Query(_)) && self.signed.has(&Piece::Url))
    }

    pub(crate) fn signs_all(&self, template: &Template) -> bool {
        template.places().all(|place| self.signs(place))
    }

    /// Whether the signature leaves part of the body unsigned, yet covers a value that is particular to one event.
    /// A time or a type does not count, since honest events often share them.
    pub(crate) fn is_single_use(&self) -> bool {
        let is_shared = |place: &Place| {
            self.timestamp_place() == Some(place)
                || self.types.iter().flat_map(Template::places).any(|known| known == place)
        };
        let is_particular = !self.signed.places().all(is_shared);
        !self.signs_body() && is_particular && self.description.single_use != Some(false)
    }

    /// The batch's list, if each of its items carries its own signature.
    pub(crate) fn signed_items(&self) -> Option<&Pointer> {
        self.items.as_ref().filter(|_| self.signature.pointer().is_some())
    }
}

/// An empty string removes the value that `extends` gave.
fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

fn each<T, U>(
    list: &Option<Vec<T>>,
    parse: impl Fn(&T) -> Result<U, Invalid>,
) -> Result<Vec<U>, Invalid> {
    list.iter().flatten().map(parse).collect()
}

fn names(field: &'static str, list: &Option<OneOrMore<String>>) -> Result<Vec<Template>, Invalid> {
    listed(list).map(|text| Template::parse(field, text, Purpose::Name)).collect()
}

fn listed(list: &Option<OneOrMore<String>>) -> impl Iterator<Item = &str> {
    list.iter().flat_map(OneOrMore::as_slice).map(String::as_str).filter(|text| !text.is_empty())
}

/// The listed places or, if there are none, the algorithm's default place.
fn signature_places(listed: Vec<&str>, usual: Option<&str>) -> Result<Vec<Place>, Invalid> {
    let texts = if listed.is_empty() { Vec::from_iter(usual) } else { listed };
    let numbered = texts.into_iter().flat_map(|text| {
        let count =
            if text.starts_with("header:") && text.contains("{n}") { MAX_SIGNATURES } else { 1 };
        (1..=count).map(
            move |n| if count == 1 { text.into() } else { text.replace("{n}", &n.to_string()) },
        )
    });
    let place = |text: String| match &*text {
        "path" => Ok(Place::LastSegment),
        text => Place::parse("signature", text),
    };
    numbered.map(place).collect()
}

fn form_field(field: &'static str, text: &str) -> Result<String, Invalid> {
    match Place::parse(field, text)? {
        Place::Form(name) => Ok(name),
        _ => {
            Err(Invalid::new(field, format!("{text:?} is not a form's field"), "write `form:name`"))
        }
    }
}

fn fixed_header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), Invalid> {
    const FIELD: &str = "signature_headers";
    let value = value.try_into().map_err(|_| {
        Invalid::new(FIELD, "this text cannot go in a header", "use printable ASCII on one line")
    })?;
    Ok((header_name(FIELD, name)?, value))
}

fn header(field: &'static str, name: &str) -> Result<Place, Invalid> {
    header_name(field, name.strip_prefix("header:").unwrap_or(name)).map(Place::Header)
}

fn stamp(text: &str) -> Result<Stamp, Invalid> {
    match text.strip_prefix("signature:") {
        Some("first") => Ok(Stamp::Part(String::new())),
        Some(prefix) if prefix.ends_with(|last: char| last.is_ascii_punctuation()) => {
            Ok(Stamp::Part(prefix.into()))
        }
        Some(_) => Err(Invalid::new(
            "timestamp",
            format!("{text:?} does not name a part of the signature header"),
            "give all that comes before the time, as in `signature:t=`, or write `signature:first`",
        )),
        None => Place::parse("timestamp", text).map(Stamp::At),
    }
}

fn distinct<'a>(pointers: impl Iterator<Item = &'a Pointer>) -> Vec<Pointer> {
    pointers.fold(Vec::new(), |mut distinct, pointer| {
        if !distinct.contains(pointer) {
            distinct.push(pointer.clone());
        }
        distinct
    })
}
