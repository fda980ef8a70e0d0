//! Notices when the database's files are deleted or replaced while it is open.
//!
//! Unix lets SQLite go on committing to a deleted file, whose content is lost when the process
//! ends.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use pokea_inbox::ports::Unavailable;

/// The database, its write-ahead log and the log's index.
const SUFFIXES: [&str; 3] = ["", "-wal", "-shm"];

/// The files that SQLite has open, each with its path.
#[derive(Clone)]
pub struct OpenFiles(Arc<[(PathBuf, FileId)]>);

impl OpenFiles {
    pub fn of(database: &Path) -> io::Result<Self> {
        let files = SUFFIXES.into_iter().map(|suffix| {
            let mut path = database.to_owned();
            path.as_mut_os_string().push(suffix);
            FileId::of(&path).map(|id| (path, id))
        });
        files.collect::<io::Result<_>>().map(Self)
    }

    /// Fails if the next process to open the database would not find this process's commits.
    pub fn check(&self) -> Result<(), Unavailable> {
        match self.0.iter().find(|(path, id)| FileId::of(path).ok() != Some(*id)) {
            None => Ok(()),
            Some((path, _)) => Err(Unavailable::new(
                "store",
                format!(
                    "{} was deleted, moved or replaced, so senders get 503 until Pokea is restarted",
                    path.display()
                ),
            )),
        }
    }
}

/// A device and an inode.
#[derive(Clone, Copy, PartialEq, Eq)]
struct FileId(u64, u64);

impl FileId {
    /// This must not open the file: closing any of its descriptors would release SQLite's locks.
    #[cfg(unix)]
    fn of(path: &Path) -> io::Result<Self> {
        use std::os::unix::fs::MetadataExt;
        fs::metadata(path).map(|file| Self(file.dev(), file.ino()))
    }

    /// Windows lets nobody delete or replace a file that SQLite has open.
    #[cfg(not(unix))]
    fn of(path: &Path) -> io::Result<Self> {
        fs::metadata(path).map(|_| Self(0, 0))
    }
}
