//! Puts together what a sender signed, without copying the body.

use crate::{
    Refusal, Request, Scheme, UrlForm,
    crypto::sha256,
    fields::{Fields, Value, pairs},
    template::{Piece, Place},
};

/// The most fields of a form that is sorted before its signature is known to hold.
pub const MAX_FORM_FIELDS: usize = 10_000;

/// The query parameter that stands in for a body that is not a form.
pub(crate) const BODY_HASH: &str = "bodySHA256";

impl Scheme {
    pub(crate) fn message<'a>(
        &'a self,
        request: &Request<'a>,
        fields: &Fields<'a>,
        url: &'a str,
        timestamp: Option<&'a [u8]>,
    ) -> Result<Vec<Value<'a>>, Refusal> {
        let part = |piece: &'a Piece| match piece {
            Piece::Text(text) => Ok(text.as_bytes().into()),
            Piece::Body => Ok(fields.body.into()),
            Piece::SortedForm => sorted_form(fields).map(Value::from),
            Piece::Timestamp => timestamp.map(Value::from).ok_or(Refusal::Missing),
            Piece::Url => Ok(url.as_bytes().into()),
            Piece::Method => Ok(request.method.as_str().as_bytes().into()),
            Piece::EndpointId => self
                .endpoint_id
                .as_deref()
                .map(|id| id.as_bytes().into())
                .ok_or(Refusal::Unconfigured),
            Piece::Value(place) | Piece::Exists(place) | Piece::Mac(place) => match fields
                .get(place)
            {
                Some(value) => Ok(value),
                None if matches!(place, Place::Header(_)) => Err(Refusal::Missing),
                // An object or a list must not pass for a field that was signed as absent.
                None if place.pointer().is_some_and(|pointer| fields.holds_container(pointer)) => {
                    Err(Refusal::Malformed)
                }
                None => Ok(Value::default()),
            },
        };
        self.rules.signed.0.iter().map(part).collect()
    }

    /// Each way in which the sender may have written the URL; one empty one if it signs none.
    pub(crate) fn urls(&self, request: &Request<'_>) -> Result<Vec<String>, Refusal> {
        if !self.signs_url() {
            return Ok(vec![String::new()]);
        }
        let configured = request.url.ok_or(Refusal::Unconfigured)?;
        let base = configured.split_once('?').map_or(configured, |(base, _)| base);
        let url = if request.query.is_empty() {
            base.into()
        } else {
            format!("{base}?{}", request.query)
        };
        Ok(match self.rules.url_form {
            UrlForm::Exact => vec![url],
            UrlForm::AnyPort => {
                [Some(url.clone()), with_port_toggled(&url)].into_iter().flatten().collect()
            }
            UrlForm::PartlyDecoded => {
                let decode = |url: String, mark: char| {
                    url.replace(&format!("%{:02X}", u32::from(mark)), &mark.to_string())
                };
                vec![":/?@!$'()*,;".chars().fold(url, decode)]
            }
        })
    }
}

/// The URL without its port or, if it names none, with the default one.
pub(crate) fn with_port_toggled(url: &str) -> Option<String> {
    let (scheme, rest) = url.split_once("://")?;
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    Some(match authority.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()) {
        Some((host, _)) => format!("{scheme}://{host}{path}"),
        None => format!("{scheme}://{authority}:{}{path}", if scheme == "http" { 80 } else { 443 }),
    })
}

/// Twilio's stand-in for the body: its distinct names and values, sorted, or nothing if the URL has its hash.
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
