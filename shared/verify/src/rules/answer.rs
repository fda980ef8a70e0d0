//! Handshakes, and the replies that senders require.

use http::{
    HeaderName, HeaderValue, Method, StatusCode,
    header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS},
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::{
    Algorithm, Invalid, Refusal, Reply,
    crypto::{Encoding, Key, same_secret},
    description::{
        reply::{ConfirmDescription, ReplyDescription},
        settings::{Values, named_in},
    },
    fields::Fields,
    pattern::Pattern,
    place::{Place, header_name, method},
    template::{Piece, Purpose, Template},
};

/// The longest value, in bytes, that a reply repeats to its caller.
pub const MAX_ECHO: usize = 2048;

/// What a reply may be made with, besides the request's own values.
#[derive(Clone, Copy)]
pub(crate) struct ReplyInputs<'a> {
    pub(crate) settings: &'a Values,
    pub(crate) endpoint_id: Option<&'a str>,
    pub(crate) algorithm: Algorithm,
    pub(crate) encoding: Encoding,
    pub(crate) key: Option<&'a Key>,
    pub(crate) digest: Option<&'a str>,
}

/// A reply, and the requests that get it.
#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) method: Method,
    pub(crate) when: Option<Place>,
    equals: Option<String>,
    unless: Option<Place>,
    pub(crate) unsigned: bool,
    pub(crate) token: Option<Place>,
    status: StatusCode,
    body: Body,
    headers: Vec<(HeaderName, Template)>,
    pub(crate) mac_label: Option<String>,
    pub(crate) challenge: Option<Pattern>,
    pub(crate) digest: Option<Template>,
    /// The place of the URL to confirm, and the prefix that the URL must have.
    pub(crate) confirm: Option<(Place, String)>,
    pub(crate) hands_over: Option<Place>,
}

#[derive(Debug)]
enum Body {
    Empty,
    Text(Template),
    Json(Vec<(String, Member)>),
}

#[derive(Debug)]
enum Member {
    Text(Template),
    Fixed(Value),
}

impl Answer {
    pub(crate) fn new(field: &'static str, d: &ReplyDescription) -> Result<Self, Invalid> {
        let invalid = |problem, help| Invalid::new(field, problem, help);
        let place = |text: &Option<String>| {
            text.as_deref().map(|text| Place::parse(field, text)).transpose()
        };
        let template = |text: &str| Template::parse(field, text, Purpose::Reply);
        let member = |(name, value): (&String, &Value)| match value {
            Value::String(text) => Ok((name.clone(), Member::Text(template(text)?))),
            fixed => Ok((name.clone(), Member::Fixed(fixed.clone()))),
        };
        let header = |(name, text): (&String, &String)| match HeaderValue::try_from(text) {
            Ok(_) => Ok((header_name(field, name)?, template(text)?)),
            Err(_) => {
                Err(invalid("this text cannot go in a header", "use printable ASCII on one line"))
            }
        };
        let confirm =
            |ConfirmDescription { at, starts_with }: &ConfirmDescription| match starts_with
                .strip_prefix("https://")
                .is_some_and(|rest| rest.contains('/'))
            {
                true => Ok((Place::parse(field, at)?, starts_with.clone())),
                false => {
                    Err(invalid("the URL to confirm could be on any host", "write `https://HOST/`"))
                }
            };
        let status =
            StatusCode::from_u16(d.status.unwrap_or(200)).ok().filter(StatusCode::is_success);
        let answer = Self {
            method: method(field, d.method.as_deref().unwrap_or("POST"))?,
            when: place(&d.when)?,
            equals: d.equals.clone(),
            unless: place(&d.unless)?,
            unsigned: d.unsigned,
            token: place(&d.token)?,
            status: status
                .ok_or_else(|| invalid("the status is not a success", "use one from 200 to 299"))?,
            body: match (&d.text, &d.json) {
                (None, None) => Body::Empty,
                (Some(text), None) => Body::Text(template(text)?),
                (None, Some(json)) => {
                    Body::Json(json.iter().map(member).collect::<Result<_, Invalid>>()?)
                }
                (Some(_), Some(_)) => {
                    return Err(invalid("a reply has both `text` and `json`", "keep one"));
                }
            },
            headers: d.headers.iter().map(header).collect::<Result<_, _>>()?,
            mac_label: d.mac_label.clone(),
            challenge: d.challenge.as_deref().map(|text| Pattern::new(field, text)).transpose()?,
            digest: d
                .digest
                .as_deref()
                .map(|it| Template::parse(field, it, Purpose::Digest))
                .transpose()?,
            confirm: d.confirm.as_ref().map(confirm).transpose()?,
            hands_over: place(&d.hands_over)?,
        };
        if answer.digest.is_some() != answer.pieces().any(|piece| *piece == Piece::Digest) {
            return Err(invalid("`{digest}` and `digest` go together", "give both, or neither"));
        }
        if answer.equals.is_some() && answer.when.is_none() {
            return Err(invalid("`equals` has nothing to compare", "name a place with `when`"));
        }
        let echoes = answer.pieces().any(|piece| matches!(piece, Piece::Value(_)));
        if echoes && answer.headers.iter().any(|(name, _)| name == CONTENT_TYPE) {
            return Err(invalid(
                "the caller's text is served only as plain text or JSON",
                "remove the content type",
            ));
        }
        Ok(answer)
    }

    fn pieces(&self) -> impl Iterator<Item = &Piece> {
        let body = match &self.body {
            Body::Empty => Vec::new(),
            Body::Text(text) => vec![text],
            Body::Json(members) => members
                .iter()
                .filter_map(|(_, member)| match member {
                    Member::Text(text) => Some(text),
                    Member::Fixed(_) => None,
                })
                .collect(),
        };
        body.into_iter()
            .chain(self.headers.iter().map(|(_, value)| value))
            .flat_map(|template| &template.0)
    }

    /// The settings that this answer reads.
    pub(crate) fn settings(&self) -> impl Iterator<Item = &str> {
        (self.pieces().filter_map(Piece::setting))
            .chain(self.digest.iter().flat_map(Template::settings))
            .chain(self.confirm.iter().flat_map(|(_, start)| named_in(start)))
    }

    pub(crate) fn needs_verify_token(&self) -> bool {
        self.token.is_some() || self.digest.as_ref().is_some_and(|it| it.has(&Piece::VerifyToken))
    }

    /// The places whose values the reply signs.
    pub(crate) fn macs(&self) -> impl Iterator<Item = &Place> {
        self.pieces().filter(|piece| matches!(piece, Piece::Mac(_))).filter_map(Piece::place)
    }

    pub(crate) fn is_for(&self, fields: &Fields<'_>) -> bool {
        let wanted = |place| match &self.equals {
            Some(wanted) => fields.get(place).is_some_and(|value| value == wanted.as_bytes()),
            None => fields.has(place),
        };
        self.when.as_ref().is_none_or(wanted)
            && !self.unless.as_ref().is_some_and(|place| fields.has(place))
    }

    pub(crate) fn check_token(
        &self,
        fields: &Fields<'_>,
        tokens: &[SecretString],
    ) -> Result<(), Refusal> {
        let Some(place) = &self.token else { return Ok(()) };
        let given = fields.get(place).ok_or(Refusal::Missing)?;
        let mut tokens = tokens
            .iter()
            .map(ExposeSecret::expose_secret)
            .filter(|t| !t.trim().is_empty())
            .peekable();
        tokens.peek().ok_or(Refusal::UnusableKey)?;
        tokens
            .any(|token| same_secret(&given, token.as_bytes()))
            .then_some(())
            .ok_or(Refusal::Signature)
    }

    /// The reply; `None` if a value to echo is absent, too long or not text.
    pub(crate) fn reply(&self, fields: &Fields<'_>, inputs: ReplyInputs<'_>) -> Option<Reply> {
        let echo = |place: &Place| fields.get(place).filter(|value| value.len() <= MAX_ECHO);
        let piece = |piece: &Piece| match piece {
            Piece::Text(text) => Some(text.clone()),
            Piece::Setting(name) => inputs.settings.get(name).map(Into::into),
            Piece::Digest => inputs.digest.map(Into::into),
            Piece::Mac(place) => self.mac(inputs, &echo(place)?),
            other => String::from_utf8(echo(other.place()?)?.into_owned()).ok(),
        };
        let render = |template: &Template| template.0.iter().map(piece).collect::<Option<String>>();
        let (content_type, body) = match &self.body {
            Body::Empty => (None, String::new()),
            Body::Text(text) => (Some("text/plain; charset=utf-8"), render(text)?),
            Body::Json(members) => {
                let members = members.iter().map(|(name, member)| match member {
                    Member::Text(text) => Some((name.clone(), render(text)?.into())),
                    Member::Fixed(value) => Some((name.clone(), value.clone())),
                });
                (
                    Some("application/json"),
                    Value::Object(members.collect::<Option<_>>()?).to_string(),
                )
            }
        };
        let mut reply = Reply::new(body.into());
        *reply.status_mut() = self.status;
        if let Some(content_type) = content_type {
            reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
            reply.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        }
        for (name, value) in &self.headers {
            reply.headers_mut().insert(name, render(value)?.try_into().ok()?);
        }
        Some(reply)
    }

    fn mac(&self, inputs: ReplyInputs<'_>, text: &[u8]) -> Option<String> {
        let (own, key) = (inputs.algorithm, inputs.key?);
        let algorithm = if own.is_hmac() { own } else { Algorithm::HmacSha256 };
        let key = match (&self.mac_label, inputs.endpoint_id) {
            (None, _) => key.expose_secret().to_vec(),
            (Some(label), None) => algorithm.mac(key.expose_secret(), &[label])?,
            // Standard Webhooks tells apart the endpoints that share a public key by their ids.
            (Some(label), Some(id)) => {
                algorithm.mac(&[key.expose_secret(), b".", id.as_bytes()].concat(), &[label])?
            }
        };
        Some(inputs.encoding.encode(&algorithm.mac(&key, &[text])?))
    }
}
