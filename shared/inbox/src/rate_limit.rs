//! A limit on how often something happens in each fixed window of time.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Time;

/// At most `most` uses in each `window`.
#[derive(Clone, Copy)]
pub(crate) struct RateLimit {
    pub most: u32,
    pub window: Duration,
}

/// The uses in the latest window. Processes share a limit by keeping this count in the store.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct WindowCount {
    /// How many windows have passed since 1970.
    window: i64,
    used: u32,
}

impl RateLimit {
    /// Counts one use, unless the limit is reached. Returns whether the use is allowed.
    pub fn try_use(self, count: &mut WindowCount, now: Time) -> bool {
        let window = now.0 / self.window.as_millis() as i64;
        // Clocks differ a little. A process whose clock is behind must not restart the count.
        if !(window..=window + 1).contains(&count.window) {
            *count = WindowCount { window, used: 0 };
        }
        let is_allowed = count.used < self.most;
        count.used += u32::from(is_allowed);
        is_allowed
    }
}
