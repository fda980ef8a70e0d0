//! Stops, restarts and slows a destination's deliveries.

use std::{num::NonZeroU32, time::Duration};

use pokea_inbox::{
    QueueMessage, Time,
    dispatcher::DispatchState,
    status::{DestinationStatus, ReplayRate, STATUS_LIFE},
};

use crate::{Error, Operator};

/// Time for a request to leave a worker that has just read the old status.
const MARGIN: Duration = Duration::from_millis(250);
/// A replay's rate also covers the retries that follow within this.
const REPLAY_RETRIES: Duration = Duration::from_mins(2);

impl Operator {
    /// Stops attempts to a destination, and returns once no further attempt can start. Those under
    /// way run to their end, and events are still received.
    pub async fn pause(&self, destination: &str) -> Result<(), Error> {
        self.require_destination(destination)?;
        let now = self.ledger.now();
        self.ledger.change_status(destination, |it| it.paused = it.paused.or(Some(now))).await?;
        tokio::time::sleep(STATUS_LIFE + MARGIN).await;
        Ok(())
    }

    /// Restarts a destination's deliveries, even if the destination had asked for a longer wait. Only an
    /// attempt can show that it is healthy.
    pub async fn resume(&self, destination: &str) -> Result<(), Error> {
        self.require_destination(destination)?;
        let (ledger, now) = (&self.ledger, self.ledger.now());
        let forget_waits = |state: &mut DispatchState| {
            (state.learned, state.next_probe, state.wake_at) = (None, Time(0), Time(0));
        };
        ledger.change_from(ledger.dispatch_state(destination).await?, forget_waits).await?;
        let resume = |status: &mut DestinationStatus| {
            status.paused = None;
            status.slowdown.iter_mut().for_each(|it| it.until = it.until.min(now));
        };
        ledger.change_status(destination, resume).await?;
        ledger.hint(&[QueueMessage::to_dispatcher(destination, None)], Duration::ZERO).await;
        Ok(())
    }

    /// Keeps the attempts of `count` deliveries that are about to be replayed to this rate.
    pub async fn limit_replays(
        &self,
        destination: &str,
        per_second: NonZeroU32,
        count: usize,
    ) -> Result<(), Error> {
        let length = Duration::from_secs(2 * count as u64) / per_second.get() + REPLAY_RETRIES;
        let rate = ReplayRate { per_second, until: self.ledger.now() + length };
        self.ledger.change_status(destination, |it| it.replay_rate = Some(rate)).await?;
        Ok(())
    }
}
