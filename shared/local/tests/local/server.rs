use std::time::Duration;

use pokea_inbox::MAX_BODY;
use pokea_local::{Limits, Options};
use tempfile::{TempDir, tempdir};
use tokio::io::AsyncWriteExt;

use crate::rig::{Rig, options, request, status};

const BRIEF: Duration = Duration::from_millis(200);
const POST: &str = "POST /webhooks/returns HTTP/1.1\r\nhost: localhost\r\n";

async fn limited(limits: Limits) -> (Rig, TempDir) {
    let folder = tempdir().unwrap();
    (Rig::start(folder.path(), Options { limits, ..options() }).await, folder)
}

#[tokio::test]
async fn the_largest_body_is_delivered_and_one_byte_more_is_refused() {
    let (mut rig, _folder) = limited(Limits::default()).await;
    let body: Vec<u8> = (0..=255).cycle().take(MAX_BODY + 1).collect();
    assert_eq!(rig.post("returns", "a", &body).await, 413);
    assert_eq!(rig.post("returns", "a", &body[1..]).await, 200);
    assert!(rig.attempt().await == body[1..]);
}

#[tokio::test]
async fn too_large_a_body_is_refused_before_it_has_all_come() {
    let (rig, _folder) = limited(Limits::default()).await;
    let endless =
        format!("transfer-encoding: chunked\r\n\r\nffffff\r\n{}", "x".repeat(MAX_BODY + 1));
    for rest in [
        "content-length: 9999999999\r\n\r\n",
        "content-length: 9999999999\r\nexpect: 100-continue\r\n\r\n",
        &endless,
    ] {
        let mut stream = rig.connect(format!("{POST}{rest}").as_bytes()).await;
        assert_eq!(status(&mut stream).await, Some(413));
    }
}

#[tokio::test]
async fn the_allow_list_sees_the_address_that_connected() {
    let (rig, _folder) = limited(Limits::default()).await;
    assert_eq!(rig.post("returns", "a", b"{}").await, 200);
    assert_eq!(rig.post("elsewhere", "a", b"{}").await, 401);
}

#[tokio::test]
async fn idle_and_slow_callers_are_cut_off() {
    let (rig, _folder) = limited(Limits { idle: BRIEF, ..Limits::default() }).await;
    for first_bytes in ["", POST] {
        assert_eq!(status(&mut rig.connect(first_bytes.as_bytes()).await).await, None);
    }
    let (rig, _folder) = limited(Limits { body_time: BRIEF, ..Limits::default() }).await;
    let mut stream = rig.connect(format!("{POST}content-length: 9\r\n\r\n{{").as_bytes()).await;
    assert_eq!(status(&mut stream).await, Some(408));
}

#[tokio::test]
async fn a_connection_over_the_limit_waits_for_its_turn() {
    let idle = Duration::from_secs(600);
    let (rig, _folder) = limited(Limits { connections: 1, idle, ..Limits::default() }).await;
    let mut first = rig.connect(b"").await;
    let mut second = rig.connect(b"GET / HTTP/1.1\r\n\r\n").await;
    first.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    assert_eq!(status(&mut first).await, Some(404));
    assert!(tokio::time::timeout(BRIEF, status(&mut second)).await.is_err());
    drop(first);
    assert_eq!(status(&mut second).await, Some(404));
}

#[tokio::test]
async fn a_body_beyond_the_memory_budget_gets_503_and_gives_back_what_it_took() {
    let (rig, _folder) = limited(Limits { body_bytes: 500_000, ..Limits::default() }).await;
    let mut stream = rig.connect(&request("returns", "a", &[b'x'; 600_000])).await;
    assert_eq!(status(&mut stream).await, Some(503));
    for id in ["b", "c"] {
        assert_eq!(rig.post("returns", id, &[b'x'; 500_000]).await, 200);
    }
}

#[tokio::test]
async fn ordinary_events_need_none_of_the_memory_budget() {
    let (rig, _folder) = limited(Limits { body_bytes: 0, ..Limits::default() }).await;
    assert_eq!(rig.post("returns", "a", &[b'x'; 64 * 1024]).await, 200);
}
