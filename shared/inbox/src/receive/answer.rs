//! The answers that are not a success. Only the log says why.

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header};
use pokea_verify::{Refusal, Scheme};

#[derive(Clone, Copy, Debug)]
pub(super) struct Refused {
    pub status: u16,
    pub reason: &'static str,
}

impl Refused {
    pub const WRONG_ADDRESS: Self = Self { status: 401, reason: "address" };
    pub const WRONG_URL: Self = Self { status: 401, reason: "url_secret" };
    pub const NO_SOURCE: Self = Self { status: 404, reason: "no_source" };
    pub const NO_CALLBACK: Self = Self { status: 404, reason: "unknown_callback" };
    pub const WRONG_METHOD: Self = Self { status: 405, reason: "method" };
    pub const CONFLICT: Self = Self { status: 409, reason: "conflict" };
    pub const TOO_LARGE: Self = Self { status: 413, reason: "too_large" };

    /// Our own fault is never a 4xx, which several senders take as final.
    pub const fn unavailable(reason: &'static str) -> Self {
        Self { status: 503, reason }
    }

    pub fn response(self, scheme: Option<&Scheme>) -> Response<Bytes> {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::SERVICE_UNAVAILABLE);
        let mut response = Response::new(Bytes::new());
        *response.status_mut() = status;
        if status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("30"));
        } else if status == StatusCode::METHOD_NOT_ALLOWED
            && let Some(Ok(allowed)) = scheme.map(|scheme| scheme.methods().join(", ").parse())
        {
            response.headers_mut().insert(header::ALLOW, allowed);
        }
        response
    }
}

impl From<Refusal> for Refused {
    fn from(refusal: Refusal) -> Self {
        Self { status: refusal.status(), reason: refusal.check().unwrap_or(refusal.reason()) }
    }
}

/// The 503 for a front end that has no working [`Receiver`](super::Receiver) to ask.
pub fn unavailable() -> Response<Bytes> {
    Refused::unavailable("unavailable").response(None)
}
