mod captured;

use std::{net::IpAddr, path::PathBuf, process::ExitCode};

use anyhow::Result;
use console::style;
use jiff::Timestamp;
use pokea_fetch::KeyClient;
use pokea_inbox::ports::KeyServers;
use pokea_verify::{
    Diagnosis, Duty, Fetched, Finding, Id, Keys, Refusal, Request, Scheme, Verdict, Verified,
    diagnose_url, diagnose_with,
};
use serde_json::json;

use self::captured::Captured;
use super::{
    Common,
    choice::{Choice, Given},
    verdict,
};
use crate::output::{self, text::Line};

/// Judge a captured request offline, and find out why it fails
///
/// It fetches nothing: a published key is taken from `fetched` in the file.
/// Exits with 0 if the request would be accepted, and with 1 if not.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pokea verify --scheme stripe --request captured.json
  pokea verify --source kyc --request captured.json --now 1790000000")]
pub struct Args {
    #[command(flatten)]
    choice: Choice,
    /// JSON with method, url, headers and body_base64; perhaps also settings, fetched, roots and peer_ip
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
        let file = Captured::read(&self.request)?;
        let given = Given {
            settings: file.settings,
            lacks_token: file.method.is_safe() && file.verify_token.is_none(),
        };
        let mut chosen = self.choice.resolve(&common.target, given).await?;
        chosen.verify_token.splice(..0, file.verify_token);
        chosen.others.decryption.extend(file.decryption_key);
        let scheme = match &file.roots {
            Some(roots) => chosen.scheme.trusting(roots)?,
            None => chosen.scheme,
        };
        let (own_url, query) = file.url.split_once('?').unwrap_or((&file.url, ""));
        let public = chosen.url.as_deref().map(|url| scheme.as_called(url, own_url));
        let url = Some(public.as_deref().unwrap_or(own_url));
        let request =
            Request { method: &file.method, url, query, headers: &file.headers, body: &file.body };
        let keys = Keys {
            signing: &chosen.keys,
            verify_token: &chosen.verify_token,
            decryption: &chosen.others.decryption,
        };
        let system = KeyClient::default();
        let needs_roots =
            matches!(scheme.wanted_key(&request), Ok(Some(it)) if it.needs_public_roots());
        let fetched = Fetched {
            answers: &file.fetched,
            public_roots: if needs_roots { system.roots() } else { &[] },
        };

        let allowed = if chosen.allow_ips.is_empty() { &file.allow_ips } else { &chosen.allow_ips };
        let is_outsider =
            |peer: IpAddr| !allowed.iter().any(|it| it.contains(&peer.to_canonical()));
        let outsider = file.peer_ip.filter(|peer| !allowed.is_empty() && is_outsider(*peer));
        let now = self.now.unwrap_or_else(Timestamp::now);
        let diagnosis = (outsider.map(|_| Diagnosis::outsider()))
            .or_else(|| diagnose_url(&scheme, &request, &chosen.others.url_secret))
            .unwrap_or_else(|| diagnose_with(&scheme, &request, keys, fetched, now));
        if common.json {
            print_json(&scheme, &diagnosis)?
        } else {
            print(&scheme, &diagnosis)
        }
        if diagnosis.verdict.is_ok() {
            for (name, _) in scheme.missing_settings() {
                tell!("Not checked: a source also needs `settings.{name}`, which the file lacks.");
            }
            if file.peer_ip.is_none() && !allowed.is_empty() {
                tell!("Not checked: `allow_ips`, since the file has no `peer_ip`.");
            }
        }
        Ok(verdict(diagnosis.verdict.is_ok()))
    }
}

fn given_id(event: &Verified) -> Option<&str> {
    if let Id::Given(id) = event.id() { Some(id) } else { None }
}

fn items(scheme: &Scheme, event: &Verified) -> Option<Vec<Verified>> {
    event.is_batch().then(|| scheme.split(event.body())).flatten().map(|batch| batch.items)
}

fn print(scheme: &Scheme, Diagnosis { verdict, findings }: &Diagnosis) {
    let accepted = style("accepted").green().bold();
    let named = |event: &Verified| {
        let kind = Some(event.event_type()).filter(|it| !it.is_empty()).unwrap_or("none");
        format!("event {}, type {}", Line(given_id(event).unwrap_or("without an id")), Line(kind))
    };
    match verdict {
        Ok(Verdict::Handshake(reply)) => {
            let condition = match reply.extensions().get() {
                Some(Duty::Confirm(_)) => ", once the subscription has been confirmed",
                Some(Duty::KeepKey(_)) => ", if the source expects the key that it brings",
                None => "",
            };
            say!("{accepted}: a handshake, answered {}{condition}", reply.status())
        }
        Ok(Verdict::Event(event)) => match items(scheme, event) {
            Some(items) => {
                say!("{accepted}: a batch of {}", items.len());
                items.iter().for_each(|item| say!("  {}", named(item)));
            }
            None => say!("{accepted}: {}", named(event)),
        },
        Err(refusal) => {
            say!("{} with {}: {refusal}", style("refused").red().bold(), refusal.status())
        }
    }
    for Finding { problem, help, .. } in findings {
        say!("  {} {}", style("cause:").bold(), Line(problem));
        say!("  {} {}", style("help:").cyan().bold(), Line(help));
    }
}

fn print_json(scheme: &Scheme, Diagnosis { verdict, findings }: &Diagnosis) -> Result<()> {
    let finding =
        |it: &Finding| json!({ "cause": it.cause, "problem": it.problem, "help": it.help });
    output::json(&match verdict {
        Ok(Verdict::Handshake(_)) => json!({ "accepted": true, "handshake": true }),
        Ok(Verdict::Event(event)) => {
            let mut fields =
                json!({ "accepted": true, "id": given_id(event), "type": event.event_type() });
            if let Some(items) = items(scheme, event) {
                fields["event_ids"] = items.iter().map(given_id).collect();
                fields["types"] = items.iter().map(Verified::event_type).collect();
            }
            fields
        }
        Err(refusal) => {
            let mut fields = json!({
                "accepted": false,
                "status": refusal.status(),
                "reason": refusal.reason(),
                "findings": findings.iter().map(finding).collect::<Vec<_>>(),
            });
            if let Refusal::Check(check) = refusal {
                fields["check"] = check.name().into();
            }
            fields
        }
    })
}
