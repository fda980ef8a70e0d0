//! The name under which a delivery records its route.

use serde::{Deserialize, Serialize};

use crate::digest;

/// A digest of a route's source, types and destination, so the id does not change when routes are
/// added or reordered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RouteId(String);

impl RouteId {
    pub(super) fn new(source: &str, types: &[String], to: &str) -> Self {
        let mut parts = Vec::from_iter(types.iter().map(String::as_str));
        parts.sort_unstable();
        parts.extend([source, to]);
        // The id is short because every delivery stores it. Only routes to one destination must differ.
        Self(digest(&parts)[..8].to_owned())
    }

    pub(super) fn with(&self, condition: &str) -> Self {
        Self(digest(&[&self.0, condition])[..self.0.len()].to_owned())
    }

    /// Eight hex digits.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}
