//! What Pokea knows about an event, and the rules by which that changes. Nothing here does I/O.

mod action;
mod address;
mod delivery;
mod event;
mod failure;
mod kind;
mod marks;
mod reply;
mod state;
mod tag;
mod transition;
mod version;

pub use self::{
    action::{Action, ActionKind},
    address::{DeliveryKey, Lane, event_key, is_event, is_variant, scope_in},
    delivery::{Attempt, Delivery, DeliveryState, Lease, Wait},
    event::{About, Event, Hold, Origin, Placement, Stage, Via},
    failure::{Failure, FailureClass},
    kind::RecordKind,
    marks::{Burst, Comparison, Mark, Marks, Series},
    reply::Reply,
    state::State,
    tag::{BATCH_TYPE, tag, tag_suffix, untag},
    transition::{Phase, Transition},
    version::Version,
};
pub(crate) use self::{
    address::{LATER_PREFIX, SCOPE_DIGITS, delivery_log, first_key, later_key, partition, place},
    tag::UNDELIVERED,
};

/// The version of the stored format as a whole. It rises with the version of any kind of record.
pub const FORMAT: u32 = 2;

/// The newest version of an event's record. A record of a later one is left alone and reported.
pub(crate) const EVENT_VERSION: u32 = 2;

/// The newest version of a delivery's own record.
pub(crate) const DELIVERY_VERSION: u32 = 1;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
