//! One request: read its body within the limits, and hand it to the receiver.

use std::{net::IpAddr, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response, StatusCode, header::EXPECT};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use pokea_inbox::{Call, MAX_BODY, MemoryBudget, Receiver, Reservation};
use tokio::time::timeout;

use super::Limits;

/// Limits how many large bodies are stored at once. Without a limit, each could be written and
/// still miss its deadline, and the senders' retries would fill the disk while none was accepted.
const BYTES_BEING_STORED: usize = 2 * MAX_BODY;
const WAIT_FOR_TURN: Duration = Duration::from_secs(1);
/// The time to answer, from a body's last byte and including any wait for a turn. Some senders wait
/// only three seconds.
const DEADLINE: Duration = Duration::from_millis(2400);

pub struct FrontEnd {
    pub receiver: Arc<Receiver>,
    in_memory: MemoryBudget,
    body_time: Duration,
    being_stored: MemoryBudget,
}

/// A body keeps its reservation until its last copy is dropped. That copy may be in a write that
/// is still waiting for the disk after the sender has had a 503.
struct ReservedBody {
    bytes: Vec<u8>,
    reservation: Reservation,
}

impl AsRef<[u8]> for ReservedBody {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

enum Unread {
    TooLarge,
    OverBudget,
    Broken,
}

impl FrontEnd {
    pub fn new(receiver: Receiver, limits: Limits) -> Self {
        Self {
            receiver: Arc::new(receiver),
            in_memory: MemoryBudget::new(limits.body_bytes),
            body_time: limits.body_time,
            being_stored: MemoryBudget::new(BYTES_BEING_STORED),
        }
    }

    pub async fn answer(&self, request: Request<Incoming>, peer: IpAddr) -> Response<Full<Bytes>> {
        let (head, mut incoming) = request.into_parts();
        let (path, query) = (head.uri.path(), head.uri.query().unwrap_or_default());
        // Hyper's own limit lets through a head that arrives in one large read.
        let headers = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len());
        if path.len() + query.len() + headers.sum::<usize>() > super::MAX_HEAD {
            let mut response = Response::default();
            *response.status_mut() = StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE;
            return response;
        }
        let response = match timeout(self.body_time, self.read(&mut incoming)).await {
            Ok(Ok(body)) => {
                let (method, headers, peer) = (&head.method, &head.headers, Some(peer));
                let call = Call { method, path, query, headers, body: &body, peer };
                let answer = timeout(DEADLINE, self.receive(call)).await;
                answer.ok().flatten().unwrap_or_else(|| self.receiver.busy(path))
            }
            Ok(Err(Unread::TooLarge)) => {
                // A caller that sent `Expect` has held its body back, and a read would ask it for the body.
                if !(head.headers.contains_key(EXPECT) && is_declared_too_large(&incoming)) {
                    self.discard(incoming);
                }
                self.receiver.too_large(path)
            }
            Ok(Err(Unread::OverBudget)) => {
                self.discard(incoming);
                self.receiver.busy(path)
            }
            Ok(Err(Unread::Broken)) => bare(StatusCode::BAD_REQUEST),
            Err(_) => bare(StatusCode::REQUEST_TIMEOUT),
        };
        response.map(Full::new)
    }

    /// `None` if other bodies keep the storing budget full for longer than `WAIT_FOR_TURN`.
    async fn receive(&self, call: Call<'_>) -> Option<Response<Bytes>> {
        let _turn = self.being_stored.reserve(call.body.len(), WAIT_FOR_TURN).await?;
        let (response, follow_up) = self.receiver.handle(call).await;
        let receiver = self.receiver.clone();
        tokio::spawn(async move { receiver.follow_up(follow_up).await });
        Some(response)
    }

    /// Reserves memory as bytes arrive, so that a large `Content-Length` alone reserves none.
    async fn read(&self, incoming: &mut Incoming) -> Result<Bytes, Unread> {
        if is_declared_too_large(incoming) {
            return Err(Unread::TooLarge);
        }
        let reservation =
            self.in_memory.reserve(0, Duration::ZERO).await.ok_or(Unread::OverBudget)?;
        let mut body = ReservedBody { bytes: Vec::new(), reservation };
        while let Some(frame) = incoming.frame().await {
            let Ok(data) = frame.map_err(|_| Unread::Broken)?.into_data() else { continue };
            let length = body.bytes.len() + data.len();
            if length > MAX_BODY {
                return Err(Unread::TooLarge);
            }
            if !body.reservation.grow_to(length) {
                return Err(Unread::OverBudget);
            }
            body.bytes.extend_from_slice(&data);
        }
        Ok(Bytes::from_owner(body))
    }

    /// Reads and drops the rest of a body. Closing with unread bytes would reset the connection
    /// before many callers had read the answer.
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
