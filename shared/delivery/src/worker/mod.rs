//! Takes one queue message through the stages that follow ingest: plan, then dispatch.

mod batch;
mod precheck;

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::FutureExt;
use pokea_inbox::{
    Fault, Ledger, Loaded, MemoryBudget, QueueMessage, Telemetry,
    keys::KeyCache,
    record::{DeliveryState, Event, Stage, Via},
};
use tokio::time::Instant;

use crate::{
    Handlers, Unfinished,
    dispatch::{Dispatch, Path, Pool},
    plan::{Payload, Plan, Planner},
    transport::{Http, Services},
};

/// A cap on one message's time, which keeps deadline arithmetic from overflowing.
const LONGEST_RUN: Duration = Duration::from_secs(30 * 60);

/// A message that waits for memory delays the smaller events behind it, so the wait is short.
const WAIT_FOR_MEMORY: Duration = Duration::from_millis(500);

/// Delivers events. One worker serves any number of messages at once.
pub struct Worker {
    ledger: Ledger,
    dispatch: Dispatch,
    memory: MemoryBudget,
}

/// Whether a new event is delivered, or stops at another stage.
enum Decision {
    Stop(Stage),
    Deliver(Plan),
}

impl Worker {
    /// A worker with the built-in handlers. `keys` holds the destinations' keys.
    pub fn new(ledger: Ledger, keys: impl Into<Arc<KeyCache>>, http: Arc<dyn Http>) -> Self {
        let planner = Arc::new(Planner::new(ledger.config.clone()));
        Self::with_planner(ledger, keys.into(), http, planner)
    }

    /// Like [`Self::new`], with a planner that has already been made from the ledger's configuration.
    pub fn with_planner(
        ledger: Ledger,
        keys: Arc<KeyCache>,
        http: Arc<dyn Http>,
        planner: Arc<Planner>,
    ) -> Self {
        let dispatch = Dispatch::new(ledger.clone(), keys, http, planner);
        // One route's mistake must not stop the others.
        for mistake in dispatch.planner.mistakes() {
            ledger.emit(Telemetry::Fault { during: "setup", cause: &mistake.to_string() });
        }
        Self { ledger, dispatch, memory: MemoryBudget::new(usize::MAX) }
    }

    /// Lets the worker deliver to SQS, EventBridge and Lambda.
    pub fn with_services(mut self, services: Arc<dyn Services>) -> Self {
        self.dispatch.services = Some(services);
        self
    }

    /// Replaces the worker's handlers.
    pub fn with_handlers(mut self, handlers: Handlers) -> Self {
        self.dispatch.handlers = handlers;
        self
    }

    /// Keeps the bodies in memory, beyond the first 64 KiB of each, within this many bytes. Work
    /// that finds no memory is left to the sweeper, and spends no attempt.
    pub fn with_body_bytes(self, bytes: usize) -> Self {
        Self { memory: MemoryBudget::new(bytes), ..self }
    }

    /// Declares this the store's only worker from now on, so it need not wait for earlier leases to
    /// end.
    pub fn alone(mut self) -> Self {
        self.dispatch.leases = self.dispatch.leases.alone();
        self
    }

    /// Declares that at most this many workers run at once. Dispatchers then take a third of the
    /// workers at most, and spread a large backlog over those.
    pub fn among(mut self, workers: usize) -> Self {
        self.dispatch.pool = Some(Pool::new(self.ledger.clone(), (workers / 3).max(1)));
        self
    }

    /// Makes the worker's dispatchers start nothing more, and return once their attempts have
    /// ended.
    pub fn stop(&self) {
        self.dispatch.is_stopping.store(true, Relaxed);
    }

    /// Does what the message hints at, and returns within `time_left`.
    ///
    /// A failed attempt is no error here: it is recorded, and its retry is arranged.
    pub async fn work(
        &self,
        message: &QueueMessage,
        time_left: Duration,
    ) -> Result<(), Unfinished> {
        let time_left = time_left.min(LONGEST_RUN);
        let work =
            AssertUnwindSafe(self.handle(message, Instant::now() + time_left)).catch_unwind();
        let result = match tokio::time::timeout(time_left, work).await {
            Ok(Ok(result)) => result,
            Ok(Err(_)) => Err(Unfinished::Panicked),
            Err(_) => Err(Unfinished::OutOfTime),
        };
        match &result {
            Ok(()) => {}
            // A retry of the message would not help. An unreadable record stays overdue, which
            // raises an alarm.
            Err(Unfinished::Fault(fault @ (Fault::Unreadable(_) | Fault::Gone(_)))) => {
                self.ledger.report("work", fault);
                return Ok(());
            }
            Err(error) => {
                self.ledger.emit(Telemetry::Fault { during: "work", cause: &error.to_string() })
            }
        }
        result
    }

    async fn handle(&self, message: &QueueMessage, deadline: Instant) -> Result<(), Unfinished> {
        if message.wakes {
            return self.dispatch.wake(message, deadline).await;
        }
        let Some(mut loaded) = self.ledger.load_hinted(message).await? else { return Ok(()) };
        let reservation = self.memory.reserve(loaded.event().size, WAIT_FOR_MEMORY).await;
        let Some(_reservation) = reservation else { return Ok(()) };
        batch::split(&self.ledger, &mut loaded, message, deadline).await?;

        let (decision, payload) = self.decide(&loaded).await?;
        let delays = match &decision {
            Some(Decision::Deliver(plan)) => {
                let content = payload.as_ref().map(|payload| &payload.content);
                self.dispatch.prepare_delays(loaded.event(), plan, content).await?
            }
            Some(Decision::Stop(_)) | None => Vec::new(),
        };
        let decided_on = (loaded.event().stage, loaded.event().reopened);
        let record_decision = |event: &mut Event| {
            // An operator may have released the event since, which calls for a new decision.
            let current = decision.as_ref().filter(|_| (event.stage, event.reopened) == decided_on);
            match current {
                Some(Decision::Stop(stage)) => event.stage = *stage,
                Some(Decision::Deliver(plan)) => event.add_deliveries(plan.deliveries(event.due())),
                None => {}
            }
            current.is_some()
        };

        // The plan and the first leases share one write.
        let (is_recorded, claimed) = self
            .dispatch
            .claim(&mut loaded, message, Path::Direct, deadline, payload, record_decision)
            .await?;
        if is_recorded {
            self.report_stop(loaded.event());
            self.dispatch.start_delays(loaded.event(), message, delays).await;
        }
        Ok(self.dispatch.attempt_all(loaded, message, claimed).await?)
    }

    /// Decides nothing unless the event is new. Also returns the content, if planning has read it.
    async fn decide(&self, loaded: &Loaded) -> Result<(Option<Decision>, Option<Payload>), Fault> {
        let (event, planner) = (loaded.event(), &self.dispatch.planner);
        if event.stage != Stage::New {
            return Ok((None, None));
        }
        if let Some(stage) = precheck::run(&self.ledger, loaded).await? {
            return Ok((Some(Decision::Stop(stage)), None));
        }
        let content = match planner.wants_content(event) {
            true => self.ledger.content_unless_lost(loaded).await?,
            false => None,
        };
        let (plan, payload) = planner.prepare(event, content);
        Ok((Some(Decision::Deliver(plan)), payload))
    }

    fn report_stop(&self, event: &Event) {
        let about = event.about();
        if event.via == Some(Via::CatchUp) {
            self.ledger.emit(Telemetry::CaughtUp(about));
        }
        // Only a failed `when` gives a new delivery a history.
        for (destination, delivery) in &event.deliveries {
            if let attempt @ Some(_) = delivery.history.first() {
                let (event, state, retry_in) = (about, DeliveryState::Dead, None);
                self.ledger.emit(Telemetry::Attempted {
                    event,
                    destination,
                    attempt,
                    state,
                    retry_in,
                });
            }
        }
        match event.stage {
            Stage::Held(hold) => self.ledger.emit(Telemetry::Held { event: about, hold }),
            Stage::Unrouted => self.ledger.emit(Telemetry::Unrouted(about)),
            Stage::Superseded => self.ledger.emit(Telemetry::Superseded(about)),
            Stage::New | Stage::Batch(_) | Stage::Split(_) | Stage::Routed | Stage::Erased(_) => {}
        }
    }
}
