//! Each public-key and token mechanism, as the receiver runs it once the key is cached.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use jiff::Timestamp;
use pokea_verify::{Algorithm, Description, Gathered, Keys, OneOrMore, Outgoing, Scheme, Verdict};

use crate::{
    key_pair::KeyPair,
    report::{heading, median, row, time, timed},
    workload::{KEY, PUBLIC_URL, lines},
};

const ROUNDS: usize = 101;

/// Each one's name, its algorithm, and the rest of its description.
const MECHANISMS: [(&str, Algorithm, &str); 14] = [
    ("RSA SHA-256 (Wise)", Algorithm::RsaSha256, ""),
    (
        "RSA over a CRC-32 (PayPal)",
        Algorithm::RsaSha256,
        "signed = '{crc32}'\nunsigned_body = true",
    ),
    (
        "RSA SHA-1 over fields (SNS)",
        Algorithm::RsaSha1,
        "signed = '{/id}{/text}'\nunsigned_body = true",
    ),
    ("ECDSA P-256 (Circle)", Algorithm::EcdsaP256, ""),
    ("ECDSA P-256 SHA-1 in JSON (eBay)", Algorithm::EcdsaP256Sha1, "format = 'base64-json'"),
    ("ECDSA P-384", Algorithm::EcdsaP384, ""),
    (
        "JWT HS256 with a body hash (Netlify)",
        Algorithm::HmacSha256,
        "format = 'jwt'\nbody_hash = 'claim:/hash'",
    ),
    (
        "JWT ES256 with a body hash (Plaid)",
        Algorithm::EcdsaP256,
        "format = 'jwt'\nbody_hash = 'claim:/hash'",
    ),
    ("JWT RS256 alone (Pub/Sub)", Algorithm::RsaSha256, "format = 'jwt'\nunsigned_body = true"),
    ("JWT ES256 as the body (Apple)", Algorithm::EcdsaP256, "format = 'jwt'\nsignature = '/token'"),
    ("Detached JWS RS512 (Fireblocks)", Algorithm::RsaSha512, "format = 'detached-jws'"),
    ("Detached JWS ES512 (TrueLayer)", Algorithm::EcdsaP521, "format = 'detached-jws'"),
    ("RFC 9421 Ed25519", Algorithm::Ed25519, "format = 'http-message-signature'"),
    ("RFC 9421 P-256 (pawaPay)", Algorithm::EcdsaP256, "format = 'http-message-signature'"),
];

pub fn measure() -> Result<()> {
    heading(&["Mechanism", "1 KB", "100 KB", "1 MB"]);
    for (name, algorithm, rest) in MECHANISMS {
        let pair =
            (algorithm != Algorithm::HmacSha256).then(|| KeyPair::new(algorithm)).transpose()?;
        let mut description: Description = toml::from_str(rest)?;
        description.algorithm = Some(OneOrMore::One(algorithm));
        description.signature.get_or_insert(OneOrMore::One("header:Signature".into()));
        let published = "url = 'https://keys.example.com/key'\nyours_alone = true";
        description.public_key = pair.as_ref().map(|_| toml::from_str(published)).transpose()?;
        let scheme = Scheme::new(description)?;
        let [small, usual, large] = [1_000, 100_000, 1_000_000]
            .map(|size| time_one(&scheme, pair.as_ref(), size).context(name));
        row!(name, small?, usual?, large?);
    }
    Ok(())
}

fn time_one(scheme: &Scheme, pair: Option<&KeyPair>, size: usize) -> Result<String> {
    let now = Timestamp::now();
    let body = Bytes::from(format!(r#"{{"id":"1001","text":{:?}}}"#, lines(size * 4 / 5, 7)));
    let event = Outgoing { id: "1001", event_type: "", body: &body, url: Some(PUBLIC_URL) };
    let signed = match pair {
        Some(pair) => {
            scheme.sign_with(&event, &|text| pair.sign(text).expect("OpenSSL signs"), now)?
        }
        None => scheme.sign(&event, &[KEY.into()], now)?,
    };
    let request = signed.request(Some(PUBLIC_URL));
    let cached = match scheme.wanted_key(&request)?.zip(pair) {
        Some((wanted, pair)) => wanted
            .read(Gathered { answer: pair.public()?.as_bytes(), ..Gathered::default() }, now)?,
        None => Vec::new(),
    };
    let verify = || {
        let wanted = scheme.wanted_key(&request)?;
        let name = wanted.as_ref().map(|wanted| wanted.cache_name());
        let signing =
            &wanted.map_or_else(|| vec![KEY.into()], |wanted| wanted.select(&cached, now));
        scheme
            .verify(&request, Keys { signing, ..Keys::default() }, now)
            .map(|verdict| (name, verdict))
    };
    ensure!(matches!(verify()?, (_, Verdict::Event(_))), "not an event");
    let mut samples: Vec<_> = (0..ROUNDS).map(|_| timed(verify)).collect();
    Ok(time(median(&mut samples)))
}
