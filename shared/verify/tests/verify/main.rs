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
mod public_keys;
mod resending;
mod scopes;
mod secret_urls;
mod settings;
mod signatures;
mod signed_text;
mod support;
mod tokens;
mod urls;
mod vectors;
