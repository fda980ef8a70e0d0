//! The SDK's configuration on a person's machine.

use std::time::Duration;

use aws_config::{BehaviorVersion, ConfigLoader};
use aws_smithy_http_client::{
    Connector,
    proxy::ProxyConfig,
    tls::{Provider, TlsContext, TrustStore, rustls_provider::CryptoMode},
};
use aws_smithy_runtime_api::client::http::{SharedHttpConnector, http_client_fn};

use super::{SdkSetupError, Timeouts, roots};

/// A person's connection may be slow.
const AMPLE: Timeouts =
    Timeouts { attempt: Duration::from_secs(20), call: Duration::from_secs(60) };

/// The SDK's usual search for a person's credentials and region. The caller sets any profile or
/// region on the loader, and then calls `load`.
pub fn for_operator() -> Result<ConfigLoader, SdkSetupError> {
    let mut trusted = TrustStore::default();
    if let Some(pem) = roots::bundle()? {
        trusted.add_pem_certificate(pem);
    }
    let tls = TlsContext::builder().with_trust_store(trusted).build();
    // Unlike a function, a person may be behind a proxy, whose certificate is among the system's
    // roots.
    let connector = Connector::builder()
        .proxy_config(ProxyConfig::from_env())
        .tls_provider(Provider::Rustls(CryptoMode::Ring))
        .tls_context(tls.map_err(|_| SdkSetupError::CaBundle)?)
        .build();
    let connector = SharedHttpConnector::new(connector);
    Ok(aws_config::defaults(BehaviorVersion::latest())
        .http_client(http_client_fn(move |_, _| connector.clone()))
        .timeout_config(AMPLE.config()))
}
