//! Regular expressions that a whole value must match.

use regex_lite::Regex;

use crate::Invalid;

#[derive(Clone, Debug)]
pub(crate) struct Pattern(Regex);

impl Pattern {
    pub(crate) fn new(field: &'static str, text: &str) -> Result<Self, Invalid> {
        // Compile the bare text first: a stray `)` could close the group and escape the anchors.
        let anchored = Regex::new(text).and_then(|_| Regex::new(&format!(r"\A(?:{text})\z")));
        anchored.map(Self).map_err(|error| {
            let problem = format!("{text:?} is not a regular expression: {error}");
            Invalid::new(field, problem, "write one such as '[0-9a-f]{32}'")
        })
    }

    pub(crate) fn matches(&self, value: &[u8]) -> bool {
        str::from_utf8(value).is_ok_and(|text| self.0.is_match(text))
    }

    /// The first group of a match or, if the pattern has no group, all of it.
    pub(crate) fn extract<'a>(&self, text: &'a str) -> Option<&'a str> {
        Some(self.0.captures(text)?.get(1).map_or(text, |group| group.as_str()))
    }
}
