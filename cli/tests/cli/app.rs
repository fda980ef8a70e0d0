//! An application that records what it is sent.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicU16, Ordering::SeqCst},
};

use axum::{Router, extract::DefaultBodyLimit};
use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use tokio::{net::TcpListener, runtime::Runtime};

use crate::project::eventually;

/// In place of a status: the request is recorded and never answered.
pub const HANG: u16 = 0;

#[derive(Clone)]
pub struct Received {
    pub headers: HeaderMap,
    pub body: Bytes,
    pub status: u16,
}

pub struct App {
    pub url: String,
    status: Arc<AtomicU16>,
    received: Arc<Mutex<Vec<Received>>>,
    _runtime: Runtime,
}

impl App {
    pub fn answering(status: u16) -> Self {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/hooks", listener.local_addr().unwrap());
        let (status, received) =
            (Arc::new(AtomicU16::new(status)), Arc::<Mutex<Vec<_>>>::default());
        let (answer, log) = (status.clone(), received.clone());
        let record = async move |headers: HeaderMap, body: Bytes| {
            let status = answer.load(SeqCst);
            log.lock().unwrap().push(Received { headers, body, status });
            match status {
                HANG => std::future::pending().await,
                _ => StatusCode::from_u16(status).unwrap(),
            }
        };
        let router = Router::new().fallback(record).layer(DefaultBodyLimit::disable());
        runtime.spawn(async { axum::serve(listener, router).await });
        Self { url, status, received, _runtime: runtime }
    }

    pub fn answer(&self, status: u16) {
        self.status.store(status, SeqCst);
    }

    pub fn attempts(&self, id: &str) -> Vec<Received> {
        let received = self.received.lock().unwrap();
        received.iter().filter(|it| it.headers["pokea-event-id"] == id).cloned().collect()
    }

    /// The attempts that were answered 200.
    pub fn deliveries(&self, id: &str) -> Vec<Received> {
        self.attempts(id).into_iter().filter(|it| it.status == 200).collect()
    }

    pub fn wait_for(&self, id: &str, count: usize) -> Vec<Received> {
        eventually(&format!("deliveries of {id}"), || self.deliveries(id).len() >= count);
        self.deliveries(id)
    }
}
