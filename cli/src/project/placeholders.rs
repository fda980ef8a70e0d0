//! The values that `pokea init` cannot know, and writes for the user to replace.
//!
//! A source refuses its sender's real events for as long as it has such a value.

use pokea_inbox::config::Source;
use url::Url;

use crate::http::{is_loopback, parse_url};

/// Takes the place of an id that a sender gives out only once it has the URL.
pub const NO_ENDPOINT_ID: &str = "ask-the-sender";

/// A placeholder that is still in the configuration.
pub struct Placeholder {
    pub message: String,
    pub help: String,
}

/// The source's settings and endpoint id that still have their placeholder values.
pub fn in_settings(name: &str, source: &Source) -> Vec<Placeholder> {
    let examples = source.scheme.example_settings().map(|setting| format!("settings.{setting}"));
    let id = (source.scheme.endpoint_id() == Some(NO_ENDPOINT_ID)).then(|| "endpoint_id".into());
    let placeholder = |key| Placeholder {
        message: format!("`{key}` of {name:?} is still the example"),
        help: "put in your own; until then real events are refused".into(),
    };
    examples.chain(id).map(placeholder).collect()
}

/// Finds a loopback `url`, as `pokea init` writes, in a source that is deployed. `public` is the
/// source's real URL, once known.
pub fn in_url(name: &str, source: &Source, public: Option<&Url>) -> Option<Placeholder> {
    let url = parse_url(source.url.as_deref()?).ok()?;
    let wanted = public.map_or(format!("ENDPOINT/webhooks/{name}"), Url::to_string);
    (is_loopback(&url) && Some(&url) != public).then(|| Placeholder {
        message: format!("the sender of {name:?} signs a URL, and `url` is a local one"),
        help: format!("set url = \"{wanted}\" and deploy again, before you add its key"),
    })
}
