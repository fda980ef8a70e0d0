//! Runs the sample events, and malformed variations, through the function without its runtime.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use lambda_http::{Request, RequestExt};
use lambda_runtime::Context;
use pokea_inbox::{Config, Ledger, Receiver, keys::KeyCache, ports::Host};
use pokea_testkit::memory::Memory;
use serde_json::{Value, json};
use sha2::Sha256;

use crate::{front_end::FrontEnd, gateway};

const HTTP_API: &str = include_str!("../../../events/receive-http-api.json");
const REST_API: &str = include_str!("../../../events/receive-rest-api.json");
const FUNCTION_URL: &str = include_str!("../../../events/receive-function-url.json");
const GATEWAYS: [&str; 3] = [HTTP_API, REST_API, FUNCTION_URL];

const CONFIG: &str = r#"
environment = "test"
sources.kyc = { scheme = "myaza", allow_ips = ["192.0.2.0/24"] }
"#;

struct Function {
    front_end: FrontEnd,
    memory: Memory,
    ledger: Ledger,
}

impl Function {
    fn new() -> Self {
        let memory = Memory::new(1);
        memory.source_keys.set(r#"{"kyc":"key"}"#);
        let config = Arc::new(Config::parse(CONFIG).unwrap());
        let keys = KeyCache::new(memory.source_keys.clone(), memory.host.clone());
        let ledger = Ledger::new(memory.ports(Arc::new(())), config);
        let receiver = Receiver::new(ledger.clone(), keys);
        Self { front_end: FrontEnd::new(Some(receiver), Arc::new(())), memory, ledger }
    }

    /// A sample event that carries these bytes, signed.
    fn signed(&self, sample: &str, body: &[u8]) -> Value {
        let now = self.memory.host.now().as_second();
        let mac = Hmac::<Sha256>::new_from_slice(b"key").unwrap();
        let mac = mac.chain_update(format!("{now}.")).chain_update(body).finalize().into_bytes();
        let mut event: Value = serde_json::from_str(sample).unwrap();
        set_header(&mut event, "x-myaza-signature-v2", &format!("t={now},v1={}", hex::encode(mac)));
        match str::from_utf8(body) {
            Ok(text) if event["isBase64Encoded"] == false => event["body"] = text.into(),
            _ => {
                event["body"] = BASE64_STANDARD.encode(body).into();
                event["isBase64Encoded"] = true.into();
            }
        }
        event
    }

    async fn status(&self, event: &Value) -> Value {
        invoke(&self.front_end, event.to_string().as_bytes()).await["statusCode"].take()
    }
}

async fn invoke(front_end: &FrontEnd, event: &[u8]) -> Value {
    serde_json::to_value(front_end.answer(event, Context::default()).await).unwrap()
}

fn set_header(event: &mut Value, name: &str, value: &str) {
    event["headers"][name] = value.into();
    if let Some(lists) = event.get_mut("multiValueHeaders") {
        lists[name] = json!([value]);
    }
}

fn request(event: &Value) -> http::request::Parts {
    Request::from(gateway::read(event.to_string().as_bytes()).unwrap()).into_parts().0
}

#[tokio::test]
async fn every_gateway_brings_the_exact_bytes() {
    for sample in GATEWAYS {
        for body in ["\u{feff}{\"jina\":\"Zuhura 😀\"}\r\n".as_bytes(), b"\xff\x00\xfe", b""] {
            let function = Function::new();
            assert_eq!(function.status(&function.signed(sample, body)).await, 200);
            let items = function.memory.store.items();
            let item = items.iter().find(|item| pokea_inbox::record::is_event(&item.key)).unwrap();
            let ledger = &function.ledger;
            let stored = ledger.load(&item.key).await.unwrap().unwrap();
            assert_eq!(ledger.body(&stored).await.unwrap(), body);
        }
    }
}

#[tokio::test]
async fn the_message_is_sent_once_and_only_after_the_answer() {
    let function = Function::new();
    assert_eq!(function.status(&function.signed(HTTP_API, b"{}")).await, 200);
    assert_eq!(function.memory.queue.len(), 0);
    function.front_end.follow_up().await;
    function.front_end.follow_up().await;
    assert_eq!(function.memory.queue.len(), 1);
}

#[tokio::test]
async fn odd_hosts_queries_and_headers_are_judged_like_any_request() {
    let every_character: String = ('\0'..='\u{a0}').collect();
    for sample in GATEWAYS {
        for odd in ["a b", "[", "x:y:z", "é", "%", "", &every_character] {
            let function = Function::new();
            let mut event = function.signed(sample, b"{}");
            for name in ["host", "x-forwarded-proto", "x-other", odd] {
                set_header(&mut event, name, odd);
            }
            event["requestContext"]["domainName"] = odd.into();
            event["requestContext"]["stage"] = odd.into();
            event["rawQueryString"] = odd.into();
            event["multiValueQueryStringParameters"] = json!({ odd: [odd] });
            assert_eq!(function.status(&event).await, 200, "{odd:?}");
            event["pathParameters"] = json!({ "proxy": odd });
            assert_eq!(function.status(&event).await, 404, "{odd:?}");
        }
    }
}

#[tokio::test]
async fn a_header_that_is_not_utf8_does_not_lose_the_event() {
    let function = Function::new();
    let mut event = function.signed(HTTP_API, b"{}");
    set_header(&mut event, "x-city", "Z~rich");
    let latin1: Vec<u8> =
        event.to_string().bytes().map(|byte| if byte == b'~' { 0xfc } else { byte }).collect();
    assert_eq!(invoke(&function.front_end, &latin1).await["statusCode"], 200);
}

#[tokio::test]
async fn what_cannot_be_judged_is_answered_503() {
    let unavailable = json!({ "statusCode": 503, "headers": { "retry-after": "30" }, "body": "" });
    let function = Function::new();
    let mut bad_base64 = function.signed(REST_API, b"{}");
    bad_base64["body"] = "*".into();
    for event in [bad_base64.to_string().as_bytes(), b"{}", b"[", b""] {
        assert_eq!(invoke(&function.front_end, event).await, unavailable);
    }
    let without_configuration = FrontEnd::new(None, Arc::new(()));
    assert_eq!(invoke(&without_configuration, HTTP_API.as_bytes()).await, unavailable);
}

#[tokio::test]
async fn the_allow_list_believes_the_gateway_and_no_header() {
    for sample in GATEWAYS {
        let function = Function::new();
        let mut event = function.signed(&sample.replace("192.0.2.1", "198.51.100.1"), b"{}");
        set_header(&mut event, "x-forwarded-for", "192.0.2.1");
        assert_eq!(function.status(&event).await, 401);
    }
}

#[test]
fn a_stage_or_a_base_path_does_not_hide_the_source() {
    let mut event: Value = serde_json::from_str(FUNCTION_URL).unwrap();
    event["rawPath"] = "/live/hooks/webhooks/returns/ab12/".into();
    assert_eq!(request(&event).raw_http_path(), "/webhooks/returns/ab12/");
    event["rawPath"] = "/webhooks/webhooks/kyc".into();
    event["pathParameters"] = json!({ "proxy": "kyc" });
    assert_eq!(request(&event).raw_http_path(), "/webhooks/kyc");
}

#[test]
fn a_rest_api_keeps_repeated_headers_and_a_steady_query() {
    let mut event: Value = serde_json::from_str(REST_API).unwrap();
    event["headers"]["X-Twice"] = "2".into();
    event["multiValueHeaders"]["X-Twice"] = json!(["1", "2"]);
    event["multiValueQueryStringParameters"] = json!({ "b": ["2", "1"], "a": ["&"], "c": [""] });
    let request = request(&event);
    assert_eq!(request.headers.get_all("x-twice").iter().collect::<Vec<_>>(), ["1", "2"]);
    assert_eq!(gateway::query(&request), "a=%26&b=2&b=1&c=");
}

#[test]
fn an_http_api_keeps_the_raw_query() {
    let query = "z=%2f+a&a=1,2&a&b=[c]|{d}";
    let mut event: Value = serde_json::from_str(HTTP_API).unwrap();
    event["rawQueryString"] = query.into();
    assert_eq!(gateway::query(&request(&event)), query);
}
