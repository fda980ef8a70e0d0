use futures_util::FutureExt;

use super::*;

const NOW: Duration = Duration::ZERO;
const SECOND: Duration = Duration::from_secs(1);

fn open() -> Arc<LocalQueue> {
    let queue = Arc::new(LocalQueue::default());
    queue.open();
    queue
}

fn pointer(number: usize) -> Pointer {
    Pointer::to_event(Key::new(number.to_string(), "e"))
}

#[tokio::test]
async fn a_pointer_that_is_waiting_or_running_is_not_queued_again() {
    let queue = open();
    queue.send(&[pointer(1), Pointer { hops: 3, ..pointer(1) }], NOW).await.unwrap();
    let running = queue.next().await;
    queue.send(&[pointer(1)], NOW).await.unwrap();
    drop(running);
    assert!(queue.next().now_or_never().is_none());

    queue.send(&[pointer(1)], NOW).await.unwrap();
    assert_eq!(queue.next().await.pointer, pointer(1));
}

#[tokio::test(start_paused = true)]
async fn a_delayed_pointer_comes_on_time_and_holds_back_no_immediate_copy() {
    let (queue, start) = (open(), Instant::now());
    queue.send(&[pointer(1)], 9 * SECOND).await.unwrap();
    queue.send(&[pointer(2)], SECOND).await.unwrap();
    queue.send(&[pointer(1)], NOW).await.unwrap();
    for (number, after) in [(1, NOW), (2, SECOND), (1, 9 * SECOND)] {
        assert_eq!(queue.next().await.pointer, pointer(number));
        assert_eq!(start.elapsed(), after);
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_falls_due_while_its_sender_still_runs_comes_afterwards() {
    let queue = open();
    queue.send(&[pointer(1)], NOW).await.unwrap();
    let running = queue.next().await;
    queue.send(&[pointer(1)], SECOND).await.unwrap();
    assert!(tokio::time::timeout(5 * SECOND, queue.next()).await.is_err());
    drop(running);
    assert_eq!(queue.next().now_or_never().unwrap().pointer, pointer(1));
}

#[tokio::test]
async fn it_holds_no_more_than_its_capacity_and_nothing_while_closed() {
    let pointers: Vec<_> = (0..=CAPACITY).map(pointer).collect();
    let queue = open();
    for delay in [NOW, SECOND] {
        queue.send(&pointers, delay).await.unwrap();
    }
    assert_eq!(queue.depth().await, Ok(CAPACITY));
    assert_eq!(queue.state().delayed.len(), CAPACITY);

    queue.close();
    queue.send(&pointers, NOW).await.unwrap();
    assert_eq!(queue.depth().await, Ok(0));
}
