//! Each scheme's verification, beside the bare hash that its signature needs.

use std::time::Duration;

use anyhow::{Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::{HeaderMap, Method};
use jiff::Timestamp;
use pokea_verify::{Keys, Outgoing, Scheme, Settings, Signed, Verdict};
use ring::{
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_ASN1_SIGNING as P256, EcdsaKeyPair, Ed25519KeyPair, KeyPair},
};
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

use crate::{
    report::{heading, median, row, time, timed},
    workload::{KEY, PUBLIC_URL, lines},
};

const ROUNDS: usize = 301;
const ENDPOINT: &str = "ep_1";
const OTHER_KEY: &str = "fedcba9876543210fedcba9876543210";

pub fn measure() -> Result<()> {
    heading(&["Scheme", "1 KB", "100 KB", "1 MB", "Signature ÷ hash", "All ÷ hash"]);
    let now = Timestamp::now();
    for (name, mut scheme) in Scheme::builtins() {
        if scheme.signs_endpoint_id() {
            scheme = scheme.with(Settings { endpoint_id: Some(ENDPOINT.into()), window: None })?;
        }
        let [small, usual, large] = [1_000, 100_000, 1_000_000].map(|size| {
            let (signed, key) = sign(name, &scheme, size, now)?;
            time_one(name, &scheme, &signed, key, now)
        });
        let (small, [all, signature, hash], large) = (small?[0], usual?, large?[0]);
        let ratio = |time: Duration| format!("{:.2}", time.div_duration_f64(hash));
        let signature =
            if scheme.can_sign() && scheme.signs_body() { ratio(signature) } else { String::new() };
        row!(name, time(small), time(all), time(large), signature, ratio(all));
    }
    Ok(())
}

/// The medians, from alternating runs, of accepting the request, of checking only its signature
/// (which is all that happens under another key), and of hashing its body.
fn time_one(
    name: &str,
    scheme: &Scheme,
    signed: &Signed,
    key: String,
    now: Timestamp,
) -> Result<[Duration; 3]> {
    let (request, right, wrong) =
        (signed.request(Some(PUBLIC_URL)), [key.into()], [OTHER_KEY.into()]);
    let verify = |signing| scheme.verify(&request, Keys { signing, ..Keys::default() }, now);
    ensure!(matches!(verify(&right), Ok(Verdict::Event(_))), "{name}: {:?}", verify(&right));
    let hash = || match name {
        "paystack" | "discord" | "standard-webhooks-v1a" => Sha512::digest(&signed.body).to_vec(),
        "twilio" => Sha1::digest(&signed.body).to_vec(),
        _ => Sha256::digest(&signed.body).to_vec(),
    };
    let mut samples = [const { Vec::new() }; 3];
    for _ in 0..if signed.body.len() > 500_000 { ROUNDS / 10 } else { ROUNDS } {
        samples[0].push(timed(|| verify(&right)));
        samples[1].push(timed(|| verify(&wrong)));
        samples[2].push(timed(hash));
    }
    Ok(samples.map(|mut samples| median(&mut samples)))
}

/// The scheme's sample, grown by a member in front of those that the scheme must find, and the key
/// that verifies it.
fn sign(name: &str, scheme: &Scheme, size: usize, now: Timestamp) -> Result<(Signed, String)> {
    let sample = scheme.sample("1001", None, now);
    let text = str::from_utf8(&sample.body)?;
    let body = Bytes::from(match text.split_once('{') {
        Some((before, after)) => format!(r#"{before}{{"lines":{},{after}"#, lines(size, 7)),
        None => format!("{text}&Text={}", "Habari+za+asubuhi%21+".repeat(size / 21)),
    });
    if !scheme.can_sign() {
        return sign_with_a_pair(name, body, now);
    }
    let event = Outgoing { body: &body, ..sample.outgoing(Some(PUBLIC_URL)) };
    Ok((scheme.sign(&event, &[KEY.into()], now)?, KEY.to_owned()))
}

fn sign_with_a_pair(name: &str, body: Bytes, now: Timestamp) -> Result<(Signed, String)> {
    let (time, random) = (now.as_second().to_string(), SystemRandom::new());
    let message = |start: &str| [start.as_bytes(), &body].concat();
    let failed = |_| anyhow::anyhow!("{name}: signing failed");
    let ed25519 = Ed25519KeyPair::from_seed_unchecked(&[7; 32]).expect("any seed will do");
    let standard = |version: &str, message: &[u8]| {
        let signature = format!("{version},{}", STANDARD.encode(ed25519.sign(message)));
        let headers = vec![
            ("webhook-signature", signature),
            ("webhook-timestamp", time.clone()),
            ("webhook-id", "1001".to_owned()),
        ];
        (headers, STANDARD.encode(ed25519.public_key()))
    };
    let (headers, key) = match name {
        "discord" => {
            let signature = hex::encode(ed25519.sign(&message(&time)));
            let headers = vec![("x-signature-ed25519", signature), ("x-signature-timestamp", time)];
            (headers, hex::encode(ed25519.public_key()))
        }
        "sendgrid" => {
            let pair = EcdsaKeyPair::generate_pkcs8(&P256, &random).map_err(failed)?;
            let pair =
                EcdsaKeyPair::from_pkcs8(&P256, pair.as_ref(), &random).expect("ring made it");
            let signature = STANDARD.encode(pair.sign(&random, &message(&time)).map_err(failed)?);
            let headers = vec![
                ("x-twilio-email-event-webhook-signature", signature),
                ("x-twilio-email-event-webhook-timestamp", time),
            ];
            (headers, STANDARD.encode(pair.public_key()))
        }
        "standard-webhooks-v1a" => standard("v1a", &message(&format!("1001.{time}."))),
        "standard-webhooks-v2a" => {
            standard("v2a", &Sha256::digest(message(&format!("{ENDPOINT}.1001.{time}."))))
        }
        _ => anyhow::bail!("the benchmark cannot sign as {name}"),
    };
    let mut map = HeaderMap::new();
    for (name, value) in headers {
        map.insert(name, value.try_into()?);
    }
    Ok((
        Signed { method: Method::POST, query: String::new(), headers: map, body, secret_url: None },
        key,
    ))
}
