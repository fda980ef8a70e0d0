//! The bodies that a gateway might change or refuse.

use bytes::Bytes;
use pokea_inbox::MAX_BODY;

const JSON: Option<&str> = Some("application/json");
const BINARY: Option<&str> = Some("application/octet-stream");
const NOT_UTF8: &[u8] = b"{\"latin-1\":\"\xe9\xff\"}";
/// The text `{}`, compressed.
const GZIP: &[u8] = b"\x1f\x8b\x08\0\0\0\0\0\0\x03\xab\xae\x05\0\x43\xbf\xa6\xa3\x02\0\0\0";

/// A body, with its `Content-Type` and `Content-Encoding`.
#[derive(Clone)]
pub struct Body {
    pub bytes: Bytes,
    pub content_type: Option<&'static str>,
    pub encoding: Option<&'static str>,
}

impl Body {
    pub fn plain() -> Self {
        Self::new(br#"{"type":"probe"}"#, JSON)
    }

    fn new(bytes: &[u8], content_type: Option<&'static str>) -> Self {
        Self { bytes: Bytes::copy_from_slice(bytes), content_type, encoding: None }
    }

    /// A JSON array that repeats `item`, padded to exactly `MAX_BODY` bytes.
    fn largest(item: &str, content_type: Option<&'static str>) -> Self {
        let items = format!("{item},").repeat((MAX_BODY - 3) / (item.len() + 1));
        let mut bytes = format!("[{items}0]").into_bytes();
        bytes.resize(MAX_BODY, b' ');
        Self::new(&bytes, content_type)
    }
}

/// One probe of a body.
pub struct Case {
    pub check: &'static str,
    pub what: &'static str,
    pub body: Body,
    /// Few senders send such a body, and AWS does not promise to pass it.
    pub is_rare: bool,
}

pub fn cases(is_rest_api: bool) -> Vec<Case> {
    let case = |check, what, body| Case { check, what, body, is_rare: false };
    let rare = |check, what, body| Case { check, what, body, is_rare: true };
    let text = "{\"name\":\"Zoë 水 🙂\"}".as_bytes();
    let order = r#"{"id":"ord_0000000001","status":"paid","note":"left at the door"}"#;
    let chinese = format!("\"{}\"", "水".repeat(100));
    let mut cases = vec![
        case("bom", "JSON with a byte-order mark", Body::new(b"\xef\xbb\xbf{}", JSON)),
        case("crlf", "JSON with CRLF", Body::new(b"{\r\n}\r\n", JSON)),
        case("nul", "JSON with a NUL", Body::new(b"{\"a\":\"\0\"}", JSON)),
        case(
            "charset",
            "non-ASCII text under `charset=`",
            Body::new(text, Some("application/json; charset=utf-8")),
        ),
        case(
            "cloudevents",
            "application/cloudevents+json",
            Body::new(text, Some("application/cloudevents+json")),
        ),
        case(
            "form",
            "a form",
            Body::new(b"a=1+2&b=%C3%A9", Some("application/x-www-form-urlencoded")),
        ),
        case("no_type", "a body with no content type", Body::new(text, None)),
        case("binary", "bytes that are not UTF-8", Body::new(NOT_UTF8, BINARY)),
        rare("gzip", "a gzip body", Body { encoding: Some("gzip"), ..Body::new(GZIP, JSON) }),
        case("largest_json", "3 MiB of JSON", Body::largest(order, JSON)),
        case("largest_binary", "3 MiB of binary data", Body::largest(order, BINARY)),
        rare("largest_non_ascii", "3 MiB of non-ASCII text", Body::largest(&chinese, JSON)),
    ];
    // An HTTP API is known to change such a body, so only a REST API is probed with it.
    if is_rest_api {
        cases.push(case(
            "invalid_text",
            "invalid UTF-8 under a text type",
            Body::new(NOT_UTF8, JSON),
        ));
    }
    cases
}
