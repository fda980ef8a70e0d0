//! Group commit: whatever arrives during one transaction goes into the next, for a single sync.

use std::{collections::VecDeque, io, sync::mpsc, thread};

use pokea_inbox::ports::Unavailable;
use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::oneshot;

use super::{files::OpenFiles, stopped, unavailable};

const MAX_BATCH: usize = 512;

/// The most routine writes in a batch that also has urgent writes, which senders are waiting for.
const ROUTINE_BESIDE_URGENT: usize = 32;

#[derive(Clone, Copy, Debug)]
pub enum Priority {
    /// A sender is waiting, and will take success to mean that the event is safe.
    Urgent,
    Routine,
}

type Change = Box<dyn FnOnce(&Connection) -> rusqlite::Result<()> + Send>;

struct Job {
    priority: Priority,
    change: Change,
    committed: oneshot::Sender<Result<(), Unavailable>>,
}

/// A handle to the one thread that writes, which ends when the last clone is dropped.
#[derive(Clone)]
pub struct Writer(mpsc::Sender<Job>);

impl Writer {
    pub fn spawn(connection: Connection, files: OpenFiles) -> io::Result<Self> {
        let (sender, jobs) = mpsc::channel();
        thread::Builder::new()
            .name("sqlite-writer".into())
            .spawn(move || run(connection, &files, &jobs))?;
        Ok(Self(sender))
    }

    /// Returns the change's result only once its batch is durable. Even a conflict must wait, since
    /// it may be with an uncommitted write in the same batch.
    pub async fn commit<T: Send + 'static>(
        &self,
        priority: Priority,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Unavailable> {
        let (report, result) = oneshot::channel();
        let (committed, commit) = oneshot::channel();
        let change: Change = Box::new(|db| change(db).map(|value| drop(report.send(value))));
        self.0.send(Job { priority, change, committed }).map_err(stopped)?;
        commit.await.map_err(stopped)??;
        result.await.map_err(stopped)
    }
}

fn run(mut connection: Connection, files: &OpenFiles, jobs: &mpsc::Receiver<Job>) {
    let (mut urgent, mut routine) = (VecDeque::new(), VecDeque::new());
    loop {
        let mut awaited = None;
        if urgent.is_empty() && routine.is_empty() {
            let Ok(job) = jobs.recv() else { return };
            awaited = Some(job);
        }
        for job in awaited.into_iter().chain(jobs.try_iter()) {
            match job.priority {
                Priority::Urgent => urgent.push_back(job),
                Priority::Routine => routine.push_back(job),
            }
        }
        // Routine writes continue even if the files are deleted, so that what was accepted is still delivered.
        if !urgent.is_empty()
            && let Err(error) = files.check()
        {
            urgent.drain(..).for_each(|job| drop(job.committed.send(Err(error.clone()))));
        }
        let has_urgent = !urgent.is_empty();
        let most_routine = if has_urgent { ROUTINE_BESIDE_URGENT } else { MAX_BATCH };
        let (changes, callers): (Vec<_>, Vec<_>) = urgent
            .drain(..urgent.len().min(MAX_BATCH))
            .chain(routine.drain(..routine.len().min(most_routine)))
            .filter(|job| !job.committed.is_closed())
            .map(|job| (job.change, job.committed))
            .unzip();
        let outcome = commit_all(&mut connection, changes)
            .map_err(unavailable)
            .and_then(|()| if has_urgent { files.check() } else { Ok(()) });
        for caller in callers {
            let _ = caller.send(outcome.clone());
        }
    }
}

fn commit_all(connection: &mut Connection, changes: Vec<Change>) -> rusqlite::Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    changes.into_iter().try_for_each(|change| change(&transaction))?;
    transaction.commit()
}
