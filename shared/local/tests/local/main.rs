//! A local inbox, on real files and loopback sockets.

#![allow(clippy::unwrap_used)]

mod clock;
mod folder;
mod rig;
mod running;
mod server;
mod store;
