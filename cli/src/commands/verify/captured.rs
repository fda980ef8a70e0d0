//! The file that holds a captured request.

use std::{collections::BTreeMap, net::IpAddr, path::Path};

use anyhow::Result;
use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use ipnet::IpNet;
use pokea_inbox::MAX_BODY;
use pokea_json::without_bom;
use pokea_verify::{OneOrMore, SettingValue};
use secrecy::SecretString;
use serde::Deserialize;

use crate::{error::problem, input};

const SHAPE: &str = r#"write {"method": "POST", "url": "https://...", "headers": {"Name": "value"}, "body_base64": "..."}"#;

pub struct Captured {
    pub method: Method,
    pub url: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub settings: BTreeMap<String, SettingValue>,
    /// The setting `allow_ips`.
    pub allow_ips: Vec<IpNet>,
    /// What each key server's URL answered.
    pub fetched: BTreeMap<String, String>,
    /// PEM to trust in place of the scheme's roots.
    pub roots: Option<String>,
    pub peer_ip: Option<IpAddr>,
    pub verify_token: Option<SecretString>,
    pub decryption_key: Option<SecretString>,
}

#[derive(Deserialize)]
struct Written {
    method: String,
    url: String,
    headers: Headers,
    body_base64: String,
    #[serde(default)]
    settings: BTreeMap<String, SettingValue>,
    #[serde(default)]
    fetched: BTreeMap<String, serde_json::Value>,
    roots: Option<String>,
    peer_ip: Option<String>,
    verify_token: Option<SecretString>,
    decryption_key: Option<SecretString>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Headers {
    ByName(BTreeMap<String, OneOrMore<String>>),
    Pairs(Vec<(String, OneOrMore<String>)>),
}

impl Captured {
    pub fn read(path: &Path) -> Result<Self> {
        let bad = |what: &str| problem(format!("{}: {what}", path.display()), SHAPE);
        let bytes = input::read(path, 2 * MAX_BODY)?;
        let text =
            str::from_utf8(without_bom(&bytes)).map_err(|_| input::not_text(path.display()))?;
        let mut written: Written =
            serde_json::from_str(text).map_err(|error| match error.to_string() {
                message if !error.is_data() || message.starts_with("missing") => bad(&message),
                // The parser's message could quote a signature.
                _ => bad(&format!("a value up to line {} has the wrong type", error.line())),
            })?;

        let pairs = match written.headers {
            Headers::ByName(map) => map.into_iter().collect(),
            Headers::Pairs(pairs) => pairs,
        };
        let mut headers = HeaderMap::new();
        for (name, values) in pairs {
            let invalid = || bad(&format!("HTTP cannot carry the header {name:?}"));
            let values = match values {
                OneOrMore::One(value) => vec![value],
                OneOrMore::More(values) => values,
            };
            for value in values {
                // HTTP drops the white space around a value.
                let value =
                    HeaderValue::from_bytes(value.trim().as_bytes()).map_err(|_| invalid())?;
                let name = HeaderName::try_from(name.trim()).map_err(|_| invalid())?;
                headers.try_append(name, value).map_err(|_| bad("there are too many headers"))?;
            }
        }
        let base64: String = written.body_base64.split_whitespace().collect();
        let body = STANDARD_PAD_INDIFFERENT.decode(base64);
        let named = written.method.trim();
        let methods = [
            Method::POST,
            Method::GET,
            Method::PUT,
            Method::PATCH,
            Method::DELETE,
            Method::HEAD,
            Method::OPTIONS,
        ];
        let method = methods.into_iter().find(|it| it.as_str().eq_ignore_ascii_case(named));
        let network =
            |text: String| text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        let allow_ips = written.settings.remove("allow_ips").into_iter().flat_map(|list| list.0);
        let allow_ips: Result<_, _> = allow_ips.map(network).collect();
        let peer_ip = written.peer_ip.map(|text| text.trim().parse()).transpose();
        // A key server's answer may be given as a string, or directly as JSON.
        let answer =
            |value: serde_json::Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
        Ok(Self {
            settings: written.settings,
            allow_ips: allow_ips
                .map_err(|_| bad("`allow_ips` is not a list of addresses or ranges"))?,
            fetched: written.fetched.into_iter().map(|(url, value)| (url, answer(value))).collect(),
            roots: written.roots,
            verify_token: written.verify_token,
            decryption_key: written.decryption_key,
            peer_ip: peer_ip.map_err(|_| bad("`peer_ip` is not an IP address"))?,
            method: method.ok_or_else(|| bad("`method` is not one that webhooks come by"))?,
            url: written.url.trim().to_owned(),
            headers,
            body: body.map_err(|_| bad("`body_base64` is not base64"))?.into(),
        })
    }
}
