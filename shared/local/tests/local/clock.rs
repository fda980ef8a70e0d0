//! The machine's clock is set back while the inbox runs.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use jiff::Timestamp;
use pokea_inbox::{
    ports::{Host, System},
    record::{Wait, event_key},
};
use pokea_local::{Local, Options};
use tempfile::tempdir;
use tokio::time::sleep;

use crate::rig::{Rig, comes_to_be_done, options, soon};

#[derive(Default)]
struct Clock {
    seconds_behind: AtomicU64,
}

impl Host for Clock {
    fn now(&self) -> Timestamp {
        System.now() - Duration::from_secs(self.seconds_behind.load(Relaxed))
    }

    fn random(&self) -> u64 {
        System.random()
    }
}

#[tokio::test]
async fn events_of_one_entity_still_run_one_at_a_time() {
    let (folder, clock) = (tempdir().unwrap(), Arc::<Clock>::default());
    let local = Local::open(&folder).unwrap().with_host(clock.clone());
    let mut rig = Rig::start_on(local, options()).await;
    clock.seconds_behind.store(120, Relaxed);

    assert_eq!(rig.post("ordered", "first", br#"{"entity":"a","version":1}"#).await, 200);
    rig.attempt().await;
    assert_eq!(rig.post("ordered", "second", br#"{"entity":"a","version":2}"#).await, 200);
    let (ledger, key) = (rig.ledger.clone(), event_key("test", "ordered", "second"));
    let comes_to_wait = async {
        loop {
            let loaded = ledger.load(&key).await.unwrap().unwrap();
            if loaded.event().deliveries.values().any(|it| it.wait == Some(Wait::BusyEntity)) {
                return;
            }
            sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::select! {
        () = soon(comes_to_wait) => {}
        _ = rig.attempt() => panic!("the second event ran beside the first"),
    }
    rig.passes.add_permits(2);
    rig.attempt().await;
}

#[tokio::test]
async fn an_attempt_that_was_cut_short_still_resumes_at_the_next_start() {
    let folder = tempdir().unwrap();
    let mut rig = Rig::start(folder.path(), Options { grace: Duration::ZERO, ..options() }).await;
    assert_eq!(rig.post("returns", "a", b"{}").await, 200);
    rig.attempt().await;
    soon(rig.stop()).await.unwrap();

    // The lease now seems to have been taken after this start.
    let clock = Arc::new(Clock { seconds_behind: 2.into() });
    let rig = Rig::start_on(Local::open(&folder).unwrap().with_host(clock), options()).await;
    rig.passes.add_permits(1);
    comes_to_be_done(&rig.ledger, "a").await;
}
