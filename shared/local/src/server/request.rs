//! One request: read its body within the limits, and hand it to the receiver.

use std::{net::IpAddr, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response, StatusCode, header::EXPECT};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use pokea_inbox::{Call, MAX_BODY, Receiver, unavailable};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use super::Limits;

/// Outside the shared budget, so that large uploads cannot shut out ordinary events.
const OWN_BYTES: usize = 64 * 1024;

pub struct Door {
    receiver: Arc<Receiver>,
    body_bytes: Semaphore,
    body_time: Duration,
}

enum Unread {
    TooLarge,
    NoRoom,
    Broken,
}

impl Door {
    pub fn new(receiver: Receiver, limits: Limits) -> Self {
        Self {
            receiver: Arc::new(receiver),
            body_bytes: Semaphore::new(limits.body_bytes.min(Semaphore::MAX_PERMITS)),
            body_time: limits.body_time,
        }
    }

    pub async fn answer(&self, request: Request<Incoming>, peer: IpAddr) -> Response<Full<Bytes>> {
        let (head, mut incoming) = request.into_parts();
        let (path, query) = (head.uri.path(), head.uri.query().unwrap_or_default());
        let response = match timeout(self.body_time, self.read(&mut incoming)).await {
            Ok(Ok((body, _room))) => {
                let (method, headers, peer) = (&head.method, &head.headers, Some(peer));
                let call = Call { method, path, query, headers, body: &body, peer };
                let (response, follow_up) = self.receiver.handle(call).await;
                let receiver = self.receiver.clone();
                tokio::spawn(async move { receiver.follow_up(follow_up).await });
                response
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
                unavailable()
            }
            Ok(Err(Unread::Broken)) => bare(StatusCode::BAD_REQUEST),
            Err(_) => bare(StatusCode::REQUEST_TIMEOUT),
        };
        response.map(Full::new)
    }

    /// Room is taken as bytes arrive, so that a mere promise of a large body holds none.
    async fn read(&self, incoming: &mut Incoming) -> Result<(Bytes, SemaphorePermit<'_>), Unread> {
        if is_declared_too_large(incoming) {
            return Err(Unread::TooLarge);
        }
        let take = |bytes: usize| {
            self.body_bytes.try_acquire_many(bytes as u32).map_err(|_| Unread::NoRoom)
        };
        let (mut body, mut room) = (Vec::new(), take(0)?);
        while let Some(frame) = incoming.frame().await {
            let Ok(data) = frame.map_err(|_| Unread::Broken)?.into_data() else { continue };
            let length = body.len() + data.len();
            if length > MAX_BODY {
                return Err(Unread::TooLarge);
            }
            room.merge(take(length.saturating_sub(OWN_BYTES + room.num_permits()))?);
            body.extend_from_slice(&data);
        }
        Ok((body.into(), room))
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
