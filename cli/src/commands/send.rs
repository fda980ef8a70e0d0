use std::{collections::BTreeMap, path::PathBuf, process::ExitCode};

use anyhow::{Result, bail};
use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use pokea_inbox::{MAX_BODY, config::Source};
use pokea_json as json;
use pokea_verify::{Id, LocalKey, Sample, Scheme, Signed};
use secrecy::SecretString;
use serde_json::{Value, json};
use url::Url;

use super::{Common, verdict};
use crate::{
    error::problem,
    http, input,
    keys::{OtherKeys, Side},
    output::{self, text::Line},
    sender::{self, Answer, Signer},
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
  pokea send returns outbound.json
  pokea send kyc --type verification.failed --stack pokea-sandbox
  pokea send kyc --lambda-event > event.json")]
pub struct Args {
    /// Its name in pokea.toml
    source: String,
    /// The body, sent byte for byte; - for standard input [default: a sample]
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
    /// Send it to this callback, signed with the callback's own secret
    #[arg(long)]
    reference: Option<String>,
    /// Print it as an HTTP API event for the receive function, and send nothing
    #[arg(long, conflicts_with = "url")]
    lambda_event: bool,
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<ExitCode> {
        let path = match &self.reference {
            Some(reference) if reference.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
                format!("/webhooks/{}/{reference}", self.source)
            }
            Some(_) => bail!(problem("that is no reference", "`pokea callback` prints one")),
            None => format!("/webhooks/{}", self.source),
        };
        let (mut signer, own_url) = self.look_up(common, &path).await?;
        let url = match (&self.url, own_url) {
            _ if self.lambda_event => Url::parse(&format!("https://{GATEWAY}{path}"))?,
            (Some(base), _) if base.path() == "/" && base.query().is_none() => base.join(&path)?,
            (Some(url), _) => url.clone(),
            (None, url) => url.ok_or_else(|| problem("no inbox is running here", START_IT))?,
        };

        if signer.url.is_empty() {
            signer.url = url.to_string();
        }
        let signed =
            signer.sign(&self.event(&signer.scheme)?, &signer.keys[..1], Timestamp::now())?;
        let url = signer.address(&url, &signed);
        if self.lambda_event {
            output::json(&lambda_event(&signed, url.path()))?;
            return Ok(ExitCode::SUCCESS);
        }
        let is_ours = self.url.is_none() && common.target.stack.is_none();
        let help = if is_ours { START_IT } else { "check the URL, and that the receiver is up" };
        let answer = sender::post(&http::client_for(&url)?, &url, &signed).await;
        let answer = answer.map_err(|error| http::unreachable(&url, error, help))?;
        self.report(common, &answer, signer.judge(&signed).ok().flatten())?;
        Ok(verdict(answer.status.is_success()))
    }

    /// The source's signer, and the inbox's URL. With a key and an address of its own, this needs no data folder.
    async fn look_up(&self, common: &Common, path: &str) -> Result<(Signer, Option<Url>)> {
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
            let source = target::source(&config, &self.source)?;
            if source.scheme.can_sign() {
                return Ok((signer(source, keys, OtherKeys::default()), None));
            }
        }
        let target = common.target.open().await?;
        let source = target.source(&self.source)?;
        let others = OtherKeys::of(&self.source, &target.ring(Side::Source).await?);
        if let Some(scheme) = source.scheme.local() {
            let local = self.local_key(&target)?;
            let signer = signer(source, local.public().to_vec(), others);
            return Ok((Signer { scheme, local: Some(local), ..signer }, target.url(path)));
        }
        let keys = match (given, &self.reference) {
            (Some(keys), _) => keys,
            (None, Some(reference)) => vec![self.callback_secret(&target, reference).await?],
            (None, None) => target.signing_keys(&self.source).await?,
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

    async fn callback_secret(&self, target: &Target, reference: &str) -> Result<SecretString> {
        let callback = target.ledger().callback(&self.source, reference).await?;
        let ring = target.ring(Side::Source).await?;
        callback.and_then(|it| it.open(&ring, Timestamp::now())).ok_or_else(|| {
            let message = format!("source {:?} has no secret for that callback", self.source);
            problem(message, "`pokea callback` makes a callback, or imports its secret")
        })
    }

    fn event(&self, scheme: &Scheme) -> Result<Sample> {
        let id = self.id.clone().unwrap_or_else(|| sender::new_id("sample"));
        let sample = scheme.sample(&id, self.event_type.as_deref(), Timestamp::now());
        let Some(file) = &self.file else { return Ok(sample) };
        // Somewhat over the limit, so that the refusal can be tried too.
        let body = input::read(file, 2 * MAX_BODY)?;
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

    fn report(&self, common: &Common, answer: &Answer, event: Option<(Id, String)>) -> Result<()> {
        let Answer { status, outcome, time } = answer;
        let (id, event_type) = event.unzip();
        let id = if let Some(Id::Given(id)) = id { Some(id) } else { None };
        if common.json {
            return output::json(&json!({
                "source": self.source, "id": id, "type": event_type,
                "status": status.as_u16(), "outcome": outcome,
            }));
        }
        let word = outcome.as_deref().or(status.canonical_reason()).unwrap_or_default();
        let head = console::style(format!("{} {}", status.as_u16(), Line(word)));
        let names = [id, event_type].into_iter().flatten().filter(|name| !name.is_empty());
        let names: String = names.map(|name| format!("  {}", Line(&name))).collect();
        let head = if status.is_success() { head.green() } else { head.red() };
        say!("{head}  {}{names}  ({} ms)", self.source, time.as_millis());
        match status.as_u16() {
            401 => tell!("The receiver has another key, another scheme or another time."),
            404 => tell!("The receiver has no such source. It reads pokea.toml when it starts."),
            409 => tell!("The receiver knows this id with other bytes. Give the event a new id."),
            503 => tell!(
                "A sender would try again. `{}` looks for the cause.",
                common.target.command("doctor")
            ),
            _ => {}
        }
        Ok(())
    }
}

fn lambda_event(signed: &Signed, path: &str) -> Value {
    let text = |value: &::http::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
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
