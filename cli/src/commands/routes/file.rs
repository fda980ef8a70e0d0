//! The events in a file that a person names.

use std::path::Path;

use anyhow::{Result, bail};
use bytes::Bytes;
use pokea_inbox::{About, Config, Content, Time, record::Event};
use pokea_json as json;

use crate::{error::problem, input, target};

const MAX_FILE: usize = 256 << 20;

/// Each is named by its line. Its type is the one that is given, or else the one in its body.
pub fn events(
    path: &Path,
    config: &Config,
    source: Option<&str>,
    event_type: Option<&str>,
) -> Result<Vec<(Event, Content)>> {
    let source = match (source, &Vec::from_iter(config.sources.keys())[..]) {
        (Some(name), _) => name,
        (None, [only]) => only.as_str(),
        (None, _) => {
            bail!(problem("the file does not say whose events it has", "add --source NAME"))
        }
    };
    let scheme = &target::source(config, source)?.scheme;
    let chooses_by_type =
        config.routes.iter().any(|it| it.source == source && !it.types.is_empty());
    let file = Bytes::from(input::read(path, MAX_FILE)?);

    let event = |(line, body): (usize, &[u8])| {
        let place = format!("line {line} of {}", path.display());
        let content_type = match body {
            _ if json::is_valid(body) => "application/json",
            _ if is_form(body) => "application/x-www-form-urlencoded",
            _ => bail!(problem(
                format!("{place} starts neither valid JSON nor a form"),
                "give one body, or one JSON body on each line, in UTF-8",
            )),
        };
        let event_type = event_type.map(str::to_owned).or_else(|| scheme.type_in(body));
        if event_type.is_none() && chooses_by_type {
            bail!(problem(format!("the body at {place} does not say its type"), "add --type TYPE"));
        }
        let (id, event_type) = (format!("line {line}"), event_type.unwrap_or_default());
        let about = About { source, id: &id, event_type: &event_type };
        let event = Event::new(about, Some(content_type), &[], Time::default());
        Ok((event, file.slice_ref(body).into()))
    };
    bodies(json::without_bom(&file)).into_iter().map(event).collect()
}

fn bodies(file: &[u8]) -> Vec<(usize, &[u8])> {
    let lines = (1..).zip(file.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii));
    let lines = Vec::from_iter(lines.filter(|(_, line)| !line.is_empty()));
    match lines.first() {
        Some((_, first)) if json::is_valid(first) => lines,
        _ => vec![(1, file.trim_ascii())],
    }
}

fn is_form(body: &[u8]) -> bool {
    body.contains(&b'=') && body.iter().all(u8::is_ascii_graphic) && !json::is_container(body)
}
