//! `pokea.toml`, as people write it and miswrite it.

#![allow(clippy::unwrap_used)]

mod expressions;
mod mistakes;
mod published;
mod reading;
mod transitions;

/// A sound file that ends inside its source, so that a test can add keys to it, or more tables.
const BASE: &str = r#"environment = "production"

[destinations.app]
url = "https://app.example.com/hooks"

[sources.kyc]
scheme = "myaza"
"#;

/// Starts a route to which a test can add keys.
const ROUTE: &str = "[[routes]]\nsource = \"kyc\"\nto = \"app\"\n";
