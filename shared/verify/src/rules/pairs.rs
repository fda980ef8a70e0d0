//! `{pairs}`: signed text that is built from a form's fields, or from the headers that a request lists.

use http::HeaderName;

use crate::{
    Invalid, MAX_FORM_FIELDS, Refusal,
    description::proof::PairsDescription,
    fields::Fields,
    place::{Place, header_name},
    text::Value,
    urlencoded::{self, url_encode},
};

/// The most headers that a request may list as signed.
const MAX_LISTED_HEADERS: usize = 64;

#[derive(Debug)]
pub(crate) struct Pairs {
    /// The header that lists the signed headers; `None` for a form.
    pub(crate) list: Option<Place>,
    format: PairsDescription,
}

impl Pairs {
    pub(crate) fn new<'a>(
        mut format: PairsDescription,
        signatures: impl Iterator<Item = &'a Place>,
    ) -> Result<Self, Invalid> {
        let list = format.listed_in.as_deref().map(|name| {
            header_name("pairs", name.strip_prefix("header:").unwrap_or(name)).map(Place::Header)
        });
        let list = list.transpose()?;
        format.except.extend(signatures.filter_map(|place| match place {
            Place::Form(name) => Some(name.clone()),
            _ => None,
        }));
        Ok(Self { list, format })
    }

    /// Whether this field of the form is left unsigned.
    pub(crate) fn omits(&self, place: &Place) -> bool {
        matches!(place, Place::Form(name) if self.format.except.contains(name))
    }

    /// The signed text. A list of signed headers must include the header of the `timestamp`.
    pub(crate) fn text(
        &self,
        fields: &Fields<'_>,
        timestamp: Option<&Place>,
    ) -> Result<Vec<u8>, Refusal> {
        let format = &self.format;
        let mut pairs = match &self.list {
            Some(list) => listed_headers(fields, list, timestamp.and_then(Place::header))?,
            None => urlencoded::pairs(fields.body).take(MAX_FORM_FIELDS + 1).collect(),
        };
        if pairs.len() > MAX_FORM_FIELDS {
            return Err(Refusal::Malformed);
        }
        pairs.retain(|(name, _)| format.except.iter().all(|omitted| omitted.as_bytes() != &**name));
        if format.sorted {
            pairs.sort_by(|(a, _), (b, _)| a.cmp(b));
        }
        let equals = format.equals.as_deref().unwrap_or("=").as_bytes();
        let written = pairs.into_iter().map(|(name, value)| {
            let value = if format.urlencode { url_encode(&value).into() } else { value };
            [&*name, equals, &*value].concat()
        });
        Ok(written.collect::<Vec<_>>().join(format.joiner.as_deref().unwrap_or("&").as_bytes()))
    }
}

fn listed_headers<'a>(
    fields: &Fields<'a>,
    list: &Place,
    needed: Option<&HeaderName>,
) -> Result<Vec<(Value<'a>, Value<'a>)>, Refusal> {
    let list = fields.get(list).ok_or(Refusal::Missing)?;
    let names: Vec<_> = list.split(|&byte| byte == b',').map(<[u8]>::trim_ascii).collect();
    if names.len() > MAX_LISTED_HEADERS {
        return Err(Refusal::Malformed);
    }
    let is_listed =
        |needed: &HeaderName| names.iter().any(|name| name.eq_ignore_ascii_case(needed.as_ref()));
    if !needed.is_none_or(is_listed) {
        return Err(Refusal::Missing);
    }
    let pair = |name: &[u8]| {
        let header = HeaderName::from_bytes(name).map_err(|_| Refusal::Malformed)?;
        Ok((name.to_vec().into(), fields.get(&Place::Header(header)).ok_or(Refusal::Missing)?))
    };
    names.into_iter().map(pair).collect()
}
