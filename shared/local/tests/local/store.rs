use std::{fs, path::Path, sync::Arc};

use jiff::Timestamp;
use pokea_inbox::ports::{Index, IndexKey, Item, Order, Ports, Query, Store};
use pokea_local::Local;
use pokea_testkit::{
    contract::{self, create, item, replace},
    memory::Memory,
};
use tempfile::tempdir;

fn open(folder: &Path) -> (Local, Ports) {
    let local = Local::open(folder).unwrap();
    let ports = local.ports(Arc::new(()));
    (local, ports)
}

fn logged(n: i64, tag: &str) -> Item {
    let log = Some(IndexKey { partition: "p".into(), at: n });
    Item { log, tag: tag.into(), ..item("g", &n.to_string()) }
}

fn log() -> Query {
    Query {
        index: Index::Log,
        partition: "p".into(),
        within: 0..=i64::MAX,
        after: None,
        tag_prefix: String::new(),
        tag_pattern: None,
        order: Order::OldestFirst,
        limit: 7,
    }
}

async fn create_all(store: &dyn Store, items: &[Item]) {
    for chunk in items.chunks(100) {
        store.write(chunk.iter().map(create).collect()).await.unwrap();
    }
}

/// The times on each page.
async fn pages(store: &dyn Store, mut query: Query) -> Vec<Vec<i64>> {
    let mut pages = Vec::new();
    loop {
        let page = store.query(&query).await.unwrap();
        pages.push(page.entries.iter().map(|entry| entry.position.at).collect());
        let Some(next) = page.next else { return pages };
        query.after = Some(next);
    }
}

#[tokio::test]
async fn sqlite_keeps_the_contract() {
    let folder = tempdir().unwrap();
    let (_, ports) = open(folder.path());
    contract::store(ports.store).await;
    contract::objects(ports.objects).await;
}

#[tokio::test]
async fn memory_keeps_the_contract() {
    let memory = Memory::new(1);
    contract::store(memory.store).await;
    contract::objects(memory.objects).await;
}

#[tokio::test]
async fn rare_tags_fill_their_pages_and_countless_ones_are_still_all_found() {
    let folder = tempdir().unwrap();
    let (sqlite, memory) = (open(folder.path()).1.store, Memory::new(1).store);
    let tag = |n| match n {
        _ if n % 150 == 0 => format!("rare {}\n", n % 7),
        1000..2200 => format!("unique {n}\n"),
        _ => "common\n".to_owned(),
    };
    let items: Vec<_> = (0..4000).map(|n| logged(n, &tag(n))).collect();
    create_all(&*sqlite, &items).await;
    create_all(&*memory, &items).await;

    for order in [Order::OldestFirst, Order::NewestFirst] {
        let query =
            |prefix: &str| Query { order, tag_prefix: prefix.into(), within: 1..=3800, ..log() };
        for prefix in ["rare ", "rare 3\n", "absent"] {
            assert_eq!(pages(&*sqlite, query(prefix)).await, pages(&*memory, query(prefix)).await);
        }
        let by_pattern = Query { tag_pattern: Some("*3\n".into()), ..query("rare ") };
        assert_eq!(pages(&*sqlite, by_pattern).await, pages(&*memory, query("rare 3\n")).await);
        let found = pages(&*sqlite, query("unique ")).await.concat();
        assert_eq!(found, pages(&*memory, query("unique ")).await.concat());
    }
}

#[tokio::test]
async fn only_what_has_expired_is_removed() {
    let folder = tempdir().unwrap();
    let (local, ports) = open(folder.path());
    let mut items: Vec<_> = (0..502).map(|n| Item { expires: Some(n), ..logged(n, "") }).collect();
    items[3].expires = None;
    create_all(&*ports.store, &items).await;
    let replayed = logged(4, "");
    ports.store.write(vec![replace(&items[4], &replayed)]).await.unwrap();

    local.remove_expired(Timestamp::from_second(500).unwrap()).await.unwrap();
    assert_eq!(pages(&*ports.store, log()).await, [[3, 4, 500, 501]]);
    assert_eq!(ports.store.members("g").await.unwrap().len(), 4);
}

#[tokio::test]
async fn two_openers_of_a_folder_accept_each_key_once() {
    let folder = tempdir().unwrap();
    let (one, other) = (open(folder.path()).1.store, open(folder.path()).1.store);
    for n in 0..50 {
        let put = || vec![create(&logged(n, ""))];
        let (first, second) = tokio::join!(one.write(put()), other.write(put()));
        assert_ne!(first.is_ok(), second.is_ok(), "{first:?} {second:?}");
    }
}

#[tokio::test]
async fn a_scrub_leaves_no_erased_byte_while_another_opener_goes_on_writing() {
    const MARKER: &str = "erase-this-marker";
    let folder = tempdir().unwrap();
    let holds_marker = || {
        let mut files = fs::read_dir(folder.path()).unwrap().map(|file| file.unwrap().path());
        files.any(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).contains(MARKER))
    };
    let ((_, running), (operator, _)) = (open(folder.path()), open(folder.path()));
    let marked = |n| Item { body: MARKER.repeat(n as usize * 3).into(), ..logged(n, MARKER) };
    let items: Vec<_> = (0..200).map(marked).collect();
    create_all(&*running.store, &items).await;
    running.objects.put("large", MARKER.repeat(9_000).into()).await.unwrap();
    operator.scrub().await.unwrap();

    for (n, item) in (0..).zip(&items) {
        running.store.write(vec![replace(item, &logged(n, ""))]).await.unwrap();
    }
    running.objects.delete("large").await.unwrap();
    assert!(holds_marker());
    let more: Vec<_> = (200..2200).map(|n| logged(n, "")).collect();
    let (scrubbed, ()) = tokio::join!(operator.scrub(), create_all(&*running.store, &more));
    scrubbed.unwrap();
    assert!(!holds_marker());
    assert_eq!(running.store.members("g").await.unwrap().len(), 2200);
}
