//! The messages that a worker sends to the queue because of the message that it is handling.

use std::time::Duration;

use pokea_inbox::{Ledger, QueueMessage};

/// Lambda stops a chain of about 16 invocations. Beyond this the sweeper takes over.
const MAX_HOPS: u8 = 8;

/// A wait up to this long gets a delayed message, since the sweeper comes only once a minute.
const SHORT_WAIT: Duration = Duration::from_secs(90);

/// Queues further work. If that fails, or the chain is too long, the sweeper finds the work.
pub(crate) async fn send(
    ledger: &Ledger,
    cause: &QueueMessage,
    mut messages: Vec<QueueMessage>,
    delay: Duration,
) {
    if cause.hops < MAX_HOPS {
        messages.iter_mut().for_each(|message| message.hops = cause.hops + 1);
        ledger.hint(&messages, delay).await;
    }
}

/// Whether [`send`] would send, and the sweeper would not do as well.
pub(crate) fn is_worth_sending(cause: &QueueMessage, wait: Duration) -> bool {
    cause.hops < MAX_HOPS && wait <= SHORT_WAIT
}

/// Comes back to a delivery whose wait is too short to leave to the sweeper.
pub(crate) async fn after(
    ledger: &Ledger,
    cause: &QueueMessage,
    destination: &str,
    wait: Duration,
) {
    if is_worth_sending(cause, wait) {
        let again = QueueMessage::to_delivery(cause.event.clone(), destination);
        send(ledger, cause, vec![again], wait).await;
    }
}
