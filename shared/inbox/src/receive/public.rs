//! Proves a request with a key that is not in the vault: a published one, or a developer's local one.

use std::collections::BTreeMap;

use pokea_verify::{LocalKey, Refusal, Scheme, Verdict};

use super::{Call, Endpoint, Receiver, answer::Refused};
use crate::{
    Config,
    keys::published::{KeyList, RECENT, ROUTINE},
};

/// A developer's key pair, and each source's scheme changed to verify that pair's signatures.
pub(super) struct LocalTrust {
    key: LocalKey,
    schemes: BTreeMap<String, Scheme>,
}

impl LocalTrust {
    pub fn new(key: LocalKey, config: &Config) -> Self {
        let local = config
            .sources
            .iter()
            .filter_map(|(name, source)| Some((name.clone(), source.scheme.local()?)));
        Self { key, schemes: local.collect() }
    }
}

impl Receiver {
    /// An event that the local key has signed. Any other request is judged as on a stack.
    pub(super) async fn prove_locally(
        &self,
        endpoint: Endpoint<'_>,
        call: Call<'_>,
    ) -> Option<Verdict> {
        let local = self.local.as_ref()?;
        let verdict = self
            .verify_with(local.schemes.get(endpoint.name)?, endpoint, call, local.key.public())
            .await;
        verdict.ok()?.ok().filter(|verdict| matches!(verdict, Verdict::Event(_)))
    }

    pub(super) async fn prove_published(
        &self,
        endpoint: Endpoint<'_>,
        call: Call<'_>,
    ) -> Result<Verdict, Refused> {
        let scheme = &endpoint.source.scheme;
        let Some(wanted) = scheme.wanted_key(&endpoint.request(call))? else {
            return Ok(self.verify_with(scheme, endpoint, call, &[]).await??);
        };
        let select = |list: &KeyList| wanted.select(&list.keys, self.ledger.timestamp());
        let mut list = self.published.list(endpoint.name, &wanted, ROUTINE).await?;
        if select(&list).is_empty() && !wanted.is_fetched_by_id() {
            // The sender may have added the key since.
            list = self.published.list(endpoint.name, &wanted, RECENT).await?;
        }
        let keys = select(&list);
        if keys.is_empty() {
            // A key can be in use before every copy of the sender's list has it, so only a withdrawal is final.
            return Err(if list.keys.is_empty() {
                Refusal::Signature
            } else {
                Refusal::KeyUnavailable
            }
            .into());
        }
        let verdict = self.verify_with(scheme, endpoint, call, &keys).await?;
        if !matches!(verdict, Err(Refusal::Signature)) || wanted.is_named() {
            return Ok(verdict?);
        }
        // Where keys have no ids, a signature that fails is the only sign of a new key.
        let newest = self.published.list(endpoint.name, &wanted, RECENT).await?;
        match self.verify_with(scheme, endpoint, call, &select(&newest)).await? {
            Err(Refusal::Signature) if self.ledger.now().since(newest.fetched) > RECENT => {
                Err(Refusal::KeyUnavailable.into())
            }
            verdict => Ok(verdict?),
        }
    }
}
