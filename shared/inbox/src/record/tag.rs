//! What both indexes know of an event, so that a listing reads only the records that it may show.
//!
//! A tag is the source, a space, the type, a line end and a suffix. The suffix is empty for an
//! event that is delivered at once, whose entries in the log are therefore written only once.

/// Takes the place of the type for a batch, which only carries events.
pub const BATCH_TYPE: &str = "\tbatch";

/// The suffix of an event that is held, unrouted, superseded, dismissed or erased.
pub(crate) const UNDELIVERED: &str = "!";

/// A tag with no suffix. The line end lets a prefix match a whole type.
pub fn tag(source: &str, event_type: &str) -> String {
    format!("{source} {event_type}\n")
}

/// The source and the event type in a [`tag`].
pub fn untag(tag: &str) -> (&str, &str) {
    tag.rsplit_once('\n').map_or(tag, |(front, _)| front).split_once(' ').unwrap_or_default()
}

/// What follows a tag's type: `!` for an undelivered event, and otherwise the destinations whose
/// deliveries have records of their own, with commas between them. Format 1 has no suffix.
pub fn tag_suffix(tag: &str) -> &str {
    tag.rsplit_once('\n').map_or("", |(_, suffix)| suffix)
}
