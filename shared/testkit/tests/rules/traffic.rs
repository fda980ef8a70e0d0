//! Arrivals, counted by period.

use std::num::NonZeroU32;

use crate::world::*;

const A_MINUTE: NonZeroU32 = NonZeroU32::new(60).unwrap();

#[tokio::test(start_paused = true)]
async fn each_event_counts_once_in_the_bucket_of_its_arrival() {
    let world = World::new(TO_APP);
    for ids in [&["too old"][..], &["a", "b", "a"], &[], &["c"]] {
        world.wait(MINUTE).await;
        for id in ids {
            world.post(&world.myaza(id)).await;
        }
    }
    let traffic = world.operator.traffic(A_MINUTE, 3).await.unwrap();
    assert_eq!(Vec::from_iter(traffic.sources), [("kyc".to_owned(), vec![2, 0, 1])]);
    assert_eq!(traffic.start.as_second(), (world.seconds() / 60 - 2) * 60);
    assert_eq!(traffic.cut_off, None);
}

#[tokio::test(start_paused = true)]
async fn counting_stops_at_ten_thousand_and_says_where() {
    let world = World::new(TO_APP);
    let first = world.ledger.now().into();
    world.post(&world.myaza("first")).await;
    world.wait(MINUTE).await;
    for number in 0..10_000 {
        world.post(&world.myaza(&number.to_string())).await;
    }
    let traffic = world.operator.traffic(A_MINUTE, 2).await.unwrap();
    assert_eq!((&traffic.sources["kyc"][..], traffic.cut_off), (&[0, 10_000][..], Some(first)));
    assert_eq!(world.operator.traffic(A_MINUTE, 1).await.unwrap().cut_off, None);
}
