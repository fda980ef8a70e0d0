//! Writes `docs/senders.md` and `docs/senders/` from the descriptions, so that they cannot promise what the
//! engine does not do.

mod facts;

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs, io,
    path::Path,
};

use crate::{About, Evidence, Scheme};

const UPDATE: &str = "POKEA_BLESS=1 cargo test -p pokea-verify --lib";

/// Each page's path under `docs/`, and its text.
fn pages() -> BTreeMap<String, String> {
    let mut schemes: Vec<_> = Scheme::builtins().collect();
    schemes.sort_by_key(|(_, scheme)| about(scheme).sender.to_lowercase());
    let pages = schemes.iter().map(|(name, it)| (format!("senders/{name}.md"), page(name, it)));
    pages.chain([("senders.md".into(), index(&schemes))]).collect()
}

fn about(scheme: &Scheme) -> &About {
    scheme.about().expect("a built-in scheme has `about`")
}

fn evidence(scheme: &Scheme) -> (Evidence, &str) {
    about(scheme).evidence().expect("a built-in scheme names its evidence")
}

/// A sender with several schemes counts once, and a specification is not counted.
fn sender_count() -> usize {
    let sender = |(_, scheme)| about(&scheme).sender.split(" (").next().map(str::to_owned);
    let mut senders: BTreeSet<_> = Scheme::builtins().filter_map(sender).collect();
    senders.retain(|name| !["Standard Webhooks", "HTTP Message Signatures"].contains(&&**name));
    senders.len()
}

fn index(schemes: &[(&str, Scheme)]) -> String {
    let [sdk, docs, second_hand] = [Evidence::Sdk, Evidence::Docs, Evidence::SecondHand]
        .map(|kind| schemes.iter().filter(|(_, scheme)| evidence(scheme).0 == kind).count());
    let rows = schemes.iter().map(|(name, scheme)| {
        let (sender, evidence) = (&about(scheme).sender, evidence(scheme).0.name());
        let signed = facts::coverage(scheme).join(" | ");
        format!("| [{sender}](senders/{name}.md) | `{name}` | {signed} | {evidence} |\n")
    });
    format!(
        "\
# Senders

<!-- Generated from shared/verify/schemes. To update: {UPDATE} -->

Pokea has {total} schemes, for {senders} senders. Each has a page that says which key and settings it needs. Name one
in a source, as in `scheme = \"stripe\"`; `pokea schemes WORD` searches them. Many other senders use
[Standard Webhooks](senders/standard-webhooks.md) or [Svix](senders/svix.md). For the rest,
[describe the scheme](schemes.md). [Public keys and tokens](public-keys.md) explains senders such as PayPal.

No scheme has been tried against live deliveries, so send a test event from the sender before you rely on one.

| Evidence | Schemes | The signature rests on |
|---|---|---|
| SDK | {sdk} | The sender's own library, which agreed with the scheme's test vectors. |
| docs | {docs} | The sender's own documentation or code, which was read and not run. |
| second-hand | {second_hand} | Third parties alone. |

The evidence is for the signature. Ids, types, headers and retry times often rest on less, and senders move their menus.

The table below shows what each signature really covers. Without a checked time, a captured request can be sent again at
any time; with an unsigned id, as a new event. Where a sender leaves a verdict to the receiver, the
default is the strictest one that refuses no honest retry. A source's `window` replaces both limits on the time.

| Sender | Scheme | Body signed | Signed time checked | Id signed | Evidence |
|---|---|---|---|---|---|
{rows}",
        total = schemes.len(),
        senders = sender_count(),
        rows = rows.collect::<String>(),
    )
}

fn page(name: &str, scheme: &Scheme) -> String {
    let facts = facts::all(scheme)
        .map(|(label, fact)| format!("- **{label}:** {fact}\n").replace(" \n", "\n"));
    let evidence = match evidence(scheme) {
        (Evidence::Sdk, sdk) => format!("The sender's SDK, {sdk}, agrees with the test vectors."),
        (Evidence::Docs, source) => format!("No SDK was run. The scheme rests on {source}."),
        (Evidence::SecondHand, source) => format!("**Second-hand.** The scheme rests on {source}."),
    };
    format!(
        "\
# {sender}

<!-- Generated from shared/verify/schemes/{name}.toml. To update: {UPDATE} -->

```toml
{source}```

{facts}- **Evidence:** {evidence}

[All senders](../senders.md) · [This scheme's description](../../shared/verify/schemes/{name}.toml)
",
        sender = about(scheme).sender,
        source = source(name, scheme),
        facts = facts.collect::<String>(),
    )
}

/// The least that `pokea.toml` needs for a source of this scheme.
fn source(name: &str, scheme: &Scheme) -> String {
    let mut text = format!("[sources.{name}]\nscheme = \"{name}\"\n");
    if scheme.signs_url() {
        text += &format!("url = \"https://hooks.example.com/webhooks/{name}\"\n");
    }
    if scheme.signs_endpoint_id() {
        text += "endpoint_id = \"ep_1\"\n";
    }
    let by_default = scheme.with_some_values(&BTreeMap::new()).expect("its defaults are valid");
    for (name, setting) in by_default.missing_settings() {
        text += &format!("settings.{name} = {:?}\n", setting.example());
    }
    text
}

/// The README, with the current number of senders in its link to `docs/senders.md`.
fn with_count(readme: &str) -> String {
    let (before, after) = readme.split_once(" senders](docs/senders.md)").expect("a link");
    let before = before.trim_end_matches(|char: char| char.is_ascii_digit());
    format!("{before}{} senders](docs/senders.md){after}", sender_count())
}

#[test]
fn the_senders_pages_are_current() -> io::Result<()> {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs");
    let read = |path: &str| fs::read_to_string(docs.join(path)).map(|it| it.replace("\r\n", "\n"));
    let mut pages = pages();
    pages.insert("../README.md".into(), with_count(&read("../README.md")?));
    if env::var_os("POKEA_BLESS").is_some() {
        fs::remove_dir_all(docs.join("senders"))?;
        fs::create_dir(docs.join("senders"))?;
        pages.iter().try_for_each(|(path, text)| fs::write(docs.join(path), text))?;
    }
    for file in fs::read_dir(docs.join("senders"))? {
        // Expect no text for a page whose scheme was removed, so that the page is reported.
        pages.entry(format!("senders/{}", file?.file_name().display())).or_default();
    }
    pages.retain(|path, text| read(path).ok().as_ref() != Some(text));
    assert!(pages.is_empty(), "{:?} under docs/ are out of date: run {UPDATE}", pages.keys());
    Ok(())
}
