//! Fetches the sender's authoritative state.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, header::ACCEPT};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use pokea_inbox::{
    Time,
    config::{Reconcile, UrlPart},
    ports::Host,
};
use pokea_json as json;
use serde_json::value::RawValue;

use super::judge;
use crate::transport::{Failure, FailureClass, Http};

/// A state of this size, together with the largest inline body, still fits every service's message.
const MAX_STATE: usize = 128 * 1024;

/// All but the unreserved characters, so that a value stays one path segment or query value.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub(crate) struct FetchedState {
    pub json: Box<RawValue>,
    pub fetched_at: Time,
}

pub(crate) async fn fetch_state(
    reconcile: &Reconcile,
    headers: &HeaderMap,
    event: Option<&RawValue>,
    http: &dyn Http,
    host: &dyn Host,
) -> Result<FetchedState, Failure> {
    let fetch = async {
        let url = fill_url(&reconcile.url, event).ok_or(FailureClass::Field)?;
        let mut request = Request::get(url).body(Bytes::new()).map_err(|_| FailureClass::Url)?;
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/json"));
        request.headers_mut().extend(headers.clone());

        let response = http.send(request, MAX_STATE).await?;
        let fetched_at = host.now().into();
        judge(&response, fetched_at)?;
        let json = json::document(response.body()).ok_or(FailureClass::NotJson)?;
        Ok(FetchedState { json: json.to_owned(), fetched_at })
    };
    fetch
        .await
        .map_err(|f: Failure| Failure { class: FailureClass::Reconcile(f.class.into()), ..f })
}

/// Fills in a URL's fields from a document; `None` if a field is missing, repeated or only dots.
pub fn fill_url(template: &[UrlPart], event: Option<&RawValue>) -> Option<String> {
    let fill_part = |part: &UrlPart| match part {
        UrlPart::Text(text) => Some(text.clone()),
        UrlPart::Field(pointer) => {
            let value = json::text(json::sole(event?, pointer)?)?;
            // No encoding keeps an empty or dot segment from naming another resource.
            let climbs = value.bytes().all(|byte| byte == b'.');
            (!climbs).then(|| utf8_percent_encode(&value, RESERVED).to_string())
        }
    };
    template.iter().map(fill_part).collect()
}
