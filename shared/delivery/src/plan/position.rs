//! Where an event belongs among the events of its entity.

use pokea_inbox::{config::Ordering, record::Version};
use pokea_json as json;

/// What a route's ordering makes of an event.
pub(crate) enum Placing {
    /// Ordering does not apply.
    Exempt,
    /// It should apply, but the event's key or version is unusable.
    Unusable,
    At(Position),
}

pub(crate) struct Position {
    pub entity: String,
    pub version: Version,
}

pub(crate) fn position(ordering: &Ordering, body: &[u8]) -> Placing {
    let field = |pointer: &str| json::first(body, pointer);
    if ordering.unless.as_deref().and_then(field).is_some_and(|value| value != b"null") {
        return Placing::Exempt;
    }
    let text = |pointer| field(pointer).and_then(json::text);
    let entity = text(&ordering.key).filter(|entity| !entity.is_empty());
    match (entity, text(&ordering.version).and_then(|text| Version::parse(&text))) {
        (Some(entity), Some(version)) => Placing::At(Position { entity, version }),
        (None, _) | (_, None) => Placing::Unusable,
    }
}
