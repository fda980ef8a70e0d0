//! A deterministic simulation of Pokea's real receiver, worker, sweeper and operator.
//!
//! A seed decides the traffic, and which faults strike which calls. Time is tokio's paused clock and
//! everything runs on one thread, so a seed does the same on every run.
//!
//! ```
//! let report = pokea_simulation::run(1, Default::default());
//! assert_eq!(report.violation, None);
//! ```

pub mod damage;
pub mod pace;
pub mod recovery;

mod actors;
mod audit;
mod cloud;
mod deployment;
mod fault_plan;
mod fleet;
mod previous;
mod process;
mod report;
mod sabotage;
mod script;
mod stored;
mod world;

use std::{
    panic::AssertUnwindSafe,
    sync::{Mutex, MutexGuard, PoisonError},
};

use futures_util::FutureExt;

use self::world::World;
pub use self::{
    report::{Counts, Invariant, Report, Violation},
    sabotage::Sabotage,
};

/// How to run a seed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Keeps a line for each thing that happens.
    pub trace: bool,
    /// A safeguard to disable, to show that the simulation notices.
    pub sabotage: Option<Sabotage>,
}

/// Runs one seed, up to its first violation.
pub fn run(seed: u64, options: Options) -> Report {
    on_paused_time(async {
        let world = World::new(seed, options);
        if AssertUnwindSafe(script::play(&world)).catch_unwind().await.is_err() {
            world.fail(Invariant::NoPanic, "the script panicked");
        }
        world.take_report()
    })
}

fn on_paused_time<T>(future: impl Future<Output = T>) -> T {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime without I/O needs nothing from the system").block_on(future)
}

/// A call to an in-memory port, which neither waits nor fails.
fn at_once<T, E: std::fmt::Debug>(call: impl Future<Output = Result<T, E>>) -> T {
    call.now_or_never().expect("memory does not wait").expect("memory does not fail")
}

/// A panic is reported once, not again by everyone who locks after it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
