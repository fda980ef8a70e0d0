//! SDK errors, cut down to what is safe to log.

use aws_smithy_runtime_api::client::{orchestrator::HttpResponse, result::SdkError};
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use aws_types::request_id::RequestId;
use pokea_inbox::ports::Unavailable;

/// Keeps only the error's code and request id, because its message and its `Debug` can quote a
/// stored body.
pub fn unavailable<E>(service: &'static str, error: &SdkError<E, HttpResponse>) -> Unavailable
where
    E: ProvideErrorMetadata,
{
    let code = code(error);
    match error.request_id() {
        Some(id) => Unavailable::new(service, format!("{code} (request {})", word(id))),
        None => Unavailable::new(service, code),
    }
}

/// The service's error code, or else the way in which the call failed.
pub(crate) fn code<E: ProvideErrorMetadata>(error: &SdkError<E, HttpResponse>) -> String {
    match (error.code(), error.raw_response(), error) {
        (Some(code), ..) => word(code),
        (_, Some(response), _) => format!("status {}", response.status()),
        (.., SdkError::TimeoutError(_)) => "timeout".into(),
        (.., SdkError::DispatchFailure(failure)) if failure.is_timeout() => "timeout".into(),
        (.., SdkError::DispatchFailure(failure)) if failure.is_io() => "connect".into(),
        _ => "not sent; check the credentials, the region and the endpoint".into(),
    }
}

/// Makes text from the network safe to log: at most 80 visible ASCII characters.
pub(crate) fn word(text: &str) -> String {
    text.chars().filter(char::is_ascii_graphic).take(80).collect()
}
