//! Backlogs and modelled applications, under Lambda's constraints: batches of ten, a cap on workers,
//! 90 s for an invocation, one sweep a minute, a lagging index and loop detection.
//!
//! Beside the destinations under test, a quick one gets a steady trickle. Calls take time, but
//! computing takes none, so these runs say nothing of processor limits.

mod audit;
mod cloud;
mod lambda;
pub mod scenarios;

use std::{sync::Arc, time::Duration};

use pokea_operator::Operator;
use pokea_testkit::applications::Application;
use tokio::time::sleep;

use self::cloud::{Cloud, QUICK};
pub use self::{
    audit::{Invariant, Outcome},
    cloud::Bug,
};
use crate::on_paused_time;

const QUICK_EVENTS: u32 = 150;

/// What to run. Times are in milliseconds from the resume.
#[derive(Clone, Copy)]
pub struct Scenario {
    /// Its name in the table.
    pub name: &'static str,
    /// Settings for each destination under test.
    pub settings: &'static str,
    /// Makes each of those destinations' application.
    pub application: fn() -> Box<dyn Application>,
    /// How many destinations are tested.
    pub destinations: usize,
    /// Each destination's backlog when it is resumed.
    pub backlog: usize,
    /// How often a new event comes for each, if any do.
    pub arrivals: Option<Duration>,
    /// The length of the run.
    pub seconds: u64,
    /// The cap on workers.
    pub workers: usize,
    /// Whether invocations die at random, about one in each minute of work.
    pub crashes: bool,
    /// A safeguard to disable.
    pub bug: Option<Bug>,
}

impl Scenario {
    /// Runs it. A seed does the same on every run.
    pub fn run(&self, seed: u64) -> Outcome {
        on_paused_time(async {
            let cloud = Cloud::new(self, seed);
            let operator = Operator::new(cloud.truth.clone());
            for name in &cloud.names {
                operator.pause(name).await.expect("it is configured");
            }
            lambda::pile_up(&cloud, self.backlog).await;
            sleep(Duration::from_mins(1)).await;

            cloud.begin();
            for _ in 0..self.workers {
                tokio::spawn(lambda::work(cloud.clone()));
            }
            tokio::spawn(lambda::sweep(cloud.clone()));
            let between = Duration::from_secs(self.seconds) / QUICK_EVENTS;
            tokio::spawn(send(cloud.clone(), QUICK.to_owned(), between));
            for name in &cloud.names {
                operator.resume(name).await.expect("it is configured");
                self.arrivals.map(|every| tokio::spawn(send(cloud.clone(), name.clone(), every)));
            }
            cloud.forward_hints();
            sleep(Duration::from_secs(self.seconds)).await;
            Outcome::of(&cloud, operator.status().await.expect("memory does not fail"))
        })
    }
}

async fn send(cloud: Arc<Cloud>, to: String, every: Duration) {
    loop {
        sleep(every).await;
        let message = cloud.store_event(&to);
        cloud.enqueue(message, Duration::ZERO, 0);
    }
}
