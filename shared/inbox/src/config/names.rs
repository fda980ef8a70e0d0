//! The names that a file gives, and those that it refers to.

use super::{
    OUTBOX,
    error::{Checked, Path},
    file::{File, Headers, OrTable},
};

/// The names that Pokea uses for its own source and secret.
const RESERVED: [&str; 2] = [OUTBOX, crate::keys::SEALING];

const OWN_NAME: &str = r#"give it a name of its own, such as "app-token" or "chat-url""#;

/// Sources, destinations and other secrets share one set of names: those of `pokea secret`.
pub fn check(file: &File) -> Checked<()> {
    let root = Path::default();
    well_formed(&file.environment, &root.key("environment"))?;
    for name in file.schemes.keys() {
        well_formed(name, &root.key("schemes").key(name)).map_err(|it| it.in_key())?;
    }
    for name in file.apis.keys() {
        well_formed(name, &root.key("apis").key(name)).map_err(|it| it.in_key())?;
    }
    for (name, source) in &file.sources {
        let at = root.key("sources").key(name);
        free(name, &at).map_err(|it| it.in_key())?;
        if let Some(catch_up) = &source.catch_up {
            api_secret(file, &catch_up.secret, &at.key("catch_up").key("secret"))?;
        }
    }
    for (name, destination) in &file.destinations {
        let at = root.key("destinations").key(name);
        free(name, &at).map_err(|it| it.in_key())?;
        if file.sources.contains_key(name) {
            let help = "rename one of them, so that `pokea secret` knows whose key is meant";
            return Err(at
                .mistake("a source has the same name as this destination", help)
                .in_key());
        }
        secrets(file, destination.headers.as_ref(), &at)?;
        if let Some(OrTable::Table(url)) = &destination.url {
            url_secret(file, &url.secret, &at.key("url").key("secret"))?;
        }
    }
    for (index, route) in file.routes.iter().enumerate() {
        let headers = route.reconcile.as_ref().and_then(|reconcile| reconcile.headers.as_ref());
        secrets(file, headers, &root.key("routes").key(index).key("reconcile"))?;
    }
    Ok(())
}

fn secrets(file: &File, headers: Option<&Headers>, at: &Path) -> Checked<()> {
    for (header, value) in headers.into_iter().flatten() {
        let OrTable::Table(value) = value else { continue };
        secret(file, &value.secret, &at.key("headers").key(header).key("secret"))?;
    }
    Ok(())
}

fn api_secret(file: &File, name: &str, at: &Path) -> Checked<()> {
    let mut urls = file.destinations.values().flat_map(|it| &it.url);
    if urls.any(|url| matches!(url, OrTable::Table(url) if url.secret == name)) {
        return Err(at.mistake("this also names the URL of a destination", OWN_NAME));
    }
    secret(file, name, at)
}

fn url_secret(file: &File, name: &str, at: &Path) -> Checked<()> {
    let destinations = file.destinations.values().flat_map(|it| &it.headers);
    let reconciles = file.routes.iter().flat_map(|it| &it.reconcile).flat_map(|it| &it.headers);
    let mut values = destinations.chain(reconciles).flat_map(Headers::values);
    if values.any(|value| matches!(value, OrTable::Table(header) if header.secret == name)) {
        return Err(at.mistake("this also names the secret of a header", OWN_NAME));
    }
    secret(file, name, at)
}

fn secret(file: &File, name: &str, at: &Path) -> Checked<()> {
    if looks_random(name) || name.contains("://") {
        let help = "write a name here, and store the value with `pokea secret add NAME`";
        return Err(at.mistake("this looks like a secret, not the name of one", help));
    }
    free(name, at)?;
    if file.sources.contains_key(name) || file.destinations.contains_key(name) {
        return Err(at.mistake("this names the signing key of a source or destination", OWN_NAME));
    }
    Ok(())
}

fn free(name: &str, at: &Path) -> Checked<()> {
    if RESERVED.contains(&name) {
        return Err(at.mistake("this name is reserved for Pokea's own use", "choose another name"));
    }
    well_formed(name, at)
}

pub fn well_formed(name: &str, at: &Path) -> Checked<()> {
    let allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
    if (1..=64).contains(&name.len()) && name.bytes().all(allowed) {
        return Ok(());
    }
    Err(at.mistake("this is not a valid name", "use 1 to 64 of a-z, 0-9, `-` and `_`"))
}

/// Whether outside text is a misspelling of one of the names, and therefore not a secret.
pub fn is_misspelling(text: &str, names: &[&str]) -> bool {
    well_formed(&text.to_ascii_lowercase(), &Path::default()).is_ok()
        && nearest(text, names).is_some()
}

/// Whether text has a long unbroken run with a digit in it, as keys and tokens do.
pub fn looks_random(text: &str) -> bool {
    text.split(|c: char| !c.is_ascii_alphanumeric())
        .any(|run| run.len() >= 20 && run.contains(|c: char| c.is_ascii_digit()))
}

/// Whether a key or header of this name usually holds a credential.
pub fn suggests_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace(['-', '_'], "");
    let endings = ["authorization", "cookie", "password", "secret", "secrets", "token"];
    let keys = ["accesskey", "apikey", "authkey", "functionskey", "secretkey", "signingkey"];
    endings.iter().chain(&keys).any(|ending| name.ends_with(ending))
}

/// Offers the nearest choice, or else all of them. It never repeats what was `given`.
pub fn suggest<'a>(given: &str, choices: impl Iterator<Item = &'a str>) -> String {
    let choices: Vec<_> = choices.collect();
    nearest(given, &choices).unwrap_or_else(|| match choices.is_empty() {
        true => "there are none to choose from yet".to_owned(),
        false => format!("choose from `{}`", choices.join("`, `")),
    })
}

/// Offers the choice of which `given` may be a misspelling.
pub fn nearest(given: &str, choices: &[&str]) -> Option<String> {
    let given: String = given.chars().take(64).flat_map(char::to_lowercase).collect();
    let distances = choices.iter().map(|choice| (strsim::osa_distance(&given, choice), choice));
    let (distance, choice) = distances.min()?;
    (distance <= choice.len().div_ceil(3)).then(|| format!("did you mean `{choice}`?"))
}
