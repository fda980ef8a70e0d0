//! Each way in which a sender wraps its events, verified and, for a batch, split.

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use pokea_verify::{Keys, Outgoing, Scheme, Verdict};

use crate::{
    report::{heading, median, row, time, timed},
    workload::lines,
};

const ROUNDS: usize = 31;
/// 32 bytes, so that it also decrypts.
const KEY: &str = "0123456789abcdef0123456789abcdef";

/// Makes a body of about this many bytes, whose events have the type `paid`.
type Body = fn(usize) -> String;

/// Each one's name, its description less the signature's place, and its body.
const WRAPPINGS: [(&str, &str, Body); 6] = [
    (
        "JSON in a multipart form (Dropbox Sign)",
        "multipart = true\ndocument = 'form:json'\ntype = '/type'",
        event,
    ),
    (
        "A list in a form (Mandrill)",
        "signed = '{pairs}'\ndocument = 'form:all'\nitems = 'body'\ntype = '/type'",
        |size| format!("[{}]", vec![event(500); size / 500].join(",")),
    ),
    ("JSON Lines (Auth0)", "items = 'values'\ntype = '/type'", |size| {
        vec![event(500); size / 500].join("\n")
    }),
    (
        "An object's JSON (Korapay)",
        "signed = '{/lines | json}'\nunsigned_body = true\ntype = '/type'",
        event,
    ),
    ("XML in base64 (Braintree)", "type = '/xml | base64 | xml:/event/type'", |size| {
        let lines = "<line>Habari</line>".repeat(size / 25);
        let xml = STANDARD.encode(format!("<event>{lines}<type>paid</type></event>"));
        format!(r#"{{"xml":"{xml}"}}"#)
    }),
    (
        "AES-256-GCM (WeChat Pay)",
        "encrypted = { ciphertext = '/data', nonce = '/nonce' }\ntype = '/plaintext/type'",
        |size| format!(r#"{{"nonce":"","data":{}}}"#, event(size * 3 / 4)),
    ),
];

fn event(size: usize) -> String {
    format!(r#"{{"lines":{},"type":"paid"}}"#, lines(size, 7))
}

pub fn measure() -> Result<()> {
    heading(&["Wrapping", "1 KB", "100 KB", "1 MB"]);
    for (name, rest, body) in WRAPPINGS {
        let scheme =
            Scheme::new(toml::from_str(&format!("signature = 'header:Signature'\n{rest}"))?)?;
        let [small, usual, large] =
            [1_000, 100_000, 1_000_000].map(|size| time_one(&scheme, body(size)).context(name));
        row!(name, small?, usual?, large?);
    }
    Ok(())
}

fn time_one(scheme: &Scheme, body: String) -> Result<String> {
    let (now, secrets) = (Timestamp::now(), [KEY.into()]);
    let body = scheme.encrypt(&body.into(), &secrets[0])?;
    let signed =
        scheme.sign(&Outgoing { id: "", event_type: "", body: &body, url: None }, &secrets, now)?;
    let keys = Keys { signing: &secrets, decryption: &secrets, ..Keys::default() };
    let events = || {
        let Verdict::Event(whole) = scheme.verify(&signed.request(None), keys, now)? else {
            bail!("a handshake");
        };
        Ok(scheme.split(whole.body()).map_or(vec![whole], |batch| batch.items))
    };
    ensure!(events()?.iter().all(|event| event.event_type() == "paid"), "the type was not found");
    let mut samples: Vec<_> = (0..ROUNDS).map(|_| timed(events)).collect();
    Ok(time(median(&mut samples)))
}
