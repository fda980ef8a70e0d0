//! The web console: static pages and a JSON API over an [`Operator`], on loopback.

mod actions;
mod assets;
mod bodies;
mod excerpt;
mod guard;
mod problem;
mod routes;
mod views;

use std::net::SocketAddr;

use anyhow::Context;
use axum::{
    Router,
    extract::FromRef,
    middleware::{from_fn, from_fn_with_state, map_response},
    routing::{get, post},
};
use pokea_operator::Operator;
use tokio::{net::TcpListener, sync::watch};

use self::guard::Token;

/// A console that serves until the process ends.
pub struct Console {
    address: SocketAddr,
    token: Token,
    operator: watch::Sender<Operator>,
}

/// Gives each request the operator of the configuration that is in use.
#[derive(Clone)]
struct Current(watch::Receiver<Operator>);

impl FromRef<Current> for Operator {
    fn from_ref(current: &Current) -> Self {
        current.0.borrow().clone()
    }
}

impl Console {
    /// Serves later requests under a new configuration.
    pub fn switch_to(&self, operator: Operator) {
        self.operator.send_replace(operator);
    }

    /// The link that opens the console. The token is in the fragment, which browsers never send.
    pub fn url(&self) -> String {
        format!("http://{}/#token={}", self.address, self.token.expose())
    }
}

/// Starts a console. `dev` says whether the inbox runs in this process.
pub async fn start(operator: Operator, listen: SocketAddr, dev: bool) -> anyhow::Result<Console> {
    guard::require_loopback(listen.ip())?;
    let listener = TcpListener::bind(listen)
        .await
        .with_context(|| format!("the console cannot listen on {listen}"))?;
    let (operator, current) = watch::channel(operator);
    let console = Console { address: listener.local_addr()?, token: Token::random(), operator };

    let app = assets::router()
        .nest("/api", api(Current(current), dev, console.token.clone()))
        .layer(from_fn(guard::same_origin))
        .layer(map_response(guard::confine));
    tokio::spawn(axum::serve(listener, app).into_future());
    Ok(console)
}

fn api(current: Current, dev: bool, token: Token) -> Router {
    Router::new()
        .route("/inbox", get(move |operator| views::inbox(operator, dev)))
        .route("/arrivals", get(views::arrivals))
        .route("/status", get(views::status))
        .route("/traffic", get(views::traffic))
        .route("/events", get(views::events))
        .route("/find", get(views::find))
        .route("/details", get(views::details))
        .route("/routes", get(routes::verdicts))
        .route("/preview", get(routes::preview))
        .route("/body", get(bodies::formatted))
        .route("/context", get(bodies::context))
        .route("/bytes", get(bodies::bytes))
        .route("/diff", get(bodies::diff))
        .route("/plan", post(actions::plan))
        .route("/dismiss", post(actions::dismiss))
        .route("/limit", post(actions::limit))
        .route("/replay", post(actions::replay))
        .route("/release", post(actions::release))
        .route("/pause", post(actions::pause))
        .route("/resume", post(actions::resume))
        .layer(from_fn_with_state(token, guard::bearer))
        .with_state(current)
}
