//! An item as DynamoDB attributes. Names count towards the billed size, so most are one letter.

use std::{collections::HashMap, str::FromStr};

use aws_sdk_dynamodb::{primitives::Blob, types::AttributeValue};
use pokea_inbox::ports::{Index, IndexKey, Item, Key, Revision};

use super::index::{Schema, position, sort_key};

pub(super) type Attributes = HashMap<String, AttributeValue>;

pub(super) const GROUP: &str = "pk";
pub(super) const MEMBER: &str = "sk";
pub(super) const REVISION: &str = "r";
pub(super) const TAG: &str = "tag";
const FORMAT: &str = "f";
const DATA: &str = "d";
const BODY: &str = "b";
const EXPIRES: &str = "expires";

pub(super) fn text(text: impl Into<String>) -> AttributeValue {
    AttributeValue::S(text.into())
}

pub(super) fn number(number: impl ToString) -> AttributeValue {
    AttributeValue::N(number.to_string())
}

pub(super) fn address(key: &Key) -> Attributes {
    Attributes::from([(GROUP.into(), text(&key.group)), (MEMBER.into(), text(&key.member))])
}

/// The names of all attributes but the key and the body.
pub(super) fn changeable() -> impl Iterator<Item = &'static str> {
    let indexes = [Index::Open, Index::Log].map(Schema::of);
    let index_keys = indexes.into_iter().flat_map(|schema| [schema.partition, schema.sort]);
    [REVISION, FORMAT, DATA, TAG, EXPIRES].into_iter().chain(index_keys)
}

pub(super) fn encode(item: &Item) -> Attributes {
    let mut attributes = address(&item.key);
    let mut set = |name: &str, value| attributes.insert(name.to_owned(), value);
    set(REVISION, number(item.revision.0));
    set(FORMAT, number(item.format));
    set(DATA, text(&item.data));
    if !item.body.is_empty() {
        set(BODY, AttributeValue::B(Blob::new(item.body.to_vec())));
    }
    if !item.tag.is_empty() {
        set(TAG, text(&item.tag));
    }
    if let Some(expires) = item.expires {
        set(EXPIRES, number(expires));
    }
    for (index, place) in [(Index::Open, &item.open), (Index::Log, &item.log)] {
        if let Some(place) = place {
            let schema = Schema::of(index);
            set(schema.partition, text(&place.partition));
            set(schema.sort, text(sort_key(place.at, &item.key)));
        }
    }
    attributes
}

/// Never fails: what is missing or of another type reads as empty, and the ledger then reports the
/// record as unreadable and leaves it alone.
pub(super) fn decode(key: &Key, mut attributes: Attributes) -> Item {
    let body = match attributes.remove(BODY) {
        Some(AttributeValue::B(blob)) => blob.into_inner(),
        _ => Vec::new(),
    };
    let place = |index| {
        let schema = Schema::of(index);
        let partition = text_of(&attributes, schema.partition)?.to_owned();
        Some(IndexKey { partition, at: position(text_of(&attributes, schema.sort)?)?.at })
    };
    Item {
        key: key.clone(),
        revision: Revision(number_of(&attributes, REVISION).unwrap_or_default()),
        format: number_of(&attributes, FORMAT).unwrap_or_default(),
        data: text_of(&attributes, DATA).unwrap_or_default().to_owned(),
        body: body.into(),
        open: place(Index::Open),
        log: place(Index::Log),
        tag: text_of(&attributes, TAG).unwrap_or_default().to_owned(),
        expires: number_of(&attributes, EXPIRES),
    }
}

pub(super) fn text_of<'a>(attributes: &'a Attributes, name: &str) -> Option<&'a str> {
    attributes.get(name)?.as_s().ok().map(String::as_str)
}

fn number_of<T: FromStr>(attributes: &Attributes, name: &str) -> Option<T> {
    attributes.get(name)?.as_n().ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Item {
        Item {
            key: Key::new("group", "member"),
            revision: Revision(u64::MAX),
            format: 1,
            data: "{}".into(),
            body: b"\xff\x00".as_slice().into(),
            open: Some(IndexKey { partition: "new.3".into(), at: 1_800_000_000_000 }),
            log: None,
            tag: "paid".into(),
            expires: Some(1_900_000_000),
        }
    }

    /// Tables outlive versions, so this layout is fixed.
    #[test]
    fn the_stored_layout_stays_as_it_is() {
        let stored = [
            ("pk", text("group")),
            ("sk", text("member")),
            ("r", number("18446744073709551615")),
            ("f", number(1)),
            ("d", text("{}")),
            ("b", AttributeValue::B(Blob::new(*b"\xff\x00"))),
            ("open_pk", text("new.3")),
            ("open_sk", text("000001a3185c5000group member")),
            ("tag", text("paid")),
            ("expires", number(1_900_000_000)),
        ];
        let stored = Attributes::from(stored.map(|(name, value)| (name.to_owned(), value)));
        assert_eq!(encode(&sample()), stored);
        assert_eq!(decode(&sample().key, stored), sample());
    }

    #[test]
    fn an_item_from_a_newer_version_loads_with_its_format() {
        let mut attributes = encode(&Item { format: 7, ..sample() });
        attributes.insert("later".into(), AttributeValue::Bool(true));
        attributes.insert(DATA.into(), AttributeValue::M(Attributes::new()));
        let expected = Item { format: 7, data: String::new(), ..sample() };
        assert_eq!(decode(&sample().key, attributes), expected);
    }
}
