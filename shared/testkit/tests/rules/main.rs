//! The rules, one scripted story at a time, on ports in memory and a paused clock.

#![allow(clippy::unwrap_used)]

mod alkax;
mod arrivals;
mod bodies;
mod callbacks;
mod catching_up;
mod context;
mod delivery;
mod dismissal;
mod erasure;
mod expressions;
mod handed_keys;
mod handler_limits;
mod handlers;
mod identity;
mod interruptions;
mod keys;
mod kinds;
mod listing;
mod messages;
mod myaza;
mod odd_json;
mod ordering;
mod pace;
mod paging;
mod published_keys;
mod quarantine;
mod reconciliation;
mod refunds;
mod renaming;
mod replay;
mod scopes;
mod search;
mod services;
mod signing_as_sender;
mod stored_formats;
mod sweeping;
mod traffic;
mod vectors;
mod world;
