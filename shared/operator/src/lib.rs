//! Finds, explains, replays and erases the events of a Pokea inbox.
