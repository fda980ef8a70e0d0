mod edit;
mod exported;

use std::{
    collections::{BTreeMap, btree_map::Entry},
    path::{Path, PathBuf},
    process::ExitCode,
};

use ::http::{HeaderMap, HeaderValue, header::CONTENT_TYPE};
use anyhow::{Result, bail};
use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use pokea_inbox::config::{OUTBOX, Source};
use pokea_json as json;
use pokea_verify::{Id, LocalKey, Sample, Scheme, Signed};
use secrecy::SecretString;
use serde_json::{Value, json};
use url::Url;

use self::{
    edit::{Header, Setting},
    exported::{Export, File},
};
use super::{Common, verdict};
use crate::{
    error::problem,
    http, input,
    keys::{OtherKeys, Side},
    output::{self, text::Line, words},
    sender::{self, Answer, Signer, StoredEvent},
    target::{self, Location, Target},
};

const START_IT: &str = "start `pokea dev` in another terminal, or pass --url URL or --stack NAME";
const GATEWAY: &str = "example.execute-api.us-east-1.amazonaws.com";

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

/// Where one source's events go.
struct Endpoint {
    source: String,
    signer: Signer,
    url: Url,
    /// The URL that the sender would sign, before an event's query is added.
    public: String,
    client: reqwest::Client,
}

impl Endpoint {
    fn use_query<'a>(&mut self, parts: impl Iterator<Item = &'a String>) {
        self.signer.url.clone_from(&self.public);
        for part in parts.map(|part| part.trim_start_matches('?')).filter(|part| !part.is_empty()) {
            let joint = if self.signer.url.contains('?') { '&' } else { '?' };
            self.signer.url.extend([joint.to_string(), part.replace(' ', "%20")]);
        }
    }
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<ExitCode> {
        // No source has such a name.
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
            // Handlers make their effects anew.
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
            return output::json(&lambda_event(signed, url.path())).map(|()| true);
        }
        let is_ours = self.url.is_none() && common.target.stack.is_none();
        let help = if is_ours { START_IT } else { "check the URL, and that the receiver is up" };
        let answer = sender::post(client, &url, signed).await;
        let answer = answer.map_err(|error| http::unreachable(&url, error, help))?;
        report(common, source, &answer, signer.judge(signed).ok().flatten())?;
        Ok(answer.status.is_success())
    }

    async fn endpoint(&self, common: &Common, source: &str) -> Result<Endpoint> {
        let path = match &self.reference {
            Some(reference) if reference.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
                format!("/webhooks/{source}/{reference}")
            }
            Some(_) => bail!(problem("that is no reference", "`pokea callback` prints one")),
            None => format!("/webhooks/{source}"),
        };
        let (signer, own_url) = self.look_up(common, source, &path).await?;
        let url = match (&self.url, own_url) {
            _ if self.lambda_event => Url::parse(&format!("https://{GATEWAY}{path}"))?,
            (Some(base), _) if base.path() == "/" && base.query().is_none() => base.join(&path)?,
            (Some(url), _) => url.clone(),
            (None, url) => url.ok_or_else(|| problem("no inbox is running here", START_IT))?,
        };
        let public = if signer.url.is_empty() { url.to_string() } else { signer.url.clone() };
        Ok(Endpoint {
            source: source.to_owned(),
            signer,
            public,
            client: http::client_for(&url)?,
            url,
        })
    }

    /// The source's signer, and the inbox's URL. With a key and an address of its own, this needs no data folder.
    async fn look_up(
        &self,
        common: &Common,
        name: &str,
        path: &str,
    ) -> Result<(Signer, Option<Url>)> {
        let signer = |source: &Source, keys, others| Signer {
            scheme: source.scheme.clone(),
            keys,
            url: source.url.clone().unwrap_or_default(),
            others,
            local: None,
        };
        let given = input::secrets_in_environment()?;
        if let Some(keys) = given.clone().filter(|_| self.url.is_some() || self.lambda_event) {
            let config = common.target.config().await?;
            let source = target::source(&config, name)?;
            if source.scheme.can_sign() {
                return Ok((signer(source, keys, OtherKeys::default()), None));
            }
        }
        let target = common.target.open().await?;
        let source = target.source(name)?;
        let others = OtherKeys::of(name, &target.ring(Side::Source).await?);
        if let Some(scheme) = source.scheme.local() {
            let local = self.local_key(&target)?;
            let signer = signer(source, local.public().to_vec(), others);
            return Ok((Signer { scheme, local: Some(local), ..signer }, target.url(path)));
        }
        let keys = match (given, &self.reference) {
            (Some(keys), _) => keys,
            (None, Some(reference)) => vec![callback_secret(&target, name, reference).await?],
            (None, None) => target.signing_keys(name).await?,
        };
        Ok((signer(source, keys, others), target.url(path)))
    }

    fn local_key(&self, target: &Target) -> Result<LocalKey> {
        match &target.place {
            Location::Local(local) if !self.lambda_event => Ok(local.local_key()?),
            _ => Err(problem(
                "only the sender has this scheme's private key, and a stack trusts no other",
                "have the sender send a test event, or send to `pokea dev`",
            )),
        }
    }

    fn given_headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::from_iter(
            self.headers.iter().cloned().map(|Header(name, value)| (name, value)),
        );
        headers.extend(self.content_type.clone().map(|value| (CONTENT_TYPE, value)));
        headers
    }

    fn edited(&self, body: Vec<u8>) -> Result<Vec<u8>> {
        self.settings.iter().try_fold(body, |body, setting| setting.apply(&body))
    }

    /// Signs a file or a sample.
    fn sign(&self, signer: &Signer, file: Option<Vec<u8>>) -> Result<Signed> {
        let (is_file, now) = (file.is_some(), Timestamp::now());
        let event = self.event(&signer.scheme, file)?;
        let mut signed = signer.sign(&event, &signer.keys[..1], now)?;
        signed.headers.extend(self.given_headers());
        // The scheme may sign a header that has just changed.
        if !self.given_headers().is_empty() && signer.judge(&signed).is_err() {
            let (Sample { id, event_type, body, .. }, Signed { method, headers, .. }) =
                (event, signed);
            let event = StoredEvent {
                id,
                event_type,
                body,
                method,
                query: String::new(),
                headers,
                envelope: None,
            };
            signed = signer.sign_again(&event, now)?;
            signed.headers.extend(self.given_headers());
        }
        if let Some((_, actual)) =
            signer.judge(&signed).ok().flatten().filter(|(_, it)| is_file && !it.is_empty())
        {
            self.check_type(&signer.scheme, &actual)?;
        }
        Ok(signed)
    }

    /// Routes go by the type, so a file must not be sent under one that nobody chose.
    fn check_type(&self, scheme: &Scheme, actual: &str) -> Result<()> {
        match &self.event_type {
            Some(given) if !actual.starts_with(given.as_str()) => Err(problem(
                format!("the body makes the type {actual:?}, which --type cannot change"),
                "change it in the file, or with --set",
            )),
            None if self.headers.is_empty() && scheme.takes_type_from_headers() => Err(problem(
                "this sender names an event's type in a header, which the file does not have",
                format!("pass it with --type, such as --type {}", Line(actual)),
            )),
            _ => Ok(()),
        }
    }

    fn event(&self, scheme: &Scheme, file: Option<Vec<u8>>) -> Result<Sample> {
        let id = self.id.clone().unwrap_or_else(|| sender::new_id("sample"));
        let sample = scheme.sample(&id, self.event_type.as_deref(), Timestamp::now());
        let Some(body) = file else {
            if self.event_type.as_ref().is_some_and(|it| !scheme.has_sample_of(it)) {
                tell!(
                    "There is no sample of this type, so the body is generic. To send your own, name a file."
                );
            }
            return Ok(Sample { body: self.edited(sample.body.to_vec())?.into(), ..sample });
        };
        let body = self.edited(body)?;
        let settle = |option, given: &Option<String>, own: Option<String>| match (given, own) {
            (Some(given), Some(own)) if *given != own => Err(problem(
                format!(
                    "the body has an event {option} of its own, which --{option} cannot change"
                ),
                format!("change it in the file, and leave out --{option}"),
            )),
            (_, own) => Ok(own),
        };
        Ok(Sample {
            id: settle("id", &self.id, scheme.id_in(&body))?.unwrap_or(sample.id),
            event_type: settle("type", &self.event_type, scheme.type_in(&body))?
                .unwrap_or(sample.event_type),
            content_type: match json::document(&body) {
                Some(_) => "application/json",
                None if std::str::from_utf8(&body).is_ok() => sample.content_type,
                // A gateway would take anything else for text, and change it.
                None => "application/octet-stream",
            },
            body: body.into(),
        })
    }
}

async fn callback_secret(target: &Target, name: &str, reference: &str) -> Result<SecretString> {
    let callback = target.ledger().callback(name, reference).await?;
    let ring = target.ring(Side::Source).await?;
    callback.and_then(|it| it.open(&ring, Timestamp::now())).ok_or_else(|| {
        let message = format!("source {name:?} has no secret for that callback");
        problem(message, "`pokea callback` makes a callback, or imports its secret")
    })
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

fn lambda_event(signed: &Signed, path: &str) -> Value {
    let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
    let headers = signed.headers.iter().map(|(name, value)| (name.as_str(), text(value)));
    let headers: BTreeMap<_, _> = headers.chain([("host", GATEWAY.to_owned())]).collect();
    let route = "ANY /webhooks/{proxy+}";
    json!({
        "version": "2.0",
        "routeKey": route,
        "rawPath": path,
        "rawQueryString": signed.query,
        "headers": headers,
        "pathParameters": { "proxy": path.strip_prefix("/webhooks/") },
        "requestContext": {
            "domainName": GATEWAY,
            "http": {
                "method": signed.method.as_str(),
                "path": path,
                "protocol": "HTTP/1.1",
                "sourceIp": "192.0.2.1",
                "userAgent": "pokea",
            },
            "routeKey": route,
            "stage": "$default",
            "timeEpoch": Timestamp::now().as_millisecond(),
        },
        "body": STANDARD.encode(&signed.body),
        "isBase64Encoded": true,
    })
}
