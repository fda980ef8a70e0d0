//! The SDK's configuration: one HTTP client, and deadlines that suit the caller.

mod connector;
mod headers;
#[cfg(feature = "operator")]
mod operator;
mod roots;

use std::{env, time::Duration};

use aws_config::{
    BehaviorVersion, Region, SdkConfig, environment::EnvironmentVariableCredentialsProvider,
    identity::IdentityCache, retry::RetryConfig,
    stalled_stream_protection::StalledStreamProtectionConfig, timeout::TimeoutConfig,
};
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_smithy_runtime_api::client::http::{SharedHttpConnector, http_client_fn};
use aws_types::service_config::{LoadServiceConfig, ServiceConfigKey};

pub(crate) use self::headers::FewHeaders;
#[cfg(feature = "operator")]
pub use self::operator::for_operator;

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
pub struct Timeouts {
    attempt: Duration,
    call: Duration,
}

impl Timeouts {
    /// A sender is waiting: a stalled connection leaves time for a second try within the deadline.
    pub const BRIEF: Self =
        Self { attempt: Duration::from_millis(900), call: Duration::from_secs(2) };

    /// Work in the background.
    pub const STEADY: Self = Self { attempt: Duration::from_secs(2), call: Duration::from_secs(5) };

    fn config(self) -> TimeoutConfig {
        TimeoutConfig::builder()
            .operation_attempt_timeout(self.attempt)
            .operation_timeout(self.call)
            .build()
    }

    /// Shortens the back-off. By default a throttled call waits up to a second before its first
    /// retry.
    fn retries(self) -> RetryConfig {
        RetryConfig::standard()
            .with_initial_backoff(self.attempt / 20)
            .with_max_backoff(self.attempt / 4)
    }
}

/// The configuration of a Lambda function, from its environment alone.
pub async fn for_function(timeouts: Timeouts) -> Result<SdkConfig, SdkSetupError> {
    let region = env::var("AWS_REGION").map_err(|_| SdkSetupError::NoRegion)?;
    // A function's credentials last as long as its process.
    let credentials = EnvironmentVariableCredentialsProvider::new()
        .provide_credentials()
        .await
        .map_err(|_| SdkSetupError::NoCredentials)?;
    let connector =
        SharedHttpConnector::new(connector::Connector::new(roots::for_region(&region)?));
    Ok(SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::new(region))
        .credentials_provider(SharedCredentialsProvider::new(credentials))
        .identity_cache(IdentityCache::no_cache())
        .http_client(http_client_fn(move |_, _| connector.clone()))
        .service_config(Environment)
        .timeout_config(timeouts.config())
        .retry_config(timeouts.retries())
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
        .build())
}

/// Reads settings such as `AWS_ENDPOINT_URL`. A service's own variable, such as
/// `AWS_ENDPOINT_URL_SQS`, takes precedence.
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
