//! What Pokea knows about an event, and the rules by which that changes. Nothing here does I/O.

mod address;
mod delivery;
mod event;

pub(crate) use self::address::{log_partition, variant_key};
pub use self::{
    address::{DeliveryKey, Lane, VARIANT_PREFIX, event_key, log_partitions, tag, untag},
    delivery::{Attempt, Delivery, DeliveryState, Lease, Wait},
    event::{Event, Hold, Origin, Placement, Stage, State},
};

/// The version of the stored format. A record of a later one is left alone and reported.
pub const FORMAT: u32 = 1;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
