//! Reads and conditional writes, one at a time.

use pokea_inbox::ports::{
    Expect, IndexKey, Item, Key, MAX_WRITES, Revision, Store, Write, WriteError,
};

use super::{create, delete, item, replace, unique};

pub async fn all(store: &dyn Store) {
    every_field_reads_back_exactly(store).await;
    a_put_replaces_the_whole_item(store).await;
    a_replaced_record_keeps_its_body(store).await;
    a_failed_condition_reports_the_item_that_is_there(store).await;
    a_revision_is_not_met_by_a_missing_item(store).await;
    a_deleted_key_can_be_used_again(store).await;
    one_failed_condition_stops_every_write(store).await;
    a_check_guards_a_write_and_changes_nothing(store).await;
    the_most_writes_commit_together(store).await;
    members_come_in_byte_order(store).await;
    members_of_a_large_group_all_come(store).await;
}

async fn conflict(store: &dyn Store, writes: Vec<Write>) -> (usize, Option<Item>) {
    match store.write(writes).await {
        Err(WriteError::Conflict { index, found }) => (index, found.map(|item| *item)),
        other => panic!("expected a conflict, got {other:?}"),
    }
}

fn filled(group: &str, member: &str) -> Item {
    Item {
        format: u32::MAX,
        data: "{\"text\":\"Zoë 日本語 🦀 \\u0000 ' \\\"\"}".to_owned(),
        body: (0..=255).cycle().take(100_000).collect(),
        open: Some(IndexKey { partition: unique(), at: 0 }),
        log: Some(IndexKey { partition: unique(), at: 253_402_300_799_999 }),
        tag: "source Zoë.日本語\n".to_owned(),
        expires: Some(4_102_444_800),
        ..item(group, member)
    }
}

async fn every_field_reads_back_exactly(store: &dyn Store) {
    let group = unique();
    let punctuation: String = ('!'..='~').filter(|&c| c != '/').collect();
    let items = [
        item(&group, "bare"),
        filled(&group, "filled"),
        filled(&format!("{group}{punctuation}"), &punctuation),
        filled(&format!("{group:x<256}"), &"m".repeat(256)),
        Item { revision: Revision(0), ..item(&group, "least") },
        Item { revision: Revision(u64::MAX), ..item(&group, "most") },
    ];
    for item in items {
        assert_eq!(store.get(&item.key).await.unwrap(), None);
        store.write(vec![create(&item)]).await.unwrap();
        assert_eq!(store.get(&item.key).await.unwrap().as_ref(), Some(&item));
        store.write(vec![delete(&item)]).await.unwrap();
    }
}

async fn a_put_replaces_the_whole_item(store: &dyn Store) {
    let group = unique();
    let (old, new) = (filled(&group, "a"), item(&group, "a"));
    store.write(vec![create(&old)]).await.unwrap();
    store.write(vec![replace(&old, &new)]).await.unwrap();
    assert_eq!(store.get(&new.key).await.unwrap(), Some(new));
}

async fn a_replaced_record_keeps_its_body(store: &dyn Store) {
    let group = unique();
    let mut stored = filled(&group, "a");
    let absent = store.replace_record(stored.clone(), stored.revision).await;
    assert!(matches!(absent, Err(WriteError::Conflict { found: None, .. })), "{absent:?}");
    store.write(vec![create(&stored)]).await.unwrap();

    for new in [item(&group, "a"), Item { body: "ignored".into(), ..filled(&group, "a") }] {
        let outdated = stored.revision;
        assert_eq!(store.replace_record(new.clone(), outdated).await.unwrap(), stored.body);
        stored = Item { body: stored.body, ..new };
        assert_eq!(store.get(&stored.key).await.unwrap().as_ref(), Some(&stored));
        match store.replace_record(item(&group, "a"), outdated).await {
            Err(WriteError::Conflict { found, .. }) => assert_eq!(found.as_deref(), Some(&stored)),
            other => panic!("expected a conflict, got {other:?}"),
        }
    }
}

async fn a_failed_condition_reports_the_item_that_is_there(store: &dyn Store) {
    let group = unique();
    let (there, other) = (filled(&group, "a"), item(&group, "a"));
    store.write(vec![create(&there)]).await.unwrap();
    for write in [create(&other), replace(&other, &other), delete(&other)] {
        assert_eq!(conflict(store, vec![write.clone()]).await, (0, Some(there.clone())));
        let beside = create(&item(&group, "b"));
        assert_eq!(conflict(store, vec![beside, write]).await, (1, Some(there.clone())));
    }
    assert_eq!(store.get(&there.key).await.unwrap(), Some(there));
}

async fn a_revision_is_not_met_by_a_missing_item(store: &dyn Store) {
    let missing = item(&unique(), "a");
    for write in [replace(&missing, &missing), delete(&missing)] {
        assert_eq!(conflict(store, vec![write]).await, (0, None));
    }
    assert_eq!(store.get(&missing.key).await.unwrap(), None);
}

async fn a_deleted_key_can_be_used_again(store: &dyn Store) {
    let group = unique();
    let (first, second) = (item(&group, "a"), item(&group, "a"));
    store.write(vec![create(&first)]).await.unwrap();
    store.write(vec![delete(&first)]).await.unwrap();
    assert_eq!(store.get(&first.key).await.unwrap(), None);
    store.write(vec![create(&second)]).await.unwrap();
    assert_eq!(conflict(store, vec![delete(&first)]).await, (0, Some(second)));
}

async fn one_failed_condition_stops_every_write(store: &dyn Store) {
    let group = unique();
    let [kept, doomed, taken] = ["kept", "doomed", "taken"].map(|member| item(&group, member));
    store.write(vec![create(&kept), create(&doomed), create(&taken)]).await.unwrap();
    let (fresh, changed) = (item(&unique(), "fresh"), item(&group, "kept"));
    let sound = vec![create(&fresh), replace(&kept, &changed), delete(&doomed)];

    let failing = vec![create(&item(&group, "taken")), delete(&item(&group, "missing"))];
    assert_eq!(conflict(store, [sound.clone(), failing].concat()).await, (3, Some(taken)));
    assert_eq!(store.get(&fresh.key).await.unwrap(), None);
    assert_eq!(store.get(&kept.key).await.unwrap().as_ref(), Some(&kept));
    assert_eq!(store.get(&doomed.key).await.unwrap().as_ref(), Some(&doomed));

    store.write(sound).await.unwrap();
    assert_eq!(store.get(&fresh.key).await.unwrap(), Some(fresh));
    assert_eq!(store.get(&kept.key).await.unwrap(), Some(changed));
    assert_eq!(store.get(&doomed.key).await.unwrap(), None);
}

async fn a_check_guards_a_write_and_changes_nothing(store: &dyn Store) {
    let group = unique();
    let [there, absent, new] = ["there", "absent", "new"].map(|member| item(&group, member));
    store.write(vec![create(&there)]).await.unwrap();
    let check = |item: &Item, expect| Write::Check(item.key.clone(), expect);

    for (guard, found) in [
        (check(&there, Expect::Absent), Some(there.clone())),
        (check(&there, Expect::Revision(absent.revision)), Some(there.clone())),
        (check(&absent, Expect::Revision(absent.revision)), None),
    ] {
        assert_eq!(conflict(store, vec![create(&new), guard]).await, (1, found));
    }

    let guards = [check(&there, Expect::Revision(there.revision)), check(&absent, Expect::Absent)];
    store.write(guards.into_iter().chain([create(&new)]).collect()).await.unwrap();
    assert_eq!(store.get(&there.key).await.unwrap(), Some(there));
    assert_eq!(store.get(&absent.key).await.unwrap(), None);
    assert_eq!(store.get(&new.key).await.unwrap(), Some(new));
}

async fn the_most_writes_commit_together(store: &dyn Store) {
    let group = unique();
    let items: Vec<_> = (0..MAX_WRITES).map(|n| item(&group, &format!("{n:03}"))).collect();
    store.write(items.iter().map(create).collect()).await.unwrap();
    let keys: Vec<_> = items.iter().map(|item| item.key.clone()).collect();
    assert_eq!(store.members(&group).await.unwrap(), keys);
    store.write(items.iter().map(delete).collect()).await.unwrap();
    assert_eq!(store.members(&group).await.unwrap(), []);
}

async fn members_come_in_byte_order(store: &dyn Store) {
    let group = unique();
    let sorted = ["!", "%", "*", "D", "_", "d", "d#10", "d#9", "d~", "d~~", "e", "~"];
    let mut writes: Vec<_> = sorted.iter().rev().map(|name| create(&item(&group, name))).collect();
    writes.push(create(&item(&format!("{group}0"), "d")));
    store.write(writes).await.unwrap();
    assert_eq!(store.members(&group).await.unwrap(), sorted.map(|name| Key::new(&group, name)));
}

/// DynamoDB stops a read at 1 MB of items, however little of them is asked for.
async fn members_of_a_large_group_all_come(store: &dyn Store) {
    let group = unique();
    let mut keys = Vec::new();
    for n in 0..15 {
        let item = filled(&group, &format!("{n:02}"));
        store.write(vec![create(&item)]).await.unwrap();
        keys.push(item.key);
    }
    assert_eq!(store.members(&group).await.unwrap(), keys);
}
