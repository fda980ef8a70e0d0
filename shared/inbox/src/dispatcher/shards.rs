//! Sets of a lane's shards.

use serde::{Deserialize, Serialize};

/// Some of sixteen shards. In a store with more, shard `n` goes with shard `n % 16`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shards(u16);

impl Shards {
    /// The empty set.
    pub const NONE: Self = Self(0);
    /// Only shard 0.
    pub const FIRST: Self = Self(1);
    /// The whole lane.
    pub const ALL: Self = Self(u16::MAX);
    /// The number of shards in [`Self::ALL`].
    pub const COUNT: u32 = u16::BITS;

    /// The number of shards in the set.
    pub fn len(self) -> u32 {
        self.0.count_ones()
    }

    /// Whether the set has no shard.
    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }

    /// Whether a store's shard is in the set.
    pub fn contains(self, shard: u8) -> bool {
        self.overlaps(Self(1 << (u32::from(shard) % Self::COUNT)))
    }

    /// Whether the two have a shard in common.
    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// The union.
    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// The difference.
    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// The half with the higher numbers, rounded down.
    pub fn upper_half(self) -> Self {
        let without_lowest = |bits: u16, _| bits & (bits - 1);
        Self((0..self.len().div_ceil(2)).fold(self.0, without_lowest))
    }
}
