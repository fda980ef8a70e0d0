//! Tests of verification through its public API.
#![allow(clippy::unwrap_used)]

mod batches;
mod descriptions;
mod diagnosis;
mod handshakes;
mod identity;
mod manual;
mod properties;
mod signatures;
mod support;
mod vectors;
