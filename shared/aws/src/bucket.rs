//! Large bodies, on S3.

use std::{sync::OnceLock, time::Duration};

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_s3::{
    Client,
    config::{Builder, RequestChecksumCalculation},
    operation::get_object::GetObjectError,
};
use bytes::Bytes;
use pokea_inbox::ports::{Objects, Unavailable};

use crate::error::unavailable;

const SERVICE: &str = "S3";
const MAX_PAGE: usize = 1000;

/// Pokea's S3 bucket.
#[derive(Debug)]
pub struct Bucket {
    sdk: SdkConfig,
    /// Most processes never see a large body, and so never pay for the client.
    client: OnceLock<Client>,
    name: String,
}

impl Bucket {
    /// Makes no call.
    pub fn new(sdk: &SdkConfig, name: impl Into<String>) -> Self {
        Self { sdk: sdk.clone(), client: OnceLock::new(), name: name.into() }
    }

    fn client(&self) -> &Client {
        self.client.get_or_init(|| {
            // One try at a body of some megabytes may need the whole call's time.
            let timeouts = self
                .sdk
                .timeout_config()
                .map(|timeouts| timeouts.to_builder().disable_operation_attempt_timeout().build());
            let mut config = Builder::from(&self.sdk)
                // The signature already covers the body's SHA-256, which S3 checks.
                .request_checksum_calculation(RequestChecksumCalculation::WhenRequired);
            config.set_timeout_config(timeouts);
            Client::from_conf(config.build())
        })
    }
}

#[async_trait]
impl Objects for Bucket {
    async fn put(&self, name: &str, bytes: Bytes) -> Result<(), Unavailable> {
        let request = self.client().put_object().bucket(&self.name).key(name);
        let reply = request.body(bytes.into()).send().await;
        reply.map(drop).map_err(|error| unavailable(SERVICE, &error))
    }

    async fn get(&self, name: &str) -> Result<Option<Bytes>, Unavailable> {
        let object = match self.client().get_object().bucket(&self.name).key(name).send().await {
            Ok(object) => object,
            Err(error) if error.as_service_error().is_some_and(GetObjectError::is_no_such_key) => {
                return Ok(None);
            }
            Err(error) => return Err(unavailable(SERVICE, &error)),
        };
        // The SDK's timeout covers only the wait for the headers, so the download needs its own.
        let limit = self.sdk.timeout_config().and_then(|timeouts| timeouts.operation_timeout());
        let download = object.body.collect();
        match tokio::time::timeout(limit.unwrap_or(Duration::MAX), download).await {
            Ok(Ok(body)) => Ok(Some(body.into_bytes())),
            _ => Err(Unavailable::new(SERVICE, "the download broke off")),
        }
    }

    async fn delete(&self, name: &str) -> Result<(), Unavailable> {
        let reply = self.client().delete_object().bucket(&self.name).key(name).send().await;
        reply.map(drop).map_err(|error| unavailable(SERVICE, &error))
    }

    async fn list(&self, after: &str, limit: usize) -> Result<Vec<String>, Unavailable> {
        let mut pages = self
            .client()
            .list_objects_v2()
            .bucket(&self.name)
            .set_start_after((!after.is_empty()).then(|| after.to_owned()))
            .into_paginator()
            .page_size(limit.min(MAX_PAGE) as i32)
            .send();
        let mut names = Vec::new();
        while names.len() < limit
            && let Some(page) = pages.next().await
        {
            let objects = page.map_err(|error| unavailable(SERVICE, &error))?.contents;
            names.extend(objects.into_iter().flatten().filter_map(|object| object.key));
        }
        names.truncate(limit);
        Ok(names)
    }
}
