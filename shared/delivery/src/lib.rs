//! Pokea's worker, sweeper and handler API.
