//! Reads an API's answers as the API's description says. Nothing here does I/O.

use std::{collections::BTreeMap, ops::RangeInclusive};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue, Response,
    header::{CONTENT_TYPE, LINK},
};
use jiff::Timestamp;
use pokea_inbox::{
    Time,
    config::{Api, CatchUp},
};
use pokea_json::{self as json, Pointer};
use serde_json::json;
use url::Url;

use crate::Error;

const FORM: &str = "application/x-www-form-urlencoded";

pub(crate) struct Page {
    /// Newest first.
    pub items: Vec<Item>,
    /// The cursor of the next page, if there is one.
    pub next: Option<String>,
}

/// One listed event.
pub(crate) struct Item {
    pub id: String,
    pub time: Time,
    pub event_type: Option<String>,
    /// The API reports no 2xx answer to this event's webhook.
    pub has_failed: bool,
    pub json: Bytes,
}

/// The URL of the page at a cursor, or of the first page.
pub(crate) fn url(
    settings: &CatchUp,
    range: &RangeInclusive<Time>,
    cursor: Option<&str>,
) -> Result<Url, Error> {
    let mut text = settings.list.clone();
    for (name, seconds) in [("since", range.start().seconds()), ("until", range.end().seconds())] {
        text = text.replace(&format!("{{{name}}}"), &seconds.to_string());
        text = text.replace(&format!("{{{name}_rfc3339}}"), &Time(seconds * 1000).to_string());
    }
    let mut url = Url::parse(&text).map_err(|_| Error::Unexpected("list"))?;
    if let Some(cursor) = cursor {
        url.query_pairs_mut().append_pair(&settings.api.next.parameter, cursor);
    }
    Ok(url)
}

impl Page {
    /// An answer that does not fit the description is an error, because an empty page would mean
    /// that nothing is missing.
    pub fn read(api: &Api, answer: &Response<Bytes>) -> Result<Self, Error> {
        let body = answer.body();
        let list = part(body, api.items.as_deref()).filter(|_| json::is_valid(body));
        let list = list.ok_or(Error::Unexpected("items"))?;
        let start = list.len() - json::without_bom(&list).len();
        let spans =
            json::elements(&list, &(start..list.len())).ok_or(Error::Unexpected("items"))?;
        let items =
            spans.map(|span| Item::read(api, list.slice(span))).collect::<Result<Vec<_>, _>>()?;

        let has_more = match &api.next.more {
            Some(pointer) => text(body, pointer)
                .and_then(|it| it.parse().ok())
                .ok_or(Error::Unexpected("next.more"))?,
            None => true,
        };
        let next = match (&api.next.cursor, items.last()) {
            _ if !has_more => None,
            (Some(field), Some(last)) => {
                Some(text(&last.json, field).ok_or(Error::Unexpected("next.cursor"))?)
            }
            (Some(_), None) => None,
            (None, _) => linked_cursor(answer.headers(), &api.next.parameter)?,
        };
        Ok(Self { items, next })
    }
}

impl Item {
    fn read(api: &Api, json: Bytes) -> Result<Self, Error> {
        let time = text(&json, &api.time).and_then(|time| match time.parse() {
            Ok(seconds) => Timestamp::from_second(seconds).ok(),
            Err(_) => time.parse().ok(),
        });
        Ok(Self {
            id: text(&json, &api.id).ok_or(Error::Unexpected("id"))?,
            time: time.ok_or(Error::Unexpected("time"))?.into(),
            event_type: api
                .event_type
                .as_ref()
                .map(|it| text(&json, it).ok_or(Error::Unexpected("type")))
                .transpose()?,
            has_failed: api
                .status
                .as_ref()
                .is_some_and(|it| !text(&json, it).is_some_and(|status| status.starts_with('2'))),
            json,
        })
    }
}

/// Rebuilds the headers and the body of an event's webhook from the API's details of the event.
pub(crate) fn webhook(api: &Api, details: &Bytes) -> Option<(HeaderMap, Bytes)> {
    let mut body = part(details, api.body.as_deref()).filter(|body| json::is_container(body))?;
    for (name, field) in &api.add {
        let member = format!("{{{}:{},", json!(name), json!(text(details, field)?));
        body = [member.as_bytes(), body.strip_prefix(b"{")?].concat().into();
    }
    let mut headers = HeaderMap::new();
    if let Some(pointer) = &api.request_headers {
        let given: BTreeMap<String, serde_json::Value> =
            serde_json::from_slice(json::first(details, pointer)?).ok()?;
        headers.extend(given.iter().filter_map(|(name, value)| {
            Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value.as_str()?).ok()?))
        }));
    }
    let was_a_form =
        headers.get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(FORM.as_bytes()));
    match api.form_field.as_ref().filter(|_| was_a_form) {
        Some(field) => {
            body = format!("{field}={}", String::from_iter(form_urlencoded::byte_serialize(&body)))
                .into()
        }
        None => drop(headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"))),
    }
    Some((headers, body))
}

pub(crate) fn text(document: &[u8], pointer: &str) -> Option<String> {
    json::first(document, pointer).and_then(json::text)
}

/// The value at a pointer, byte for byte; without a pointer, the whole document.
fn part(document: &Bytes, pointer: Option<&str>) -> Option<Bytes> {
    match pointer {
        Some(pointer) => Some(document.slice(Pointer::parse(pointer)?.find(document)?)),
        None => Some(document.clone()),
    }
}

/// The cursor in the `Link` header's next URL. The rest of that URL is ignored, so that an answer
/// cannot make Pokea send the API key to another host.
fn linked_cursor(headers: &HeaderMap, parameter: &str) -> Result<Option<String>, Error> {
    let links = headers.get_all(LINK).iter().filter_map(|value| value.to_str().ok());
    let mut links =
        links.flat_map(|value| value.split('<')).filter_map(|link| link.split_once('>'));
    let Some((next, _)) = links.find(|(_, about)| about.replace('"', "").contains("rel=next"))
    else {
        return Ok(None);
    };
    let mut query = form_urlencoded::parse(next.split_once('?').unwrap_or_default().1.as_bytes());
    let (_, cursor) =
        query.find(|(name, _)| name == parameter).ok_or(Error::Unexpected("next.parameter"))?;
    Ok(Some(cursor.into_owned()))
}
