//! Drives the real `pokea` binary in temporary folders.

#![cfg(unix)]
#![allow(clippy::unwrap_used)]

mod app;
mod checks;
mod deploy;
mod dev;
mod events;
mod manners;
mod project;
mod schemes;
mod secrets;
