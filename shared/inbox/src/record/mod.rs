//! What Pokea knows about an event, and the rules by which that changes. Nothing here does I/O.

mod address;
mod delivery;
mod event;
mod failure;
mod kind;
mod state;
mod transition;
mod version;

pub(crate) use self::address::{first_key, partitions, place, variant_key};
pub use self::{
    address::{DeliveryKey, Lane, event_key, is_event, is_variant, tag, untag},
    delivery::{Attempt, Delivery, DeliveryState, Lease, Wait},
    event::{Event, Hold, Origin, Placement, Stage},
    failure::{Failure, FailureClass},
    kind::RecordKind,
    state::State,
    transition::{Phase, Transition},
    version::Version,
};

/// The version of the stored format. A record of a later one is left alone and reported.
pub const FORMAT: u32 = 1;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
