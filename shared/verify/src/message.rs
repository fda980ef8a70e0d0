//! Puts together what a sender signed, without copying the body.

use http::Method;

use crate::{
    MAX_FORM_FIELDS, Refusal, Request, Scheme,
    crypto::sha256,
    fields::Fields,
    place::Place,
    template::{BODY_HASH, Piece},
    text::Value,
    url,
    urlencoded::pairs,
};

/// The parts of the signed text that are computed once, however many signatures are tried.
pub(crate) struct Message<'a> {
    scheme: &'a Scheme,
    method: &'a Method,
    fields: &'a Fields<'a>,
    sorted_form: Vec<u8>,
    pairs: Vec<u8>,
    /// Each way in which the sender may have written the URL. A single empty text if the URL is not signed.
    pub(crate) urls: Vec<String>,
}

impl<'a> Message<'a> {
    pub(crate) fn new(
        scheme: &'a Scheme,
        request: &Request<'a>,
        fields: &'a Fields<'a>,
    ) -> Result<Self, Refusal> {
        let rules = &*scheme.rules;
        let urls = if rules.signed.has(&Piece::Url) || rules.signed.has(&Piece::Path) {
            rules.url_form.spellings(request.url.ok_or(Refusal::Unconfigured)?, request.query)
        } else {
            vec![String::new()]
        };
        let sorted_form =
            if rules.signed.has(&Piece::SortedForm) { sorted_form(fields)? } else { Vec::new() };
        let pairs = rules.pairs.as_ref().map(|pairs| pairs.text(fields, rules.timestamp_place()));
        let pairs = pairs.transpose()?.unwrap_or_default();
        Ok(Self { scheme, method: request.method, fields, sorted_form, pairs, urls })
    }

    /// The signed text, in pieces, for this spelling of the URL and this timestamp.
    pub(crate) fn parts(
        &'a self,
        url: &'a str,
        timestamp: Option<&'a [u8]>,
    ) -> Result<Vec<Value<'a>>, Refusal> {
        let part = |piece: &'a Piece| match piece {
            Piece::Text(text) => Ok(text.as_bytes().into()),
            Piece::Body => Ok(self.fields.body.into()),
            Piece::SortedForm => Ok(self.sorted_form.as_slice().into()),
            Piece::Timestamp => timestamp.map(Value::from).ok_or(Refusal::Missing),
            Piece::Url => Ok(url.as_bytes().into()),
            Piece::Method => Ok(self.method.as_str().as_bytes().into()),
            Piece::EndpointId => {
                Ok(self.scheme.endpoint_id.as_ref().ok_or(Refusal::Unconfigured)?.as_bytes().into())
            }
            Piece::Setting(name) => {
                Ok(self.scheme.values.get(name).ok_or(Refusal::Unconfigured)?.as_bytes().into())
            }
            Piece::Path => Ok(url::path(url).as_bytes().into()),
            Piece::Crc32 => Ok(crc32fast::hash(self.fields.body).to_string().into_bytes().into()),
            Piece::TokenHeaders => self.scheme.token_headers(self.fields).map(Value::from),
            // Only a handshake's templates have these pieces.
            Piece::VerifyToken | Piece::Digest => Err(Refusal::Unconfigured),
            Piece::Pairs => Ok(self.pairs.as_slice().into()),
            Piece::Optional(pieces) => self.optional(pieces).map(Value::from),
            Piece::Value(_) | Piece::Filtered(..) | Piece::Exists(_) | Piece::Mac(_) => {
                self.value(piece)
            }
        };
        self.scheme.rules.signed.0.iter().map(part).collect()
    }

    fn optional(&self, pieces: &[Piece]) -> Result<Vec<u8>, Refusal> {
        let is_present = pieces.iter().filter_map(Piece::place).all(|place| self.fields.has(place));
        pieces.iter().filter(|_| is_present).try_fold(Vec::new(), |mut text, piece| {
            match piece {
                Piece::Text(literal) => text.extend_from_slice(literal.as_bytes()),
                value => text.extend_from_slice(&self.value(value)?),
            }
            Ok(text)
        })
    }

    fn value(&self, piece: &Piece) -> Result<Value<'a>, Refusal> {
        match (self.fields.value(piece), piece.place()) {
            (Some(value), _) => Ok(value),
            (None, Some(Place::Header(_))) => Err(Refusal::Missing),
            // An absent field is signed as empty text. An object or a list must not verify as if it
            // were absent.
            (None, Some(Place::Json(pointer))) if self.fields.holds_container(pointer) => {
                Err(Refusal::Malformed)
            }
            (None, _) => Ok(Value::default()),
        }
    }
}

/// What Twilio signs in place of the body: the form's distinct names and values, sorted. Empty if the URL has
/// the body's hash.
fn sorted_form(fields: &Fields<'_>) -> Result<Vec<u8>, Refusal> {
    if let Some(hash) = fields.get(&Place::Query(BODY_HASH.into())) {
        let matches = hex::decode(hash).is_ok_and(|hash| hash == sha256(&[fields.body]));
        return matches.then(Vec::new).ok_or(Refusal::Signature);
    }
    let mut form: Vec<_> = pairs(fields.body).take(MAX_FORM_FIELDS + 1).collect();
    if form.len() > MAX_FORM_FIELDS {
        return Err(Refusal::Malformed);
    }
    form.sort_unstable();
    form.dedup();
    Ok(form.iter().flat_map(|(name, value)| [&**name, &**value]).collect::<Vec<_>>().concat())
}
