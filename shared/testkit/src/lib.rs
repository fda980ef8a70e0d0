//! In-memory ports, the store contract and the tests of Pokea's rules.

pub mod applications;
pub mod contract;
pub mod memory;
