//! Finds the callback that a request names, and bounds the reads that invented names can cause.

use std::{
    sync::{Mutex, PoisonError},
    time::Duration,
};

use super::{Receiver, answer::Refused};
use crate::{
    callbacks::{Callback, Likelihood, judge_reference},
    keys::SEALING,
    rate_limit::{RateLimit, WindowCount},
};

/// How often one process looks up references that no sealing key shows to be ours.
const UNPROVEN_LOOKUPS: RateLimit = RateLimit { most: 10, window: Duration::from_secs(1) };

pub(super) type Lookups = Mutex<WindowCount>;

impl Receiver {
    pub(super) async fn find_callback(
        &self,
        source: &str,
        reference: &str,
    ) -> Result<Callback, Refused> {
        let keys = self.with_keys(|ring| Ok(ring.live(SEALING, self.ledger.timestamp()))).await?;
        let likelihood = judge_reference(reference, &keys);
        match likelihood {
            Likelihood::Invented => return Err(Refused::NO_CALLBACK),
            Likelihood::Possible if !self.may_look_up() => {
                return Err(Refused::unavailable("busy"));
            }
            Likelihood::Possible | Likelihood::Ours => {}
        }
        let callback = self.ledger.callback(source, reference).await;
        // A callback is stored before anyone learns its URL. So a reference with our tag is
        // unknown only if the table has lost its record.
        let unknown = match likelihood {
            Likelihood::Ours => Refused::unavailable(Refused::NO_CALLBACK.reason),
            Likelihood::Possible | Likelihood::Invented => Refused::NO_CALLBACK,
        };
        callback.map_err(|fault| self.fault("store", &fault))?.ok_or(unknown)
    }

    fn may_look_up(&self) -> bool {
        let mut lookups = self.callback_lookups.lock().unwrap_or_else(PoisonError::into_inner);
        UNPROVEN_LOOKUPS.try_use(&mut lookups, self.ledger.now())
    }
}
