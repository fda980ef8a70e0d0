use futures_util::FutureExt;

use super::*;

const NOW: Duration = Duration::ZERO;
const SECOND: Duration = Duration::from_secs(1);

fn open() -> Arc<LocalQueue> {
    let queue = Arc::new(LocalQueue::default());
    queue.open();
    queue
}

fn message(number: usize) -> QueueMessage {
    QueueMessage::to_event(Key::new(number.to_string(), "e"))
}

#[tokio::test]
async fn a_message_that_is_waiting_or_running_is_not_queued_again() {
    let queue = open();
    queue.send(&[message(1), QueueMessage { hops: 3, ..message(1) }], NOW).await.unwrap();
    let running = queue.next().await;
    queue.send(&[message(1)], NOW).await.unwrap();
    drop(running);
    assert!(queue.next().now_or_never().is_none());

    queue.send(&[message(1)], NOW).await.unwrap();
    assert_eq!(queue.next().await.message, message(1));
}

#[tokio::test(start_paused = true)]
async fn a_delayed_message_comes_on_time_and_holds_back_no_immediate_copy() {
    let (queue, start) = (open(), Instant::now());
    queue.send(&[message(1)], 9 * SECOND).await.unwrap();
    queue.send(&[message(2)], SECOND).await.unwrap();
    queue.send(&[message(1)], NOW).await.unwrap();
    for (number, after) in [(1, NOW), (2, SECOND), (1, 9 * SECOND)] {
        assert_eq!(queue.next().await.message, message(number));
        assert_eq!(start.elapsed(), after);
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_falls_due_while_its_sender_still_runs_comes_afterwards() {
    let queue = open();
    queue.send(&[message(1)], NOW).await.unwrap();
    let running = queue.next().await;
    queue.send(&[message(1)], SECOND).await.unwrap();
    assert!(tokio::time::timeout(5 * SECOND, queue.next()).await.is_err());
    drop(running);
    assert_eq!(queue.next().now_or_never().unwrap().message, message(1));
}

#[tokio::test]
async fn it_holds_no_more_than_its_capacity_and_nothing_while_closed() {
    let messages: Vec<_> = (0..=CAPACITY).map(message).collect();
    let queue = open();
    for delay in [NOW, SECOND] {
        queue.send(&messages, delay).await.unwrap();
    }
    assert_eq!(queue.depth().await, Ok(CAPACITY));
    assert_eq!(queue.state().delayed.len(), CAPACITY);

    queue.close();
    queue.send(&messages, NOW).await.unwrap();
    assert_eq!(queue.depth().await, Ok(0));
}

#[tokio::test]
async fn a_wake_goes_first_and_also_while_its_copy_runs() {
    let (queue, wake) = (open(), QueueMessage::to_dispatcher("app", None));
    queue.send(&[message(1), wake.clone()], NOW).await.unwrap();
    let running = queue.next().await;
    queue.send(std::slice::from_ref(&wake), NOW).await.unwrap();
    assert_eq!([&running.message, &queue.next().await.message], [&wake; 2]);
}
