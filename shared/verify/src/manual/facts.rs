//! What a scheme's rules mean for its user, in words.

use std::time::Duration;

use humantime_serde::re::humantime::format_duration;

use super::about;
use crate::{
    Format, Scheme, UrlSecret, Variants,
    description::Twins,
    place::Place,
    template::{Piece, Template},
};

/// Whether the body, the time and the id are signed.
pub(super) fn coverage(scheme: &Scheme) -> [&'static str; 3] {
    let rules = &*scheme.rules;
    let body = match rules.signs_body() {
        true if rules.signed.has(&Piece::Body) || rules.token_signs_body() => "yes",
        true => "its fields",
        false if rules.signed.has(&Piece::Crc32) => "**a checksum**",
        false if signs_some_fields(scheme) => "**some fields**",
        false => "**no**",
    };
    let time = match scheme.window() {
        Some(_) => "yes",
        None if expires(scheme) => "an expiry",
        None => "**no**",
    };
    let id = match id_signing(scheme) {
        (false, false) => "has none",
        (true, false) => "yes",
        (true, true) => "if in the body",
        (false, true) => "**no**",
    };
    [body, time, id]
}

/// Each fact that the scheme has, with its label.
pub(super) fn all(scheme: &Scheme) -> impl Iterator<Item = (&'static str, String)> {
    let (rules, about) = (&*scheme.rules, about(scheme));
    let form = rules.description.key_form.as_ref().map(|form| format!(" A key {form}."));
    let time =
        |it: crate::Window| format!("Up to {} old or {} ahead.", span(it.behind), span(it.ahead));
    let facts = [
        ("Key", Some(about.secret.clone() + &form.unwrap_or_default())),
        ("Also needs", needs(scheme)),
        ("Settings", settings(scheme)),
        ("Note", about.notes.clone()),
        ("Proof", Some(proof(scheme))),
        ("Time", scheme.window().map(time)),
        ("Our choice", about.policy.clone()),
        ("A captured request", Some(capture(scheme))),
        ("Duplicates", Some(duplicates(scheme))),
        ("Type", types(scheme)),
        ("Headers for your application", headers(scheme)),
        ("Handshake", (!rules.handshakes.is_empty()).then(|| "Answered, and not stored.".into())),
        ("`sign_as = \"sender\"`", Some(signing(scheme).into())),
    ];
    facts.into_iter().filter_map(|(label, fact)| Some((label, fact?)))
}

fn needs(scheme: &Scheme) -> Option<String> {
    let needs = [
        (scheme.signs_url(), "The source's `url`, exactly as the sender has it."),
        (scheme.signs_endpoint_id(), "The source's `endpoint_id`."),
        (scheme.needs_verify_token(), "A verify token, as the secret `SOURCE.verify-token`."),
        (
            scheme.url_secret() == Some(UrlSecret::Extra),
            "A secret in the URL, `SOURCE.url-secret`, since nothing signed says that an event is yours.",
        ),
        (scheme.needs_decryption_key(), "The key that opens events, as `SOURCE.decryption-key`."),
    ];
    let needs: Vec<_> = needs.into_iter().filter_map(|(is, what)| is.then_some(what)).collect();
    (!needs.is_empty()).then(|| needs.join(" "))
}

fn settings(scheme: &Scheme) -> Option<String> {
    let lines = scheme.settings().map(|(name, setting)| {
        let need = match &setting.default {
            Some(default) => format!("default `{default}`"),
            None if setting.optional => "optional".into(),
            None => "required".into(),
        };
        let choices = (!setting.choices.is_empty())
            .then(|| format!("; one of {}", quoted(setting.choices.keys(), ", ")));
        format!("\n  - `{name}` ({need}{}). {}", choices.unwrap_or_default(), setting.help)
    });
    Some(lines.collect::<String>()).filter(|lines| !lines.is_empty())
}

fn proof(scheme: &Scheme) -> String {
    let rules = &*scheme.rules;
    let algorithms: Vec<_> = rules.algorithms.iter().map(|algorithm| algorithm.name()).collect();
    let algorithms = match scheme.settings().any(|(name, _)| name == "algorithm") {
        true => "The source's `algorithm`".into(),
        false => algorithms.join(" or "),
    };
    let format = match rules.format() {
        Format::Plain | Format::Base64Json => "",
        Format::Jwt => ", as a JWT,",
        Format::DetachedJws => ", as a detached JWS,",
        Format::HttpMessageSignature => ", as an HTTP Message Signature,",
    };
    let places = quoted(scheme.forms.iter().flat_map(|form| form.signature_places()), " or ");
    let urls = rules.description.public_key.iter().flat_map(|key| &key.url);
    let defaults = scheme.with_some_values(&[].into()).expect("its defaults are valid").values;
    let by_default = |url: &String| defaults.fill(url).unwrap_or_else(|| url.clone());
    let urls = quoted(urls.flat_map(|urls| urls.as_slice()).map(by_default), " or ");
    let fetched =
        if urls.is_empty() { urls } else { format!(" By default, keys are fetched from {urls}.") };
    format!("{algorithms}{format} in {places}.{fetched}")
}

/// What someone who has seen one whole request can do with it.
fn capture(scheme: &Scheme) -> String {
    let rules = &*scheme.rules;
    let time = match scheme.window() {
        Some(window) => format!("for {}", span(window.behind)),
        None if expires(scheme) => "until its token expires".into(),
        None => "at any time".into(),
    };
    let again = format!("Can be sent again {time}");
    if rules.algorithm().is_credential() {
        return "Holds the secret itself, and so allows any forgery until the secret is changed."
            .into();
    }
    let (has_signed_id, has_unsigned_id) = id_signing(scheme);
    let has_unsigned_type = !rules.types.iter().all(|it| rules.signs_all(it));
    match (rules.signs_body(), rules.twins) {
        (false, _) if rules.is_single_use() => {
            format!("{again}, as a duplicate. With other unsigned content it is held.")
        }
        (false, _) if signs_some_fields(scheme) => {
            format!("{again}. Trust only the signed fields.")
        }
        (false, _) => format!("Vouches for any body {time}."),
        (true, Twins::Never) if has_unsigned_id => {
            format!("{again}, as a duplicate. Under a new unsigned id it is held.")
        }
        (true, _) if has_unsigned_id => {
            format!("{again} under a new id, and is then delivered again.")
        }
        (true, Twins::Routine) if has_signed_id => {
            format!("{again}. If it has no id, it is then delivered again.")
        }
        (true, Twins::Routine) => format!("{again}, and is then delivered again."),
        (true, _) if !has_signed_id && has_unsigned_type => {
            format!(
                "{again}, as a duplicate. Under another unsigned type it may be delivered again."
            )
        }
        (true, _) => format!("{again}, but is a duplicate for as long as the event is retained."),
    }
}

fn duplicates(scheme: &Scheme) -> String {
    let rules = &*scheme.rules;
    let recognised = match rules.items {
        Some(_) => "A batch is split, and each item is recognised",
        None => "Recognised",
    };
    let ignored = match rules.volatile.is_empty() {
        true => String::new(),
        false => format!(" (apart from {})", quoted(&rules.volatile, ", ")),
    };
    let scope = match rules.scope.is_empty() {
        true => String::new(),
        false => format!(" within {}", templates(&rules.scope, " and ")),
    };
    let variant = match scheme.variants() {
        Variants::Hold => "held",
        Variants::Refuse => "held, and answered 409",
        Variants::Deliver => "delivered too",
    };
    let mut id_places = rules.ids.iter().flat_map(Template::places);
    let always_has_id = !rules.require.is_empty()
        || id_places.all(|id| rules.signed.places().any(|signed| signed == id));
    let otherwise = match rules.twins {
        _ if always_has_id => "",
        Twins::Routine => " Without an id, each request is a new event.",
        _ => " Without an id, the content counts.",
    };
    match (rules.ids.is_empty(), rules.twins) {
        (true, Twins::Routine) => {
            "Not recognised, since distinct events can have equal bodies.".into()
        }
        (true, _) => format!("{recognised} by content{ignored}{scope}."),
        (false, _) => format!(
            "{recognised} by {}{scope}.{otherwise} The same id with other content{ignored} is {variant}.",
            templates(&rules.ids, ", else ")
        ),
    }
}

fn types(scheme: &Scheme) -> Option<String> {
    let types = quoted(scheme.forms.iter().flat_map(|form| &form.types).map(shown), ", else ");
    (!types.is_empty()).then(|| types + ".")
}

fn headers(scheme: &Scheme) -> Option<String> {
    let mut names = Vec::new();
    for form in scheme.forms.iter() {
        let read =
            form.read_headers().filter(|name| scheme.forwards(name)).map(|it| it.to_string());
        let named = form.description.headers.iter().flatten().map(|name| name.to_lowercase());
        names.extend(read.chain(named));
    }
    (!names.is_empty()).then(|| quoted(names, ", ") + ".")
}

fn signing(scheme: &Scheme) -> &'static str {
    match scheme.can_sign() {
        _ if scheme.url_secret() == Some(UrlSecret::Key) => "The sender signs nothing.",
        _ if scheme.settings().any(|(name, _)| name == "algorithm") => "Only with an HMAC.",
        true => "Works.",
        false => "Not possible, since only the sender has the private key.",
    }
}

/// Whether a request must say when it expires.
fn expires(scheme: &Scheme) -> bool {
    let required = scheme.rules.expectations.iter().filter(|it| !it.optional);
    let mut places = required.flat_map(|it| &it.places).map(Place::to_string);
    places.any(|place| ["claim:/exp", "claim:/expires"].contains(&&*place))
}

/// Whether the id can come from a signed place, and whether it can come from an unsigned place.
fn id_signing(scheme: &Scheme) -> (bool, bool) {
    let signed = || scheme.rules.ids.iter().map(|id| scheme.rules.signs_all(id));
    (signed().any(|signed| signed), signed().any(|signed| !signed))
}

/// Whether the signature covers values of the event, and not only of a block that holds the signature.
fn signs_some_fields(scheme: &Scheme) -> bool {
    let rules = &*scheme.rules;
    let is_of_event = |place: &Place| {
        let is_volatile = |inner: &crate::json::Pointer| {
            rules.volatile.iter().any(|outer| inner.steps().starts_with(outer.steps()))
        };
        place.is_in_body() && !place.pointer().is_some_and(is_volatile)
    };
    rules.signed.places().any(is_of_event)
}

fn templates(list: &[Template], joint: &str) -> String {
    quoted(list.iter().map(shown), joint)
}

fn shown(template: &Template) -> String {
    let pieces: Vec<_> =
        template.0.iter().filter(|piece| !matches!(piece, Piece::Exists(_))).collect();
    let piece = |piece: &&Piece| match piece {
        Piece::Text(text) => text.clone(),
        Piece::Value(place) if pieces.len() == 1 => place.to_string(),
        Piece::Filtered(place, _) => format!("{{a value in {place}}}"),
        other => other.place().map(|place| format!("{{{place}}}")).unwrap_or_default(),
    };
    pieces.iter().map(piece).collect()
}

/// Each distinct item, as code.
fn quoted(items: impl IntoIterator<Item = impl ToString>, joint: &str) -> String {
    let mut texts = Vec::new();
    for text in items.into_iter().map(|item| format!("`{}`", item.to_string())) {
        if !texts.contains(&text) {
            texts.push(text);
        }
    }
    texts.join(joint)
}

fn span(duration: Duration) -> String {
    format_duration(duration).to_string().replace("days", "d").replace("day", "d")
}
