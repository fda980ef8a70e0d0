//! Which events an operator means. An index only gives candidates, and each candidate's record decides.

use jiff::Timestamp;
use pokea_inbox::{
    Loaded,
    ports::Key,
    record::{Event, Origin, State},
};
use wildmatch::WildMatch;

use crate::Search;

/// Which events. The default is all, newest first.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Only this source's.
    pub source: Option<String>,
    /// Only types that match this pattern, in which `*` stands for any text.
    pub event_type: Option<String>,
    /// Only those with a delivery to this destination.
    pub destination: Option<String>,
    /// Only events whose delivery to `destination`, or else whose worst delivery, is in this state.
    pub state: Option<State>,
    /// Only those that arrived at or after this time.
    pub since: Option<Timestamp>,
    /// Only those that arrived before this time.
    pub until: Option<Timestamp>,
    /// Only the items of this batch.
    pub batch: Option<Key>,
    /// Only those with this content.
    pub search: Search,
    /// Reverses the order.
    pub oldest_first: bool,
}

impl Filter {
    /// Applies the conditions on what an event has from its arrival, apart from its content.
    pub(crate) fn takes_arrival(&self, event: &Event) -> bool {
        let received = Timestamp::from(event.received);
        self.event_type.as_ref().is_none_or(|it| WildMatch::new(it).matches(&event.event_type))
            && self.since.is_none_or(|since| received >= since)
            && self.until.is_none_or(|until| received < until)
            && self
                .batch
                .as_ref()
                .is_none_or(|it| matches!(&event.origin, Origin::Batch(own) if own == it))
    }

    /// Applies the conditions that can change. An event can have several entries in an index, and
    /// only the entry of the record that decides its state counts.
    pub(crate) fn takes_state(&self, loaded: &Loaded, indexed: &Key) -> bool {
        let mut deliveries = loaded.event().deliveries.iter();
        let (state, delivery) = match &self.destination {
            Some(destination) => match deliveries.find(|(name, _)| *name == destination) {
                Some(found @ (_, delivery)) => (delivery.state.into(), Some(found)),
                None => return false,
            },
            None => {
                let state = loaded.event().state();
                (state, deliveries.find(|(_, delivery)| State::from(delivery.state) == state))
            }
        };
        let home = delivery.map_or(loaded.key(), |(name, _)| loaded.home_of(name));
        self.state.is_none_or(|wanted| state == wanted && home == indexed)
    }
}
