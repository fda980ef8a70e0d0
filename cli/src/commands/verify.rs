use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Result;
use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT};
use bytes::Bytes;
use console::style;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use jiff::Timestamp;
use pokea_inbox::MAX_BODY;
use pokea_json::without_bom;
use pokea_verify::{
    Diagnosis, Finding, Id, Keys, OneOrMore, Request, Verdict, diagnose, diagnose_url,
};
use serde::Deserialize;
use serde_json::json;

use super::{Common, choice::Choice, verdict};
use crate::{
    error::problem,
    input,
    output::{self, text::Line},
};

const SHAPE: &str = r#"write {"method": "POST", "url": "https://...", "headers": {"Name": "value"}, "body_base64": "..."}"#;

/// Judge a captured request offline, and find out why it fails
///
/// Exits with 0 if the request would be accepted, and with 1 if not.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pokea verify --scheme stripe --request captured.json
  pokea verify --source kyc --request captured.json --now 1790000000")]
pub struct Args {
    #[command(flatten)]
    choice: Choice,
    /// JSON with method, url, headers and body_base64
    #[arg(long, value_name = "FILE")]
    request: PathBuf,
    /// When the request arrived, in Unix seconds or RFC 3339 [default: now]
    #[arg(long, value_name = "UNIX", value_parser = parse_time)]
    now: Option<Timestamp>,
}

fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    let time = text.parse().map_or_else(|_| text.parse(), Timestamp::from_second);
    time.map_err(|_| "write Unix seconds (not milliseconds), or a time like 2027-01-02T03:04:05Z")
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<ExitCode> {
        let Captured { method, url, headers, body } = Captured::read(&self.request)?;
        let chosen = self.choice.resolve(&common.target).await?;
        let (own_url, query) = url.split_once('?').unwrap_or((&url, ""));
        let public = chosen.url.as_deref().map(|url| chosen.scheme.as_called(url, own_url));
        let url = Some(public.as_deref().unwrap_or(own_url));
        let request = Request { method: &method, url, query, headers: &headers, body: &body };
        let keys = Keys {
            signing: &chosen.keys,
            verify_token: &chosen.verify_token,
            decryption: &chosen.others.decryption,
        };
        let diagnosis = diagnose_url(&chosen.scheme, &request, &chosen.others.url_secret)
            .unwrap_or_else(|| {
                diagnose(&chosen.scheme, &request, keys, self.now.unwrap_or_else(Timestamp::now))
            });
        if common.json {
            print_json(&diagnosis)?
        } else {
            print(&diagnosis)
        }
        Ok(verdict(diagnosis.verdict.is_ok()))
    }
}

fn print(Diagnosis { verdict, findings }: &Diagnosis) {
    let accepted = style("accepted").green().bold();
    match verdict {
        Ok(Verdict::Handshake(reply)) => {
            say!("{accepted}: a handshake, answered {}", reply.status())
        }
        Ok(Verdict::Event(event)) => {
            let id = if let Id::Given(id) = event.id() { id } else { "without an id" };
            let kind = Some(event.event_type()).filter(|it| !it.is_empty()).unwrap_or("none");
            say!("{accepted}: event {}, type {}", Line(id), Line(kind));
        }
        Err(refusal) => {
            say!("{} with {}: {refusal}", style("refused").red().bold(), refusal.status())
        }
    }
    for Finding { problem, help, .. } in findings {
        say!("  {} {}", style("cause:").bold(), Line(problem));
        say!("  {} {}", style("help:").cyan().bold(), Line(help));
    }
}

fn print_json(Diagnosis { verdict, findings }: &Diagnosis) -> Result<()> {
    let finding =
        |it: &Finding| json!({ "cause": it.cause, "problem": it.problem, "help": it.help });
    output::json(&match verdict {
        Ok(Verdict::Handshake(_)) => json!({ "accepted": true, "handshake": true }),
        Ok(Verdict::Event(event)) => {
            let id = if let Id::Given(id) = event.id() { Some(id) } else { None };
            json!({ "accepted": true, "id": id, "type": event.event_type() })
        }
        Err(refusal) => json!({
            "accepted": false,
            "status": refusal.status(),
            "reason": refusal.reason(),
            "findings": findings.iter().map(finding).collect::<Vec<_>>(),
        }),
    })
}

struct Captured {
    method: Method,
    url: String,
    headers: HeaderMap,
    body: Bytes,
}

#[derive(Deserialize)]
struct Written {
    method: String,
    url: String,
    headers: Headers,
    body_base64: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Headers {
    ByName(BTreeMap<String, OneOrMore<String>>),
    Pairs(Vec<(String, OneOrMore<String>)>),
}

impl Captured {
    fn read(path: &Path) -> Result<Self> {
        let bad = |what: &str| problem(format!("{}: {what}", path.display()), SHAPE);
        let bytes = input::read(path, 2 * MAX_BODY)?;
        let text =
            str::from_utf8(without_bom(&bytes)).map_err(|_| input::not_text(path.display()))?;
        let written: Written =
            serde_json::from_str(text).map_err(|error| match error.to_string() {
                message if !error.is_data() || message.starts_with("missing") => bad(&message),
                // The parser's own words could quote a signature.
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
                let value = HeaderValue::try_from(value.trim()).map_err(|_| invalid())?;
                let name = HeaderName::try_from(name.trim()).map_err(|_| invalid())?;
                headers.try_append(name, value).map_err(|_| bad("there are too many headers"))?;
            }
        }
        let base64: String = written.body_base64.split_whitespace().collect();
        let body = STANDARD_PAD_INDIFFERENT.decode(base64);
        let named = written.method.trim();
        let methods = [Method::POST, Method::GET, Method::PUT, Method::PATCH, Method::DELETE];
        let method = methods.into_iter().find(|it| it.as_str().eq_ignore_ascii_case(named));
        Ok(Self {
            method: method.ok_or_else(|| bad("`method` is not one that webhooks come by"))?,
            url: written.url.trim().to_owned(),
            headers,
            body: body.map_err(|_| bad("`body_base64` is not base64"))?.into(),
        })
    }
}
