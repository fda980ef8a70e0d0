//! A destination to try Pokea with: it checks a delivery's signature, as an application should.

use std::{net::Ipv4Addr, sync::Arc};

use anyhow::{Context, Result};
use axum::{
    Router,
    extract::{DefaultBodyLimit, Path},
    routing::post,
};
use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};
use jiff::Timestamp;
use pokea_inbox::{
    Config, MAX_BODY,
    config::Target as Kind,
    keys::{KeyCache, KeyRing},
};
use pokea_verify::{Keys, Request, Scheme};
use tokio::net::TcpListener;
use url::Url;

use crate::{http::is_loopback, target::Target};

/// Nothing can listen on port 0, so such a URL never meant anything else.
pub fn is_demo(url: &Url) -> bool {
    is_loopback(url) && url.port() == Some(0)
}

/// Serves the demo if a destination asks for it, and returns the configuration with its address.
pub async fn serve(target: &Target) -> Result<Config> {
    let mut config = target.config().clone();
    let urls = config.destinations.iter_mut().filter_map(|(name, it)| match &mut it.target {
        Kind::Http { url, .. } if is_demo(url) => Some((name, url)),
        _ => None,
    });
    let urls: Vec<_> = urls.collect();
    if urls.is_empty() {
        return Ok(config);
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    for (name, url) in urls {
        *url = Url::parse(&format!("http://{}/{name}", listener.local_addr()?))?;
    }

    let scheme = Scheme::builtin("standard-webhooks").context("a built-in scheme is missing")?;
    let host = target.ledger().host().clone();
    let keys = KeyCache::new(target.destination_keys.clone(), host);
    let keys = Arc::new(keys.refreshing_every(std::time::Duration::from_millis(100)));
    let receive = async move |Path(name): Path<String>, headers: HeaderMap, body: Bytes| {
        let Ok(ring): Result<Arc<KeyRing>, _> = keys.current().await else {
            return StatusCode::SERVICE_UNAVAILABLE;
        };
        let (method, now) = (&Method::POST, Timestamp::now());
        let request = Request { method, url: None, query: "", headers: &headers, body: &body };
        match scheme.verify(
            &request,
            Keys { signing: &ring.live(&name, now), verify_token: &[] },
            now,
        ) {
            Ok(_) => StatusCode::OK,
            Err(_) => StatusCode::UNAUTHORIZED,
        }
    };
    // A reconciled event comes with its state, and its body perhaps in base64.
    let app =
        Router::new().route("/{name}", post(receive)).layer(DefaultBodyLimit::max(4 * MAX_BODY));
    tokio::spawn(async { axum::serve(listener, app).await });
    Ok(config)
}
