//! Telemetry as JSON lines on standard output. One line is both the log and the metric.

mod line;

use std::{
    env,
    io::{self, Write},
    panic,
    sync::Arc,
};

use jiff::Timestamp;
use pokea_inbox::{About, Outcome, Telemetry, ports::Observer, record::DeliveryState};

use self::line::Line;

/// A function's logs and metrics, in namespace `Pokea` with dimension `Stack`.
#[derive(Debug)]
pub struct Logs {
    stack: String,
}

impl Logs {
    /// Makes the observer, and installs a panic hook that logs only the panic's location. A panic's
    /// message can quote a body or a secret.
    pub fn install() -> Arc<Self> {
        let stack = env::var("POKEA_STACK").unwrap_or_else(|_| "local".to_owned());
        let logs = Arc::new(Self { stack });
        let for_panics = logs.clone();
        panic::set_hook(Box::new(move |panic| {
            let place = panic.location().map(ToString::to_string).unwrap_or_default();
            for_panics.observe(Telemetry::Fault { during: "panic", cause: &place });
        }));
        logs
    }
}

impl Observer for Logs {
    fn observe(&self, telemetry: Telemetry<'_>) {
        let line = describe(telemetry).finish(&self.stack, Timestamp::now().as_millisecond());
        // A log that cannot be written is no reason to lose an event.
        let _ = io::stdout().write_all(&line);
    }
}

fn describe(telemetry: Telemetry<'_>) -> Line {
    let line = Line::default();
    match telemetry {
        Telemetry::Received { event, outcome } => about(
            event,
            match outcome {
                Outcome::Accepted => line.count("Accepted"),
                Outcome::Duplicate => line.count("Duplicate"),
                Outcome::Variant => warning().count("Variant"),
            },
        ),
        Telemetry::Handshake { source } => line.field("Greeted", 1).field("source", source),
        Telemetry::Refused { source, status, reason } => match status {
            503 => error().count("Unavailable").field("Reason", reason),
            _ => warning().count_by_reason("Refused", reason),
        }
        .field("status", status)
        .maybe("source", source),
        Telemetry::Held { event, hold } => {
            about(event, warning().count("Held")).field("hold", hold)
        }
        Telemetry::Unrouted(event) => about(event, line.count("Unrouted")),
        Telemetry::Superseded(event) => about(event, line.count("Superseded")),
        Telemetry::Split { event, items } => about(event, line.field("Split", items)),
        Telemetry::Unordered(event) => about(event, warning().count("Unordered")),
        Telemetry::Attempted { event, destination, attempt, state, retry_in } => {
            let failure = attempt.and_then(|attempt| attempt.error.as_ref());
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
        Telemetry::Waiting { event, destination, wait } => {
            about(event, line.field("Waiting", wait)).field("to", destination)
        }
        Telemetry::CaughtUp(event) => about(event, warning().count("CaughtUp")),
        Telemetry::CatchUpFailed { source, cause } => {
            error().count("CatchUpFailed").field("source", source).field("cause", cause)
        }
        Telemetry::Quarantined { source } => line.count("Quarantined").field("source", source),
        Telemetry::Silence { source, silent, quiet_for, .. } => {
            let line = if silent { warning() } else { line };
            line.gauge("Silent", u8::from(silent))
                .field("source", source)
                .field("quiet_seconds", quiet_for.as_secs())
        }
        Telemetry::Unreadable(key) => error().count("Unreadable").field("key", key),
        Telemetry::Fault { during, cause } => {
            error().count("Fault").field("during", during).field("cause", cause)
        }
        Telemetry::Paced { destination, pace } => line
            .of_destination(destination)
            .gauge("Backlog", pace.due)
            .maybe_gauge("Limit", pace.limit)
            .maybe_gauge("PerSecond", pace.per_second)
            .maybe_gauge("SecondsLeft", pace.seconds_left)
            .maybe("reason", pace.reason),
        Telemetry::Swept(sweep) => line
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
