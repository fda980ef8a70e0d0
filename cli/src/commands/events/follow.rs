//! Polls for new events, through outages and the machine's sleep.

use std::time::{Duration, Instant};

use pokea_inbox::Loaded;
use pokea_operator::Follower;

use super::warn_of_unreadable;
use crate::error::warn;

const POLL: Duration = Duration::from_secs(1);
/// The longest wait between rounds. A step may have been slow only because the process was
/// suspended.
const MAX_WAIT: Duration = Duration::from_secs(10);

pub struct Feed {
    follower: Follower,
    /// How long the last step took. The feed waits about as long between rounds.
    cost: Option<Duration>,
    is_failing: bool,
}

impl Feed {
    pub fn new(follower: Follower) -> Self {
        Self { follower, cost: None, is_failing: false }
    }

    /// The next events, oldest first, which may be none.
    pub async fn next(&mut self) -> Vec<Loaded> {
        if let Some(cost) = self.cost.filter(|_| self.follower.is_up_to_date()) {
            tokio::time::sleep(cost.clamp(POLL, MAX_WAIT)).await;
        }
        let began = Instant::now();
        let step = self.follower.next().await;
        self.cost = Some(began.elapsed());
        let was_failing = std::mem::replace(&mut self.is_failing, step.is_err());
        match step {
            Ok((events, unreadable)) => {
                if was_failing {
                    tell!("The inbox answers again.");
                }
                warn_of_unreadable(&unreadable);
                return events;
            }
            Err(error) if !was_failing => {
                let help = "this goes on trying, and will catch up; if your credentials have expired, renew them";
                warn(format!("cannot read the inbox: {error}"), help);
            }
            Err(_) => {}
        }
        Vec::new()
    }
}
