//! Proves who sent a webhook: one engine that reads scheme descriptions.
