//! Follows a pointer: routes the event, claims what is due, and attempts it.

mod attempt;
mod claim;
mod gate;
mod order;
mod policy;
mod room;
mod screen;
mod send;
mod split;
mod watch;

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::join_all};
use pokea_inbox::{Fault, Ledger, Note, Pointer, Time, keys::KeyCache, record::Lease};
use tokio::{sync::Mutex, time::Instant};

use self::{attempt::Job, claim::Claimed, room::Room, watch::Watch};
use crate::{
    Handlers,
    transport::{Http, Services},
};

/// Lambda stops a chain of about 16 invocations. Beyond this the sweeper takes over.
const MAX_HOPS: u8 = 8;

/// Why a message should come again. The event is safe either way, and the cause has been reported.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unfinished {
    /// An attempt might not have ended before the deadline, so none was started.
    #[error("too little time is left")]
    OutOfTime,
    /// Our own code panicked.
    #[error("the worker panicked")]
    Panicked,
    /// The store failed.
    #[error(transparent)]
    Fault(#[from] Fault),
}

/// Delivers events. One serves any number of pointers at once.
pub struct Worker {
    ledger: Ledger,
    keys: Arc<KeyCache>,
    http: Arc<dyn Http>,
    services: Option<Arc<dyn Services>>,
    handlers: Handlers,
    watch: Watch,
    room: Room,
    /// Leases taken before this time have no living holder.
    alone_since: Time,
}

impl Worker {
    /// A worker with the built-in handlers. `keys` holds the destinations' keys.
    pub fn new(ledger: Ledger, keys: impl Into<Arc<KeyCache>>, http: Arc<dyn Http>) -> Self {
        Self {
            watch: Watch::new(ledger.clone()),
            room: Room::new(usize::MAX),
            ledger,
            keys: keys.into(),
            http,
            services: None,
            handlers: Handlers::builtin(),
            alone_since: Time::default(),
        }
    }

    /// Lets it deliver to SQS, EventBridge and Lambda.
    pub fn with_services(self, services: Arc<dyn Services>) -> Self {
        Self { services: Some(services), ..self }
    }

    /// Replaces its handlers.
    pub fn with_handlers(self, handlers: Handlers) -> Self {
        Self { handlers, ..self }
    }

    /// Keeps the bodies in memory, beyond the first 64 KiB of each, within this many bytes. Work
    /// that finds no room is left to the sweeper, and spends no attempt.
    pub fn with_body_bytes(self, bytes: usize) -> Self {
        Self { room: Room::new(bytes), ..self }
    }

    /// Declares it the store's only worker from now on, so it need not wait out earlier leases.
    pub fn alone(self) -> Self {
        Self { alone_since: self.ledger.now(), ..self }
    }

    /// Does what the pointer hints at, and returns within `time_left`.
    ///
    /// A failed attempt is no error here: it is recorded, and its retry is arranged.
    pub async fn work(&self, pointer: &Pointer, time_left: Duration) -> Result<(), Unfinished> {
        let time_left = time_left.min(policy::LONGEST_TURN);
        let work =
            AssertUnwindSafe(self.follow(pointer, Instant::now() + time_left)).catch_unwind();
        let result = match tokio::time::timeout(time_left, work).await {
            Ok(Ok(result)) => result,
            Ok(Err(_)) => Err(Unfinished::Panicked),
            Err(_) => Err(Unfinished::OutOfTime),
        };
        match &result {
            Ok(()) => {}
            // Coming again soon would not help. What is unreadable stays overdue in its lane.
            Err(Unfinished::Fault(fault @ (Fault::Unreadable(_) | Fault::Gone(_)))) => {
                self.ledger.report("work", fault);
                return Ok(());
            }
            Err(error) => {
                self.ledger.note(Note::Fault { during: "work", cause: &error.to_string() })
            }
        }
        result
    }

    async fn follow(&self, pointer: &Pointer, deadline: Instant) -> Result<(), Unfinished> {
        let Some(mut loaded) = self.ledger.load(&pointer.event).await? else { return Ok(()) };
        let Some(_room) = self.room.take(loaded.event().size).await else { return Ok(()) };
        self.split(&mut loaded, pointer, deadline).await?;
        let Claimed { claims, body } = self.claim(&mut loaded, pointer, deadline).await?;
        let job = Job { pointer, event: loaded.event().clone(), body, loaded: Mutex::new(loaded) };
        let results = join_all(claims.iter().map(|claim| self.attempt(&job, claim))).await;
        Ok(results.into_iter().collect::<Result<(), Fault>>()?)
    }

    /// Whether someone may still be working under this lease.
    fn is_live(&self, lease: Lease, now: Time) -> bool {
        now < lease.until && lease.taken >= self.alone_since
    }

    /// Queues further work. If that fails, or the chain is too long, the sweeper finds it.
    async fn pass_on(&self, from: &Pointer, mut pointers: Vec<Pointer>, delay: Duration) {
        if pointers.is_empty() || from.hops >= MAX_HOPS {
            return;
        }
        pointers.iter_mut().for_each(|pointer| pointer.hops = from.hops + 1);
        if let Err(error) = self.ledger.ports.queue.send(&pointers, delay).await {
            self.ledger.report("enqueue", &error.into());
        }
    }

    /// Comes back to a delivery whose wait is too short to leave to the sweeper.
    async fn come_back(&self, from: &Pointer, destination: &str, wait: Duration) {
        if wait <= policy::SHORT_WAIT {
            let again = Pointer::to_delivery(from.event.clone(), destination);
            self.pass_on(from, vec![again], wait).await;
        }
    }
}
