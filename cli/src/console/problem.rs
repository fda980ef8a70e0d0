//! An operation's error as an HTTP answer.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::StatusCode;
use pokea_inbox::Fault;
use pokea_operator::Error;

pub type Answer<T> = Result<Json<T>, Problem>;

/// Answered as plain text, which the page shows.
pub struct Problem(Error);

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = match self.0 {
            Error::NoSuchEvent | Error::NoSuchDestination(_) | Error::Fault(Fault::Gone(_)) => {
                StatusCode::NOT_FOUND
            }
            Error::Fault(_) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::CONFLICT,
        };
        let mut text = self.0.to_string();
        if text.contains("ExpiredToken") {
            text += ". Your AWS credentials have expired: renew them, and start the console again if need be";
        }
        (status, text).into_response()
    }
}
