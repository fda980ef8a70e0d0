//! One instance of a function: it has its own clock and caches, and can crash or freeze at any call.

mod ports;

use std::{
    fmt,
    future::{pending, poll_fn},
    pin::pin,
    sync::{Arc, Mutex},
    task::Poll,
    time::Duration,
};

use pokea_inbox::{
    Ledger,
    keys::KeyCache,
    ports::{Ports, Unavailable},
};
use tokio::time::{Instant, sleep, sleep_until};

use crate::{
    deployment::Deployment,
    fault_plan::{MAX_SKEW, Mishap},
    lock,
    sabotage::Saboteur,
    world::World,
};

/// The longest that a freeze, followed by a late effect, can delay a call.
pub const LONGEST_DELAY: Duration = Duration::from_secs(6 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Receiver,
    Worker,
    Sweeper,
    Operator,
    /// The table itself, which removes expired items.
    Table,
}

/// Who made a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Actor {
    pub role: Role,
    pub number: usize,
    pub deployment: Deployment,
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {} ({:?})", self.role, self.number, self.deployment)
    }
}

pub struct Process {
    pub world: Arc<World>,
    pub actor: Actor,
    pub saboteur: Saboteur,
    /// How far its clock is ahead of the slowest possible one.
    lead: Duration,
    health: Mutex<Health>,
}

#[derive(Clone, Copy)]
enum Health {
    /// The process is frozen until this time.
    Runs(Instant),
    Crashed,
}

impl Process {
    pub fn start(world: &Arc<World>, role: Role) -> Arc<Self> {
        let skewed = world.strikes("fault: skewed clock", 2);
        let lead = if skewed { world.seconds(0..2 * MAX_SKEW.as_secs()) } else { MAX_SKEW };
        let deployment = match (role, world.deployment()) {
            // Without its source an event could be sent anywhere, which the audit does not follow.
            (Role::Operator, Deployment::WithoutCrm) => Deployment::Current,
            (_, deployment) => deployment,
        };
        Arc::new(Self {
            world: world.clone(),
            actor: Actor { role, number: world.serial(), deployment },
            saboteur: Saboteur::new(world.options.sabotage),
            lead,
            health: Mutex::new(Health::Runs(Instant::now())),
        })
    }

    /// A ledger all of whose calls go through this process.
    pub fn ledger(self: &Arc<Self>) -> Ledger {
        let ports = Ports {
            store: self.clone(),
            objects: self.clone(),
            queue: self.clone(),
            host: self.clone(),
            observer: self.clone(),
        };
        Ledger::new(ports, self.actor.deployment.config().clone())
    }

    pub fn keys(self: &Arc<Self>) -> KeyCache {
        KeyCache::new(self.clone(), self.clone())
    }

    /// Whether to replace this process. After a deployment, an old process runs on for a while.
    pub fn has_ended(&self) -> bool {
        let world = &self.world;
        let is_outdated = self.actor.deployment != world.deployment();
        matches!(self.health(), Health::Crashed)
            || (is_outdated && !world.strikes("fault: process of an earlier deployment", 2))
    }

    pub fn is_previous_release(&self) -> bool {
        self.actor.deployment == Deployment::Previous
    }

    pub fn has_run_since(&self, then: Instant) -> bool {
        matches!(self.health(), Health::Runs(from) if from <= then)
    }

    /// Runs `work` in this process; `None` if it crashes. While it is frozen not even a timeout fires.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        while let Health::Runs(from) = self.health() {
            if from > Instant::now() {
                sleep_until(from).await;
            }
            let is_stopped = || !self.has_run_since(Instant::now());
            let step = poll_fn(|cx| match (!is_stopped()).then(|| work.as_mut().poll(cx)) {
                Some(Poll::Ready(result)) => Poll::Ready(Some(result)),
                _ if is_stopped() => Poll::Ready(None),
                _ => Poll::Pending,
            });
            if let Some(result) = step.await {
                return Some(result);
            }
        }
        None
    }

    /// A call to a service, with whatever the fault plan does to it.
    pub async fn call<T: Send + 'static>(
        &self,
        service: &'static str,
        effect: impl Fn(&World) -> T + Send + Sync + 'static,
    ) -> Result<T, Unavailable> {
        let world = &self.world;
        let mishap = world.mishap(1).or(world.is_down(service).then_some(Mishap::Refused));
        if world.one_in(2) {
            sleep(world.millis(1..15)).await;
        }
        let result = self.suffer(mishap, service, effect).await;
        sleep(world.millis(1..15)).await;
        self.awake().await;
        result
    }

    async fn suffer<T: Send + 'static>(
        &self,
        mishap: Option<Mishap>,
        service: &'static str,
        effect: impl Fn(&World) -> T + Send + Sync + 'static,
    ) -> Result<T, Unavailable> {
        let world = &self.world;
        self.awake().await;
        let Some(mishap) = mishap else { return Ok(effect(world)) };
        world.trace(format_args!("{} calls {service}: {mishap:?}", self.actor));
        let failure = Err(Unavailable::new(service, "simulated"));
        match mishap {
            Mishap::Refused => failure,
            Mishap::Throttled => {
                world.take_down(service, world.seconds(0..20));
                failure
            }
            Mishap::Unconfirmed => {
                effect(world);
                failure
            }
            Mishap::Repeated => {
                effect(world);
                sleep(world.millis(1..2000)).await;
                Ok(effect(world))
            }
            Mishap::Late | Mishap::Overtaken => {
                let result = if mishap == Mishap::Late { failure } else { Ok(effect(world)) };
                let (later, delay) = (world.clone(), world.millis(1..world.pick(&[100, 45_000])));
                world.spawn(async move {
                    sleep(delay).await;
                    effect(&later);
                });
                result
            }
            Mishap::Slow => {
                sleep(world.seconds(0..5)).await;
                Ok(effect(world))
            }
            Mishap::CrashBefore | Mishap::FreezeBefore => {
                self.stop(mishap == Mishap::CrashBefore).await;
                Ok(effect(world))
            }
            Mishap::CrashAfter | Mishap::FreezeAfter => {
                let result = effect(world);
                self.stop(mishap == Mishap::CrashAfter).await;
                Ok(result)
            }
        }
    }

    /// Most freezes outlast a lease, and end within the invocation's time.
    async fn stop(&self, for_good: bool) {
        let length = self.world.seconds(self.world.pick(&[0..15, 20..85, 20..85, 85..300]));
        *lock(&self.health) =
            if for_good { Health::Crashed } else { Health::Runs(Instant::now() + length) };
        self.awake().await;
    }

    /// Blocks the process's other calls while it is frozen or has crashed.
    async fn awake(&self) {
        match self.health() {
            Health::Runs(from) if from > Instant::now() => sleep_until(from).await,
            Health::Runs(_) => {}
            Health::Crashed => pending().await,
        }
    }

    fn health(&self) -> Health {
        *lock(&self.health)
    }
}
