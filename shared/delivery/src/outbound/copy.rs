//! A copy of an event for a developer's machine, built as a delivery's request is.

use bytes::Bytes;
use http::Request;
use pokea_inbox::{Content, Loaded, Time, config::SignAs, digest};
use secrecy::SecretString;
use url::Url;

use super::{Credentials, Outbound, Transformed, request, webhook::SCHEME};
use crate::{
    plan::{Payload, Placing, Planner, ResolvedRoute},
    transport::{Failure, FailureClass},
};

/// Where copies go, and how they are signed. Making a copy changes no record.
pub struct Forwarding {
    /// Takes the place of a destination's URL.
    pub url: Url,
    /// Newest first.
    pub keys: Vec<SecretString>,
    /// Whose signature the copies get.
    pub sign_as: SignAs,
    /// The destination whose idempotency keys, transform and ordering version the copies get. The
    /// copies get none of the destination's headers, and no reconciled state.
    pub destination: Option<String>,
    /// Changes every idempotency key.
    pub salt: Option<u64>,
}

impl Forwarding {
    /// The request for one event.
    pub fn request(
        &self,
        planner: &Planner,
        loaded: &Loaded,
        content: Content,
        now: Time,
    ) -> Result<Request<Bytes>, CopyError> {
        let (config, event) = (planner.config(), loaded.event());
        let source = config.sources.get(&event.source);
        let sender = match self.sign_as {
            SignAs::StandardWebhooks => None,
            SignAs::Sender => Some(
                source.filter(|it| it.scheme.can_sign()).ok_or(CopyError::NoScheme)?.scheme.clone(),
            ),
        };
        let mut signing = self.keys.clone();
        signing.retain(|key| sender.as_ref().unwrap_or(&SCHEME).can_decode(key));
        if signing.is_empty() {
            return Err(CopyError::UnusableKey);
        }

        let to = self.destination.as_deref().unwrap_or_default();
        let route = ResolvedRoute::new(event, to, config);
        let version = match route.map(|route| route.place(event, &content.body)) {
            Some(Placing::At(position)) => Some(position.version),
            _ => None,
        };
        let payload = Payload::from(content);
        let transform = |by| Transformed::new(planner, by, event, &payload, None);
        let transformed =
            route.and_then(|route| route.transformed_by).map(transform).transpose()?;
        let (shown, Content { body, context }) = match &transformed {
            Some(Transformed { event, content }) => (event, content),
            None => (event, &payload.content),
        };

        let key = event.idempotency_key(loaded.key(), to);
        let salted = self.salt.map(|salt| format!("pk_{}", digest(&[&key, &salt.to_string()])));
        let outbound = Outbound {
            environment: &config.environment,
            event: shown,
            is_transformed: transformed.is_some(),
            body,
            document: None,
            context,
            headers: context.forwarded_headers(source),
            idempotency_key: salted.as_ref().unwrap_or(&key),
            attempt: 1,
            version: version.as_ref(),
            state: None,
        };
        let credentials =
            Credentials { url: Some(self.url.clone()), signing, sender, ..Credentials::default() };
        Ok(request(&outbound, &credentials, now)?)
    }
}

/// Why no copy of an event can be made.
#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    /// The event's source is gone, is the outbox, or signs with a private key.
    #[error("Pokea cannot sign as this event's sender")]
    NoScheme,
    /// No key has the form that the scheme needs.
    #[error("the key does not fit this form of signing")]
    UnusableKey,
    /// A delivery would fail in the same way.
    #[error("the request cannot be made: {0}")]
    Failed(FailureClass),
}

impl From<Failure> for CopyError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure.class)
    }
}
