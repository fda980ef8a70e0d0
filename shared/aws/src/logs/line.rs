//! One log line, in CloudWatch's embedded metric format where it counts something.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::{Value, ser::Formatter};

type Dimensions = &'static [&'static [&'static str]];

/// The fields of a JSON object, and which of them are metrics.
#[derive(Default)]
pub(super) struct Line {
    fields: Vec<(&'static str, Value)>,
    metrics: Vec<Metric>,
    /// The sets of dimensions, if not the stack alone.
    dimensions: Option<Dimensions>,
}

#[derive(Serialize)]
struct Document {
    #[serde(flatten, serialize_with = "as_map")]
    fields: Vec<(&'static str, Value)>,
    #[serde(rename = "_aws", skip_serializing_if = "Option::is_none")]
    metadata: Option<Metadata>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Metadata {
    timestamp: i64,
    cloud_watch_metrics: [Directive; 1],
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Directive {
    namespace: &'static str,
    dimensions: Dimensions,
    metrics: Vec<Metric>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Metric {
    name: &'static str,
}

impl Line {
    pub(super) fn field(mut self, name: &'static str, value: impl Serialize) -> Self {
        self.fields.push((name, serde_json::to_value(value).expect("a field is a plain value")));
        self
    }

    pub(super) fn maybe(self, name: &'static str, value: Option<impl Serialize>) -> Self {
        value.into_iter().fold(self, |line, value| line.field(name, value))
    }

    pub(super) fn gauge(mut self, name: &'static str, value: impl Serialize) -> Self {
        self.metrics.push(Metric { name });
        self.field(name, value)
    }

    pub(super) fn maybe_gauge(self, name: &'static str, value: Option<impl Serialize>) -> Self {
        value.into_iter().fold(self, |line, value| line.gauge(name, value))
    }

    pub(super) fn count(self, name: &'static str) -> Self {
        self.gauge(name, 1)
    }

    /// Each reason is a billed metric, so a reason is never text that a caller chose.
    pub(super) fn count_by_reason(self, name: &'static str, reason: &'static str) -> Self {
        let dimensions: Dimensions = &[&["Stack"], &["Stack", "Reason"]];
        Self { dimensions: Some(dimensions), ..self }.count(name).field("Reason", reason)
    }

    /// Makes the line's metrics those of one configured destination.
    pub(super) fn of_destination(self, name: &str) -> Self {
        Self { dimensions: Some(&[&["Stack", "Destination"]]), ..self }.field("Destination", name)
    }

    pub(super) fn finish(self, stack: &str, unix_millis: i64) -> Vec<u8> {
        let has_metrics = !self.metrics.is_empty();
        let Self { fields, metrics, dimensions } =
            self.maybe("Stack", has_metrics.then_some(stack));
        let dimensions = dimensions.unwrap_or(&[&["Stack"]]);
        let metadata = has_metrics.then_some(Metadata {
            timestamp: unix_millis,
            cloud_watch_metrics: [Directive { namespace: "Pokea", dimensions, metrics }],
        });
        let mut line = Vec::with_capacity(512);
        Document { fields, metadata }
            .serialize(&mut serde_json::Serializer::with_formatter(&mut line, Ascii))
            .expect("plain values can be written to memory");
        line.push(b'\n');
        line
    }
}

fn as_map<S: Serializer>(fields: &[(&str, Value)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(fields.iter().map(|(name, value)| (name, value)))
}

/// Escapes all but printable ASCII, so that outside text cannot steer a terminal that tails the log.
struct Ascii;

impl Formatter for Ascii {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if text.bytes().all(|byte| byte < 0x7f) {
            return out.write_all(text.as_bytes());
        }
        text.encode_utf16().try_for_each(|unit| match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => out.write_all(&[byte]),
            _ => write!(out, "\\u{unit:04x}"),
        })
    }
}
