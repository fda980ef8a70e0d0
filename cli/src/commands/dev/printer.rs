//! Prints what happens to each event, and never makes the inbox wait for a terminal or a pipe.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use console::style;
use jiff::Timestamp;
use pokea_inbox::{
    About, Outcome, Telemetry,
    ports::Observer,
    record::{DeliveryState, State, Wait},
};
use serde::Serialize;
use tokio::sync::oneshot;

use crate::output::{self, text::Line, words};

const PERIOD: Duration = Duration::from_secs(1);
/// The most routine lines, and the most problems, in a period. The two are counted separately, so
/// that a flood of successes hides no problem.
const MAX_LINES: usize = 100;

/// One line of output.
#[derive(Serialize)]
struct Entry {
    time: Timestamp,
    what: &'static str,
    source: String,
    id: String,
    #[serde(rename = "type")]
    event_type: String,
    detail: String,
    /// The state whose colour the line has.
    #[serde(skip)]
    like: State,
}

enum Message {
    Entry(Entry),
    Finish(oneshot::Sender<()>),
}

/// The number of lines in the current period: first the routine lines, then the problems.
type Counts = [AtomicUsize; 2];

pub struct Printer {
    /// Unbounded, but it stays short: `counts` limits how many lines enter, and only the printing
    /// thread resets `counts`.
    queue: mpsc::Sender<Message>,
    counts: Arc<Counts>,
}

impl Printer {
    pub fn start(json: bool) -> Arc<Self> {
        let ((queue, messages), counts) = (mpsc::channel(), Arc::<Counts>::default());
        let printer = Arc::new(Self { queue, counts: counts.clone() });
        thread::spawn(move || print_all(&messages, &counts, json));
        printer
    }

    /// Waits for the last lines to be printed, but at most one period, in case nobody reads the
    /// output.
    pub async fn finish(&self) {
        let (done, finished) = oneshot::channel();
        let _ = self.queue.send(Message::Finish(done));
        let _ = tokio::time::timeout(PERIOD, finished).await;
    }
}

impl Observer for Printer {
    fn observe(&self, telemetry: Telemetry<'_>) {
        let is_trouble = match telemetry {
            Telemetry::Swept(_)
            | Telemetry::Paced { .. }
            | Telemetry::Quarantined { .. }
            | Telemetry::Silence { is_news: false, .. } => return,
            Telemetry::Received { outcome, .. } => outcome == Outcome::Variant,
            Telemetry::Attempted {
                state: DeliveryState::Done | DeliveryState::Superseded, ..
            }
            | Telemetry::Waiting { wait: Wait::SlowDestination, .. }
            | Telemetry::Handshake { .. }
            | Telemetry::Split { .. } => false,
            _ => true,
        };
        if self.counts[usize::from(is_trouble)].fetch_add(1, Relaxed) < MAX_LINES
            && let Some(entry) = describe(telemetry)
        {
            let _ = self.queue.send(Message::Entry(entry));
        }
    }
}

fn print_all(messages: &mpsc::Receiver<Message>, counts: &Counts, json: bool) {
    let print_skipped = || {
        let over = counts.iter().map(|count| count.swap(0, Relaxed).saturating_sub(MAX_LINES));
        match over.sum() {
            0 => {}
            skipped if json => say!(r#"{{"what":"skipped","lines":{skipped}}}"#),
            skipped => {
                say!("{}", style(format!("... and {}", words::count(skipped, "more line"))).dim())
            }
        }
    };
    let mut period_end = Instant::now() + PERIOD;
    loop {
        match messages.recv_timeout(period_end.saturating_duration_since(Instant::now())) {
            Ok(Message::Entry(entry)) if json => drop(output::json(&entry)),
            Ok(Message::Entry(entry)) => print(&entry),
            Ok(Message::Finish(done)) => {
                print_skipped();
                let _ = done.send(());
            }
            Err(RecvTimeoutError::Timeout) => {
                print_skipped();
                period_end = Instant::now() + PERIOD;
            }
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

fn print(Entry { time, what, source, id, detail, like, .. }: &Entry) {
    let parts = [source, id, detail].into_iter().filter(|part| !part.is_empty());
    let parts: Vec<_> = parts.map(|part| Line(part).to_string()).collect();
    let (time, what) = (time.strftime("%H:%M:%S"), format!("{what:<10}"));
    say!("{} {} {}", style(time).dim(), words::coloured(what, *like), parts.join("  "));
}

fn describe(telemetry: Telemetry<'_>) -> Option<Entry> {
    let only = |source| About { source, id: "", event_type: "" };
    let (what, like, event, detail) = match telemetry {
        Telemetry::Received { event, outcome } => {
            let (what, like) = match outcome {
                Outcome::Accepted => ("accepted", State::Pending),
                Outcome::Duplicate => ("duplicate", State::Superseded),
                Outcome::Variant => ("variant", State::Held),
            };
            (what, like, event, event.event_type.to_owned())
        }
        Telemetry::Handshake { source } => ("handshake", State::Done, only(source), String::new()),
        Telemetry::Refused { source, status, reason } => (
            "refused",
            State::Dead,
            only(source.unwrap_or_default()),
            format!("{status}: {reason}"),
        ),
        Telemetry::Held { event, hold } => ("held", State::Held, event, words::hold(hold).into()),
        Telemetry::Unrouted(event) => {
            ("unrouted", State::Unrouted, event, "no route takes it".into())
        }
        Telemetry::Superseded(event) => {
            ("superseded", State::Superseded, event, "a later callback has replaced its own".into())
        }
        Telemetry::Split { event, items } => {
            ("split", State::Pending, event, words::count(items, "item"))
        }
        Telemetry::Unordered(event) => {
            ("unordered", State::Retrying, event, "it lacks the fields that order it".into())
        }
        Telemetry::Attempted { event, destination, attempt, state, retry_in } => {
            let mut detail = format!("to {destination}");
            if let Some(it) = attempt {
                let result =
                    words::attempt(it.status, it.error.clone().map(String::from).as_deref());
                detail += &format!(": {result} in {} ms, attempt {}", it.millis, it.number);
            }
            detail.extend(retry_in.map(|wait| format!(", next in {}", words::span(wait))));
            let like = State::from(state);
            (if like == State::Done { "delivered" } else { like.as_str() }, like, event, detail)
        }
        Telemetry::Waiting { event, destination, wait } => {
            ("waiting", State::Retrying, event, format!("for {destination}: {}", words::wait(wait)))
        }
        Telemetry::Unreadable(key) => {
            ("unreadable", State::Dead, only(""), format!("record {key}"))
        }
        Telemetry::Fault { during, cause } => {
            ("fault", State::Dead, only(""), format!("{during}: {cause}"))
        }
        Telemetry::CaughtUp(event) => (
            "caught up",
            State::Retrying,
            event,
            "its webhook never arrived, so it was fetched".into(),
        ),
        Telemetry::CatchUpFailed { source, cause } => {
            ("fault", State::Dead, only(source), format!("catch-up: {cause}"))
        }
        Telemetry::Silence { source, silent: true, quiet_for, .. } => (
            "silent",
            State::Dead,
            only(source),
            format!("no event for {}", words::span(quiet_for)),
        ),
        Telemetry::Silence { source, silent: false, .. } => {
            ("heard", State::Done, only(source), "it is no longer silent".into())
        }
        Telemetry::Swept(_) | Telemetry::Paced { .. } | Telemetry::Quarantined { .. } => {
            return None;
        }
    };
    let [source, id, event_type] = [event.source, event.id, event.event_type].map(str::to_owned);
    Some(Entry { time: Timestamp::now(), what, source, id, event_type, detail, like })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_routine_notes_is_cut_short_and_hides_no_trouble() {
        let (queue, messages) = mpsc::channel();
        let printer = Printer { queue, counts: Arc::default() };
        let event = About { source: "kyc", id: "a", event_type: "" };
        for _ in 0..MAX_LINES {
            printer.observe(Telemetry::Received { event, outcome: Outcome::Accepted });
            printer.observe(Telemetry::Split { event, items: 2 });
        }
        printer.observe(Telemetry::Received { event, outcome: Outcome::Variant });
        printer.observe(Telemetry::Unrouted(event));

        let rest = messages.try_iter().skip(MAX_LINES).map(|message| match message {
            Message::Entry(entry) => entry.what,
            Message::Finish(_) => "finish",
        });
        assert_eq!(rest.collect::<Vec<_>>(), ["variant", "unrouted"]);
    }
}
