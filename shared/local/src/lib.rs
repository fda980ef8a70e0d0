//! Runs a Pokea inbox in one process, on SQLite.
