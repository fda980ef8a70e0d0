//! The adapters, against the emulator and against scripted replies.

#![allow(clippy::unwrap_used)]

mod emulated;
mod scripted;
