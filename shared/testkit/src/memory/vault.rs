use std::sync::{
    Mutex,
    atomic::{AtomicUsize, Ordering},
};

use async_trait::async_trait;
use pokea_inbox::ports::{Unavailable, Vault};
use secrecy::SecretString;

use super::lock;

/// A [`Vault`] that counts its reads.
#[derive(Debug, Default)]
pub struct MemoryVault {
    text: Mutex<Option<SecretString>>,
    reads: AtomicUsize,
}

impl MemoryVault {
    /// Replaces the text, as a person at the console would.
    pub fn set(&self, text: &str) {
        *lock(&self.text) = Some(text.into());
    }

    /// How often it has been read.
    pub fn reads(&self) -> usize {
        self.reads.load(Ordering::Relaxed)
    }
}

#[async_trait]
impl Vault for MemoryVault {
    async fn read(&self) -> Result<Option<SecretString>, Unavailable> {
        self.reads.fetch_add(1, Ordering::Relaxed);
        Ok(lock(&self.text).clone())
    }

    async fn write(&self, text: SecretString) -> Result<(), Unavailable> {
        *lock(&self.text) = Some(text);
        Ok(())
    }
}
