use std::{
    io,
    net::SocketAddr,
    path::{Path, PathBuf},
};

/// Why a local inbox cannot open or start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file or folder cannot be used.
    #[error("cannot use {}", path.display())]
    Folder {
        /// The file or folder.
        path: PathBuf,
        /// What the system reported.
        source: io::Error,
    },
    /// The database cannot be opened.
    #[error("cannot open the database {}", path.display())]
    Database {
        /// The database's main file.
        path: PathBuf,
        /// What SQLite reported.
        source: rusqlite::Error,
    },
    /// A later version of Pokea made the database.
    #[error("{} was written by a newer version of Pokea", .0.display())]
    Newer(PathBuf),
    /// Another process is running the same inbox.
    #[error("an inbox is already running on {}", .0.display())]
    AlreadyRunning(PathBuf),
    /// Handlers refused their destinations' settings.
    #[error("{}", .0.join("\n"))]
    Settings(Vec<String>),
    /// The address cannot be listened on.
    #[error("cannot listen on {address}")]
    Listen {
        /// The address that was asked for.
        address: SocketAddr,
        /// What the system reported.
        source: io::Error,
    },
}

impl Error {
    /// How to fix the error.
    pub fn help(&self) -> &'static str {
        match self {
            Self::Folder { .. } | Self::Database { .. } => {
                "check that the folder is Pokea's and writable, and that the disk has room"
            }
            Self::Newer(_) => "upgrade Pokea, or use another data folder",
            Self::AlreadyRunning(_) => "stop the other one, or use another data folder",
            Self::Settings(_) => "correct the destination's `settings` in pokea.toml",
            Self::Listen { .. } => "stop what is using the port, or listen on another address",
        }
    }

    pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Folder { path: path.to_owned(), source }
    }
}
