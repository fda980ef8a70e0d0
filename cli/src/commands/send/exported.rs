//! Reads what `pokea events export` wrote, a line at a time.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Result, bail};
use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderName, HeaderValue, header::CONTENT_TYPE};
use pokea_inbox::{MAX_BODY, ingest::is_made_up};
use pokea_json as json;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{error::problem, input, sender::StoredEvent};

/// Enough for the largest body in base64. A body somewhat over `MAX_BODY` fits too, so that a user
/// can test its refusal.
const MAX_LINE: usize = 2 * MAX_BODY;

/// What a file holds.
pub enum File {
    Body(Vec<u8>),
    Export(Export),
}

pub struct Export {
    reader: BufReader<Box<dyn Read>>,
    /// The next line, which is read ahead. It is empty at the end of the file.
    line: Vec<u8>,
    number: usize,
}

#[derive(Deserialize)]
struct Line {
    source: String,
    id: String,
    #[serde(rename = "type")]
    event_type: String,
    content_type: Option<String>,
    items: Option<usize>,
    context: Context,
    body_base64: Option<String>,
}

#[derive(Deserialize)]
struct Context {
    method: String,
    query: String,
    headers: BTreeMap<String, String>,
    envelope: Option<Box<RawValue>>,
}

pub fn open(path: &Path) -> Result<File> {
    let mut export =
        Export { reader: BufReader::new(input::open(path)?), line: Vec::new(), number: 0 };
    export.read_line().map_err(|error| input::unreadable(path, &error))?;
    if has_exported_event(&export.line, "") {
        return Ok(File::Export(export));
    }
    let body = input::read_from(export.line.as_slice().chain(export.reader), path, MAX_LINE)?;
    if is_reformatted_export(&body) {
        bail!(problem(
            "the file holds exported events, but not one on each line from the first",
            "remove anything above them; `jq -c .` undoes indenting, and `jq -c '.[]'` an array",
        ));
    }
    Ok(File::Body(body))
}

fn has_exported_event(text: &[u8], pointer: &str) -> bool {
    let has = |name| json::first(text, &format!("{pointer}/{name}")).is_some();
    ["source", "context", "body_base64"].into_iter().all(has)
}

/// Detects an export that was indented, wrapped in an array or given a preamble. If such a file
/// were sent as one body, it would take the id of its first event.
fn is_reformatted_export(file: &[u8]) -> bool {
    let file = json::without_bom(file);
    let is_preamble = |line: &&[u8]| !matches!(line.trim_ascii_start(), [b'{' | b'[', ..]);
    let preamble = file.split_inclusive(|&byte| byte == b'\n').take_while(is_preamble);
    let text = &file[preamble.map(<[u8]>::len).sum::<usize>()..];
    has_exported_event(text, "") || has_exported_event(text, "/0")
}

impl Export {
    /// The next event with its source's name. Erased events and split batches have nothing to send.
    pub fn next(&mut self) -> Result<Option<(String, StoredEvent)>> {
        while !self.line.is_empty() {
            let (line, number) = (json::without_bom(&self.line).trim_ascii(), self.number);
            let damaged = || {
                problem(
                    format!("line {number} is not an exported event"),
                    "export the events again",
                )
            };
            let mut event = None;
            if !line.is_empty() {
                let line: Line = serde_json::from_slice(line).map_err(|_| damaged())?;
                if line.items.is_none() && line.body_base64.is_some() {
                    event = Some(line.decode().ok_or_else(damaged)?);
                }
            }
            self.read_line()?;
            if event.is_some() {
                return Ok(event);
            }
        }
        Ok(None)
    }

    fn read_line(&mut self) -> std::io::Result<()> {
        self.line.clear();
        self.number += 1;
        (&mut self.reader).take(MAX_LINE as u64 + 1).read_until(b'\n', &mut self.line)?;
        Ok(())
    }
}

impl Line {
    fn decode(self) -> Option<(String, StoredEvent)> {
        let Context { method, query, headers, envelope } = self.context;
        let headers =
            headers.into_iter().chain(self.content_type.map(|it| (CONTENT_TYPE.to_string(), it)));
        let parse = |(name, value): (String, String)| {
            Some((
                name.parse::<HeaderName>().ok()?,
                HeaderValue::from_bytes(value.as_bytes()).ok()?,
            ))
        };
        let event = StoredEvent {
            id: if is_made_up(&self.id) { String::new() } else { self.id },
            event_type: self.event_type,
            body: STANDARD.decode(self.body_base64?).ok()?.into(),
            method: method.parse().ok()?,
            query,
            headers: headers.map(parse).collect::<Option<_>>()?,
            envelope: envelope.map(|json| json.get().to_owned()),
        };
        Some((self.source, event))
    }
}
