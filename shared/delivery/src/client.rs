//! The real HTTP client.

use std::{sync::OnceLock, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use pokea_inbox::record::Reply;
use reqwest::{Client, redirect, retry};

use crate::transport::{Failure, FailureClass, Http};

/// Reading a short reply to its end lets the connection be used again.
const MAX_UNWANTED_REPLY: u64 = 16 * 1024;
const WAIT_FOR_FAILING_REPLY: Duration = Duration::from_millis(250);

/// Sends over HTTP/1.1, trusting the system's root certificates.
#[derive(Debug, Default)]
pub struct HttpClient {
    /// Loading the roots is slow, and a worker with only AWS destinations never needs them.
    client: OnceLock<Option<Client>>,
}

impl HttpClient {
    /// A client that is set up on first use.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the client up now, such as during a function's init phase.
    pub fn prepare(&self) -> Result<&Client, Failure> {
        let build = || {
            #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but starts fast")]
            let mut provider = rustls::crypto::ring::default_provider();
            // The first group's key share is computed for every connection, and P-384 takes a millisecond.
            provider.kx_groups.sort_by_key(|group| group.name() != rustls::NamedGroup::X25519);
            // This fails only if the application has already installed a provider, which works too.
            let _ = provider.install_default();
            Client::builder()
                .user_agent(concat!("pokea/", env!("CARGO_PKG_VERSION")))
                .redirect(redirect::Policy::none())
                .retry(retry::never())
                // Plain HTTP is allowed only on loopback, so a proxy must not take it off this
                // machine.
                .no_proxy()
                // Servers close idle connections after as little as five seconds.
                .pool_idle_timeout(Duration::from_secs(4))
                .build()
                .ok()
        };
        self.client
            .get_or_init(build)
            .as_ref()
            .ok_or_else(|| FailureClass::NoRootCertificates.into())
    }
}

#[async_trait]
impl Http for HttpClient {
    async fn send(
        &self,
        request: http::Request<Bytes>,
        read_limit: usize,
    ) -> Result<http::Response<Bytes>, Failure> {
        let request = request.try_into().map_err(classify)?;
        let mut reply = self.prepare()?.execute(request).await.map_err(classify)?;
        let mut response = http::Response::new(Bytes::new());
        *response.status_mut() = reply.status();
        *response.headers_mut() = std::mem::take(reply.headers_mut());

        if !reply.status().is_success() {
            return Ok(with_start_of(reply, response).await);
        }
        if read_limit == 0 {
            // The status is the verdict, so a body that stalls or breaks must not change it.
            if reply.content_length().is_some_and(|length| length <= MAX_UNWANTED_REPLY) {
                let _ = tokio::time::timeout(Duration::from_millis(20), reply.bytes()).await;
            }
            return Ok(response);
        }
        let mut body = Vec::new();
        while let Some(chunk) = reply.chunk().await.map_err(classify)? {
            if body.len() + chunk.len() > read_limit {
                return Err(FailureClass::TooLarge.into());
            }
            body.extend_from_slice(&chunk);
        }
        Ok(response.map(|_| body.into()))
    }
}

/// Adds as much of a failing reply's body as arrives promptly. Only the status decides the outcome.
async fn with_start_of(
    mut reply: reqwest::Response,
    response: http::Response<Bytes>,
) -> http::Response<Bytes> {
    let is_short = reply.content_length().is_some_and(|length| length <= MAX_UNWANTED_REPLY);
    let mut body = Vec::new();
    let read = async {
        while (is_short || body.len() < Reply::MAX_BYTES)
            && let Ok(Some(chunk)) = reply.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
    };
    let _ = tokio::time::timeout(WAIT_FOR_FAILING_REPLY, read).await;
    response.map(|_| body.into())
}

/// Keeps only the error's class, because the error's text holds the URL, which may hold payload
/// values.
fn classify(error: reqwest::Error) -> Failure {
    Failure::new(if error.is_connect() {
        FailureClass::Connect
    } else if error.is_builder() {
        FailureClass::Request
    } else {
        FailureClass::Network
    })
}
