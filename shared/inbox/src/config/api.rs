//! `[apis.NAME]`: how a sender's API lists the events that it has sent. These comments are what an
//! editor shows.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{
    error::{Checked, Path},
    headers,
    order::pointer,
    urls,
};

const BUILT_IN: [(&str, &str); 3] = [
    ("github", include_str!("../../apis/github.toml")),
    ("paddle", include_str!("../../apis/paddle.toml")),
    ("stripe", include_str!("../../apis/stripe.toml")),
];

/// How a sender's API lists its events, newest first. A *field* is a JSON pointer into a listed item.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Api {
    /// The API's origin, such as `https://api.example.com`.
    pub url: String,
    /// The path and query of the first page. It may hold {path}, which the source gives, and
    /// {since} and {until} in Unix seconds, or {since_rfc3339} and {until_rfc3339}.
    pub list: String,
    /// What a source's `catch_up.path` looks like, if `list` has {path}.
    pub path_example: Option<String>,
    /// Sent with each request, besides the key as a bearer token.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// A JSON pointer to a page's list of items. By default the page is the list.
    pub items: Option<String>,
    /// How to ask for the next page.
    pub next: NextPage,
    /// The field with the event's id, as its webhook has it.
    pub id: String,
    /// The field with the event's time: Unix seconds or RFC 3339.
    pub time: String,
    /// The field with the event's type, for `catch_up.types`.
    #[serde(rename = "type")]
    pub event_type: Option<String>,
    /// The field with the HTTP status that the webhook got. If that is no success, the event is
    /// fetched even though its id is known, since the known one may be another hook's copy.
    pub status: Option<String>,
    /// The path of an item's details, with fields written like {/id}. By default an item is its own.
    pub details: Option<String>,
    /// A JSON pointer into the details to the webhook's body. By default they are the body.
    pub body: Option<String>,
    /// A JSON pointer into the details to an object of the webhook's headers.
    pub request_headers: Option<String>,
    /// The field that holds the body when those headers say that the webhook was a form.
    pub form_field: Option<String>,
    /// Members that webhooks have and the API's bodies lack, each with the field that stands in for it.
    #[serde(default)]
    pub add: BTreeMap<String, String>,
    /// JSON pointers into the body to values that must be the same as in the source's webhooks, such
    /// as an API version. A fetched event that differs is held.
    #[serde(default)]
    pub same: Vec<String>,
    /// For how many days the API lists an event.
    pub days: u16,
    /// The most requests to make in a second.
    pub requests_per_second: u16,
}

/// Paging by a cursor.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct NextPage {
    /// The query parameter that takes the cursor.
    pub parameter: String,
    /// The field of a page's last item that is the cursor. By default the cursor is that parameter
    /// of the `Link` header's next URL.
    pub cursor: Option<String>,
    /// A JSON pointer to the boolean in a page that says whether more follow.
    pub more: Option<String>,
}

pub fn builtin(name: &str) -> Option<Api> {
    let (_, text) = BUILT_IN.iter().find(|(known, _)| *known == name)?;
    Some(toml::from_str(text).expect("the built-in descriptions are valid"))
}

pub fn builtin_names() -> impl Iterator<Item = &'static str> {
    BUILT_IN.iter().map(|(name, _)| *name)
}

pub fn check(api: Api, at: &Path) -> Checked<Api> {
    urls::checked(&api.url, &at.key("url"))?;
    for (key, path) in [("list", Some(&api.list)), ("details", api.details.as_ref())] {
        if path.is_some_and(|path| !path.starts_with('/')) {
            return Err(at.key(key).mistake("this is not a path", "start it with a slash"));
        }
    }
    for (name, value) in &api.headers {
        headers::check_literal(name, value, &at.key("headers").key(name))?;
    }
    if let Some(details) = &api.details {
        urls::template(
            &format!("https://example.com{}", details.replace("{path}", "p")),
            &at.key("details"),
        )?;
    }
    let (next, in_next) = (&api.next, at.key("next"));
    let fields = [
        (Some(&api.id), at.key("id")),
        (Some(&api.time), at.key("time")),
        (api.items.as_ref(), at.key("items")),
        (api.event_type.as_ref(), at.key("type")),
        (api.status.as_ref(), at.key("status")),
        (api.body.as_ref(), at.key("body")),
        (api.request_headers.as_ref(), at.key("request_headers")),
        (next.cursor.as_ref(), in_next.key("cursor")),
        (next.more.as_ref(), in_next.key("more")),
    ];
    fields
        .iter()
        .try_for_each(|(field, at)| field.iter().try_for_each(|field| pointer(field, at)))?;
    api.add.iter().try_for_each(|(name, field)| pointer(field, &at.key("add").key(name)))?;
    at.key("same").list(api.same.clone(), |field, at| pointer(&field, at))?;
    if api.requests_per_second == 0 {
        return Err(at
            .key("requests_per_second")
            .mistake("no request could be made", "make it 1 or more"));
    }
    Ok(api)
}
