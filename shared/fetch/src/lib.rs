//! The small HTTPS client with which the receiver fetches senders' public keys.
//!
//! The worker's HTTP client would make the receive binary much larger. This client uses only crates
//! that the AWS SDK already links.

use std::{
    env,
    net::SocketAddr,
    sync::{Arc, OnceLock},
};

use async_trait::async_trait;
use bytes::Bytes;
use http::{
    HeaderValue, Request, Response, Uri,
    header::{HOST, USER_AGENT},
    uri::Scheme,
};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::HttpsConnector;
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use pokea_inbox::ports::{KeyServers, MAX_KEY_ANSWER, Unavailable};
use rustls::{ClientConfig, RootCertStore, pki_types::CertificateDer};

/// Names a server on this machine, such as `127.0.0.1:9000`, that replaces every sender's key server in tests.
const STAND_IN: &str = "POKEA_KEY_SERVER";

/// Sends over HTTP/1.1, trusting the system's root certificates. It is set up on first use.
#[derive(Debug, Default)]
pub struct KeyClient {
    roots: OnceLock<Vec<Vec<u8>>>,
    client: OnceLock<Client<HttpsConnector<HttpConnector>, Full<Bytes>>>,
}

impl KeyClient {
    fn client(&self) -> &Client<HttpsConnector<HttpConnector>, Full<Bytes>> {
        self.client.get_or_init(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(
                self.roots().iter().map(|der| CertificateDer::from_slice(der)),
            );
            #[expect(
                deprecated,
                reason = "ring lacks post-quantum key exchange, but is already linked"
            )]
            let mut provider = rustls::crypto::ring::default_provider();
            // Put X25519 first: each connection computes a key for the first group, and P-384 is
            // slow.
            provider.kx_groups.sort_by_key(|group| group.name() != rustls::NamedGroup::X25519);
            let tls = ClientConfig::builder_with_provider(Arc::new(provider))
                .with_safe_default_protocol_versions()
                .expect("ring supports the default versions")
                .with_root_certificates(roots)
                .with_no_client_auth();
            let mut tcp = HttpConnector::new();
            tcp.set_nodelay(true);
            tcp.enforce_http(false);
            // Fetches are rare, so the server would close an idle connection before its next use.
            Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build((tcp, tls).into())
        })
    }
}

#[async_trait]
impl KeyServers for KeyClient {
    async fn send(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>, Unavailable> {
        if request.uri().scheme() != Some(&Scheme::HTTPS) {
            return Err(failed("the URL is not https"));
        }
        if let Some(address) = env::var(STAND_IN).ok().filter(|address| !address.is_empty()) {
            divert(&mut request, &address)
                .ok_or_else(|| failed("POKEA_KEY_SERVER is not a loopback address and port"))?;
        }
        let agent = HeaderValue::from_static(concat!("pokea/", env!("CARGO_PKG_VERSION")));
        request.headers_mut().insert(USER_AGENT, agent);
        // An error's own text may hold the URL, which may hold a token.
        let response = self.client().request(request.map(Full::new)).await;
        let response = response
            .map_err(|error| failed(if error.is_connect() { "connect" } else { "network" }))?;
        let (head, body) = response.into_parts();
        let body = Limited::new(body, MAX_KEY_ANSWER).collect().await;
        Ok(Response::from_parts(
            head,
            body.map_err(|_| failed("the answer is too large, or was cut off"))?.to_bytes(),
        ))
    }

    fn roots(&self) -> &[Vec<u8>] {
        self.roots.get_or_init(|| {
            rustls_native_certs::load_native_certs().certs.iter().map(|der| der.to_vec()).collect()
        })
    }
}

/// Sends the request to a test server, with the real name in `Host`. Plain HTTP is safe only on loopback.
fn divert(request: &mut Request<Bytes>, address: &str) -> Option<()> {
    let address = address.parse().ok().filter(|address: &SocketAddr| address.ip().is_loopback())?;
    let host = request.uri().authority()?.as_str().parse().ok()?;
    let uri: Uri = format!("http://{address}{}", request.uri().path_and_query()?).parse().ok()?;
    request.headers_mut().insert(HOST, host);
    *request.uri_mut() = uri;
    Some(())
}

fn failed(cause: &str) -> Unavailable {
    Unavailable::new("the sender's server", cause)
}
