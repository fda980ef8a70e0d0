//! A destination to try Pokea with: it checks a delivery's signature, as an application should.

use std::{io, net::Ipv4Addr, sync::Arc};

use anyhow::{Context, Result};
use axum::{
    Router,
    extract::{DefaultBodyLimit, Path},
    routing::any,
};
use bytes::Bytes;
use http::{StatusCode, request::Parts};
use jiff::Timestamp;
use pokea_inbox::{
    Config, MAX_BODY,
    config::{Address, SignAs, Target as Kind},
    keys::{KeyCache, KeyRing},
};
use pokea_verify::{Keys, Request, Scheme};
use tokio::{net::TcpListener, task::JoinSet};
use url::Url;

use crate::{http::is_demo, target::Target};

/// Serves the demo if a destination has the demo's URL. Returns the configuration with the demo's
/// real address, and the demo's tasks. Dropping the tasks stops the demo.
pub async fn serve(target: &Target) -> Result<(Config, JoinSet<io::Result<()>>)> {
    let (mut config, mut tasks) = (target.config().clone(), JoinSet::new());
    let urls = config.destinations.iter_mut().filter_map(|(name, it)| match &mut it.target {
        Kind::Http { url: Address::Url(url), .. } if is_demo(url) => Some((name, url)),
        _ => None,
    });
    let urls: Vec<_> = urls.collect();
    if urls.is_empty() {
        return Ok((config, tasks));
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    for (name, url) in urls {
        *url = Url::parse(&format!("http://{}/{name}", listener.local_addr()?))?;
    }

    let standard = Scheme::builtin("standard-webhooks").context("a built-in scheme is missing")?;
    let host = target.ledger().host().clone();
    let keys = KeyCache::new(target.destination_keys.clone(), host);
    let keys = Arc::new(keys.refreshing_every(std::time::Duration::from_millis(100)));
    let served = Arc::new(config.clone());
    let receive = async move |Path(name): Path<String>, head: Parts, body: Bytes| {
        let Ok(ring): Result<Arc<KeyRing>, _> = keys.current().await else {
            return StatusCode::SERVICE_UNAVAILABLE;
        };
        let Some(Kind::Http { url: Address::Url(url), sign_as, .. }) =
            served.destinations.get(&name).map(|it| &it.target)
        else {
            return StatusCode::NOT_FOUND;
        };
        let source =
            head.headers.get("pokea-source").and_then(|it| served.sources.get(it.to_str().ok()?));
        let scheme =
            source.filter(|_| *sign_as == SignAs::Sender).map_or(&standard, |it| &it.scheme);
        if scheme.has_secret_path() {
            // Such a sender signs nothing, and the demo's URL has no secret.
            return StatusCode::OK;
        }
        let (query, now) = (head.uri.query().unwrap_or_default(), Timestamp::now());
        let Parts { method, headers, .. } = &head;
        let request = Request { method, url: Some(url.as_str()), query, headers, body: &body };
        let keys = Keys { signing: &ring.live(&name, now), ..Keys::default() };
        scheme.verify(&request, keys, now).map_or(StatusCode::UNAUTHORIZED, |_| StatusCode::OK)
    };
    // A reconciled delivery can be over `MAX_BODY`: it adds the state, and may encode the body in
    // base64.
    let app =
        Router::new().route("/{name}", any(receive)).layer(DefaultBodyLimit::max(4 * MAX_BODY));
    tasks.spawn(async { axum::serve(listener, app).await });
    Ok((config, tasks))
}
