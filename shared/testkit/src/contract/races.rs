//! Racing writes.

use std::sync::Arc;

use futures_util::future::join_all;
use pokea_inbox::ports::{Expect, Item, Store, Write, WriteError};

use super::{create, item, replace, unique};

const RACERS: usize = 16;

pub async fn all(store: &Arc<dyn Store>) {
    one_of_many_creators_wins_and_the_rest_see_it(store).await;
    one_of_many_updaters_commits_all_its_writes(store).await;
    writes_that_check_each_other_do_not_both_commit(store).await;
    a_neighbours_conflict_harms_no_other_write(store).await;
}

async fn race(
    store: &Arc<dyn Store>,
    racers: impl IntoIterator<Item = Vec<Write>>,
) -> Vec<Result<(), WriteError>> {
    let tasks = racers.into_iter().map(|writes| {
        let store = store.clone();
        tokio::spawn(async move { store.write(writes).await })
    });
    join_all(tasks).await.into_iter().map(Result::unwrap).collect()
}

#[track_caller]
fn sole_winner(results: &[Result<(), WriteError>]) -> usize {
    let winners: Vec<_> = (0..results.len()).filter(|&racer| results[racer].is_ok()).collect();
    assert_eq!(winners.len(), 1, "{results:?}");
    let undecided = |result| matches!(result, &Err(WriteError::Unavailable(_)));
    assert!(!results.iter().any(undecided), "{results:?}");
    winners[0]
}

async fn one_of_many_creators_wins_and_the_rest_see_it(store: &Arc<dyn Store>) {
    let group = unique();
    let copies: Vec<_> = (0..RACERS).map(|_| item(&group, "a")).collect();
    let results = race(store, copies.iter().map(|copy| vec![create(copy)])).await;
    let winner = &copies[sole_winner(&results)];
    assert_eq!(store.get(&winner.key).await.unwrap().as_ref(), Some(winner));
    for result in results {
        if let Err(WriteError::Conflict { found, .. }) = result {
            assert_eq!(found.as_deref(), Some(winner));
        }
    }
}

async fn one_of_many_updaters_commits_all_its_writes(store: &Arc<dyn Store>) {
    let group = unique();
    let shared = item(&group, "shared");
    store.write(vec![create(&shared)]).await.unwrap();
    let racers: Vec<(Item, Item)> =
        (0..RACERS).map(|n| (item(&group, &format!("own{n}")), item(&group, "shared"))).collect();
    let writes = racers.iter().map(|(own, new)| vec![create(own), replace(&shared, new)]);
    let (own, new) = &racers[sole_winner(&race(store, writes).await)];
    assert_eq!(store.members(&group).await.unwrap(), [own.key.clone(), shared.key.clone()]);
    assert_eq!(store.get(&shared.key).await.unwrap().as_ref(), Some(new));
}

async fn writes_that_check_each_other_do_not_both_commit(store: &Arc<dyn Store>) {
    let unless = |mine: &Item, theirs: &Item| {
        vec![create(mine), Write::Check(theirs.key.clone(), Expect::Absent)]
    };
    for _ in 0..8 {
        let (left, right) = (item(&unique(), "a"), item(&unique(), "a"));
        sole_winner(&race(store, [unless(&left, &right), unless(&right, &left)]).await);
    }
}

async fn a_neighbours_conflict_harms_no_other_write(store: &Arc<dyn Store>) {
    let group = unique();
    let items: Vec<_> = (0..RACERS).map(|n| item(&group, &n.to_string())).collect();
    let writes = items.iter().enumerate().map(|(n, item)| match n % 2 {
        0 => vec![create(item)],
        _ => vec![replace(item, item)],
    });
    for (n, result) in race(store, writes).await.into_iter().enumerate() {
        let stored = store.get(&items[n].key).await.unwrap().is_some();
        assert_eq!((result.is_ok(), stored), (n % 2 == 0, n % 2 == 0), "write {n}: {result:?}");
    }
}
