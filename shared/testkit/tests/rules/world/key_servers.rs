//! Plays every sender's key server.

use std::{
    collections::BTreeMap,
    sync::{Mutex, OnceLock},
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, Response};
use pokea_inbox::ports::{KeyServers, Unavailable};

#[derive(Default)]
pub struct KeyStandIn {
    answers: Mutex<BTreeMap<String, (u16, Bytes)>>,
    asked: Mutex<Vec<Request<Bytes>>>,
    pub delay: Mutex<Duration>,
    pub roots: OnceLock<Vec<Vec<u8>>>,
}

impl KeyStandIn {
    pub fn serve(&self, url: &str, status: u16, answer: impl Into<Bytes>) {
        self.answers.lock().unwrap().insert(url.into(), (status, answer.into()));
    }

    pub fn requests(&self) -> Vec<Request<Bytes>> {
        self.asked.lock().unwrap().clone()
    }

    pub fn urls(&self) -> Vec<String> {
        self.requests().iter().map(|request| request.uri().to_string()).collect()
    }
}

#[async_trait]
impl KeyServers for KeyStandIn {
    async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, Unavailable> {
        let (url, delay) = (request.uri().to_string(), *self.delay.lock().unwrap());
        self.asked.lock().unwrap().push(request);
        tokio::time::sleep(delay).await;
        let (status, body) =
            self.answers.lock().unwrap().get(&url).cloned().unwrap_or((404, Bytes::new()));
        Ok(Response::builder().status(status).body(body).unwrap())
    }

    fn roots(&self) -> &[Vec<u8>] {
        self.roots.get_or_init(Vec::new)
    }
}
