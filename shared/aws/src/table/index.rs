//! The two global secondary indexes, whose sort keys order exactly as [`Position`] does.

use pokea_inbox::ports::{Index, Key, Order, Position, Query};

/// Sorts after every character of a key.
const LAST: char = '\x7f';

/// An index's names in the template.
pub(super) struct Schema {
    pub name: &'static str,
    pub partition: &'static str,
    pub sort: &'static str,
}

impl Schema {
    pub(super) fn of(index: Index) -> Self {
        match index {
            Index::Open => Self { name: "open", partition: "open_pk", sort: "open_sk" },
            Index::Log => Self { name: "log", partition: "log_pk", sort: "log_sk" },
        }
    }
}

/// The space sorts before every character of a key, so group `a` comes before group `ab`.
pub(super) fn sort_key(at: i64, key: &Key) -> String {
    format!("{at:016x}{} {}", key.group, key.member)
}

pub(super) fn position(sort_key: &str) -> Option<Position> {
    let (at, key) = sort_key.split_at_checked(16)?;
    let (group, member) = key.split_once(' ')?;
    Some(Position { at: i64::from_str_radix(at, 16).ok()?, key: Key::new(group, member) })
}

/// The least and the greatest sort key that a query matches; `None` if it can match nothing.
///
/// The query's cursor narrows the bounds, because DynamoDB refuses a start key outside the range.
pub(super) fn bounds(query: &Query) -> Option<(String, String)> {
    let (start, end) = (*query.within.start(), *query.within.end());
    let mut low = format!("{:016x}", start.max(0));
    let mut high = (end >= 0).then(|| format!("{end:016x}{LAST}"))?;
    if let Some(after) = &query.after {
        let cursor = (after.at >= 0).then(|| sort_key(after.at, &after.key));
        match query.order {
            Order::OldestFirst => low = low.max(cursor.map(just_after).unwrap_or_default()),
            Order::NewestFirst => high = high.min(just_before(cursor?)?),
        }
    }
    (low <= high).then_some((low, high))
}

fn just_after(sort_key: String) -> String {
    sort_key + " "
}

fn just_before(mut sort_key: String) -> Option<String> {
    let last = u32::from(sort_key.pop()?);
    sort_key.extend([char::from_u32(last.checked_sub(1)?)?, LAST]);
    Some(sort_key)
}

#[cfg(test)]
mod tests {
    use proptest::{option, prelude::*, test_runner::RngSeed};

    use super::*;

    /// Few characters and times, so that ties and prefixes are common.
    fn positions() -> impl Strategy<Value = Position> {
        let part = || "[!\"a~]{1,2}";
        (times(), part(), part())
            .prop_map(|(at, group, member)| Position { at, key: Key::new(group, member) })
    }

    fn times() -> impl Strategy<Value = i64> {
        prop::sample::select(vec![-1, 0, 15, 16, i64::MAX])
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 4096,
            rng_seed: RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_bounds_take_exactly_the_positions_that_a_query_asks_for(
            entry in positions().prop_map(|entry| Position { at: entry.at.max(0), ..entry }),
            after in option::of(positions()),
            (start, end) in (times(), times()),
            order in prop::sample::select(vec![Order::OldestFirst, Order::NewestFirst]),
        ) {
            let asked = (start..=end).contains(&entry.at) && match (&after, order) {
                (None, _) => true,
                (Some(after), Order::OldestFirst) => entry > *after,
                (Some(after), Order::NewestFirst) => entry < *after,
            };
            let query = Query {
                index: Index::Log,
                partition: String::new(),
                within: start..=end,
                after,
                tag_prefix: String::new(),
                tag_pattern: None,
                order,
                limit: 1,
            };
            let stored = sort_key(entry.at, &entry.key);
            let taken = bounds(&query).is_some_and(|(low, high)| (low..=high).contains(&stored));
            prop_assert_eq!(taken, asked);
            prop_assert_eq!(position(&stored), Some(entry));
        }
    }
}
