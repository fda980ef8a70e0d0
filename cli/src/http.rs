//! The HTTP client and the URL checks for the requests that the command itself sends.

use std::{net::Ipv4Addr, time::Duration};

use anyhow::Result;
use reqwest::{Client, redirect};
use url::{Host, Url};

use crate::error::problem;

const TIMEOUT: Duration = Duration::from_secs(30);

/// The client follows no redirect, like a sender. It uses no proxy for a loopback URL, because a
/// proxy could not reach this machine's ports.
pub fn client_for(url: &Url) -> Result<Client> {
    #[expect(deprecated, reason = "the provider that the rest of Pokea links")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = Client::builder()
        .user_agent(concat!("pokea/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .timeout(TIMEOUT);
    let builder = match url.domain().filter(|name| name.ends_with(".localhost")) {
        // Emulators give out such names, and not every system resolves them.
        Some(name) => builder.resolve(name, (Ipv4Addr::LOCALHOST, 0).into()),
        None => builder,
    };
    Ok(if is_loopback(url) { builder.no_proxy() } else { builder }.build()?)
}

pub fn is_loopback(url: &Url) -> bool {
    url.host().is_some_and(|host| match host {
        Host::Domain(name) => name == "localhost" || name.ends_with(".localhost"),
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    })
}

/// Whether the URL asks for the demo of `pokea dev`. Nothing else can listen on port 0.
pub fn is_demo(url: &Url) -> bool {
    is_loopback(url) && url.port() == Some(0)
}

/// Parses a URL on the command line.
pub fn parse_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("write it like https://hooks.example.com/webhooks/kyc")
}

/// The error for a request that got no answer. It names only the URL's origin, because the rest of
/// a URL can hold a credential.
pub fn unreachable(url: &Url, error: reqwest::Error, help: &str) -> anyhow::Error {
    let cause = anyhow::Error::from(error.without_url()).root_cause().to_string();
    problem(format!("no answer from {}: {cause}", url.origin().ascii_serialization()), help)
}
