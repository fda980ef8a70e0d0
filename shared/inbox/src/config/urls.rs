//! URLs and URL templates.

use std::fmt;

use url::{Host, Url};

use super::{
    UrlPart,
    error::{Checked, Path},
    order,
};

/// Where an HTTP destination is: at HTTPS, or at HTTP on loopback.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// At this URL.
    Url(Url),
    /// At the URL that is stored under this name among the destinations' secrets.
    Secret(String),
}

impl Address {
    /// Checks a secret's value as a URL in the file is checked. The error never quotes the value.
    pub fn parse_secret(text: &str) -> Result<Url, String> {
        checked(text, &Path::default()).map_err(|mistake| mistake.locate("").message)
    }
}

/// Shows a URL without its path, in which some services keep a credential.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Url(url) => f.write_str(&url.origin().ascii_serialization()),
            Self::Secret(name) => write!(f, "the URL in secret {name}"),
        }
    }
}

/// Refuses `${NAME}`, which would be sent unexpanded. `${/a}` is a dollar sign and a field.
fn has_no_variable(text: &str, at: &Path) -> Checked<()> {
    if text.split("${").skip(1).all(|rest| rest.starts_with('/')) {
        return Ok(());
    }
    let help = r#"write the value out; a destination can also have url = { secret = "NAME" }"#;
    Err(at.mistake("Pokea does not expand the `${...}` in this URL", help))
}

pub fn checked(text: &str, at: &Path) -> Checked<Url> {
    has_no_variable(text, at)?;
    if text.contains(|c: char| c.is_whitespace() || c.is_control()) {
        return Err(at.mistake("this URL holds white space", "remove it, or write a space as %20"));
    }
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| {
        at.mistake("this is not an HTTPS URL", r#"write it like "https://app.example.com/hooks""#)
    })?;
    if !url.username().is_empty() || url.password().is_some() {
        let help =
            r#"remove them; a request can send headers = { authorization = { secret = "NAME" } }"#;
        return Err(at.mistake("this URL holds credentials", help));
    }
    if url.scheme() == "http" && !is_loopback(&url) {
        let help = "use https://; only localhost, 127.0.0.1 and [::1] may go without";
        return Err(at.mistake("plain HTTP can be read and changed on the way", help));
    }
    if url.fragment().is_some() {
        let help = "remove it, or write `#` as %23";
        return Err(at.mistake("the part of a URL after `#` is never sent", help));
    }
    Ok(url)
}

fn is_loopback(url: &Url) -> bool {
    url.host().is_some_and(|host| match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    })
}

/// Splits a template, and makes sure that no event can choose where the request goes.
pub fn template(text: &str, at: &Path) -> Checked<Vec<UrlPart>> {
    has_no_variable(text, at)?;
    let unpaired =
        || at.mistake("a brace in this URL has no partner", "write a field as {/data/id}");
    let mut parts = Vec::new();
    for (index, piece) in text.split('{').enumerate() {
        let mut literal = piece;
        if index > 0 {
            let field;
            (field, literal) = piece.split_once('}').ok_or_else(unpaired)?;
            order::pointer(field, at)?;
            parts.push(UrlPart::Field(field.to_owned()));
        }
        if literal.contains('}') {
            return Err(unpaired());
        }
        if !literal.is_empty() {
            parts.push(UrlPart::Text(literal.to_owned()));
        }
    }

    let filled_with = |value: &str| -> String {
        let pieces = parts.iter().map(|part| match part {
            UrlPart::Text(text) => text.as_str(),
            UrlPart::Field(_) => value,
        });
        pieces.collect()
    };
    let origin = checked(&filled_with("1"), at)?.origin();
    if !Url::parse(&filled_with("z")).is_ok_and(|other| other.origin() == origin) {
        let help = "keep fields to the path and the query, after a `/`";
        return Err(at.mistake("an event could choose this URL's host or port", help));
    }
    Ok(parts)
}
