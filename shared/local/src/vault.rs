use std::{fs, io};

use async_trait::async_trait;
use pokea_inbox::ports::{Unavailable, Vault};
use secrecy::{ExposeSecret, SecretString};

use crate::folder::Folder;

/// A [`Vault`] in a file that only its owner can read.
pub struct FileVault {
    pub folder: Folder,
    pub name: &'static str,
}

impl FileVault {
    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Folder, &str) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Unavailable> {
        let (folder, name) = (self.folder.clone(), self.name);
        let done = tokio::task::spawn_blocking(move || work(&folder, name)).await;
        done.unwrap_or_else(|error| Err(error.into()))
            .map_err(|error| Unavailable::new("secrets", format!("{name}: {}", error.kind())))
    }
}

#[async_trait]
impl Vault for FileVault {
    async fn read(&self) -> Result<Option<SecretString>, Unavailable> {
        self.blocking(|folder, name| match fs::read_to_string(folder.join(name)) {
            Ok(text) => Ok(Some(text.into())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        })
        .await
    }

    async fn write(&self, text: SecretString) -> Result<(), Unavailable> {
        self.blocking(move |folder, name| folder.replace(name, text.expose_secret().as_bytes()))
            .await
    }
}
