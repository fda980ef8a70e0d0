//! The data folder: what it holds, and who may use it.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Write},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

use crate::Error;

pub const DATABASE: &str = "inbox.db";
pub const SOURCE_KEYS: &str = "source-keys.json";
pub const DESTINATION_KEYS: &str = "destination-keys.json";
pub const LOCAL_KEY: &str = "inbox.local-key";
const OPENING_LOCK: &str = "inbox.opening.lock";
const RUNNING_LOCK: &str = "inbox.running.lock";

/// The files that git should ignore. They are named, since the folder may also hold a user's files.
const IGNORED: [&str; 5] = [".gitignore", ".tmp*", "inbox.*", SOURCE_KEYS, DESTINATION_KEYS];

#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

impl Folder {
    /// Creates the folder if needed. No other process can open it until the returned lock is
    /// dropped.
    pub fn prepare(path: &Path) -> io::Result<(Self, File)> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(path)?;

        let folder = Self(std::path::absolute(path)?);
        let lock = File::create(folder.join(OPENING_LOCK))?;
        lock.lock()?;
        folder.hide_from_git()?;
        if !folder.join(DATABASE).try_exists()? {
            // Create the file here, since SQLite would make it readable by all. SQLite gives its
            // other files the same mode.
            folder.replace(DATABASE, b"")?;
        }
        Ok((folder, lock))
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Takes the lock that lets only one process run the inbox. The lock ends with the process.
    pub fn claim(&self) -> Result<File, Error> {
        let path = self.join(RUNNING_LOCK);
        let lock = File::create(&path).map_err(Error::at(&path))?;
        match lock.try_lock() {
            Ok(()) => Ok(lock),
            Err(TryLockError::WouldBlock) => Err(Error::AlreadyRunning(self.0.clone())),
            Err(TryLockError::Error(error)) => Err(Error::at(&path)(error)),
        }
    }

    /// Writes a file that only its owner can read, durably, and whole or not at all.
    pub fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let mut file = NamedTempFile::new_in(&self.0)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(self.join(name))?;
        #[cfg(unix)]
        File::open(&self.0)?.sync_all()?;
        Ok(())
    }

    /// A file's bytes. If the file is missing or damaged, the first process to notice writes
    /// `new()`.
    pub fn read_or_write<const N: usize>(
        &self,
        name: &str,
        new: impl Fn() -> [u8; N],
    ) -> io::Result<[u8; N]> {
        let lock = File::create(self.join(OPENING_LOCK))?;
        lock.lock()?;
        if let Ok(Ok(bytes)) = fs::read(self.join(name)).map(TryInto::try_into) {
            return Ok(bytes);
        }
        let bytes = new();
        self.replace(name, &bytes).map(|()| bytes)
    }

    fn hide_from_git(&self) -> io::Result<()> {
        let path = self.join(".gitignore");
        let mut file = File::options().create(true).append(true).open(&path)?;
        let present = fs::read(&path)?;
        let present = String::from_utf8_lossy(&present);
        let mut separator = if present.is_empty() || present.ends_with('\n') { "" } else { "\n" };
        for pattern in IGNORED.map(|name| format!("/{name}")) {
            if !present.lines().any(|line| line == pattern) {
                writeln!(file, "{}{pattern}", std::mem::take(&mut separator))?;
            }
        }
        Ok(())
    }
}
