//! Plausible events. They are illustrative: only the fields that a scheme reads are known to be the sender's.

use bytes::Bytes;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    Outgoing, Scheme, TimeUnit,
    crypto::{Encoding, sha256},
    json::{Pointer, is_container},
    place::Place,
    template::{Piece, Template},
    text::{FORM, JSON},
};

/// An event that is ready to sign.
#[derive(Clone, Debug)]
pub struct Sample {
    /// The id that was asked for.
    pub id: String,
    /// The type that was asked for, or else the scheme's typical type.
    pub event_type: String,
    /// The body, which differs for each id.
    pub body: Bytes,
    /// The body's media type.
    pub content_type: &'static str,
}

impl Sample {
    /// The sample as [`Scheme::sign`] takes it.
    pub fn outgoing<'a>(&'a self, url: Option<&'a str>) -> Outgoing<'a> {
        Outgoing { id: &self.id, event_type: &self.event_type, body: &self.body, url }
    }
}

impl Scheme {
    /// An event with this id that happened at `now`, of the given type or else a typical type.
    pub fn sample(&self, id: &str, event_type: Option<&str>, now: Timestamp) -> Sample {
        let described = self.rules.description.sample.clone().unwrap_or_default();
        let event_type = event_type.or(described.event_type.as_deref()).unwrap_or("sample.created");
        let template = described
            .bodies
            .get(event_type)
            .cloned()
            .or(described.body)
            .unwrap_or_else(|| self.skeleton());
        let (escape, content_type): (fn(&str) -> String, _) = if is_container(template.as_bytes()) {
            (json_escape, JSON)
        } else {
            (form_escape, FORM)
        };
        let body = Blanks { id, event_type, now }.fill(template.trim(), escape);
        let body = self.settings().fold(body, |body, (name, setting)| {
            let value = self.values.get(name).unwrap_or(setting.example());
            body.replace(&format!("{{settings.{name}}}"), &escape(value))
        });
        Sample { id: id.into(), event_type: event_type.into(), body: body.into(), content_type }
    }

    /// Whether every template of the event's type reads a header, so the body alone has no type.
    pub fn takes_type_from_headers(&self) -> bool {
        let needs_header =
            |template: &Template| template.places().any(|place| place.header().is_some());
        !self.rules.types.is_empty() && self.rules.types.iter().all(needs_header)
    }

    /// Whether [`Self::sample`] has a body that was written for this type.
    pub fn has_sample_of(&self, event_type: &str) -> bool {
        self.rules.description.sample.as_ref().is_some_and(|sample| {
            sample.event_type.as_deref() == Some(event_type)
                || sample.bodies.contains_key(event_type)
        })
    }

    /// For a scheme without a sample: a body with just the fields that the scheme reads.
    fn skeleton(&self) -> String {
        let rules = &*self.rules;
        let unnamed =
            rules.proof_places().chain(rules.timestamp_place()).map(|place| (place, "$number"));
        let fields: Vec<_> =
            unnamed.chain(valued(&rules.types, "$type")).chain(valued(&rules.ids, "$id")).collect();
        let form = fields.iter().filter_map(|(place, blank)| match place {
            Place::Form(name) => Some((form_escape(name), *blank)),
            _ => None,
        });
        let form: std::collections::BTreeMap<_, _> = form.collect();
        if !form.is_empty() || rules.methods.iter().all(http::Method::is_safe) {
            return form
                .iter()
                .fold("sample=$id".into(), |form, (name, blank)| format!("{form}&{name}={blank}"));
        }
        let mut event = json!({ "sample": "$id" });
        for (pointer, blank) in
            fields.iter().filter_map(|(place, blank)| Some((place.pointer()?, blank)))
        {
            *slot(&mut event, pointer) = json!(blank);
        }
        let Some(list) = &rules.items else { return event.to_string() };
        let mut batch = Value::Null;
        *slot(&mut batch, list) = json!([event]);
        batch.to_string()
    }
}

fn valued<'a>(
    templates: &'a [Template],
    blank: &'static str,
) -> impl Iterator<Item = (&'a Place, &'static str)> {
    let pieces = templates.iter().flat_map(|template| &template.0);
    pieces
        .filter(|piece| matches!(piece, Piece::Value(_)))
        .filter_map(move |piece| Some((piece.place()?, blank)))
}

/// The value at `pointer`. Parents that are missing or are not objects become empty objects.
pub(crate) fn slot<'a>(root: &'a mut Value, pointer: &Pointer) -> &'a mut Value {
    pointer.steps().iter().fold(root, |parent, step| {
        if !parent.is_object() {
            *parent = json!({});
        }
        &mut parent[step]
    })
}

/// The values that replace a sample's `$names`.
pub(crate) struct Blanks<'a> {
    pub(crate) id: &'a str,
    pub(crate) event_type: &'a str,
    pub(crate) now: Timestamp,
}

impl Blanks<'_> {
    pub(crate) fn fill(&self, template: &str, escape: fn(&str) -> String) -> String {
        let encoded = template.split_once("$base64(").and_then(|(before, rest)| {
            let (inner, after) = rest.split_once(')')?;
            let inner = Encoding::Base64.encode(self.fill(inner, str::to_owned).as_bytes());
            Some(self.fill(before, escape) + &escape(&inner) + &self.fill(after, escape))
        });
        encoded.unwrap_or_else(|| self.fill_names(template, escape))
    }

    fn fill_names(&self, template: &str, escape: fn(&str) -> String) -> String {
        let mut pieces = template.split('$');
        let start = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(start, |text, piece| {
            let (name, rest) = piece
                .split_at(piece.find(|c: char| !c.is_ascii_lowercase()).unwrap_or(piece.len()));
            text + &self.value(name).map_or_else(|| format!("${name}"), |value| escape(&value))
                + rest
        })
    }

    fn value(&self, name: &str) -> Option<String> {
        let (kind, action) = self.event_type.split_once('.').unwrap_or((self.event_type, ""));
        Some(match name {
            "id" => self.id.into(),
            // A JavaScript number holds six bytes exactly.
            "number" => sha256(&[self.id])[..6]
                .iter()
                .fold(0, |n, &byte| n << 8 | u64::from(byte))
                .to_string(),
            "type" => self.event_type.into(),
            "kind" => kind.into(),
            "action" => action.into(),
            "time" => TimeUnit::Rfc3339.write(self.now),
            "seconds" => TimeUnit::Seconds.write(self.now),
            "millis" => TimeUnit::Milliseconds.write(self.now),
            _ => return None,
        })
    }
}

fn json_escape(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

fn form_escape(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
