//! Just enough HTTP to leave the processors to what is being measured.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result, ensure};
use tokio::{
    io::{self, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};

pub struct Connection(BufReader<TcpStream>);

impl Connection {
    pub async fn to(address: SocketAddr) -> Result<Self> {
        Self::new(TcpStream::connect(address).await?)
    }

    pub fn new(stream: TcpStream) -> Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self(BufReader::new(stream)))
    }

    /// Sends a request, and gives the answer's status.
    pub async fn ask(&mut self, request: &[u8]) -> Result<u16> {
        self.0.write_all(request).await?;
        Ok(self.read().await?.split(' ').nth(1).context("no status")?.parse()?)
    }

    /// Answers a request. Each line of `headers` has its line end.
    pub async fn answer(&mut self, status: u16, headers: &str) -> Result<()> {
        let head = format!("HTTP/1.1 {status} \r\n{headers}content-length: 0\r\n\r\n");
        Ok(self.0.write_all(head.as_bytes()).await?)
    }

    /// Reads a whole message, and gives its head.
    pub async fn read(&mut self) -> Result<String> {
        let (mut head, mut length) = (String::new(), 0);
        while !head.ends_with("\r\n\r\n") {
            let start = head.len();
            ensure!(self.0.read_line(&mut head).await? > 0, "the connection has closed");
            if let Some(value) = head[start..].strip_prefix("content-length: ") {
                length = value.trim_end().parse()?;
            }
        }
        io::copy_buf(&mut (&mut self.0).take(length), &mut io::sink()).await?;
        Ok(head)
    }
}

/// An application that answers 200 at once, and counts.
pub struct Destination {
    pub address: SocketAddr,
    received: watch::Receiver<u64>,
    _serving: JoinSet<Result<()>>,
}

impl Destination {
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let (count, received) = watch::channel(0);
        let mut serving = JoinSet::new();
        serving.spawn(async move {
            loop {
                tokio::spawn(serve(Connection::new(listener.accept().await?.0)?, count.clone()));
            }
        });
        Ok(Self { address, received, _serving: serving })
    }

    pub fn received(&self) -> u64 {
        *self.received.borrow()
    }

    pub async fn wait_for(&mut self, count: u64) -> Result<()> {
        Ok(self.received.wait_for(|received| *received >= count).await.map(drop)?)
    }
}

async fn serve(mut connection: Connection, count: watch::Sender<u64>) -> Result<()> {
    loop {
        connection.read().await?;
        connection.0.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").await?;
        count.send_modify(|received| *received += 1);
    }
}
