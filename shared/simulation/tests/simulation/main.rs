//! The simulation's quick seeds, its own soundness, recovery, and the properties of stored records.

#![allow(clippy::unwrap_used)]

mod pace;
mod records;
mod recovery;
mod seeds;
