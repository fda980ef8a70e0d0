//! Notes as JSON lines on standard output. One line is both the log and the metric.

mod line;

use std::{
    env,
    io::{self, Write},
    panic,
    sync::Arc,
};

use jiff::Timestamp;
use pokea_inbox::{About, Note, Outcome, ports::Observer, record::DeliveryState};

use self::line::Line;

/// A function's logs and metrics, in namespace `Pokea` with dimension `Stack`.
#[derive(Debug)]
pub struct Logs {
    stack: String,
}

impl Logs {
    /// Also takes over the reporting of panics, whose messages can quote a body or a secret.
    pub fn install() -> Arc<Self> {
        let stack = env::var("POKEA_STACK").unwrap_or_else(|_| "local".to_owned());
        let logs = Arc::new(Self { stack });
        let for_panics = logs.clone();
        panic::set_hook(Box::new(move |panic| {
            let place = panic.location().map(ToString::to_string).unwrap_or_default();
            for_panics.note(Note::Fault { during: "panic", cause: &place });
        }));
        logs
    }
}

impl Observer for Logs {
    fn note(&self, note: Note<'_>) {
        let line = describe(note).finish(&self.stack, Timestamp::now().as_millisecond());
        // A log that cannot be written is no reason to lose an event.
        let _ = io::stdout().write_all(&line);
    }
}

fn describe(note: Note<'_>) -> Line {
    let line = Line::default();
    match note {
        Note::Received { event, outcome } => about(
            event,
            match outcome {
                Outcome::Accepted => line.count("Accepted"),
                Outcome::Duplicate => line.count("Duplicate"),
                Outcome::Variant => warning().count("Variant"),
            },
        ),
        Note::Greeted { source } => line.field("Greeted", 1).field("source", source),
        Note::Refused { source, status, reason } => match status {
            503 => error().count("Unavailable").field("Reason", reason),
            _ => warning().count_by_reason("Refused", reason),
        }
        .field("status", status)
        .maybe("source", source),
        Note::Held { event, hold } => about(event, warning().count("Held")).field("hold", hold),
        Note::Unrouted(event) => about(event, line.count("Unrouted")),
        Note::Superseded(event) => about(event, line.count("Superseded")),
        Note::Split { event, items } => about(event, line.field("Split", items)),
        Note::Unordered(event) => about(event, warning().count("Unordered")),
        Note::Attempted { event, destination, attempt, state, retry_in } => {
            let failure = attempt.and_then(|attempt| attempt.error.as_deref());
            let line = match state {
                DeliveryState::Done => line.count("Delivered"),
                DeliveryState::Superseded => line.count("Superseded"),
                DeliveryState::Dead => error().count("Dead"),
                _ => warning().field("state", state),
            };
            about(event, if failure.is_some() { line.count("AttemptFailed") } else { line })
                .field("to", destination)
                .maybe("attempt", attempt.map(|attempt| attempt.number))
                .maybe("ms", attempt.map(|attempt| attempt.millis))
                .maybe("status", attempt.and_then(|attempt| attempt.status))
                .maybe("error", failure)
                .maybe("retry_in_seconds", retry_in.map(|wait| wait.as_secs()))
        }
        Note::Waiting { event, destination, wait } => {
            about(event, line.field("Waiting", wait)).field("to", destination)
        }
        Note::Unreadable(key) => error().count("Unreadable").field("key", key),
        Note::Fault { during, cause } => {
            error().count("Fault").field("during", during).field("cause", cause)
        }
        Note::Swept(sweep) => line
            .count("Swept")
            .gauge("OverdueSeconds", sweep.overdue_seconds)
            .gauge("DeadDeliveries", sweep.dead)
            .gauge("HeldEvents", sweep.held)
            .gauge("FailingDestinations", sweep.failing)
            .field("enqueued", sweep.enqueued)
            .field("purged", sweep.purged),
    }
}

fn about(event: About<'_>, line: Line) -> Line {
    line.field("source", event.source).field("id", event.id).field("type", event.event_type)
}

fn warning() -> Line {
    Line::default().field("level", "WARN")
}

fn error() -> Line {
    Line::default().field("level", "ERROR")
}

#[cfg(test)]
mod tests;
