//! Tests of verification through its public API.
#![allow(clippy::unwrap_used)]

mod batches;
mod bodies;
mod case;
mod context;
mod descriptions;
mod diagnosis;
mod freshness;
mod handshakes;
mod identity;
mod keys;
mod manual;
mod properties;
mod resending;
mod scopes;
mod secret_urls;
mod signatures;
mod signed_text;
mod support;
mod urls;
mod vectors;
