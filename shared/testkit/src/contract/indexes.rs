//! Queries, each compared with a plain filter over the items that were written.

use std::{ops::RangeInclusive, time::Duration};

use pokea_inbox::ports::{Entry, Index, IndexKey, Item, Key, Order, Position, Query, Store};

use super::{create, delete, item, replace, unique};

const ORDERS: [Order; 2] = [Order::OldestFirst, Order::NewestFirst];

pub async fn all(store: &dyn Store) {
    entries_follow_their_items(store).await;
    for index in [Index::Open, Index::Log] {
        let partition = Partition::filled(store, index).await;
        partition.pages_of_any_size_give_each_entry_once().await;
        partition.a_range_includes_both_its_ends().await;
        partition.a_cursor_may_be_anywhere().await;
        partition.a_tag_prefix_is_literal().await;
    }
    a_prefix_that_many_tags_share_finds_them_all(store).await;
}

fn everything(index: Index, partition: &str) -> Query {
    Query {
        index,
        partition: partition.to_owned(),
        within: 0..=i64::MAX,
        after: None,
        tag_prefix: String::new(),
        tag_pattern: None,
        order: Order::OldestFirst,
        limit: 100,
    }
}

fn place(partition: &str, at: i64) -> Option<IndexKey> {
    Some(IndexKey { partition: partition.to_owned(), at })
}

fn is_beyond(query: &Query, position: &Position) -> bool {
    query.after.as_ref().is_none_or(|after| match query.order {
        Order::OldestFirst => position > after,
        Order::NewestFirst => position < after,
    })
}

fn expected(items: &[Item], query: &Query) -> Vec<Entry> {
    let entry = |item: &Item| {
        let place = match query.index {
            Index::Open => item.open.as_ref()?,
            Index::Log => item.log.as_ref()?,
        };
        let position = Position { at: place.at, key: item.key.clone() };
        (place.partition == query.partition
            && query.within.contains(&place.at)
            && is_beyond(query, &position)
            && item.tag.starts_with(&query.tag_prefix))
        .then(|| Entry { position, tag: item.tag.clone() })
    };
    let mut entries: Vec<_> = items.iter().filter_map(entry).collect();
    entries.sort_by(|a, b| a.position.cmp(&b.position));
    if query.order == Order::NewestFirst {
        entries.reverse();
    }
    entries
}

async fn read_to_end(store: &dyn Store, mut query: Query) -> Vec<Entry> {
    let mut entries = Vec::new();
    loop {
        let page = store.query(&query).await.unwrap();
        assert!(page.entries.len() <= query.limit, "too long a page for {query:?}");
        entries.extend(page.entries);
        let Some(next) = page.next else { return entries };
        assert!(is_beyond(&query, &next), "no progress from {query:?}");
        query.after = Some(next);
    }
}

async fn agrees(store: &dyn Store, items: &[Item], query: Query) {
    assert_eq!(read_to_end(store, query.clone()).await, expected(items, &query), "{query:?}");
}

/// An index may lag, so it gets half a minute to catch up.
async fn comes_to_agree(store: &dyn Store, items: &[Item], query: Query) {
    for _ in 0..300 {
        if read_to_end(store, query.clone()).await == expected(items, &query) {
            return;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    agrees(store, items, query).await;
}

async fn entries_follow_their_items(store: &dyn Store) {
    let (group, here, there) = (unique(), unique(), unique());
    let version = |open, log, tag: &str| Item { open, log, tag: tag.into(), ..item(&group, "a") };
    let shown = async |items: &[Item]| {
        for index in [Index::Open, Index::Log] {
            for (partition, prefix) in [(&here, ""), (&there, ""), (&here, "old"), (&here, "new")] {
                let query = Query { tag_prefix: prefix.into(), ..everything(index, partition) };
                comes_to_agree(store, items, query).await;
            }
        }
    };

    let mut current = version(None, None, "old");
    store.write(vec![create(&current)]).await.unwrap();
    for next in [
        version(place(&here, 5), None, "old"),
        version(place(&here, 6), place(&here, 1), "old"),
        version(place(&here, 6), place(&here, 1), "new"),
        version(place(&there, 6), place(&here, 1), "new"),
        version(None, place(&there, 2), ""),
        version(place(&here, 7), place(&here, 3), "old"),
    ] {
        store.write(vec![replace(&current, &next)]).await.unwrap();
        current = next;
        shown(std::slice::from_ref(&current)).await;
    }
    store.write(vec![delete(&current)]).await.unwrap();
    shown(&[]).await;
}

async fn a_prefix_that_many_tags_share_finds_them_all(store: &dyn Store) {
    let (group, partition) = (unique(), unique());
    let items: Vec<_> = (0..400)
        .map(|n| Item {
            log: place(&partition, n * 7 % 100),
            tag: format!("{} type.{n}\n", if n % 4 == 0 { "few" } else { "many" }),
            ..item(&group, &n.to_string())
        })
        .collect();
    for chunk in items.chunks(100) {
        store.write(chunk.iter().map(create).collect()).await.unwrap();
    }
    let all = everything(Index::Log, &partition);
    comes_to_agree(store, &items, all.clone()).await;
    for order in ORDERS {
        for prefix in ["many ", "few ", "many type.39"] {
            let query = Query { order, tag_prefix: prefix.into(), limit: 70, ..all.clone() };
            agrees(store, &items, query).await;
        }
    }
}

/// Entries whose times and keys sort differently as numbers, as joined text and as parts.
struct Partition<'a> {
    store: &'a dyn Store,
    items: Vec<Item>,
    all: Query,
}

impl<'a> Partition<'a> {
    async fn filled(store: &'a dyn Store, index: Index) -> Self {
        let (stem, name) = (unique(), unique());
        let keys = [("", "B"), ("", "a"), ("", "a!"), ("!", "a"), ("-", "a"), ("0", "~")];
        let tags = ["shop a\n", "shop a.b\n", "", "Shop a\n", "shops %\n", "shop é\n", "shop 🦀\n"];
        let mut tags = tags.into_iter().cycle();
        let mut items = Vec::new();
        for at in [1_800_000_000_000, 10, 0, 9, 100] {
            for (group, member) in keys {
                // An item of a neighbouring partition, or of the other index, must never show.
                let mut places = [place(&name, at), place(&format!("{name}0"), at)];
                places
                    .rotate_left(usize::from((index == Index::Log) != (member == "B" && at == 9)));
                let [open, log] = places;
                let tag = tags.next().unwrap().to_owned();
                let bare = item(&format!("{stem}{group}"), &format!("{member}{at}"));
                items.push(Item { open, log, tag, ..bare });
            }
        }
        store.write(items.iter().map(create).collect()).await.unwrap();
        let all = everything(index, &name);
        comes_to_agree(store, &items, all.clone()).await;
        Self { store, items, all }
    }

    async fn agrees_both_ways(&self, query: Query) {
        for order in ORDERS {
            agrees(self.store, &self.items, Query { order, ..query.clone() }).await;
        }
    }

    async fn pages_of_any_size_give_each_entry_once(&self) {
        for limit in [1, 4, 28, 29, 30, 1_000_000] {
            self.agrees_both_ways(Query { limit, ..self.all.clone() }).await;
        }
    }

    async fn a_range_includes_both_its_ends(&self) {
        let backwards = RangeInclusive::new(100, 9);
        for within in [0..=0, 9..=10, 10..=10, 11..=99, 1..=100, backwards, i64::MIN..=9, -9..=-1] {
            self.agrees_both_ways(Query { within, limit: 7, ..self.all.clone() }).await;
        }
    }

    async fn a_cursor_may_be_anywhere(&self) {
        let existing = expected(&self.items, &self.all).into_iter().map(|entry| entry.position);
        let imagined =
            [(0, "!"), (9, "!"), (9, "~"), (10, "~"), (50, "m"), (2_000_000_000_000, "~")]
                .map(|(at, part)| Position { at, key: Key::new(part, part) });
        for after in existing.step_by(4).chain(imagined) {
            for (within, prefix) in [(0..=i64::MAX, ""), (9..=10, ""), (9..=100, "shop ")] {
                let query = Query { within, tag_prefix: prefix.into(), ..self.all.clone() };
                self.agrees_both_ways(Query { after: Some(after.clone()), ..query }).await;
            }
        }
    }

    async fn a_tag_prefix_is_literal(&self) {
        for prefix in ["shop", "shop ", "shop a", "shop a\n", "shop é", "S", "%", "sho_", "*", "z"]
        {
            let query = Query { tag_prefix: prefix.into(), limit: 5, ..self.all.clone() };
            self.agrees_both_ways(query).await;
        }
    }
}
