//! Runs the real worker and sweeper as Lambda would.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::future::join_all;
use pokea_delivery::{Sweeper, Worker};
use pokea_inbox::{Ledger, QueueMessage, keys::KeyCache};
use tokio::time::{sleep, timeout};

use super::cloud::{Chained, Cloud, Function};
use crate::lock;

/// As in the template, less the margin that the functions keep.
const WORKER_TIME: Duration = Duration::from_secs(88);
const SWEEPER_TIME: Duration = Duration::from_secs(48);
const VISIBILITY: Duration = Duration::from_secs(540);
const BATCH: usize = 10;

fn worker(cloud: &Cloud, ledger: Ledger, function: Arc<Function>) -> Worker {
    let keys = KeyCache::new(cloud.memory.destination_keys.clone(), cloud.memory.host.clone());
    Worker::new(ledger, keys, function).among(cloud.scenario.workers)
}

/// Gives each paused destination its backlog, a millisecond apart.
pub async fn pile_up(cloud: &Arc<Cloud>, events: usize) {
    let worker = worker(cloud, cloud.truth.clone(), Function::start(cloud, false).0);
    for _ in 0..events {
        for name in &cloud.names {
            worker.work(&cloud.store_event(name), WORKER_TIME).await.expect("memory does not fail");
        }
        sleep(Duration::from_millis(1)).await;
    }
}

/// One worker slot, which takes a batch at a time.
pub async fn work(cloud: Arc<Cloud>) {
    loop {
        let (function, ledger) = Function::start(&cloud, true);
        let worker = worker(&cloud, ledger, function.clone());
        while invoke(&cloud, &function, &worker).await {}
    }
}

/// Says whether the function is still alive.
async fn invoke(cloud: &Cloud, function: &Function, worker: &Worker) -> bool {
    let batch = receive(cloud).await;
    // At worst, the invocation has the longest chain of its batch.
    let chain = batch.iter().map(|(_, chain)| chain + 1).max().unwrap_or_default();
    function.chain.store(chain, Relaxed);
    let mut messages: Vec<_> = batch.into_iter().map(|(message, _)| message).collect();
    QueueMessage::share_longest_chain(&mut messages);
    let invocation = lock(&cloud.log).invokes(chain, cloud.truth.now());

    let life = if cloud.scenario.crashes { cloud.millis(0..120_000) } else { 2 * WORKER_TIME };
    let work = join_all(messages.iter().map(|message| worker.work(message, WORKER_TIME)));
    let results = timeout(life, work).await;
    lock(&cloud.log).invocations[invocation].1 = Some(cloud.truth.now());
    for (index, message) in messages.iter().enumerate() {
        if !results.as_ref().is_ok_and(|results| results[index].is_ok()) {
            cloud.enqueue(message.clone(), VISIBILITY, chain - 1);
        }
    }
    results.is_ok()
}

async fn receive(cloud: &Cloud) -> Vec<Chained> {
    loop {
        let now = cloud.truth.now();
        let (batch, next) = {
            let mut messages = lock(&cloud.messages);
            let visible = messages.extract_if(..=(now, u64::MAX), |_, _| true);
            let batch: Vec<_> = visible.take(BATCH).map(|(_, message)| message).collect();
            (batch, messages.keys().next().map(|(at, _)| at.since(now)))
        };
        if !batch.is_empty() {
            // Wake another worker to wait for the rest.
            cloud.arrival.notify_one();
            return batch;
        }
        let _ = timeout(next.unwrap_or(VISIBILITY), cloud.arrival.notified()).await;
    }
}

pub async fn sweep(cloud: Arc<Cloud>) {
    let sweeper = Sweeper::new(Function::start(&cloud, false).1);
    sleep(cloud.millis(0..60_000)).await;
    loop {
        let round = async { sweeper.sweep(SWEEPER_TIME).await.expect("no call fails") };
        tokio::join!(round, sleep(Duration::from_mins(1)));
    }
}
