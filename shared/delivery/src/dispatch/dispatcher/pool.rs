//! Keeps dispatchers from occupying all of Lambda's workers.
//!
//! One record lists the workers that run dispatchers. Once the list is full, a further destination
//! is only noted as wanting a dispatcher, and a listed worker runs that dispatcher too.

use std::{collections::BTreeSet, mem, pin::pin, time::Duration};

use futures_util::{
    FutureExt, StreamExt,
    stream::{self, FuturesUnordered},
};
use pokea_inbox::{
    Fault, Keyed, Ledger, QueueMessage, Time, dispatcher::DispatchState, ports::Key,
    record::RecordKind,
};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::Turn;
use crate::{dispatch::Dispatch, requeue};

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// With less of a turn left than this, a dispatcher would spend it starting and stopping.
const SHORTEST_TURN: Duration = Duration::from_secs(2);

pub(crate) struct Pool {
    ledger: Ledger,
    most_workers: usize,
    /// Names this worker, whose batch may hold several wakes.
    worker: u64,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Record {
    seats: Vec<Seat>,
    wanted: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Seat {
    owner: u64,
    worker: u64,
    /// When its dispatchers start their last requests.
    until: Time,
    /// When the worker's invocation ends.
    deadline: Time,
}

impl Pool {
    pub fn new(ledger: Ledger, most_workers: usize) -> Self {
        Self { worker: ledger.random(), ledger, most_workers }
    }

    /// Whether one more worker may run dispatchers.
    pub(super) async fn has_room(&self) -> bool {
        self.read().await.is_some_and(|it| self.workers(&it).len() < self.most_workers)
    }

    /// Runs the dispatcher, and any others that are wanted meanwhile. If the pool is full, only
    /// notes that this dispatcher is wanted.
    pub(super) async fn run(
        &self,
        dispatch: &Dispatch,
        turn: Turn<'_>,
        seen: Keyed<DispatchState>,
    ) -> Result<(), Fault> {
        let Some(owner) = self.join(turn).await? else { return Ok(()) };
        let mut running = FuturesUnordered::new();
        running.push(dispatch.run_dispatcher(turn, seen, turn.cause.named_event()).boxed());
        let look = |()| async { Some((sleep(LOOK_EVERY).then(|()| self.read()).await, ())) };
        let mut records = pin!(stream::unfold((), look));
        while !running.is_empty() {
            tokio::select! {
                biased;
                Some(record) = records.next() => {
                    for name in &record.unwrap_or_default().wanted {
                        let Some(other) = dispatch.turn(name, turn.cause, turn.deadline) else { continue };
                        let other = Turn { stop: other.stop.min(turn.stop), ..other };
                        if other.stop > Instant::now() + SHORTEST_TURN {
                            running.push(self.adopt(dispatch, other).boxed());
                        }
                    }
                }
                ended = running.next() => {
                    if let Some(Err(fault)) = ended {
                        self.ledger.report("dispatch", &fault);
                    }
                }
            }
        }
        self.leave(owner, turn.cause).await
    }

    async fn join(&self, turn: Turn<'_>) -> Result<Option<u64>, Fault> {
        let (owner, now) = (self.ledger.random(), self.ledger.now());
        let until = now + turn.stop.saturating_duration_since(Instant::now()) - SHORTEST_TURN;
        let deadline = now + turn.deadline.saturating_duration_since(Instant::now());
        let needs = turn.deadline.saturating_duration_since(turn.stop) + 2 * SHORTEST_TURN;
        let join = |record: &mut Record| {
            record.seats.retain(|seat| now < seat.until && seat.owner != owner);
            let workers = self.workers(record);
            // A destination with a long timeout may not fit into what is left of any invocation.
            let would_be_adopted = record.seats.iter().any(|seat| now + needs < seat.deadline);
            let has_room = workers.len() < self.most_workers
                || workers.contains(&self.worker)
                || !would_be_adopted;
            if has_room {
                record.seats.push(Seat { owner, worker: self.worker, until, deadline });
                record.wanted.remove(turn.name);
            } else {
                record.wanted.insert(turn.name.to_owned());
            }
            has_room.then_some(owner)
        };
        Ok(self.ledger.change(self.key(), join).await?.0)
    }

    async fn adopt(&self, dispatch: &Dispatch, turn: Turn<'_>) -> Result<(), Fault> {
        let take = |record: &mut Record| record.wanted.remove(turn.name);
        if self.ledger.change(self.key(), take).await?.0
            && let Some(seen) = dispatch.state_if_work_is_due(turn, true).await?
        {
            dispatch.run_dispatcher(turn, seen, None).await?;
        }
        Ok(())
    }

    /// Wakes the dispatchers that are still wanted, since no worker may be left to adopt them.
    async fn leave(&self, owner: u64, cause: &QueueMessage) -> Result<(), Fault> {
        let leave = |record: &mut Record| {
            record.seats.retain(|seat| seat.owner != owner);
            mem::take(&mut record.wanted)
        };
        let (wanted, _) = self.ledger.change(self.key(), leave).await?;
        let wakes = wanted.iter().map(|name| QueueMessage::to_dispatcher(name, None)).collect();
        requeue::send(&self.ledger, cause, wakes, Duration::ZERO).await;
        Ok(())
    }

    async fn read(&self) -> Option<Record> {
        let read = self.ledger.read(self.key()).await;
        read.inspect_err(|fault| self.ledger.report("dispatch", fault)).ok()?.value
    }

    fn workers(&self, record: &Record) -> BTreeSet<u64> {
        let now = self.ledger.now();
        record.seats.iter().filter(|seat| now < seat.until).map(|seat| seat.worker).collect()
    }

    fn key(&self) -> Key {
        self.ledger.keyed(RecordKind::DispatcherPool, &[])
    }
}
