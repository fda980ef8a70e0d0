//! Keeps out other users of the machine, and other pages in the operator's browser.

use std::net::IpAddr;

use anyhow::ensure;
use axum::{
    extract::{Request, State},
    middleware::Next,
    response::{IntoResponse, Response},
};
use http::{HeaderValue, StatusCode, header};
use pokea_inbox::ports::{Host, System};
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

use crate::error::problem;

/// With Trusted Types required and no policy allowed, no script can turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

/// The credential for one run of the console. It is not a cookie, because a browser sends a host's
/// cookies to every port of that host.
#[derive(Clone)]
pub struct Token(SecretString);

impl Token {
    pub fn random() -> Self {
        Self(format!("{:016x}{:016x}", System.random(), System.random()).into())
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

/// The console has no TLS, so its token must not cross a network.
pub fn require_loopback(ip: IpAddr) -> anyhow::Result<()> {
    let message = format!("the console listens only on loopback, and {ip} is not");
    let help = "use 127.0.0.1, and an SSH tunnel to reach it from elsewhere";
    ensure!(ip.is_loopback(), problem(message, help));
    Ok(())
}

/// Requires the token.
pub async fn bearer(State(token): State<Token>, request: Request, next: Next) -> Response {
    let given = request.headers().get(header::AUTHORIZATION);
    let given = given.and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    if given.is_some_and(|given| given.ct_eq(token.expose().as_bytes()).into()) {
        return next.run(request).await;
    }
    let help = "open the link that `pokea dev` or `pokea console` printed";
    (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], help).into_response()
}

/// Refuses a `Host` that is not loopback, against DNS rebinding, and any cross-origin request.
pub async fn same_origin(request: Request, next: Next) -> Response {
    let headers = request.headers();
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let own = format!("http://{host}");
    if is_loopback(host) && headers.get_all(header::ORIGIN).iter().all(|origin| *origin == own) {
        return next.run(request).await;
    }
    let help = "the console answers only its own pages, at localhost or a loopback address";
    (StatusCode::FORBIDDEN, help).into_response()
}

/// Adds the security headers to a response.
pub async fn confine(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Any port will do, since an SSH tunnel may change it.
fn is_loopback(host: &str) -> bool {
    let with_port = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let name = with_port.map_or(host, |(name, _)| name);
    name == "localhost"
        || name.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_loopback_address_may_be_listened_on() {
        let allowed = |ip: &str| require_loopback(ip.parse().expect("an address")).is_ok();
        assert_eq!(["127.0.0.1", "::1"].map(allowed), [true; 2]);
        assert_eq!(["0.0.0.0", "::", "192.0.2.1"].map(allowed), [false; 3]);
    }
}
