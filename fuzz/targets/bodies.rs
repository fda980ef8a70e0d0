//! Multipart forms, JSON in a form, JSON Lines, XML and encrypted content, behind a token that always holds.

#![no_main]

use std::sync::LazyLock;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method};
use jiff::Timestamp;
use libfuzzer_sys::fuzz_target;
use pokea_fuzz::{Edit, apply, is_event};
use pokea_verify::{Keys, Request, Resend, Scheme};

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
const KEY: &str = "0123456789abcdef0123456789abcdef";
const TOKEN: &str = "signature = 'header:Token'\nalgorithm = 'token'\nunsigned_body = true\n";

/// What a scheme adds to the token, and a body that it reads.
const SHAPES: [(&str, &str); 5] = [
    (
        "multipart = true\ndocument = 'form:json'\nid = '/id'\nvolatile = ['/try', 'form:time']",
        "--b\r\nContent-Disposition: form-data; name=\"json\"\r\n\r\n{\"id\":1,\"try\":2}\r\n\
         --b\r\nContent-Disposition: form-data; name=time\r\n\r\n3\r\n--b--\r\n",
    ),
    ("document = 'form:all'\nitems = 'body'\nid = '/id'", "all=[{%22id%22:1},{%22id%22:2}]&n=2"),
    (
        "items = 'values'\nid = '/id'\ntype = '/data | json'",
        "{\"id\":1,\"data\":[ 1 ]}\n{\"id\":2}\n",
    ),
    (
        "id = 'form:a | base64 | /id'\ntype = 'form:b | xml:/n/kind'",
        "a=eyJpZCI6MX0=&b=<?xml version='1.0'?><n><e/><kind><![CDATA[paid]]></kind></n>",
    ),
    (
        "id = '/plaintext/id'\nencrypted = { ciphertext = '/data', nonce = '/nonce', associated_data = '/for' }",
        r#"{"for":"us","nonce":"","data":{"id":1}}"#,
    ),
];

static SCHEMES: LazyLock<[Scheme; 5]> = LazyLock::new(|| {
    SHAPES.map(|(keys, _)| {
        Scheme::new(toml::from_str(&format!("{TOKEN}{keys}")).expect("TOML")).expect("a scheme")
    })
});

fuzz_target!(|input: (u8, Vec<Edit<'_>>, Vec<Edit<'_>>)| {
    let (choice, edits, edits_once_encrypted) = input;
    let index = usize::from(choice) % SHAPES.len();
    let (scheme, secrets) = (&SCHEMES[index], [KEY.into()]);
    let mut parts = [SHAPES[index].1.into()];
    apply(&edits, &mut parts);
    let Ok(body) = scheme.encrypt(&parts[0].clone().into(), &secrets[0]) else { return };
    let mut parts = [body.into()];
    apply(&edits_once_encrypted, &mut parts);
    let body = Bytes::from(parts[0].clone());

    let mut headers = HeaderMap::new();
    headers.insert("token", HeaderValue::from_static(KEY));
    headers.insert("content-type", HeaderValue::from_static("multipart/form-data; boundary=b"));
    let method = &Method::POST;
    let request = Request { method, url: None, query: "", headers: &headers, body: &body };
    let keys = Keys { signing: &secrets, decryption: &secrets, ..Keys::default() };
    if is_event(scheme, &request, keys, NOW) {
        let (body, headers) = (&body, &headers);
        let event =
            Resend { method, id: "", event_type: "", body, envelope: None, url: "", headers };
        scheme.sign_again(&event, &secrets, NOW).expect("a stored event can be signed again");
    }
});
