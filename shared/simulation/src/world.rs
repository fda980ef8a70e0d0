//! Everything that one run shares: randomness, the true clock, the services and the audit.

use std::{
    fmt::{self, Display},
    mem,
    num::NonZeroU8,
    ops::Range,
    panic::AssertUnwindSafe,
    sync::{
        Arc, LazyLock, Mutex, MutexGuard,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use fastrand::Rng;
use futures_util::FutureExt;
use pokea_inbox::{Config, Ledger, Time};
use pokea_testkit::memory::{Memory, START};

use crate::{
    Invariant, Options, Report, Violation,
    actors::keys::Keys,
    audit::Audit,
    cloud::{LaggingIndex, Messages},
    deployment::{Deployment, DeploymentPlan},
    fault_plan::FaultPlan,
    lock,
};

/// The whole configuration. A process has that of its [`Deployment`].
pub static CONFIG: LazyLock<Arc<Config>> = LazyLock::new(|| Deployment::Current.config().clone());

pub struct World {
    pub options: Options,
    pub memory: Memory,
    /// The records as they are: no faults, no lag, no skew.
    pub truth: Ledger,
    pub index: LaggingIndex,
    pub queue: Messages,
    pub fault_plan: FaultPlan,
    pub deployment_plan: DeploymentPlan,
    pub keys: Keys,
    /// How many shards each lane has.
    pub shards: NonZeroU8,
    pub has_few_workers: bool,
    deployment: Mutex<Deployment>,
    audit: Mutex<Audit>,
    dice: Mutex<Rng>,
    report: Mutex<Report>,
    serial: AtomicUsize,
    busy: AtomicUsize,
}

impl World {
    pub fn new(seed: u64, options: Options) -> Arc<Self> {
        let mut dice = Rng::with_seed(seed);
        let memory = Memory::new(dice.u64(..));
        let deployment_plan = DeploymentPlan::draw(&mut dice);
        // DynamoDB has 16 and SQLite one. Reading a lane costs one query per shard.
        let shards = [1, 1, 1, 1, 2, 2, 2, 16][dice.usize(..8)];
        Arc::new(Self {
            shards: NonZeroU8::new(shards).expect("it is not zero"),
            has_few_workers: dice.u8(..3) == 0,
            options,
            truth: Ledger::new(memory.ports(Arc::new(())), CONFIG.clone()),
            memory,
            index: LaggingIndex::default(),
            queue: Messages::default(),
            fault_plan: FaultPlan::draw(&mut dice),
            deployment_plan,
            keys: Keys::default(),
            deployment: Mutex::new(deployment_plan.first()),
            audit: Mutex::default(),
            dice: Mutex::new(dice),
            report: Mutex::default(),
            serial: AtomicUsize::new(1),
            busy: AtomicUsize::new(0),
        })
    }

    pub fn now(&self) -> Time {
        self.truth.now()
    }

    /// What a process gets if it starts now.
    pub fn deployment(&self) -> Deployment {
        *lock(&self.deployment)
    }

    pub fn set_deployment(&self, deployment: Deployment) {
        self.trace(format_args!("the operator deploys {deployment:?}"));
        *lock(&self.deployment) = deployment;
    }

    pub fn audit(&self) -> MutexGuard<'_, Audit> {
        lock(&self.audit)
    }

    /// A number that has not been given out before.
    pub fn serial(&self) -> usize {
        self.serial.fetch_add(1, Relaxed)
    }

    pub fn below(&self, bound: usize) -> usize {
        lock(&self.dice).u32(..bound as u32) as usize
    }

    pub fn one_in(&self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// A duration in this range of milliseconds.
    pub fn millis(&self, range: Range<u64>) -> Duration {
        Duration::from_millis(lock(&self.dice).u64(range))
    }

    /// A duration in this range of seconds.
    pub fn seconds(&self, range: Range<u64>) -> Duration {
        self.millis(range.start * 1000..range.end * 1000)
    }

    /// Starts a task. The world is not quiet until the task has ended.
    pub fn spawn(self: &Arc<Self>, task: impl Future<Output = ()> + Send + 'static) {
        let world = self.clone();
        tokio::spawn(async move { world.busy_with(task).await });
    }

    pub async fn busy_with(&self, task: impl Future<Output = ()>) {
        self.busy.fetch_add(1, Relaxed);
        if AssertUnwindSafe(task).catch_unwind().await.is_err() {
            self.fail(Invariant::NoPanic, "a task panicked");
        }
        self.busy.fetch_sub(1, Relaxed);
    }

    pub fn is_quiet(&self) -> bool {
        self.busy.load(Relaxed) == 0 && self.queue.is_empty()
    }

    pub fn count(&self, what: &'static str) {
        *lock(&self.report).counts.entry(what).or_default() += 1;
    }

    pub fn trace(&self, line: fmt::Arguments<'_>) {
        if self.options.trace && !self.has_failed() {
            lock(&self.report).trace.push(self.timed(line));
        }
    }

    /// Keeps the first violation, since later ones tend to follow from it.
    pub fn fail(&self, invariant: Invariant, detail: impl Display) {
        let violation = || Violation { invariant, detail: self.timed(detail) };
        lock(&self.report).violation.get_or_insert_with(violation);
    }

    pub fn require(&self, invariant: Invariant, holds: bool, otherwise: impl Display) {
        if !holds {
            self.fail(invariant, otherwise);
        }
    }

    pub fn has_failed(&self) -> bool {
        lock(&self.report).violation.is_some()
    }

    pub fn take_report(&self) -> Report {
        mem::take(&mut lock(&self.report))
    }

    fn timed(&self, text: impl Display) -> String {
        format!("{:.3} s: {text}", self.now().since(START.into()).as_secs_f64())
    }
}
