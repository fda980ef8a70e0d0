//! Runs the real receiver, worker and sweeper as Lambda would, and replaces those that crash.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::{join, join_all};
use http::{Request, Response};
use pokea_catch_up::CatchUp;
use pokea_delivery::{Handlers, Sweeper, Worker};
use pokea_inbox::{Call, Receiver, Sweep};
use tokio::{sync::oneshot, time::Instant};

use crate::{
    Invariant,
    actors::destinations::Tally,
    lock,
    process::{Process, Role},
    world::World,
};

/// As in the template, less the margin that the functions keep.
const WORKER_TIME: Duration = Duration::from_secs(89);
const SWEEPER_TIME: Duration = Duration::from_secs(49);
const ANSWER_TIME: Duration = Duration::from_millis(2500);

type Instance = (Arc<Process>, Arc<Receiver>);

/// The public endpoint, with three receivers behind it.
#[derive(Clone)]
pub struct Gateway {
    pub world: Arc<World>,
    receivers: Arc<Mutex<[Option<Instance>; 3]>>,
}

impl Gateway {
    pub fn new(world: &Arc<World>) -> Self {
        Self { world: world.clone(), receivers: Arc::default() }
    }

    /// The answer, unless the receiver crashes or lacks the source. It carries on if the caller stops waiting.
    pub async fn call(&self, request: Request<Bytes>) -> Option<Response<Bytes>> {
        let ((process, receiver), (answer, answered)) = (self.instance(), oneshot::channel());
        self.world.spawn(async move {
            let (began, world) = (Instant::now(), &process.world);
            let invocation = async {
                let (method, path) = (request.method(), request.uri().path());
                let (headers, body) = (request.headers(), request.body());
                let query = request.uri().query().unwrap_or_default();
                let call = Call { method, path, query, headers, body, peer: None };
                let (response, follow_up) = receiver.handle(call).await;
                let in_time = began.elapsed() <= ANSWER_TIME || !process.has_run_since(began);
                world.require(Invariant::HonestAnswer, in_time, "an answer took over 2.5 s");
                // A source that is not deployed gives no answer, so its sender retries.
                let config = process.actor.deployment.config();
                let source = path.split('/').nth(2).unwrap_or_default();
                if config.sources.contains_key(source) {
                    drop(answer.send(response));
                } else {
                    let is_404 = response.status() == 404;
                    world.require(Invariant::HonestAnswer, is_404, "a removed source answers");
                    drop(answer);
                }
                receiver.follow_up(follow_up).await;
            };
            process.run(invocation).await;
        });
        answered.await.ok()
    }

    fn instance(&self) -> Instance {
        let mut receivers = lock(&self.receivers);
        let slot = &mut receivers[self.world.below(3)];
        slot.take_if(|(process, _)| process.has_ended());
        let start = || {
            let process = Process::start(&self.world, Role::Receiver);
            (process.clone(), Arc::new(Receiver::new(process.ledger(), process.keys())))
        };
        slot.get_or_insert_with(start).clone()
    }
}

/// One worker slot, which takes a batch at a time until the run ends.
pub async fn work(world: Arc<World>) {
    let mut warm = None;
    loop {
        let batch = world.queue.receive(world.pick(&[1, 3, 10])).await;
        warm.take_if(|(process, _): &mut (Arc<Process>, Worker)| process.has_ended());
        let (process, worker) = &*warm.get_or_insert_with(|| {
            let process = Process::start(&world, Role::Worker);
            let (keys, planner) = (process.keys().into(), process.actor.deployment.planner());
            let worker = Worker::with_planner(process.ledger(), keys, process.clone(), planner);
            // So few workers that one of them must run all the dispatchers.
            let worker = if world.has_few_workers { worker.among(3) } else { worker };
            (process, worker.with_handlers(Handlers::builtin().with("tally", Tally)))
        });
        let invocation = async {
            let all = join_all(batch.iter().map(async |message| {
                let mut body = message.body.clone();
                // The previous release does not know this field.
                body.record.take_if(|_| process.is_previous_release());
                // Boxed, since `join_all` would copy so large a future several times.
                Box::pin(worker.work(&body, WORKER_TIME)).await
            }));
            let results = process.run(all).await;
            for (index, message) in batch.into_iter().enumerate() {
                if results.as_ref().is_none_or(|results| results[index].is_err()) {
                    world.give_back(message);
                }
            }
        };
        world.busy_with(invocation).await;
    }
}

/// One round of the sweeper, and what it reports if it gets to the end.
pub async fn sweep(world: &Arc<World>) -> Option<Sweep> {
    world.count("sweeps");
    let process = Process::start(world, Role::Sweeper);
    let sweeper = Sweeper::new(process.ledger());
    let catch_up = CatchUp::new(process.ledger(), process.keys(), process.clone());
    process.run(join(sweeper.sweep(SWEEPER_TIME), catch_up.run_due(SWEEPER_TIME))).await?.0.ok()
}
