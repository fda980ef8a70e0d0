//! One request: read its body within the limits, and hand it to the receiver.

use std::{net::IpAddr, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response, StatusCode, header::EXPECT};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use pokea_inbox::{Call, MAX_BODY, Receiver};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::Limits;

/// Outside the shared budget, so that large uploads cannot shut out ordinary events.
const OWN_BYTES: usize = 64 * 1024;

/// Large bodies take turns. All at once, each could miss its deadline after it had been written,
/// and the senders' retries would fill the disk while none was ever accepted.
const BYTES_BEING_STORED: usize = 2 * MAX_BODY;
const WAIT_FOR_TURN: Duration = Duration::from_secs(1);
/// From a body's last byte, waiting included. Some senders wait only three seconds.
const DEADLINE: Duration = Duration::from_millis(2400);

pub struct FrontEnd {
    receiver: Arc<Receiver>,
    body_bytes: Arc<Semaphore>,
    body_time: Duration,
    turns: Semaphore,
}

/// It keeps its room until its last copy goes, which may be in a write that is still waiting for
/// the disk after its sender has had a 503.
struct Held {
    bytes: Vec<u8>,
    room: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

enum Unread {
    TooLarge,
    NoRoom,
    Broken,
}

impl FrontEnd {
    pub fn new(receiver: Receiver, limits: Limits) -> Self {
        Self {
            receiver: Arc::new(receiver),
            body_bytes: Semaphore::new(limits.body_bytes.min(Semaphore::MAX_PERMITS)).into(),
            body_time: limits.body_time,
            turns: Semaphore::new(BYTES_BEING_STORED),
        }
    }

    pub async fn answer(&self, request: Request<Incoming>, peer: IpAddr) -> Response<Full<Bytes>> {
        let (head, mut incoming) = request.into_parts();
        let (path, query) = (head.uri.path(), head.uri.query().unwrap_or_default());
        let response = match timeout(self.body_time, self.read(&mut incoming)).await {
            Ok(Ok(body)) => {
                let (method, headers, peer) = (&head.method, &head.headers, Some(peer));
                let call = Call { method, path, query, headers, body: &body, peer };
                let answer = timeout(DEADLINE, self.receive(call)).await;
                answer.ok().flatten().unwrap_or_else(|| self.receiver.busy(path))
            }
            Ok(Err(Unread::TooLarge)) => {
                // Such a caller has held its body back, and reading would ask for it.
                if !(head.headers.contains_key(EXPECT) && is_declared_too_large(&incoming)) {
                    self.discard(incoming);
                }
                self.receiver.too_large(path)
            }
            Ok(Err(Unread::NoRoom)) => {
                self.discard(incoming);
                self.receiver.busy(path)
            }
            Ok(Err(Unread::Broken)) => bare(StatusCode::BAD_REQUEST),
            Err(_) => bare(StatusCode::REQUEST_TIMEOUT),
        };
        response.map(Full::new)
    }

    /// `None` if the call's turn does not come in time.
    async fn receive(&self, call: Call<'_>) -> Option<Response<Bytes>> {
        let turn = self.turns.acquire_many(call.body.len().saturating_sub(OWN_BYTES) as u32);
        let _turn = timeout(WAIT_FOR_TURN, turn).await.ok()?.ok()?;
        let (response, follow_up) = self.receiver.handle(call).await;
        let receiver = self.receiver.clone();
        tokio::spawn(async move { receiver.follow_up(follow_up).await });
        Some(response)
    }

    /// Room is taken as bytes arrive, so that a mere promise of a large body holds none.
    async fn read(&self, incoming: &mut Incoming) -> Result<Bytes, Unread> {
        if is_declared_too_large(incoming) {
            return Err(Unread::TooLarge);
        }
        let take = |bytes: usize| {
            self.body_bytes.clone().try_acquire_many_owned(bytes as u32).map_err(|_| Unread::NoRoom)
        };
        let mut body = Held { bytes: Vec::new(), room: take(0)? };
        while let Some(frame) = incoming.frame().await {
            let Ok(data) = frame.map_err(|_| Unread::Broken)?.into_data() else { continue };
            let length = body.bytes.len() + data.len();
            if length > MAX_BODY {
                return Err(Unread::TooLarge);
            }
            body.room.merge(take(length.saturating_sub(OWN_BYTES + body.room.num_permits()))?);
            body.bytes.extend_from_slice(&data);
        }
        Ok(Bytes::from_owner(body))
    }

    /// Closing on unread bytes would reset the connection before many callers read the answer.
    fn discard(&self, mut incoming: Incoming) {
        tokio::spawn(timeout(self.body_time, async move {
            while let Some(Ok(_)) = incoming.frame().await {}
        }));
    }
}

fn is_declared_too_large(body: &Incoming) -> bool {
    body.size_hint().lower() > MAX_BODY as u64
}

fn bare(status: StatusCode) -> Response<Bytes> {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}
