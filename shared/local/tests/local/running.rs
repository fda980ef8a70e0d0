use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::join_all;
use pokea_inbox::{
    About, Ledger,
    ingest::{self, Proven},
    record::Event,
};
use pokea_local::{Error, Local, Options};
use tempfile::tempdir;

use crate::rig::{Rig, comes_to_be_done, config, options, soon};

#[tokio::test]
async fn racing_copies_are_delivered_once_byte_for_byte() {
    let folder = tempdir().unwrap();
    let mut rig = Rig::start(folder.path(), options()).await;
    rig.passes.add_permits(100);
    let body = b"\xef\xbb\xbf\xff any bytes\r\n";
    assert_eq!(join_all((0..32).map(|_| rig.post("returns", "a", body))).await, [200; 32]);
    assert_eq!(rig.attempt().await, body);
    comes_to_be_done(&rig.ledger, "a").await;

    let passes = rig.passes.clone();
    soon(rig.stop()).await.unwrap();
    assert_eq!(passes.available_permits(), 99);
}

#[tokio::test]
async fn an_attempt_that_was_cut_short_resumes_without_waiting_for_its_lease() {
    let folder = tempdir().unwrap();
    let mut rig = Rig::start(folder.path(), Options { grace: Duration::ZERO, ..options() }).await;
    assert_eq!(rig.post("returns", "a", b"{}").await, 200);
    rig.attempt().await;
    soon(rig.stop()).await.unwrap();

    let mut rig = Rig::start(folder.path(), options()).await;
    rig.passes.add_permits(1);
    assert_eq!(rig.attempt().await, b"{}");
    comes_to_be_done(&rig.ledger, "a").await;
}

#[tokio::test]
async fn a_shutdown_stops_listening_and_lets_an_attempt_finish() {
    let folder = tempdir().unwrap();
    let grace = Duration::from_secs(600);
    let mut rig = Rig::start(folder.path(), Options { grace, ..options() }).await;
    let mut idle = rig.connect(b"").await;
    assert_eq!(rig.post("returns", "a", b"{}").await, 200);
    rig.attempt().await;

    let (ledger, passes) = (rig.ledger.clone(), rig.passes.clone());
    let stopped = rig.stop();
    assert_eq!(crate::rig::status(&mut idle).await, None);
    assert!(!stopped.is_finished());
    passes.add_permits(1);
    soon(stopped).await.unwrap();
    comes_to_be_done(&ledger, "a").await;
}

#[tokio::test]
async fn work_that_another_opener_stores_is_found() {
    let folder = tempdir().unwrap();
    let mut rig = Rig::start(folder.path(), options()).await;
    let other = Ledger::new(Local::open(folder.path()).unwrap().ports(Arc::new(())), config());
    let about = About { source: "returns", id: "a", event_type: "" };
    let event = Event::new(about, None, &[0; 32], other.now());
    let creation =
        ingest::creation(&other, Proven::assumed(event, Bytes::from_static(b"{}"))).await.unwrap();
    other.write(vec![creation]).await.unwrap();
    assert_eq!(rig.attempt().await, b"{}");
}

#[tokio::test]
async fn a_folder_runs_one_inbox_at_a_time_and_a_port_serves_one() {
    let (folder, other_folder) = (tempdir().unwrap(), tempdir().unwrap());
    let first = Local::open(&folder).unwrap().bind(config(), options()).await.unwrap();
    let second = Local::open(&folder).unwrap();
    assert!(matches!(second.bind(config(), options()).await, Err(Error::AlreadyRunning(_))));

    let same_port = Options { listen: first.address(), ..options() };
    let refused = Local::open(&other_folder).unwrap().bind(config(), same_port).await;
    assert!(matches!(refused, Err(Error::Listen { .. })));
}
