//! The vault, on Secrets Manager.

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_secretsmanager::{Client, operation::get_secret_value::GetSecretValueError};
use pokea_inbox::ports::{Unavailable, Vault};
use secrecy::{ExposeSecret, SecretString};

use crate::error::unavailable;

const SERVICE: &str = "Secrets Manager";

/// One secret in Secrets Manager. Only its current value is read: `AWSPREVIOUS` never expires, so
/// it would keep a leaked key valid.
#[derive(Clone, Debug)]
pub struct Secret {
    client: Client,
    arn: String,
}

impl Secret {
    /// Makes no call.
    pub fn new(sdk: &SdkConfig, arn: impl Into<String>) -> Self {
        Self { client: Client::new(sdk), arn: arn.into() }
    }
}

#[async_trait]
impl Vault for Secret {
    async fn read(&self) -> Result<Option<SecretString>, Unavailable> {
        match self.client.get_secret_value().secret_id(&self.arn).send().await {
            Ok(value) => match value.secret_string {
                Some(text) => Ok(Some(text.into())),
                None => Err(Unavailable::new(SERVICE, "the value is binary; store it as text")),
            },
            Err(error) => match error.as_service_error() {
                // Also the answer for a secret that has never had a value.
                Some(GetSecretValueError::ResourceNotFoundException(_)) => Ok(None),
                _ => Err(unavailable(SERVICE, &error)),
            },
        }
    }

    async fn write(&self, text: SecretString) -> Result<(), Unavailable> {
        let request = self.client.put_secret_value().secret_id(&self.arn);
        let reply = request.secret_string(text.expose_secret()).send().await;
        reply.map(drop).map_err(|error| unavailable(SERVICE, &error))
    }
}
