//! Reads TOML into [`File`], and rewords the parser's errors, which quote values and name no fix.

use toml::de::{Deserializer, Error};

use super::{ConfigError, file::File, names};

pub fn read(text: &str) -> Result<File, ConfigError> {
    let located = |error: &Error, (message, help): (String, String)| {
        ConfigError::new(text, error.span().unwrap_or_default(), &message, &help)
    };
    let document = Deserializer::parse(text).map_err(|error| {
        let mut error = located(&error, (format!("invalid TOML: {}", error.message()), "".into()));
        let line = text.lines().nth(error.line - 1).unwrap_or_default();
        error.help = syntax_help(&error.message, line).to_owned();
        error
    })?;
    serde::Deserialize::deserialize(document)
        .map_err(|error| located(&error, reword(error.message())))
}

fn syntax_help(message: &str, line: &str) -> &'static str {
    if line.contains('\0') {
        "save the file as UTF-8, not UTF-16"
    } else if line.contains('\r') {
        "save the file with LF or CRLF line ends, not a lone CR"
    } else if line.starts_with("```") {
        "remove this line, which is Markdown's code fence"
    } else if line.contains(['“', '”', '‘', '’']) {
        "replace the curly quotes with straight ones"
    } else if line.contains(['\u{a0}', '\u{200b}', '\u{feff}']) {
        "type the line again: it holds a no-break space or an invisible character"
    } else if message.contains("duplicate key") {
        "give each key and table once; each route starts with [[routes]], in double brackets"
    } else {
        r#"write each setting on a line of its own, as key = "text""#
    }
}

/// toml's error keeps only the text that `serde::de::Error`'s constructors write, so this reads that text.
/// The tests in `mistakes.rs` fail if serde changes its wording.
fn reword(message: &str) -> (String, String) {
    let (found, expected) = message.rsplit_once(", expected ").unwrap_or((message, ""));
    let choices = || expected.split('`').skip(1).step_by(2);
    let quoted = |prefix| found.strip_prefix(prefix).map(|rest: &str| rest.trim_matches('`'));

    if let Some(key) = quoted("unknown field ") {
        let is_word =
            key.len() <= 20 && key.bytes().all(|b| matches!(b, b'a'..=b'z' | b'_' | b'-'));
        let message = if is_word { format!("unknown key `{key}`") } else { "unknown key".into() };
        let help = if names::suggests_a_secret(key) || key == "key" {
            "pokea.toml holds no secret: store it with `pokea secret add NAME`".to_owned()
        } else if key == "environment" {
            "move it to the top of the file, above the first table".to_owned()
        } else {
            names::suggest(key, choices())
        };
        (message, help)
    } else if let Some(value) = quoted("unknown variant ") {
        let plain = |name: &str| name.to_lowercase().replace(['-', '_', ' '], "");
        // A name one character away, such as `hmac-sha224`, is another algorithm and no misspelling.
        if choices().any(|it| it == "hmac-sha256") && choices().all(|it| plain(it) != plain(value))
        {
            let help = format!("Pokea has `{}`", choices().collect::<Vec<_>>().join("`, `"));
            return ("this algorithm is not supported".into(), help);
        }
        ("this is not one of the choices".into(), names::suggest(value, choices()))
    } else if let Some(key) = quoted("missing field ") {
        let help = match key {
            "environment" => r#"start the file with environment = "production""#.to_owned(),
            _ => format!("add a value for `{key}` to this table"),
        };
        (format!("`{key}` is missing"), help)
    } else if found.starts_with("invalid type") || found.starts_with("invalid value") {
        let (expected, help) = match expected {
            "a string" => {
                ("text", r#"put it in quotes; a time or a rate has a unit: "30s", "5/s""#)
            }
            "a sequence" => ("a list", r#"write a list as ["a", "b"], and a route as [[routes]]"#),
            "a map" | "a table" => (
                "a table",
                r#"write it as { key = "text" }, or under a heading like [sources.NAME]"#,
            ),
            "i64" | "u64" | "u16" => {
                ("a whole number", "write it in range, without quotes or a unit")
            }
            "a boolean" => ("true or false", "write it in lower case, without quotes"),
            other => (other, SEE_THE_DOCS),
        };
        (format!("expected {expected} here"), help.to_owned())
    } else {
        (message.to_owned(), SEE_THE_DOCS.to_owned())
    }
}

const SEE_THE_DOCS: &str = "docs/configuration.md and docs/schemes.md show what each key takes";
