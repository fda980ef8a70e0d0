//! The SDK's configuration: one HTTP client, and deadlines that suit the caller.

use std::{env, fs, time::Duration};

use aws_config::{
    BehaviorVersion, ConfigLoader, Region, SdkConfig,
    environment::EnvironmentVariableCredentialsProvider, identity::IdentityCache,
    retry::RetryConfig, stalled_stream_protection::StalledStreamProtectionConfig,
    timeout::TimeoutConfig,
};
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_smithy_http_client::{
    Connector,
    proxy::ProxyConfig,
    tls::{Provider, TlsContext, TrustStore, rustls_provider::CryptoMode},
};
use aws_smithy_runtime_api::client::http::{SharedHttpClient, SharedHttpConnector, http_client_fn};
use aws_types::service_config::{LoadServiceConfig, ServiceConfigKey};
use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};

/// Reading the system's store would take longer than the rest of a cold start.
const AMAZON_ROOTS: &str = include_str!("amazon-roots.pem");

/// Regions whose endpoints may chain to other roots than Amazon's.
const OTHER_PARTITIONS: [&str; 4] = ["cn-", "eusc-", "eu-iso", "us-iso"];

/// Under a minute, after which load balancers commonly drop an idle connection.
const IDLE_CONNECTION: Duration = Duration::from_secs(50);

/// Why the SDK cannot be set up.
#[derive(Debug, thiserror::Error)]
pub enum SdkSetupError {
    /// The function's environment lacks a region.
    #[error("AWS_REGION is not set")]
    NoRegion,
    /// The function's environment lacks credentials.
    #[error("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY are not set")]
    NoCredentials,
    /// The extra roots cannot be used.
    #[error("AWS_CA_BUNDLE must name a readable file of PEM certificates")]
    CaBundle,
}

/// How long a call may take, and each try of it. The SDK itself sets no limit.
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    attempt: Duration,
    call: Duration,
}

impl Patience {
    /// A sender is waiting: a stalled connection leaves time for a second try within the deadline.
    pub const BRIEF: Self =
        Self { attempt: Duration::from_millis(900), call: Duration::from_secs(2) };

    /// Work in the background.
    pub const STEADY: Self = Self { attempt: Duration::from_secs(2), call: Duration::from_secs(5) };

    /// A person is waiting, perhaps on a slow line.
    const AMPLE: Self = Self { attempt: Duration::from_secs(20), call: Duration::from_secs(60) };

    fn timeouts(self) -> TimeoutConfig {
        TimeoutConfig::builder()
            .operation_attempt_timeout(self.attempt)
            .operation_timeout(self.call)
            .build()
    }

    /// By default a throttled call waits up to a second before its first retry.
    fn retries(self) -> RetryConfig {
        RetryConfig::standard()
            .with_initial_backoff(self.attempt / 20)
            .with_max_backoff(self.attempt / 4)
    }
}

/// The configuration of a Lambda function, from its environment alone.
pub async fn for_function(patience: Patience) -> Result<SdkConfig, SdkSetupError> {
    let region = env::var("AWS_REGION").map_err(|_| SdkSetupError::NoRegion)?;
    // They last as long as the process does.
    let credentials = EnvironmentVariableCredentialsProvider::new()
        .provide_credentials()
        .await
        .map_err(|_| SdkSetupError::NoCredentials)?;
    let system_roots = OTHER_PARTITIONS.iter().any(|prefix| region.starts_with(prefix));
    Ok(SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::new(region))
        .credentials_provider(SharedCredentialsProvider::new(credentials))
        .identity_cache(IdentityCache::no_cache())
        .http_client(http_client(system_roots)?)
        .service_config(Environment)
        .timeout_config(patience.timeouts())
        .retry_config(patience.retries())
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
        .build())
}

/// The SDK's usual search for a person's credentials and region. Name a profile or a region on it
/// if they gave one, then `load` it.
pub fn for_operator() -> Result<ConfigLoader, SdkSetupError> {
    Ok(aws_config::defaults(BehaviorVersion::latest())
        .http_client(http_client(true)?)
        .timeout_config(Patience::AMPLE.timeouts()))
}

/// One pool of connections for all services. The SDK's own builder sets up TLS once for each.
fn http_client(system_roots: bool) -> Result<SharedHttpClient, SdkSetupError> {
    let mut roots =
        TrustStore::empty().with_native_roots(system_roots).with_pem_certificate(AMAZON_ROOTS);
    if let Some(path) = env::var_os("AWS_CA_BUNDLE").filter(|path| !path.is_empty()) {
        let pem = fs::read(path).ok().filter(|pem| are_roots(pem));
        roots.add_pem_certificate(pem.ok_or(SdkSetupError::CaBundle)?);
    }
    let tls = TlsContext::builder().with_trust_store(roots).build();
    let connector = Connector::builder()
        .pool_idle_timeout(IDLE_CONNECTION)
        .proxy_config(ProxyConfig::from_env())
        .tls_provider(Provider::Rustls(CryptoMode::Ring))
        .tls_context(tls.map_err(|_| SdkSetupError::CaBundle)?)
        .build();
    let connector = SharedHttpConnector::new(connector);
    Ok(http_client_fn(move |_, _| connector.clone()))
}

/// The SDK panics on a certificate that it cannot parse.
fn are_roots(pem: &[u8]) -> bool {
    let mut roots = RootCertStore::empty();
    CertificateDer::pem_slice_iter(pem).all(|der| der.is_ok_and(|der| roots.add(der).is_ok()))
        && !roots.is_empty()
}

/// Settings such as `AWS_ENDPOINT_URL`, where `AWS_ENDPOINT_URL_SQS` comes first for SQS.
#[derive(Debug)]
struct Environment;

impl LoadServiceConfig for Environment {
    fn load_config(&self, key: ServiceConfigKey<'_>) -> Option<String> {
        let service = key.service_id().to_uppercase().replace(' ', "_");
        [format!("{}_{service}", key.env()), key.env().to_owned()]
            .iter()
            .find_map(|name| env::var(name).ok().filter(|value| !value.is_empty()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_five_of_amazons_roots_are_built_in() {
        assert!(are_roots(AMAZON_ROOTS.as_bytes()));
        assert_eq!(CertificateDer::pem_slice_iter(AMAZON_ROOTS.as_bytes()).count(), 5);
    }

    #[test]
    fn a_bundle_saved_on_windows_is_taken() {
        assert!(are_roots(AMAZON_ROOTS.replace('\n', "\r\n").as_bytes()));
    }

    #[test]
    fn a_bundle_that_the_sdk_would_panic_on_is_refused() {
        assert!(!are_roots(b"no certificate here"));
        assert!(!are_roots(b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"));
    }
}
