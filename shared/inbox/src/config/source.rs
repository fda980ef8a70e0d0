//! `[sources.NAME]` and `[schemes.NAME]`.

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use ipnet::IpNet;
use pokea_verify::{Description, Invalid, Scheme, Settings, Window};

use super::{
    Api, DEFAULT_RETENTION, Source, api, catch_up,
    error::{Checked, Mistake, Path},
    file, headers, names, order, urls,
};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub fn schemes(
    descriptions: BTreeMap<String, Description>,
    at: &Path,
) -> Checked<BTreeMap<String, Scheme>> {
    at.each(descriptions, |description, at| {
        if let Some(base) = &description.extends {
            find(base, &BTreeMap::new(), &at.key("extends"))?;
        }
        Scheme::new(description).map_err(|invalid| blame(invalid, at))
    })
}

/// `bases` maps each of the file's own schemes to the built-in scheme that it extends.
pub fn resolve(
    mut source: file::Source,
    (schemes, bases): (&BTreeMap<String, Scheme>, &BTreeMap<String, String>),
    apis: &BTreeMap<String, Api>,
    at: &Path,
) -> Checked<Source> {
    // Senders that sign nothing publish their addresses, which are then written among the settings.
    if let Some(listed) = source.settings.remove("allow_ips") {
        source.allow_ips.get_or_insert_default().extend(listed.0);
    }
    let window = source.window.map(|text| at.key("window").duration(&text)).transpose()?;
    let scheme = find(&source.scheme, schemes, &at.key("scheme"))?
        .with(Settings { window, endpoint_id: source.endpoint_id })
        .and_then(|scheme| scheme.with_values(&source.settings))
        .map_err(|invalid| blame(invalid, at))?;

    if let Some(url) = &source.url {
        urls::checked(url, &at.key("url"))?;
    } else if scheme.signs_url() {
        let message = "this scheme signs the public URL, and the source has no `url`";
        let help = r#"add url = "https://...", exactly as the sender has it"#;
        return Err(at.key("scheme").mistake(message, help));
    }

    let retention = retention(source.retention.as_deref(), scheme.window(), &at.key("retention"))?;
    let allow_ips = source.allow_ips.map(|list| networks(list, &at.key("allow_ips")));
    let forward_headers = source.forward_headers.unwrap_or_default();
    let names = [Some(source.scheme.as_str()), bases.get(&source.scheme).map(String::as_str)];
    let catch_up =
        source.catch_up.map(|it| catch_up::resolve(it, names, apis, &at.key("catch_up")));
    // The scheme's base does not count: a scheme that extends GitHub's may be an unrelated
    // sender's.
    let has_api =
        apis.contains_key(&source.scheme) || api::builtin_names().any(|it| it == source.scheme);
    Ok(Source {
        is_listed: catch_up.is_some() || has_api,
        expect_every: length(source.expect_every, DAY * 366, &at.key("expect_every"))?,
        // A recovered request must still find its event, to count as a duplicate.
        quarantine: length(
            source.quarantine,
            retention.unwrap_or(DAY * 30).min(DAY * 30),
            &at.key("quarantine"),
        )?,
        catch_up: catch_up.transpose()?.map(Box::new),
        forward_headers: at
            .key("forward_headers")
            .list(forward_headers, |name, at| headers::forwarded(&name, &scheme, at))?,
        order: order::resolve(source.order, order::default_of(&scheme), &at.key("order"))?,
        allow_ips: allow_ips.transpose()?.unwrap_or_default(),
        scheme_name: source.scheme,
        scheme,
        url: source.url,
        retention,
    })
}

fn length(text: Option<String>, most: Duration, at: &Path) -> Checked<Option<Duration>> {
    let length = text.map(|text| at.duration(&text)).transpose()?;
    if length.is_some_and(|length| length.as_secs() == 0 || length > most) {
        let help = format!(
            r#"choose from "1s" to "{}d"; minutes are "m", not "M""#,
            most.as_secs() / DAY.as_secs()
        );
        return Err(at.mistake("this time is out of range", help));
    }
    Ok(length)
}

fn blame(invalid: Invalid, at: &Path) -> Mistake {
    at.key(invalid.field).mistake(invalid.problem, invalid.help)
}

/// A project's own scheme comes first, so that a new built-in one of the same name changes nothing.
fn find(name: &str, schemes: &BTreeMap<String, Scheme>, at: &Path) -> Checked<Scheme> {
    schemes.get(name).cloned().or_else(|| Scheme::builtin(name)).ok_or_else(|| {
        let mut known: Vec<&str> = Scheme::builtin_names().collect();
        known.extend(schemes.keys().map(String::as_str));
        let help = names::nearest(name, &known).unwrap_or_else(|| {
            "`pokea schemes` lists the senders; docs/schemes.md shows how to describe another"
                .into()
        });
        at.mistake("no scheme has this name", help)
    })
}

fn retention(text: Option<&str>, window: Option<Window>, at: &Path) -> Checked<Option<Duration>> {
    let retention = match text {
        None => DEFAULT_RETENTION,
        Some("forever") => return Ok(None),
        Some(text) => at.duration(text).map_err(|_| {
            at.mistake("this is not a retention", r#"write a time such as "90d", or "forever""#)
        })?,
    };
    // An event must be remembered for as long as its request can pass for fresh.
    let least = window.map_or(DAY, |window| DAY.max(window.ahead.saturating_add(window.behind)));
    if retention < least {
        let message = "with so short a retention, a sender's retry would count as a new event";
        let days = least.as_secs().div_ceil(DAY.as_secs());
        return Err(at.mistake(message, format!(r#"make `retention` at least "{days}d""#)));
    }
    if retention > DAY * 36_525 {
        return Err(at.mistake("this retention is over a hundred years", r#"write "forever""#));
    }
    Ok(Some(retention))
}

fn networks(list: Vec<String>, at: &Path) -> Checked<Vec<IpNet>> {
    if list.is_empty() {
        let help = "list the sender's addresses, or remove `allow_ips` to allow any";
        return Err(at.mistake("an empty list would let nobody call", help));
    }
    at.list(list, |text, at| {
        let address = text.parse().map(|address: IpAddr| IpNet::from(address.to_canonical()));
        address.or_else(|_| text.parse()).map_err(|_| {
            let help = r#"write one like "203.0.113.7" or "203.0.113.0/24""#;
            at.mistake("this is not an IP address or range", help)
        })
    })
}
