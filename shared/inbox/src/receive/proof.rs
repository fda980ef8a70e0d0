//! Finds the keys for a request, and reads them afresh before refusing the request.

use std::sync::Arc;

use pokea_verify::{KeyUse, Keys, Refusal, Scheme, Verdict};
use secrecy::SecretString;

use super::{Call, Endpoint, Receiver, answer::Refused};
use crate::{
    Telemetry,
    keys::{KeyRing, decryption_key_name, fingerprint, verify_token_name},
    ports::Unavailable,
};

pub(super) const NO_KEY: &str = "no_key";
pub(super) const EXPECTING_KEY: &str = "expecting_key";

pub(super) enum Failed {
    /// Newer keys might turn this refusal into a success.
    Doubtful(Refused),
    Final(Refused),
}

impl Receiver {
    /// The verdict, and whether the call came through a callback that has been replaced.
    pub(super) async fn prove(
        &self,
        endpoint: Endpoint<'_>,
        call: Call<'_>,
    ) -> Result<(Verdict, bool), Refused> {
        let Some(reference) = endpoint.reference else {
            return Ok((self.prove_source(endpoint, call).await?, false));
        };

        // A callback has only its own secret: never the source's keys, nor the reverse.
        let callback = self.find_callback(endpoint.name, reference).await?;
        let open = |ring: &KeyRing| {
            let secret = callback.open(ring, self.ledger.timestamp());
            secret.ok_or(Failed::Doubtful(Refused::unavailable("no_callback_secret")))
        };
        let secret = self.with_keys(open).await?;
        let verdict =
            self.verify(&endpoint.source.scheme, endpoint, call, &[secret], &KeyRing::default())?;
        Ok((verdict, callback.replaced))
    }

    async fn prove_source(
        &self,
        endpoint: Endpoint<'_>,
        call: Call<'_>,
    ) -> Result<Verdict, Refused> {
        let scheme = &endpoint.source.scheme;
        if let Some(verdict) = self.prove_locally(endpoint, call).await {
            return Ok(verdict);
        }
        if scheme.key_use() != KeyUse::Signing {
            return self.prove_published(endpoint, call).await;
        }
        let verify = async |may_expect| {
            self.with_keys(|ring| self.verify_source(endpoint, call, ring, may_expect)).await
        };
        match verify(true).await {
            Err(refused) if refused.reason == EXPECTING_KEY => {
                let activity = self.recorder.stored(&self.ledger, endpoint.name).await;
                let activity = activity.map_err(|fault| self.fault("store", &fault))?;
                let expects = |keys| activity.expects_key(keys, self.ledger.now());
                let ring = self.keys.current().await.map_err(|_| refused)?;
                if ring.get(endpoint.name).is_ok_and(expects) {
                    Err(refused)
                } else {
                    verify(false).await
                }
            }
            Err(refused) if refused.reason == NO_KEY && scheme.hands_over_key() => {
                let ring = self.with_keys(|ring| Ok(ring.clone())).await?;
                let key = self.ledger.handed_key(endpoint.name, &ring).await;
                let key = key.map_err(|fault| self.fault("store", &fault))?.ok_or(refused)?;
                Ok(self.verify(scheme, endpoint, call, &[key], &ring)?)
            }
            result => result,
        }
    }

    /// Verifies with signing keys that are not in the vault, and with the source's other secrets
    /// from the vault.
    pub(super) async fn verify_with(
        &self,
        scheme: &Scheme,
        endpoint: Endpoint<'_>,
        call: Call<'_>,
        signing: &[SecretString],
    ) -> Result<Result<Verdict, Refusal>, Refused> {
        let judge = |ring: &KeyRing| match self.verify(scheme, endpoint, call, signing, ring) {
            Err(refusal @ Refusal::UnusableKey) => Err(Failed::Doubtful(refusal.into())),
            verdict => Ok(verdict),
        };
        self.with_keys(judge).await
    }

    /// A 401 from a stale cache can lose an event for good, so a doubtful refusal is judged again with fresh keys.
    pub(super) async fn with_keys<T>(
        &self,
        judge: impl Fn(&KeyRing) -> Result<T, Failed>,
    ) -> Result<T, Refused> {
        let unavailable = |error: Unavailable| self.fault("secrets", &error.into());
        let cached = self.keys.current().await.map_err(unavailable)?;
        let mut result = judge(&cached);
        if matches!(result, Err(Failed::Doubtful(_))) {
            let fresh = self.keys.fresh().await.map_err(unavailable)?;
            if !Arc::ptr_eq(&fresh, &cached) {
                result = judge(&fresh);
            }
        }
        result.map_err(|(Failed::Doubtful(refused) | Failed::Final(refused))| refused)
    }

    fn verify_source(
        &self,
        endpoint: Endpoint<'_>,
        call: Call<'_>,
        ring: &KeyRing,
        may_expect: bool,
    ) -> Result<Verdict, Failed> {
        let not_yet = |reason| Failed::Doubtful(Refused::unavailable(reason));
        let now = self.ledger.timestamp();
        let keys = ring.get(endpoint.name).map_err(|error| {
            let cause = format!("source {:?}: {error}", endpoint.name);
            self.ledger.emit(Telemetry::Fault { during: "secrets", cause: &cause });
            not_yet("unusable_key")
        })?;
        let signing = keys.live(now);
        let verdict = self.verify(&endpoint.source.scheme, endpoint, call, &signing, ring);
        if let Ok(Verdict::Event(event)) = &verdict
            && let Some(key) = event.signed_by().and_then(|index| signing.get(index))
        {
            self.recorder.verified(endpoint.name, fingerprint(key), now.into());
        }
        verdict.map_err(|refusal| {
            if signing.is_empty() {
                // Only a handshake passes without a key. Some senders send their handshake before
                // they show the key.
                not_yet(NO_KEY)
            } else if !refusal.depends_on_keys() {
                Failed::Final(refusal.into())
            } else if may_expect && keys.expects_new_key(now) {
                not_yet(EXPECTING_KEY)
            } else if signing.iter().any(|key| !endpoint.source.scheme.can_decode(key)) {
                // The request may be signed with the very key that was mistyped.
                not_yet("unusable_key")
            } else {
                Failed::Doubtful(refusal.into())
            }
        })
    }

    fn verify(
        &self,
        scheme: &Scheme,
        endpoint: Endpoint<'_>,
        call: Call<'_>,
        signing: &[SecretString],
        ring: &KeyRing,
    ) -> Result<Verdict, Refusal> {
        let now = self.ledger.timestamp();
        let verify_token = &ring.live(&verify_token_name(endpoint.name), now);
        let decryption = &ring.live(&decryption_key_name(endpoint.name), now);
        scheme.verify(
            &endpoint.request(call),
            Keys { signing, verify_token, decryption },
            endpoint.arrived,
        )
    }
}
