//! Finds a sender's scheme by the words that a person would use.

use anyhow::Result;
use pokea_verify::Scheme;

use crate::error::problem;

/// Whether each of the words is in the scheme's name or its sender's, whatever their case and punctuation.
pub fn matches(words: &str, name: &str, scheme: &Scheme) -> bool {
    let names = [name, scheme.about().map_or("", |about| &about.sender)].map(plain);
    let is_named = |word: String| !word.is_empty() && names.iter().any(|it| it.contains(&word));
    !words.trim().is_empty() && words.split_whitespace().map(plain).all(is_named)
}

/// The built-in schemes that the words may mean. A scheme's own name means that scheme alone.
pub fn search(words: &str) -> Vec<(&'static str, Scheme)> {
    let mut found: Vec<_> =
        Scheme::builtins().filter(|(name, scheme)| matches(words, name, scheme)).collect();
    match found.iter().position(|(name, _)| plain(name) == plain(words)) {
        Some(exact) => vec![found.swap_remove(exact)],
        None => found,
    }
}

/// The built-in scheme of exactly this name.
pub fn builtin(name: &str) -> Result<Scheme> {
    Scheme::builtin(name).ok_or_else(|| unknown(name, []))
}

/// The error for a name that is neither a built-in scheme's nor one of the project's `own`.
pub fn unknown<'a>(name: &str, own: impl IntoIterator<Item = &'a str>) -> anyhow::Error {
    problem(format!("there is no scheme {name:?}"), suggestion(name, own))
}

/// What to try in place of a name that no scheme has.
pub fn suggestion<'a>(name: &str, own: impl IntoIterator<Item = &'a str>) -> String {
    let distance = |known: &&str| strsim::damerau_levenshtein(&name.to_lowercase(), known);
    let known = Scheme::builtin_names().map(|it| -> &str { it }).chain(own);
    // With so many schemes, a short name is always near some other name. So the allowed distance
    // grows with the name's length.
    let misspelt = known.min_by_key(distance).filter(|it| distance(it) <= it.len() / 4);
    let mut likely: Vec<_> = search(name).into_iter().map(|(name, _)| name).collect();
    if likely.is_empty() {
        likely.extend(misspelt);
    }
    match likely.len() {
        1..=5 => format!("did you mean \"{}\"?", likely.join("\" or \"")),
        _ => "`pokea schemes` lists the senders; docs/schemes.md shows how to describe another"
            .into(),
    }
}

fn plain(text: &str) -> String {
    text.chars().filter(|char| char.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
