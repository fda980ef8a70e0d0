//! The checks of expressions, and of URLs that are secrets.

use pokea_inbox::config::{Address, Target as Kind};
use url::Url;

use super::Finding;
use crate::target::Target;

const CHECK: &str = "configuration";

/// The domain and the start of the path of each chat service's URLs. Anyone who has such a URL can
/// post to the chat.
const CHAT_URLS: [(&str, &str); 9] = [
    ("hooks.slack.com", "/"),
    ("hooks.slack-gov.com", "/"),
    ("discord.com", "/api/"),
    ("discordapp.com", "/api/"),
    ("chat.googleapis.com", "/"),
    ("api.telegram.org", "/bot"),
    ("webhook.office.com", "/"),
    ("logic.azure.com", "/workflows/"),
    ("api.powerplatform.com", "/powerautomate/"),
];

pub fn examine(target: &Target) -> Vec<Finding> {
    // Only a stack can have a wrong expression, because a local file is checked when it is read.
    let mistakes = target.operator.planner().mistakes();
    let mistakes = mistakes.map(|it| Finding::error(CHECK, it.to_string(), it.help));
    let exposed = target.config().destinations.iter().filter(|(_, destination)| {
        matches!(&destination.target, Kind::Http { url: Address::Url(url), .. } if is_chat(url))
    });
    let exposed = exposed.map(|(name, _)| {
        let message =
            format!("the URL of destination {name:?} holds a chat's token, in pokea.toml");
        let help = format!(
            "make a new URL, write url = {{ secret = \"{name}-url\" }}, and run `{}`",
            target.args.command(&format!("secret add {name}-url"))
        );
        Finding::warning(CHECK, message, help)
    });
    mistakes.chain(exposed).collect()
}

fn is_chat(url: &Url) -> bool {
    let host = format!(".{}", url.host_str().unwrap_or_default());
    CHAT_URLS
        .iter()
        .any(|(domain, path)| host.ends_with(&format!(".{domain}")) && url.path().starts_with(path))
}
