//! Drives the real `pokea` binary in temporary folders.

#![cfg(unix)]
#![allow(clippy::unwrap_used)]

mod app;
mod checks;
mod deploy;
mod dev;
mod developing;
mod events;
mod manners;
mod operating;
mod ordering;
mod project;
mod public_keys;
mod routes;
mod schemes;
mod secrets;
