//! An inbox on a free port, whose one destination reports each attempt and waits to be let through.

use std::{net::SocketAddr, path::Path, sync::Arc, time::Duration};

use hmac::{Hmac, KeyInit, Mac};
use pokea_delivery::{Context, Failure, Handler, Handlers, Incoming, async_trait};
use pokea_inbox::{
    Config, Ledger,
    record::{State, event_key},
};
use pokea_local::{Local, Options};
use sha2::Sha256;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    sync::{Semaphore, mpsc, oneshot},
    task::JoinHandle,
    time::{sleep, timeout},
};

const KEY: &str = "a key for tests";

/// Long enough for a busy machine, and shorter than a lease.
const TIMEOUT: Duration = Duration::from_secs(60);

pub fn config() -> Arc<Config> {
    let text = r#"
        environment = "test"
        sources.returns = { scheme = "alkax", allow_ips = ["127.0.0.1"] }
        sources.elsewhere = { scheme = "alkax", allow_ips = ["192.0.2.1"] }
        sources.ordered = { scheme = "alkax", order = { key = "/entity", version = "/version" } }
        destinations.code = { handler = "gate", timeout = "60s" }
        routes = [{ source = "returns", to = "code" }, { source = "ordered", to = "code" }]
    "#;
    Arc::new(Config::parse(text).unwrap())
}

pub fn options() -> Options {
    Options { listen: ([127, 0, 0, 1], 0).into(), ..Options::default() }
}

pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    timeout(TIMEOUT, future).await.expect("it should have happened by now")
}

struct Gate {
    attempts: mpsc::UnboundedSender<Vec<u8>>,
    passes: Arc<Semaphore>,
}

#[async_trait]
impl Handler for Gate {
    async fn handle(&self, event: &Incoming<'_>, _: &mut Context<'_>) -> Result<(), Failure> {
        let _ = self.attempts.send(event.body.to_vec());
        self.passes.acquire().await.unwrap().forget();
        Ok(())
    }
}

pub struct Rig {
    pub address: SocketAddr,
    pub ledger: Ledger,
    pub passes: Arc<Semaphore>,
    attempts: mpsc::UnboundedReceiver<Vec<u8>>,
    stop: oneshot::Sender<()>,
    running: JoinHandle<()>,
}

impl Rig {
    pub async fn start(folder: &Path, options: Options) -> Self {
        Self::start_on(Local::open(folder).unwrap(), options).await
    }

    pub async fn start_on(local: Local, options: Options) -> Self {
        let keys = format!(r#"{{"returns": "{KEY}", "elsewhere": "{KEY}", "ordered": "{KEY}"}}"#);
        local.source_keys().write(keys.into()).await.unwrap();

        let (report, attempts) = mpsc::unbounded_channel();
        let passes = Arc::new(Semaphore::new(0));
        let gate = Gate { attempts: report, passes: passes.clone() };
        let handlers = Handlers::default().with("gate", gate);
        let inbox = local.bind(config(), Options { handlers, ..options }).await.unwrap();
        let (address, ledger) = (inbox.address(), inbox.ledger().clone());
        let (stop, stopped) = oneshot::channel();
        let running = tokio::spawn(inbox.run(async { drop(stopped.await) }));
        Self { address, ledger, passes, attempts, stop, running }
    }

    /// Asks it to stop, and gives the means to wait until it has.
    pub fn stop(self) -> JoinHandle<()> {
        self.stop.send(()).unwrap();
        self.running
    }

    /// The body that the next attempt carries.
    pub async fn attempt(&mut self) -> Vec<u8> {
        soon(self.attempts.recv()).await.unwrap()
    }

    pub async fn connect(&self, first_bytes: &[u8]) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).await.unwrap();
        stream.write_all(first_bytes).await.unwrap();
        stream
    }

    /// Sends an event as a sender would: again after a 503, which a slow disk can cause.
    pub async fn post(&self, source: &str, id: &str, body: &[u8]) -> u16 {
        let request = request(source, id, body);
        soon(async {
            loop {
                match status(&mut self.connect(&request).await).await {
                    Some(503) => sleep(Duration::from_millis(50)).await,
                    status => return status.unwrap(),
                }
            }
        })
        .await
    }
}

pub async fn comes_to_be_done(ledger: &Ledger, id: &str) {
    let key = event_key("test", "returns", id);
    soon(async {
        while ledger.load(&key).await.unwrap().unwrap().event().state() != State::Done {
            sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
}

/// A signed request, as it goes over the wire.
pub fn request(source: &str, id: &str, body: &[u8]) -> Vec<u8> {
    let time = jiff::Timestamp::now().as_second();
    let mac = Hmac::<Sha256>::new_from_slice(KEY.as_bytes()).unwrap();
    let mac = mac.chain_update(format!("{time}.")).chain_update(body);
    let head = format!(
        "POST /webhooks/{source} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\
         x-alkax-event-id: {id}\r\nx-alkax-timestamp: {time}\r\nx-alkax-signature: v1={}\r\n\r\n",
        body.len(),
        hex::encode(mac.finalize().into_bytes()),
    );
    [head.as_bytes(), body].concat()
}

/// The status of the answer; `None` if the connection ends without one.
pub async fn status(stream: &mut TcpStream) -> Option<u16> {
    let mut line = String::new();
    soon(BufReader::new(stream).read_line(&mut line)).await.ok()?;
    line.split(' ').nth(1)?.parse().ok()
}
