//! The HTTP front end: connections, and the limits on them.

mod request;

use std::{convert::Infallible, io, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use pokea_inbox::{FollowUp, Receiver};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    sync::{Notify, watch},
    task::JoinSet,
    time::sleep,
};

use self::request::FrontEnd;

const MAX_HEAD: usize = 64 * 1024;
const MAX_HEADERS: usize = 256;
const BACKLOG: u32 = 1_024;
/// More than the receiver takes to answer.
const ANSWER_TIME: Duration = Duration::from_secs(5);
/// The pause after a failed `accept`, since a shortage of files or memory takes a moment to pass.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// The limits on what callers of the webhook port may use.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most open connections: 1,024 by default. Further connections wait to be accepted.
    pub connections: usize,
    /// How long a connection may be idle, or take to send a request's headers: 10 s by default.
    pub idle: Duration,
    /// How long a body may take to arrive: 30 s by default.
    pub body_time: Duration,
    /// The most bytes of all bodies in memory, beyond the first 64 KiB of each: 128 MiB by default.
    /// A request that would exceed this limit is answered 503.
    pub body_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 1_024,
            idle: Duration::from_secs(10),
            body_time: Duration::from_secs(30),
            body_bytes: 128 * 1024 * 1024,
        }
    }
}

/// A listening port. While a clone is kept, callers wait for the next inbox and are not refused.
#[derive(Clone, Debug)]
pub struct Socket(Arc<std::net::TcpListener>);

impl Socket {
    pub(crate) fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // On Windows this would let two programs share the port.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        Ok(Self(Arc::new(socket.listen(BACKLOG)?.into_std()?)))
    }
}

pub struct Server {
    pub socket: Socket,
    listener: TcpListener,
    address: SocketAddr,
    front_end: Arc<FrontEnd>,
    limits: Limits,
    /// Dropping this sender tells every connection to finish.
    open: watch::Sender<()>,
}

impl Server {
    pub fn new(socket: Socket, receiver: Receiver, limits: Limits) -> io::Result<Self> {
        Ok(Self {
            address: socket.0.local_addr()?,
            listener: TcpListener::from_std(socket.0.try_clone()?)?,
            socket,
            front_end: Arc::new(FrontEnd::new(receiver, limits)),
            limits,
            open: watch::Sender::new(()),
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves each new connection in a task of its own, until cancelled.
    pub async fn accept(&self, connections: &mut JoinSet<()>) {
        loop {
            tokio::select! {
                Some(_) = connections.join_next() => {}
                accepted = self.listener.accept(), if connections.len() < self.limits.connections => {
                    match accepted {
                        Ok((stream, peer)) => drop(connections.spawn(self.serve(stream, peer))),
                        Err(_) => sleep(ACCEPT_PAUSE).await,
                    }
                }
            }
        }
    }

    /// Saves the receiver's pending activity each second, until cancelled. Otherwise the last
    /// refusals of a burst would stay unsaved until another request came.
    pub async fn record_activity(&self) {
        loop {
            sleep(Duration::from_secs(1)).await;
            self.front_end.receiver.follow_up(FollowUp::default()).await;
        }
    }

    /// Stops listening. Each connection ends once it has answered the request that it is on.
    pub fn close(self) {}

    fn serve(&self, stream: TcpStream, peer: SocketAddr) -> impl Future<Output = ()> + use<> {
        let (front_end, limits, mut open) =
            (self.front_end.clone(), self.limits, self.open.subscribe());
        async move {
            let _ = stream.set_nodelay(true);
            let progress = Notify::new();
            let service = service_fn(|request| {
                progress.notify_one();
                let front_end = &front_end;
                async move { Ok::<_, Infallible>(front_end.answer(request, peer.ip()).await) }
            });
            let connection = http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(limits.idle)
                .max_buf_size(MAX_HEAD)
                .max_headers(MAX_HEADERS)
                .half_close(true)
                .serve_connection(TokioIo::new(stream), service);
            let mut connection = pin!(connection);
            loop {
                tokio::select! {
                    _ = &mut connection => return,
                    _ = open.changed() => break,
                    () = progress.notified() => {}
                    // No other timeout covers a caller that never reads its answers.
                    () = sleep(limits.body_time + ANSWER_TIME + limits.idle) => return,
                }
            }
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}
