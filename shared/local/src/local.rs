use std::{path::Path, sync::Arc};

use jiff::Timestamp;
use pokea_inbox::{
    Config,
    ports::{Host, Observer, Ports, System, Unavailable, Vault},
};
use pokea_verify::LocalKey;

use crate::{
    Error, Inbox, Options,
    folder::{self, Folder},
    queue::LocalQueue,
    sqlite::Sqlite,
    vault::FileVault,
};

/// A data folder. Any number of processes may have it open, and one of them may run its inbox.
#[derive(Clone)]
pub struct Local {
    pub(crate) folder: Folder,
    pub(crate) sqlite: Sqlite,
    pub(crate) queue: Arc<LocalQueue>,
    host: Arc<dyn Host>,
}

impl Local {
    /// Opens the folder, and creates it if needed.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let (folder, _alone) = Folder::prepare(path).map_err(Error::at(path))?;
        let sqlite = Sqlite::open(&folder.join(folder::DATABASE))?;
        Ok(Self { folder, sqlite, queue: Arc::default(), host: Arc::new(System) })
    }

    /// Replaces the machine's clock and random source.
    pub fn with_host(self, host: Arc<dyn Host>) -> Self {
        Self { host, ..self }
    }

    /// The folder's ports. The queue drops its messages unless this `Local`, or a clone, runs the
    /// inbox. If another process runs the inbox, its sweeper finds the work within a second.
    pub fn ports(&self, observer: Arc<dyn Observer>) -> Ports {
        let sqlite = Arc::new(self.sqlite.clone());
        Ports {
            store: sqlite.clone(),
            objects: sqlite,
            queue: self.queue.clone(),
            host: self.host.clone(),
            observer,
        }
    }

    /// The sources' keys.
    pub fn source_keys(&self) -> Arc<dyn Vault> {
        Arc::new(FileVault { folder: self.folder.clone(), name: folder::SOURCE_KEYS })
    }

    /// The destinations' keys.
    pub fn destination_keys(&self) -> Arc<dyn Vault> {
        Arc::new(FileVault { folder: self.folder.clone(), name: folder::DESTINATION_KEYS })
    }

    /// The key pair that this folder's inbox accepts in place of any sender's private key.
    pub fn local_key(&self) -> Result<LocalKey, Error> {
        let random = || std::array::from_fn(|_| System.random() as u8);
        let seed = self.folder.read_or_write(folder::LOCAL_KEY, random);
        Ok(LocalKey::from_seed(&seed.map_err(Error::at(&self.folder.join(folder::LOCAL_KEY)))?))
    }

    /// Locks the folder for one inbox, and binds the port. Connections wait until [`Inbox::run`].
    pub async fn bind(&self, config: Arc<Config>, options: Options) -> Result<Inbox, Error> {
        Inbox::bind(self, config, options)
    }

    /// Removes the records whose retention ended before `now`. A running inbox does so itself.
    pub async fn remove_expired(&self, now: Timestamp) -> Result<(), Unavailable> {
        self.sqlite.remove_expired(now).await
    }

    /// Reads the whole database, and says whether SQLite finds every page well formed.
    pub async fn is_sound(&self) -> Result<bool, Unavailable> {
        self.sqlite.is_sound().await
    }

    /// How much more the folder's disk can hold.
    pub fn free_bytes(&self) -> std::io::Result<u64> {
        fs4::available_space(self.folder.join(folder::DATABASE))
    }

    /// Removes every trace of erased or overwritten data from the folder's files.
    ///
    /// This rewrites the database, and needs free space of twice the database's size. A running
    /// inbox's writes wait meanwhile, and senders get 503 if the wait exceeds two seconds.
    pub async fn scrub(&self) -> Result<(), Unavailable> {
        self.sqlite.scrub().await
    }
}
