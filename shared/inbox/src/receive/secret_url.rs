//! A secret in the URL: checked before the signature, and never stored with an event.

use pokea_verify::{Refusal, Request, UrlSecret};

use super::{Call, Endpoint, Receiver, answer::Refused, proof::Failed};
use crate::{
    config::Source,
    keys::{KeyRing, url_secret_name},
};

impl Endpoint<'_> {
    /// If the source's path has a secret, the source as it was called: its URL ends in the caller's segment.
    pub(super) fn as_called(&self, path: &str) -> Option<Source> {
        let Source { scheme, url, .. } = self.source;
        let url = || scheme.as_called(url.as_deref().unwrap_or_default(), path);
        scheme.has_secret_path().then(|| Source { url: Some(url()), ..self.source.clone() })
    }

    pub(super) fn request<'a>(&'a self, call: Call<'a>) -> Request<'a> {
        let Call { method, query, headers, body, .. } = call;
        Request { method, url: self.source.url.as_deref(), query, headers, body }
    }
}

impl Receiver {
    /// Checks the secret that a source's URL has besides the sender's signature, if it has one.
    pub(super) async fn check_url(
        &self,
        endpoint: Endpoint<'_>,
        call: Call<'_>,
    ) -> Result<(), Refused> {
        let scheme = &endpoint.source.scheme;
        if scheme.url_secret() != Some(UrlSecret::Extra) {
            return Ok(());
        }
        let check = |ring: &KeyRing| {
            let secrets = ring.live(&url_secret_name(endpoint.name), self.ledger.timestamp());
            scheme.check_url(&endpoint.request(call), &secrets).map_err(|refusal| match refusal {
                Refusal::UnusableKey => Failed::Doubtful(Refused::unavailable("no_url_secret")),
                Refusal::Signature => Failed::Doubtful(Refused::WRONG_URL),
                _ => Failed::Final(Refused::WRONG_URL),
            })
        };
        self.with_keys(check).await
    }
}
