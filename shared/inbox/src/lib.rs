//! Pokea's configuration, records and receiver, over narrow ports.
