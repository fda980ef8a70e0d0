//! Reads the events of HTTP APIs, REST APIs and Function URLs.
//!
//! `lambda_http` builds a URL from the caller's host, path and query, and panics if one of them is
//! invalid. It is therefore given no host, and only a path and a query that any URL can hold.

use std::{borrow::Cow, collections::HashMap, net::IpAddr};

use bytes::Bytes;
use http::{HeaderName, HeaderValue, header::HOST, request::Parts};
use lambda_http::{
    Body, RequestExt,
    aws_lambda_events::apigw::{ApiGatewayProxyRequest, ApiGatewayV2httpRequest},
    request::{LambdaRequest, RequestContext},
};
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

const PREFIX: &str = "/webhooks/";
const NOT_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_');
const NOT_IN_QUERY: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'<').add(b'>');

/// The request, with its path from `/webhooks` on; `None` if no gateway sent the event.
pub fn read(event: &[u8]) -> Option<LambdaRequest> {
    parse(event).or_else(|| parse(&without_odd_headers(event)?))
}

/// The query as it was sent, or as near to that as the gateway allows.
pub fn query(request: &Parts) -> Cow<'_, str> {
    let query = request.uri.query().unwrap_or_default();
    let Some(RequestContext::ApiGatewayV1(_)) = request.request_context_ref() else {
        return query.into();
    };
    // A REST API loses the parameters' order. Sorting by name makes the query deterministic, so a
    // signed URL verifies either always or never.
    let mut pairs: Vec<_> = query.split('&').collect();
    pairs.sort_by_key(|pair| pair.split('=').next());
    pairs.join("&").into()
}

/// The caller's address as the gateway saw it. Headers are ignored, because the caller sets them.
pub fn peer(request: &Parts) -> Option<IpAddr> {
    let address = match request.request_context_ref()? {
        RequestContext::ApiGatewayV1(context) => &context.identity.source_ip,
        RequestContext::ApiGatewayV2(context) => &context.http.source_ip,
        _ => return None,
    };
    address.as_ref()?.parse().ok()
}

/// The body, without a copy.
pub fn bytes(body: Body) -> Bytes {
    match body {
        Body::Text(text) => text.into(),
        Body::Binary(bytes) => bytes.into(),
        other => other.to_vec().into(),
    }
}

/// Tries the HTTP API's format first. `lambda_http`'s own parser would read such an event three
/// times.
fn parse(event: &[u8]) -> Option<LambdaRequest> {
    let http = || serde_json::from_slice(event).ok().map(from_http_api);
    let rest = || serde_json::from_slice(event).ok().map(from_rest_api);
    http().or_else(rest)
}

fn from_http_api(mut request: ApiGatewayV2httpRequest) -> LambdaRequest {
    request.raw_path = Some(path(&request.path_parameters, request.raw_path.as_deref()));
    request.raw_query_string =
        request.raw_query_string.map(|query| utf8_percent_encode(&query, NOT_IN_QUERY).collect());
    request.headers.remove(HOST);
    request.request_context.domain_name = None;
    request.request_context.stage = None;
    LambdaRequest::ApiGatewayV2(request)
}

fn from_rest_api(mut request: ApiGatewayProxyRequest) -> LambdaRequest {
    request.path = Some(path(&request.path_parameters, request.path.as_deref()));
    // `headers` holds only the last value of a repeated header, and would replace the full list.
    for name in request.multi_value_headers.keys() {
        request.headers.remove(name);
    }
    request.headers.remove(HOST);
    request.request_context.domain_name = None;
    request.request_context.stage = None;
    LambdaRequest::ApiGatewayV1(request)
}

/// The whole path can start with a stage or a custom domain's base path. The route's `proxy`
/// parameter has neither, so it is preferred.
fn path(parameters: &HashMap<String, String>, whole: Option<&str>) -> String {
    let rest = parameters.get("proxy").map(String::as_str);
    let rest = rest.or_else(|| Some(whole?.split_once(PREFIX)?.1)).unwrap_or_default();
    format!("{PREFIX}{}", utf8_percent_encode(rest, NOT_IN_PATH))
}

/// One header that HTTP does not allow, or that is not UTF-8, makes the whole event fail to parse.
/// That header may have nothing to do with the signature, so the request is verified without it.
fn without_odd_headers(event: &[u8]) -> Option<Vec<u8>> {
    fn is_allowed(value: &Value) -> bool {
        match value {
            Value::String(text) => HeaderValue::try_from(text).is_ok(),
            Value::Array(values) => values.iter().all(is_allowed),
            _ => false,
        }
    }
    let mut event: Value = serde_json::from_str(&String::from_utf8_lossy(event)).ok()?;
    for field in ["headers", "multiValueHeaders"] {
        if let Some(Value::Object(headers)) = event.get_mut(field) {
            headers.retain(|name, value| HeaderName::try_from(name).is_ok() && is_allowed(value));
        }
    }
    serde_json::to_vec(&event).ok()
}
