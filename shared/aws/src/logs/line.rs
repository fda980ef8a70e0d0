//! One log line, in CloudWatch's embedded metric format where it counts something.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Serializer, ser::Formatter};

/// A JSON object, less its opening.
#[derive(Default)]
pub(super) struct Line {
    members: Vec<u8>,
    metrics: Vec<&'static str>,
    /// The sets of dimensions, if not the stack alone.
    dimensions: Option<&'static str>,
}

impl Line {
    pub(super) fn field(mut self, name: &'static str, value: impl Serialize) -> Self {
        self.members.extend([b",\"", name.as_bytes(), b"\":"].into_iter().flatten());
        let written = value.serialize(&mut Serializer::with_formatter(&mut self.members, Ascii));
        written.expect("plain values can be written to memory");
        self
    }

    pub(super) fn maybe(self, name: &'static str, value: Option<impl Serialize>) -> Self {
        match value {
            Some(value) => self.field(name, value),
            None => self,
        }
    }

    pub(super) fn gauge(mut self, metric: &'static str, value: impl Serialize) -> Self {
        self.metrics.push(metric);
        self.field(metric, value)
    }

    pub(super) fn count(self, metric: &'static str) -> Self {
        self.gauge(metric, 1)
    }

    /// Each reason is a billed metric, so it is never text that a caller chose.
    pub(super) fn count_by_reason(self, metric: &'static str, reason: &'static str) -> Self {
        let dimensions = Some(r#"["Stack"],["Stack","Reason"]"#);
        Self { dimensions, ..self }.count(metric).field("Reason", reason)
    }

    /// Makes its metrics those of one configured destination.
    pub(super) fn of_destination(self, name: &str) -> Self {
        Self { dimensions: Some(r#"["Stack","Destination"]"#), ..self }.field("Destination", name)
    }

    pub(super) fn maybe_gauge(self, metric: &'static str, value: Option<impl Serialize>) -> Self {
        value.into_iter().fold(self, |line, value| line.gauge(metric, value))
    }

    pub(super) fn finish(self, stack: &str, unix_millis: i64) -> Vec<u8> {
        let Self { mut members, metrics, dimensions } =
            if self.metrics.is_empty() { self } else { self.field("Stack", stack) };
        if !metrics.is_empty() {
            let dimensions = dimensions.unwrap_or(r#"["Stack"]"#);
            let names = metrics.join(r#""},{"Name":""#);
            let declared = write!(
                members,
                r#","_aws":{{"Timestamp":{unix_millis},"CloudWatchMetrics":[{{"Namespace":"Pokea","Dimensions":[{dimensions}],"Metrics":[{{"Name":"{names}"}}]}}]}}"#
            );
            declared.expect("text can be written to memory");
        }
        members.splice(..members.len().min(1), *b"{");
        members.extend(b"}\n");
        members
    }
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
