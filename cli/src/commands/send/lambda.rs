//! A request as API Gateway hands it to the receive function.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use http::HeaderValue;
use jiff::Timestamp;
use pokea_verify::Signed;
use serde_json::{Value, json};

pub const GATEWAY: &str = "example.execute-api.us-east-1.amazonaws.com";

pub fn event(signed: &Signed, path: &str) -> Value {
    let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
    let headers = signed.headers.iter().map(|(name, value)| (name.as_str(), text(value)));
    let headers: BTreeMap<_, _> = headers.chain([("host", GATEWAY.to_owned())]).collect();
    let route = "ANY /webhooks/{proxy+}";
    json!({
        "version": "2.0",
        "routeKey": route,
        "rawPath": path,
        "rawQueryString": signed.query,
        "headers": headers,
        "pathParameters": { "proxy": path.strip_prefix("/webhooks/") },
        "requestContext": {
            "domainName": GATEWAY,
            "http": {
                "method": signed.method.as_str(),
                "path": path,
                "protocol": "HTTP/1.1",
                "sourceIp": "192.0.2.1",
                "userAgent": "pokea",
            },
            "routeKey": route,
            "stage": "$default",
            "timeEpoch": Timestamp::now().as_millisecond(),
        },
        "body": STANDARD.encode(&signed.body),
        "isBase64Encoded": true,
    })
}
