//! A few threads that read, each on its own connection.

use std::{
    io,
    sync::{Arc, Mutex, mpsc},
    thread,
};

use pokea_inbox::ports::Unavailable;
use rusqlite::Connection;
use tokio::sync::oneshot;

use super::{stopped, unavailable};

type Job = Box<dyn FnOnce(&Connection) + Send>;

/// A handle to the threads, which end when the last clone is dropped.
#[derive(Clone)]
pub struct Readers(mpsc::Sender<Job>);

impl Readers {
    pub fn spawn(connections: Vec<Connection>) -> io::Result<Self> {
        let (sender, jobs) = mpsc::channel::<Job>();
        let jobs = Arc::new(Mutex::new(jobs));
        for connection in connections {
            let jobs = jobs.clone();
            let next = move || jobs.lock().ok()?.recv().ok();
            let serve = move || std::iter::from_fn(next).for_each(|job| job(&connection));
            thread::Builder::new().name("sqlite-reader".into()).spawn(serve)?;
        }
        Ok(Self(sender))
    }

    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Unavailable> {
        let (report, result) = oneshot::channel();
        self.0.send(Box::new(|db| drop(report.send(read(db))))).map_err(stopped)?;
        result.await.map_err(stopped)?.map_err(unavailable)
    }
}
