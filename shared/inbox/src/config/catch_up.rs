//! A source's `catch_up`.

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use wildmatch::WildMatch;

use super::{
    UrlPart,
    api::{self, Api},
    error::{Checked, Path},
    names, order, route, urls,
};

/// Twelve times an hour stays within Stripe's smallest allowance of 10,000 reads a month.
const DEFAULT_EVERY: Duration = Duration::from_secs(5 * 60);

/// Fetches the events that the sender's API has and the inbox lacks.
#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "CatchUp"))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct Written {
    /// The name that `pokea secret add` stored a read-only API key under, never the key itself.
    pub secret: String,
    /// A built-in description or one under `apis`. By default, the one named like the scheme.
    api: Option<String>,
    /// Replaces the API's origin.
    url: Option<String>,
    /// Where in the API this endpoint is. For GitHub: "repos/OWNER/REPO/hooks/ID", "orgs/ORG/hooks/ID" or "app/hook".
    path: Option<String>,
    /// The types that this endpoint subscribes to, in which `*` stands for any text. By default, all.
    types: Option<Vec<String>>,
    /// The values that a fetched event must have, by JSON pointer. By default, the newest webhook's.
    #[serde(default)]
    expect: BTreeMap<String, String>,
    /// Makes the secret an RSA private key, which signs a short-lived token with this issuer: a
    /// GitHub App's client id.
    issuer: Option<String>,
    /// The time between comparisons: "5m" by default.
    every: Option<String>,
}

/// How a source's missing events are found.
#[derive(Clone, Debug)]
pub struct CatchUp {
    /// What the API looks like.
    pub api: Api,
    /// The first page's URL, whose times are still to be filled in.
    pub list: String,
    /// The URL of an item's details.
    pub details: Option<Vec<UrlPart>>,
    /// The name of the API's key among the destinations' secrets.
    pub secret: String,
    /// The issuer of the tokens that the key signs, if it is a private key.
    pub issuer: Option<String>,
    /// Patterns of the types to take in; empty for all.
    pub types: Vec<WildMatch>,
    /// The values that a fetched event must have, by JSON pointer.
    pub expect: BTreeMap<String, String>,
    /// The time between comparisons.
    pub every: Duration,
}

/// `schemes` are the names of the source's scheme and of any scheme that it extends.
pub fn resolve(
    written: Written,
    schemes: [Option<&str>; 2],
    apis: &BTreeMap<String, Api>,
    at: &Path,
) -> Checked<CatchUp> {
    let find = |name: &str| apis.get(name).cloned().or_else(|| api::builtin(name));
    let api = match &written.api {
        Some(name) => find(name).ok_or_else(|| {
            let mut known: Vec<&str> = api::builtin_names().collect();
            known.extend(apis.keys().map(String::as_str));
            at.key("api").mistake("no API has this name", names::suggest(name, known.into_iter()))
        }),
        None => schemes.into_iter().flatten().find_map(find).ok_or_else(|| {
            let help = "describe it under [apis.NAME], and add api = \"NAME\" here";
            at.mistake("Pokea does not know how this sender's API lists its events", help).in_key()
        }),
    }?;

    if let Some(url) = &written.url {
        urls::checked(url, &at.key("url"))?;
    }
    let origin = written.url.as_ref().unwrap_or(&api.url).trim_end_matches('/');
    let path = path(written.path.as_deref(), &api, at)?;
    let url = |template: &str| format!("{origin}{}", template.replace("{path}", path));
    let details = api.details.as_ref().map(|details| urls::template(&url(details), at));

    if written.types.is_some() && api.event_type.is_none() {
        let message = "this API lists only what was sent to the endpoint";
        return Err(at.key("types").mistake(message, "remove `types`").in_key());
    }
    let types = written.types.map(|types| route::patterns(types, &at.key("types")));
    for field in written.expect.keys() {
        order::pointer(field, &at.key("expect").key(field)).map_err(|mistake| mistake.in_key())?;
    }
    let every = written.every.map(|text| at.key("every").duration(&text)).transpose()?;
    if every.is_some_and(|every| every.as_secs() == 0 || every.as_secs() > 12 * 60 * 60) {
        return Err(at
            .key("every")
            .mistake("this is out of range", r#"choose from "1s" to "12h""#));
    }
    Ok(CatchUp {
        list: url(&api.list),
        details: details.transpose()?,
        secret: written.secret,
        issuer: written.issuer,
        types: types.transpose()?.unwrap_or_default(),
        expect: written.expect,
        every: every.unwrap_or(DEFAULT_EVERY),
        api,
    })
}

fn path<'a>(written: Option<&'a str>, api: &Api, at: &Path) -> Checked<&'a str> {
    let help = format!(
        "give `path` as {}",
        api.path_example.as_deref().unwrap_or("the API's docs show it")
    );
    let is_plain = |part: &str| {
        !part.trim_matches('.').is_empty()
            && part.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b))
    };
    match (written.map(|path| path.trim_matches('/')), api.list.contains("{path}")) {
        (None, false) => Ok(""),
        (Some(path), true) if path.split('/').all(is_plain) => Ok(path),
        (Some(_), true) => Err(at.key("path").mistake("this is not a path in the API", help)),
        (None, true) => {
            Err(at.mistake("this API needs to know which endpoint is meant", help).in_key())
        }
        (Some(_), false) => {
            Err(at.key("path").mistake("this API takes no path", "remove it").in_key())
        }
    }
}
