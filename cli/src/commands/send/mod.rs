mod edit;
mod endpoint;
mod event;
pub mod exported;
mod lambda;

use std::{
    collections::{BTreeMap, btree_map::Entry},
    path::{Path, PathBuf},
    process::ExitCode,
};

use ::http::HeaderValue;
use anyhow::{Result, bail};
use jiff::Timestamp;
use pokea_inbox::config::OUTBOX;
use pokea_verify::{Id, Signed};
use serde_json::json;
use url::Url;

use self::{
    edit::{Header, Setting},
    endpoint::Endpoint,
    exported::{Export, File},
};
use super::{Common, verdict};
use crate::{
    error::problem,
    http,
    output::{self, text::Line, words},
    sender::{self, Answer},
};

const START_IT: &str = "start `pokea dev` in another terminal, or pass --url URL or --stack NAME";

/// Sign a sample event or a file as its sender would, and send it
///
/// It signs with the source's newest key, or with POKEA_SECRET if that is set. The event is real:
/// the inbox delivers it like any other. Where only the sender has the private key, it signs with
/// a key pair of the data folder, which `pokea dev` accepts and no stack does.
///
/// Exits with 1 unless the answer is 2xx.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pokea send kyc
  pokea send returns parcel.json --header 'X-Trace: 7' --query tenant=a
  pokea send payments --type invoice.paid --set /data/object/total=999
  pokea send incident.jsonl
  pokea send kyc --type verification.failed --stack pokea-sandbox
  pokea send kyc --lambda-event > event.json")]
pub struct Args {
    /// Its name in pokea.toml; or a file from `events export`, whose events go to their own sources
    source: String,
    /// The body, sent byte for byte, or an export, of which this source's events are sent; - for
    /// standard input [default: a sample]
    file: Option<PathBuf>,
    /// Where to send it [default: the running `pokea dev`, or the stack]
    #[arg(long, value_parser = http::parse_url)]
    url: Option<Url>,
    /// The event's id [default: the body's own, or a new one]
    #[arg(long)]
    id: Option<String>,
    /// The event's type [default: the body's own, or a typical one]
    #[arg(long = "type", value_name = "TYPE")]
    event_type: Option<String>,
    /// Change the body: the value is JSON, or else a string
    #[arg(long = "set", value_name = "POINTER=VALUE")]
    settings: Vec<Setting>,
    /// Add a header, or replace the sample's
    #[arg(long = "header", short = 'H', value_name = "NAME: VALUE")]
    headers: Vec<Header>,
    /// Add to the URL's query, such as a=1&b=2
    #[arg(long = "query", value_name = "TEXT")]
    queries: Vec<String>,
    /// The body's media type [default: by its content]
    #[arg(long, value_name = "TYPE")]
    content_type: Option<HeaderValue>,
    /// Send it to this callback, signed with the callback's own secret
    #[arg(long)]
    reference: Option<String>,
    /// Print it as an HTTP API event for the receive function, and send nothing
    #[arg(long, conflicts_with = "url")]
    lambda_event: bool,
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<ExitCode> {
        // A source name cannot look like a path.
        let is_file =
            self.file.is_none() && (self.source == "-" || self.source.contains(['.', '/', '\\']));
        let path = if is_file { Some(Path::new(&self.source)) } else { self.file.as_deref() };
        let body = match path.map(exported::open).transpose()? {
            Some(File::Export(export)) => {
                return self.send_export(common, export, (!is_file).then_some(&*self.source)).await;
            }
            Some(File::Body(_)) if is_file => bail!(problem(
                format!("{} is not what `pokea events export` writes, in UTF-8", self.source),
                "to send it as a body, name its source first: pokea send SOURCE FILE",
            )),
            Some(File::Body(body)) => Some(body),
            None => None,
        };
        let mut endpoint = self.endpoint(common, &self.source).await?;
        endpoint.use_query(self.queries.iter());
        let signed = self.sign(&endpoint.signer, body)?;
        self.send(common, &endpoint, &signed).await.map(verdict)
    }

    async fn send_export(
        &self,
        common: &Common,
        mut export: Export,
        only: Option<&str>,
    ) -> Result<ExitCode> {
        if self.id.is_some() || self.event_type.is_some() {
            bail!(problem("exported events keep their ids and types", "leave out --id and --type"));
        }
        let (mut endpoints, mut sent, mut refused) = (BTreeMap::new(), 0, 0);
        while let Some((source, mut event)) = export.next()? {
            // Effects are skipped, because the handlers emit them again.
            if only.is_some_and(|only| only != source) || source == OUTBOX {
                continue;
            }
            let endpoint = match endpoints.entry(source) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let endpoint = self.endpoint(common, new.key()).await?;
                    new.insert(endpoint)
                }
            };
            endpoint.use_query([&event.query].into_iter().chain(&self.queries));
            event.body = self.edited(event.body.into())?.into();
            event.headers.extend(self.given_headers());
            let signed = endpoint.signer.sign_again(&event, Timestamp::now())?;
            refused += usize::from(!self.send(common, endpoint, &signed).await?);
            sent += 1;
        }
        tell!("Sent {}, of which {refused} got no 2xx.", words::count(sent, "event"));
        Ok(verdict(sent > 0 && refused == 0))
    }

    /// Says whether the answer was a success.
    async fn send(&self, common: &Common, endpoint: &Endpoint, signed: &Signed) -> Result<bool> {
        let Endpoint { source, signer, client, .. } = endpoint;
        let url = signer.address(&endpoint.url, signed);
        if self.lambda_event {
            return output::json(&lambda::event(signed, url.path())).map(|()| true);
        }
        let is_ours = self.url.is_none() && common.target.stack.is_none();
        let help = if is_ours { START_IT } else { "check the URL, and that the receiver is up" };
        let answer = sender::post(client, &url, signed).await;
        let answer = answer.map_err(|error| http::unreachable(&url, error, help))?;
        report(common, source, &answer, signer.judge(signed).ok().flatten())?;
        Ok(answer.status.is_success())
    }
}

fn report(
    common: &Common,
    source: &str,
    answer: &Answer,
    event: Option<(Id, String)>,
) -> Result<()> {
    let Answer { status, outcome, time } = answer;
    let (id, event_type) = event.unzip();
    let id = if let Some(Id::Given(id)) = id { Some(id) } else { None };
    if common.json {
        return output::json(&json!({
            "source": source, "id": id, "type": event_type,
            "status": status.as_u16(), "outcome": outcome,
        }));
    }
    let word = outcome.as_deref().or(status.canonical_reason()).unwrap_or_default();
    let head = console::style(format!("{} {}", status.as_u16(), Line(word)));
    let names = [id, event_type].into_iter().flatten().filter(|name| !name.is_empty());
    let names: String = names.map(|name| format!("  {}", Line(&name))).collect();
    let head = if status.is_success() { head.green() } else { head.red() };
    say!("{head}  {source}{names}  ({} ms)", time.as_millis());
    match status.as_u16() {
        401 => tell!("The receiver has another key, another scheme or another time."),
        404 => tell!("The receiver has no such source."),
        409 => tell!("The receiver knows this id with other bytes. Give the event a new id."),
        503 => tell!(
            "A sender would try again. `{}` looks for the cause.",
            common.target.command("doctor")
        ),
        _ => {}
    }
    Ok(())
}
