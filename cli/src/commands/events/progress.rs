//! Shows how far a long listing has come, and says afterwards how far a search looked.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use pokea_operator::{Filter, Operator, Progress};

use crate::output::{self, words};

/// A listing shows its progress only after this long.
const QUIET: Duration = Duration::from_millis(500);

/// An operator whose listings show their progress.
pub struct Searcher {
    pub operator: Operator,
    total: Arc<Mutex<Option<Progress>>>,
}

impl Searcher {
    pub fn new(operator: &Operator) -> Self {
        let (total, began) = (Arc::<Mutex<Option<Progress>>>::default(), Instant::now());
        let shared = total.clone();
        let operator = operator.clone().with_progress(move |step| {
            let mut total = shared.lock().unwrap_or_else(PoisonError::into_inner);
            let examined = total.map_or(0, |before| before.examined) + step.examined;
            *total = Some(Progress { examined, ..step });
            if began.elapsed() > QUIET {
                let events = words::count(examined, "event");
                output::show_progress(&format!(
                    "Read {events}, now at {}",
                    words::time(step.reached)
                ));
            }
        });
        Self { operator, total }
    }

    /// Says how far a search of bodies looked. `is_whole` is false if it stopped at a limit.
    pub fn report(&self, filter: &Filter, is_whole: bool) {
        output::clear_progress();
        let total = *self.total.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(Progress { examined, reached }) = total.filter(|_| !filter.search.is_empty())
        else {
            return;
        };
        let events = words::count(examined, "event");
        if is_whole {
            tell!("Searched {events}, which is all that the other filters leave.");
        } else {
            tell!("Searched {events}, as far as {}, and stopped there.", words::time(reached));
        }
    }
}
