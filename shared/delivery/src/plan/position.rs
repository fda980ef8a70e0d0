//! Where an event belongs among the events of its entity.

use pokea_inbox::record::{Event, Series, Version};
use pokea_json as json;

use super::ResolvedRoute;

/// What a route's ordering makes of an event.
pub(crate) enum Placing<'a> {
    /// Ordering does not apply.
    Exempt,
    /// It should apply, but the event's key or version is unusable.
    Unusable,
    At(Position<'a>),
}

pub(crate) struct Position<'a> {
    /// The JSON pointer at which the entity was found.
    pub key: &'a str,
    pub entity: String,
    pub series: Series,
    pub version: Version,
}

impl<'a> ResolvedRoute<'a> {
    pub(crate) fn place(&self, event: &Event, body: &[u8]) -> Placing<'a> {
        let Some((route, order)) = self.ordered_by.and_then(|it| Some((it, it.order.as_ref()?)))
        else {
            return Placing::Exempt;
        };
        let field = |pointer: &str| json::first(body, pointer);
        if order.unless.as_deref().and_then(field).is_some_and(|value| value != b"null") {
            return Placing::Exempt;
        }
        let text = |pointer| field(pointer).and_then(json::text);
        let entity = text(&order.key).filter(|entity| !entity.is_empty());
        let version = text(&order.version).and_then(|text| Version::parse(&text));
        let Some((entity, version)) = entity.zip(version) else { return Placing::Unusable };

        let kind = match (&order.kind, event.event_type.split_once(['.', '/', ':'])) {
            (Some(joined), _) => joined.clone(),
            (None, Some((start, _))) => start.to_owned(),
            // No other kind has a colon.
            (None, None) => format!("route:{}", route.id.as_str()),
        };
        let series = Series { kind, pointer: order.version.clone() };
        Placing::At(Position { key: &order.key, entity, series, version })
    }
}
