//! The events in a file that a person names.

use std::path::Path;

use anyhow::{Result, bail};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use pokea_inbox::{About, Config, Content, RequestContext, Time, record::Event};
use pokea_json as json;
use pokea_operator::{Trial, is_form};
use serde::de::IgnoredAny;

use crate::{
    commands::send::exported::{self, Export, File},
    error::problem,
    target,
};

/// Adds the file's events to a trial of the routes of `config`.
pub fn try_all(
    trial: &mut Trial<'_>,
    path: &Path,
    config: &Config,
    source: Option<&str>,
    event_type: Option<&str>,
) -> Result<()> {
    match exported::open(path)? {
        File::Export(_) if event_type.is_some() => {
            bail!(problem("an export's events have their own types", "leave out --type"))
        }
        File::Export(export) => try_export(trial, export, source)?,
        File::Body(file) => {
            let events = events(file.into(), path, config, source, event_type)?;
            events.iter().for_each(|(event, content)| trial.add(event, content));
        }
    }
    if trial.events == 0 {
        bail!(problem("the file has no event to try the routes on", "check it, and --source"));
    }
    Ok(())
}

fn try_export(trial: &mut Trial<'_>, mut export: Export, only: Option<&str>) -> Result<()> {
    while let Some((source, stored)) = export.next()? {
        if only.is_none_or(|only| only == source) {
            let about = About { source: &source, id: &stored.id, event_type: &stored.event_type };
            let content_type = stored.headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
            let event = Event::new(about, content_type, &[], Time::default());
            let context = RequestContext::restored(stored.query, &stored.headers);
            trial.add(&event, &Content { body: stored.body, context });
        }
    }
    Ok(())
}

/// Each event's id is its line number. Its type is `event_type`, or else the type in its body.
fn events(
    file: Bytes,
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

    let event = |(line, body): (usize, &[u8])| {
        let place = format!("line {line} of {}", path.display());
        let content_type = match body {
            _ if json::is_valid(body) => "application/json",
            _ if is_form(body) => "application/x-www-form-urlencoded",
            _ => bail!(problem(
                format!(
                    "line {} of {} is neither valid JSON nor a form",
                    line + line_of_mistake(body),
                    path.display()
                ),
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
        first => vec![(first.map_or(1, |(line, _)| *line), file.trim_ascii())],
    }
}

/// The line, counted from zero, on which a body stops being JSON.
fn line_of_mistake(body: &[u8]) -> usize {
    let mistake = serde_json::from_slice::<IgnoredAny>(body).err();
    mistake.map_or(0, |it| it.line().saturating_sub(1))
}
