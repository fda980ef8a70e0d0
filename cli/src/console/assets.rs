//! The page's files, embedded in the binary. They hold no data, so they need no token.

use axum::{Router, routing::get};
use http::header::CONTENT_TYPE;

macro_rules! embed {
    ($($path:literal),* $(,)?) => {
        &[$(($path, include_str!(concat!("../../assets", $path)))),*]
    };
}

const FILES: &[(&str, &str)] = embed![
    "/index.html",
    "/icon.svg",
    "/css/base.css",
    "/css/controls.css",
    "/css/event.css",
    "/css/events.css",
    "/css/layout.css",
    "/css/overview.css",
    "/js/actions.js",
    "/js/api.js",
    "/js/body.js",
    "/js/bulk.js",
    "/js/chart.js",
    "/js/context.js",
    "/js/dialog.js",
    "/js/dom.js",
    "/js/event.js",
    "/js/events.js",
    "/js/filters.js",
    "/js/format.js",
    "/js/keyboard.js",
    "/js/live.js",
    "/js/main.js",
    "/js/overview.js",
    "/js/parts.js",
    "/js/refusals.js",
    "/js/routes.js",
    "/js/timeline.js",
    "/js/traffic.js",
];

pub fn router() -> Router {
    FILES.iter().fold(Router::new(), |router, &(path, text)| {
        let content_type = match path.rsplit('.').next() {
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/html; charset=utf-8",
        };
        let path = path.strip_suffix("index.html").unwrap_or(path);
        router.route(path, get(([(CONTENT_TYPE, content_type)], text)))
    })
}
