//! Each scheme's verification, beside the bare hash that its signature needs.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use jiff::Timestamp;
use pokea_verify::{KeyUse, Keys, OneOrMore, Outgoing, Scheme, Settings, Signed, Verdict};
use secrecy::SecretString;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

use crate::{
    key_pair::KeyPair,
    report::{heading, median, row, time, timed},
    workload::{KEY, PUBLIC_URL, lines},
};

const ROUNDS: usize = 301;
const ENDPOINT: &str = "ep_1";
const OTHER_KEY: &str = "fedcba9876543210fedcba9876543210";

pub fn measure() -> Result<()> {
    heading(&["Scheme", "1 KB", "100 KB", "1 MB", "Signature ÷ hash", "All ÷ hash"]);
    let now = Timestamp::now();
    // `mechanisms` times those whose keys are published.
    let is_plain =
        |scheme: &Scheme| scheme.key_use() == KeyUse::Signing && !scheme.needs_decryption_key();
    for (name, scheme) in Scheme::builtins().filter(|(_, scheme)| is_plain(scheme)) {
        let examples = scheme.settings().map(|(name, it)| (name.into(), it.example().into()));
        let mut scheme = scheme.with_values(&examples.collect())?;
        if scheme.signs_endpoint_id() {
            scheme = scheme.with(Settings { endpoint_id: Some(ENDPOINT.into()), window: None })?;
        }
        let [small, usual, large] = [1_000, 100_000, 1_000_000].map(|size| {
            let (signed, key) = sign(&scheme, size, now)?;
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
    key: SecretString,
    now: Timestamp,
) -> Result<[Duration; 3]> {
    let (request, right, wrong) = (
        signed.request(Some(PUBLIC_URL)),
        [key],
        Vec::from_iter(scheme.key_from(OTHER_KEY.as_bytes())),
    );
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
fn sign(scheme: &Scheme, size: usize, now: Timestamp) -> Result<(Signed, SecretString)> {
    let sample = scheme.sample("1001", None, now);
    let text = str::from_utf8(&sample.body)?;
    let body = Bytes::from(match text.split_once('{') {
        Some((before, after)) => format!(r#"{before}{{"lines":{},{after}"#, lines(size, 7)),
        None => format!("{text}&Text={}", "Habari+za+asubuhi%21+".repeat(size / 21)),
    });
    let event = Outgoing { body: &body, ..sample.outgoing(Some(PUBLIC_URL)) };
    if let Some(OneOrMore::One(algorithm)) =
        scheme.description().algorithm.as_ref().filter(|_| !scheme.can_sign())
    {
        let pair = KeyPair::new(*algorithm)?;
        let signed =
            scheme.sign_with(&event, &|text| pair.sign(text).expect("OpenSSL signs"), now)?;
        return Ok((signed, pair.public()?.into()));
    }
    let key = scheme.key_from(KEY.as_bytes()).context("a key")?;
    Ok((scheme.sign(&event, std::slice::from_ref(&key), now)?, key))
}
