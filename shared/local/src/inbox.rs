//! Runs the receiver, the worker and the sweeper in one process.

use std::{
    fs::File,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use pokea_catch_up::CatchUp;
use pokea_delivery::{Handlers, HttpClient, Sweeper, Worker};
use pokea_fetch::KeyClient;
use pokea_inbox::{
    Config, Ledger, Receiver,
    keys::KeyCache,
    ports::{Observer, Ports},
};
use tokio::{
    task::JoinSet,
    time::{MissedTickBehavior, interval, timeout},
};

use crate::{Error, Limits, Local, Socket, server::Server};

const MAX_WORKING: usize = 1_024;
const MAX_WORKING_BYTES: usize = 64 * 1024 * 1024;
/// The worker's time for one message. No Lambda timeout applies, so this far exceeds any attempt.
const TURN: Duration = Duration::from_secs(15 * 60);
const SWEEP_EVERY: Duration = Duration::from_secs(1);
const SWEEP_TIME: Duration = Duration::from_secs(30);
const EXPIRE_EVERY: Duration = Duration::from_secs(60);
const CHECK_FILES_EVERY: Duration = Duration::from_secs(1);
const REMIND_EVERY: Duration = Duration::from_secs(60);
const REREAD_KEYS_EVERY: Duration = Duration::from_millis(500);
/// Enough for every sender's and every delivery's connection. A shell's default limit is too low.
const OPEN_FILES: u64 = 8_192;

/// How to run an inbox.
#[derive(Clone)]
pub struct Options {
    /// Where webhooks arrive: `127.0.0.1:8787` by default. Port 0 takes any free one.
    pub listen: SocketAddr,
    /// An earlier inbox's port, to take over in place of `listen`.
    pub socket: Option<Socket>,
    /// The handlers that destinations may name: the built-in handlers by default.
    pub handlers: Handlers,
    /// Receives all telemetry.
    pub observer: Arc<dyn Observer>,
    /// The limits on connections and request bodies.
    pub limits: Limits,
    /// How long a shutdown waits for requests and attempts that have begun: 5 s by default.
    pub grace: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 8787).into(),
            socket: None,
            handlers: Handlers::builtin(),
            observer: Arc::new(()),
            limits: Limits::default(),
            grace: Duration::from_secs(5),
        }
    }
}

/// A folder's one inbox, listening and ready to run.
pub struct Inbox {
    local: Local,
    ledger: Ledger,
    server: Server,
    worker: Arc<Worker>,
    grace: Duration,
    claim: File,
}

impl Inbox {
    pub(crate) fn bind(
        local: &Local,
        config: Arc<Config>,
        options: Options,
    ) -> Result<Self, Error> {
        let Options { listen, socket, handlers, observer, limits, grace } = options;
        let problems = handlers.problems(&config);
        if !problems.is_empty() {
            return Err(Error::Settings(problems));
        }
        let claim = local.folder.claim()?;
        // A failure is harmless: with a lower limit, connections wait and attempts are retried.
        let _ = rlimit::increase_nofile_limit(OPEN_FILES);

        let ports = local.ports(observer);
        let ledger = Ledger::new(ports.clone(), config.clone());
        let keys =
            |vault| KeyCache::new(vault, ledger.host().clone()).refreshing_every(REREAD_KEYS_EVERY);
        let urgent = Arc::new(local.sqlite.urgent());
        let urgent = Ports { store: urgent.clone(), objects: urgent, ..ports };
        let has_key_pairs = config.sources.values().any(|source| !source.scheme.can_sign());
        let mut receiver = Receiver::new(Ledger::new(urgent, config), keys(local.source_keys()))
            .with_key_servers(Arc::new(KeyClient::default()));
        if has_key_pairs {
            receiver = receiver.trusting(local.local_key()?);
        }
        let server = socket
            .map_or_else(|| Socket::bind(listen), Ok)
            .and_then(|socket| Server::new(socket, receiver, limits))
            .map_err(|source| Error::Listen { address: listen, source })?;

        let http = Arc::new(HttpClient::new());
        let worker = Worker::new(ledger.clone(), keys(local.destination_keys()), http);
        let worker =
            Arc::new(worker.with_handlers(handlers).with_body_bytes(MAX_WORKING_BYTES).alone());
        Ok(Self { local: local.clone(), ledger, server, worker, grace, claim })
    }

    /// The address at which webhooks arrive.
    pub fn address(&self) -> SocketAddr {
        self.server.address()
    }

    /// The listening socket, for the next inbox to take over.
    pub fn socket(&self) -> Socket {
        self.server.socket.clone()
    }

    /// The inbox's records, for an operator's commands in the same process.
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// Runs until `shutdown` completes. Unfinished work resumes at the next start.
    pub async fn run(self, shutdown: impl Future<Output = ()>) {
        self.run_until(shutdown, std::future::pending()).await;
    }

    /// Like [`Self::run`], but also ends once `hand_over` has completed and every running attempt
    /// has ended. The inbox receives until then, so no sender waits and no attempt is made twice.
    pub async fn run_until(
        self,
        shutdown: impl Future<Output = ()>,
        hand_over: impl Future<Output = ()>,
    ) {
        let (mut shutdown, mut is_handing_over) = (std::pin::pin!(shutdown), false);
        let (mut connections, mut working) = (JoinSet::new(), JoinSet::new());
        self.local.queue.open();
        tokio::select! {
            () = &mut shutdown => {}
            () = hand_over => is_handing_over = true,
            () = self.server.accept(&mut connections) => {}
            () = self.work(&mut working) => {}
            () = self.sweep() => {}
            () = self.catch_up() => {}
            () = self.server.record_activity() => {}
            () = self.expire() => {}
            () = self.watch_files() => {}
        }
        self.local.queue.close();
        self.worker.stop();
        if is_handing_over {
            tokio::select! {
                () = &mut shutdown => {}
                () = self.server.accept(&mut connections) => {}
                () = async { while working.join_next().await.is_some() {} } => {}
            }
        }
        self.server.close();
        let finish = async {
            while connections.join_next().await.is_some() {}
            while working.join_next().await.is_some() {}
        };
        let _ = timeout(self.grace, finish).await;
        // The next inbox ignores this inbox's leases, so no task may outlive the folder's lock.
        connections.shutdown().await;
        working.shutdown().await;
        // Empty the write-ahead log, so that a copy of inbox.db alone is a whole backup.
        if let Err(error) = self.local.sqlite.empty_log().await {
            self.ledger.report("stop", &error.into());
        }
        // Closing the file would not unlock it while a starting child process still shares it.
        let _ = self.claim.unlock();
    }

    async fn work(&self, working: &mut JoinSet<()>) {
        loop {
            tokio::select! {
                Some(_) = working.join_next() => {}
                taken = self.local.queue.next(), if working.len() < MAX_WORKING => {
                    let worker = self.worker.clone();
                    working.spawn(async move {
                        // The worker reports its own faults, and the sweeper brings the work back.
                        let _ = worker.work(taken.message(), TURN).await;
                    });
                }
            }
        }
    }

    async fn sweep(&self) {
        // The local queue drops duplicate messages, so new events need no grace period.
        let sweeper =
            Sweeper::new(self.ledger.clone()).with_grace(Duration::ZERO).every(SWEEP_EVERY);
        let mut rounds = interval(SWEEP_EVERY);
        rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            rounds.tick().await;
            let _ = sweeper.sweep(SWEEP_TIME).await;
        }
    }

    async fn catch_up(&self) {
        let keys = KeyCache::new(self.local.destination_keys(), self.ledger.host().clone());
        let keys = keys.refreshing_every(REREAD_KEYS_EVERY);
        let catch_up = CatchUp::new(self.ledger.clone(), keys, Arc::new(HttpClient::new()));
        loop {
            tokio::time::sleep(SWEEP_EVERY).await;
            catch_up.run_due(SWEEP_TIME).await;
        }
    }

    /// Reports deleted database files, even if no sender calls or the keys were deleted too.
    async fn watch_files(&self) {
        loop {
            tokio::time::sleep(CHECK_FILES_EVERY).await;
            if let Err(error) = self.local.sqlite.check_files() {
                self.ledger.report("check", &error.into());
                tokio::time::sleep(REMIND_EVERY).await;
            }
        }
    }

    async fn expire(&self) {
        loop {
            if let Err(error) = self.local.remove_expired(self.ledger.timestamp()).await {
                self.ledger.report("expire", &error.into());
            }
            tokio::time::sleep(EXPIRE_EVERY).await;
        }
    }
}
