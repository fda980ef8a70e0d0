//! Tests of verification through its public API.
#![allow(clippy::unwrap_used)]

mod support;
mod vectors;
