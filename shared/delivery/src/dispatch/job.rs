//! An event whose deliveries have been claimed.

use pokea_inbox::{Loaded, QueueMessage, record::Event};
use tokio::sync::Mutex;

use super::gate::Admission;
use crate::plan::Payload;

/// What the attempts of one message share.
pub(super) struct Job<'a> {
    pub message: &'a QueueMessage,
    /// The event as it was when its deliveries were claimed.
    pub event: Event,
    pub payload: Option<Payload>,
    /// Deliveries end one at a time, so that they need not race for the event's record.
    pub loaded: Mutex<Loaded>,
    /// `None` on the direct path.
    pub admission: Option<&'a Admission<'a>>,
}

impl<'a> Job<'a> {
    pub fn new(
        message: &'a QueueMessage,
        loaded: Loaded,
        payload: Option<Payload>,
        admission: Option<&'a Admission<'a>>,
    ) -> Self {
        Self {
            message,
            event: loaded.event().clone(),
            payload,
            loaded: Mutex::new(loaded),
            admission,
        }
    }
}
