//! Writes `docs/senders.md` from the descriptions, so that the page cannot promise what the engine does not do.

use std::{env, fs, time::Duration};

use humantime_serde::re::humantime::format_duration;

use crate::{
    Scheme, Twins, Variants,
    template::{Piece, Place, Template},
};

const INTRODUCTION: &str = "\
# Senders

<!-- Generated from shared/verify/schemes. To update: POKEA_BLESS=1 cargo test -p pokea-verify senders_page -->

Name one of these schemes in a source, as in `scheme = \"stripe\"`. For any other sender, [describe its
scheme](schemes.md).

The table shows what each sender's signature really covers. An unsigned time lets a captured request be sent again
at any time, and an unsigned id lets it be sent again as a new event.

No scheme has been tried against live deliveries. *SDK* means that the sender's own library agreed with the
scheme's test vectors. *Docs* means that they rest on a written description alone. Senders
move their menus, so take the place of a secret as a hint.

Where a sender leaves a verdict to the receiver, the default is the strictest one that refuses no honest retry.
A source's `window` replaces both limits on the time.

| Scheme | Body signed | Time signed | Id signed | Checked against |
|---|---|---|---|---|
";

/// The manual's page on the built-in schemes, in Markdown.
fn senders_page() -> String {
    let schemes: Vec<_> = Scheme::builtins().collect();
    let rows = schemes.iter().map(|(name, scheme)| row(name, scheme));
    let sections = schemes.iter().map(|(name, scheme)| section(name, scheme));
    [INTRODUCTION.to_owned()].into_iter().chain(rows).chain(sections).collect()
}

fn row(name: &str, scheme: &Scheme) -> String {
    let rules = &*scheme.rules;
    let body = match (rules.signs_body(), signs_some_fields(scheme)) {
        (true, _) if rules.signed.has(&Piece::SortedForm) => "its fields",
        (true, _) => "yes",
        (false, true) => "**some fields**",
        (false, false) => "**no**",
    };
    let time = if scheme.window().is_some() { "yes" } else { "**no**" };
    let id = match id_signing(scheme) {
        (false, false) => "has none",
        (true, false) => "yes",
        (true, true) => "if in the body",
        (false, true) => "**no**",
    };
    let checked =
        if scheme.about().is_some_and(|about| about.sdk.is_some()) { "SDK" } else { "docs" };
    format!("| [`{name}`](#{name}) | {body} | {time} | {id} | {checked} |\n")
}

fn section(name: &str, scheme: &Scheme) -> String {
    let (rules, about) = (&*scheme.rules, scheme.about().cloned().unwrap_or_default());
    let needs = [
        (scheme.signs_url(), "The source's public URL, exactly as the sender has it"),
        (scheme.signs_endpoint_id(), "The source's `endpoint_id`"),
        (scheme.needs_verify_token(), "A verify token"),
    ];
    let needs = needs.into_iter().find_map(|(needed, what)| needed.then(|| format!("{what}.")));
    let algorithms: Vec<_> = rules.algorithms.iter().map(|algorithm| algorithm.name()).collect();
    let facts = [
        ("Secret", Some(about.secret)),
        ("Also needs", needs),
        ("Proof", Some(format!("{} in `{}`.", algorithms.join(" or "), rules.signature))),
        (
            "Time",
            scheme
                .window()
                .map(|w| format!("Up to {} old or {} ahead.", span(w.behind), span(w.ahead))),
        ),
        ("A captured request", Some(capture(scheme))),
        ("Duplicates", Some(duplicates(scheme))),
        ("Type", (!rules.types.is_empty()).then(|| format!("{}.", templates(&rules.types)))),
        ("Handshake", (!rules.handshakes.is_empty()).then(|| "Answered, and not stored.".into())),
        ("Our choice", about.policy),
        ("Note", about.notes),
        (
            "Checked against",
            about
                .sdk
                .map(|sdk| format!("{sdk}."))
                .or(about.basis.or(about.second_hand).map(|b| format!("Only {b}."))),
        ),
    ];
    let facts =
        facts.into_iter().filter_map(|(label, fact)| Some(format!("- **{label}:** {}\n", fact?)));
    format!("\n## {name}\n\n{}\n\n{}", about.sender, facts.collect::<String>())
}

/// What someone who has seen one whole request can do with it.
fn capture(scheme: &Scheme) -> String {
    let rules = &*scheme.rules;
    let time = scheme
        .window()
        .map_or("at any time".into(), |window| format!("for {}", span(window.behind)));
    let again = format!("Can be sent again {time}");
    if rules.algorithm().is_credential() {
        return "Holds the secret itself, and so allows any forgery until the secret is changed."
            .into();
    }
    match (rules.signs_body(), id_signing(scheme).1, rules.twins) {
        (false, ..) if rules.is_single_use() => {
            format!("{again}, as a duplicate. With other unsigned fields it is held.")
        }
        (false, ..) => format!("Vouches for any body {time}."),
        (true, true, Twins::Never) => {
            format!("{again}, as a duplicate. Under a new unsigned id it is held.")
        }
        (true, true, _) => format!("{again} under a new id, and is then delivered again."),
        (true, false, Twins::Routine) => format!("{again}, and is then delivered again."),
        (true, false, _) => {
            format!("{again}, but is a duplicate for as long as the event is retained.")
        }
    }
}

fn duplicates(scheme: &Scheme) -> String {
    let rules = &*scheme.rules;
    let batch = if rules.items.is_some() {
        "A batch is split, and each item is recognised"
    } else {
        "Recognised"
    };
    let volatile: Vec<_> = rules.volatile.iter().map(|pointer| format!("`{pointer}`")).collect();
    let ignored = if volatile.is_empty() {
        String::new()
    } else {
        format!(" (apart from {})", volatile.join(", "))
    };
    let variant = match scheme.variants() {
        Variants::Hold => "held",
        Variants::Refuse => "held, and answered 409",
        Variants::Deliver => "delivered too",
    };
    let always_has_id = !rules.require.is_empty()
        || rules
            .ids
            .iter()
            .flat_map(Template::places)
            .all(|id| rules.signed.places().any(|signed| signed == id));
    let otherwise = if always_has_id { "" } else { " or, without that, by content" };
    match (rules.ids.is_empty(), rules.twins) {
        (true, Twins::Routine) => {
            "Not recognised, since distinct events often have equal bodies.".into()
        }
        (true, _) => format!("{batch} by content{ignored}."),
        (false, _) => format!(
            "{batch} by {}{otherwise}. The same id with other content{ignored} is {variant}.",
            templates(&rules.ids)
        ),
    }
}

/// Whether the id can come from a signed place, and whether from an unsigned one.
fn id_signing(scheme: &Scheme) -> (bool, bool) {
    let signed = || scheme.rules.ids.iter().map(|id| scheme.rules.signs_all(id));
    (signed().any(|signed| signed), signed().any(|signed| !signed))
}

fn signs_some_fields(scheme: &Scheme) -> bool {
    id_signing(scheme).0 && scheme.rules.signed.places().any(Place::is_in_body)
}

fn templates(list: &[Template]) -> String {
    let mut texts: Vec<_> = list.iter().map(|template| format!("`{}`", shown(template))).collect();
    texts.dedup();
    texts.join(", else ")
}

fn shown(template: &Template) -> String {
    let pieces: Vec<_> =
        template.0.iter().filter(|piece| !matches!(piece, Piece::Exists(_))).collect();
    let piece = |piece: &&Piece| match piece {
        Piece::Text(text) => text.clone(),
        Piece::Value(place) | Piece::Filtered(place, _) if pieces.len() == 1 => place.to_string(),
        other => other.place().map(|place| format!("{{{place}}}")).unwrap_or_default(),
    };
    pieces.iter().map(piece).collect()
}

fn span(duration: Duration) -> String {
    format_duration(duration).to_string()
}

#[test]
#[ignore = "the page is being split"]
fn senders_page_is_current() -> std::io::Result<()> {
    let page = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/senders.md");
    if env::var_os("POKEA_BLESS").is_some() {
        fs::write(page, senders_page())?;
    }
    assert!(
        fs::read_to_string(page)?.replace("\r\n", "\n") == senders_page(),
        "docs/senders.md is out of date: run this with POKEA_BLESS=1"
    );
    Ok(())
}
