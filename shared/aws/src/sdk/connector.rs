//! A function's connections to AWS: one pool for all services.
//!
//! The SDK's own client does not let us choose the key exchange. With ring it offers P-384 first,
//! which costs four times as much as all the rest of a cold start.

use std::{sync::Arc, time::Duration};

use aws_smithy_runtime_api::client::{
    http::{HttpConnector, HttpConnectorFuture},
    orchestrator::{HttpRequest, HttpResponse},
    result::ConnectorError,
};
use aws_smithy_types::body::SdkBody;
use hyper_rustls::HttpsConnector;
use hyper_util::{
    client::legacy::{Client, connect},
    rt::TokioExecutor,
};
use rustls::{
    ClientConfig, RootCertStore,
    crypto::{CryptoProvider, ring},
};

/// Under a minute, after which load balancers commonly drop an idle connection.
const IDLE_CONNECTION: Duration = Duration::from_secs(50);

#[derive(Debug)]
pub(super) struct Connector(Client<HttpsConnector<connect::HttpConnector>, SdkBody>);

impl Connector {
    pub(super) fn new(roots: RootCertStore) -> Self {
        use ring::kx_group::{SECP256R1, SECP384R1, X25519};
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but starts fast")]
        let provider = CryptoProvider {
            kx_groups: vec![X25519, SECP256R1, SECP384R1],
            ..ring::default_provider()
        };
        let tls = ClientConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()
            .expect("ring supports the default versions")
            .with_root_certificates(roots)
            .with_no_client_auth();
        let mut tcp = connect::HttpConnector::new();
        tcp.set_nodelay(true);
        // The TLS connector above this one checks the URL's scheme.
        tcp.enforce_http(false);
        let mut pool = Client::builder(TokioExecutor::new());
        Self(pool.pool_idle_timeout(IDLE_CONNECTION).build((tcp, tls).into()))
    }
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let sent = request.try_into_http1x().map(|request| self.0.request(request));
        HttpConnectorFuture::new(async {
            let reply = sent.map_err(|error| ConnectorError::user(error.into()))?.await;
            // The SDK retries I/O errors, which covers a connection that closed while Lambda had
            // frozen the process.
            let reply = reply.map_err(|error| ConnectorError::io(error.into()))?;
            HttpResponse::try_from(reply.map(SdkBody::from_body_1_x))
                .map_err(|error| ConnectorError::other(error.into(), None))
        })
    }
}
