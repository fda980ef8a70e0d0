//! What a handshake needs done before it is answered.

use std::time::Duration;

use bytes::Bytes;
use http::Request;
use pokea_verify::{Duty, Refusal};
use secrecy::{ExposeSecret, SecretString};

use super::{Receiver, answer::Refused, proof::NO_KEY};
use crate::{Telemetry, keys::Offer, ports::Unavailable};

const CONFIRM_TIMEOUT: Duration = Duration::from_secs(2);

impl Receiver {
    pub(super) async fn fulfil(&self, source: &str, duty: Duty) -> Result<(), Refused> {
        match duty {
            Duty::Confirm(url) => self.confirm(&url).await.map_err(|error| {
                let cause = format!("source {source:?}: {error}");
                self.ledger.emit(Telemetry::Fault { during: "confirm", cause: &cause });
                Refused::unavailable("confirm")
            }),
            Duty::KeepKey(key) => {
                let ring = self
                    .keys
                    .fresh()
                    .await
                    .map_err(|error| self.fault("secrets", &error.into()))?;
                let offer = self.ledger.offer_key(source, &key, &ring).await;
                match offer.map_err(|fault| self.fault("store", &fault))? {
                    Offer::Kept => Ok(()),
                    Offer::Refused => Err(Refusal::Signature.into()),
                    Offer::NotExpected => Err(Refused::unavailable(NO_KEY)),
                }
            }
        }
    }

    async fn confirm(&self, url: &SecretString) -> Result<(), Unavailable> {
        let failed = |cause: String| Unavailable::new("the sender", cause);
        let request = Request::get(url.expose_secret()).body(Bytes::new());
        let sent = self.published.servers.send(request.map_err(|_| failed("not a URL".into()))?);
        let response = tokio::time::timeout(CONFIRM_TIMEOUT, sent)
            .await
            .map_err(|_| failed("timeout".into()))??;
        match response.status() {
            status if status.is_success() => Ok(()),
            status => Err(failed(format!("it answered {status}"))),
        }
    }
}
