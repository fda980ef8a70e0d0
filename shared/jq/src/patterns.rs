//! Regular expressions, which are compiled with their expression and not while it runs.

use regex_lite::{Regex, RegexBuilder};

use crate::value::{Error, Outcome};

/// A search takes time in proportion to the compiled pattern's size and the text's length.
const MAX_COMPILED_BYTES: usize = 32 * 1024;

/// An expression's regular expressions, each with its text and its [`modes`].
#[derive(Default)]
pub struct Patterns(Vec<(String, [bool; 4], Regex)>);

impl Patterns {
    /// The error says what is wrong with the pattern or its flags.
    pub fn add(&mut self, pattern: String, flags: &str) -> Result<(), String> {
        if !flags.chars().all(|flag| "gimnsx".contains(flag)) {
            return Err("the flags are g, i, m, n, s and x".to_owned());
        }
        let [any_case, multi_line, dot_matches_all, extended] = modes(flags);
        let regex = RegexBuilder::new(&pattern)
            .case_insensitive(any_case)
            .multi_line(multi_line)
            .dot_matches_new_line(dot_matches_all)
            .ignore_whitespace(extended)
            .size_limit(MAX_COMPILED_BYTES)
            .build();
        self.0.push((pattern, modes(flags), regex.map_err(|error| error.to_string())?));
        Ok(())
    }

    pub fn get(&self, pattern: &str, flags: &str) -> Outcome<&Regex> {
        let found = self.0.iter().find(|(text, its, _)| text == pattern && *its == modes(flags));
        found.map(|(.., regex)| regex).ok_or_else(|| Error::str("a pattern must be written out"))
    }
}

/// The flags that change how a pattern is compiled.
fn modes(flags: &str) -> [bool; 4] {
    ['i', 'm', 's', 'x'].map(|flag| flags.contains(flag))
}
