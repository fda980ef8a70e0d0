//! The file in which `pokea dev` leaves its URL for other commands.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

/// Keeps the file locked, which tells it from a file that a killed process has left. Dropping this
/// removes the file.
pub struct EndpointFile {
    path: PathBuf,
    _locked: File,
}

impl EndpointFile {
    pub fn write(path: &Path, url: &str) -> io::Result<Self> {
        let mut file =
            File::options().read(true).write(true).create(true).truncate(true).open(path)?;
        file.lock_shared()?;
        file.write_all(url.as_bytes())?;
        Ok(Self { path: path.to_owned(), _locked: file })
    }

    /// The URL, if its writer is still running.
    pub fn read(path: &Path) -> Option<String> {
        let file = File::open(path).ok()?;
        file.try_lock().err()?;
        io::read_to_string(file).ok()
    }
}

impl Drop for EndpointFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
