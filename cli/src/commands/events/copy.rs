//! Sends copies of events to a developer's application: for `events forward` and `listen`.

use std::time::Instant;

use anyhow::Result;
use console::style;
use pokea_delivery::{CopyError, Forwarding, check_signing_key};
use pokea_inbox::{
    Loaded,
    config::{SignAs, Target as Kind},
};
use reqwest::{Client, Response};
use serde::Serialize;
use url::Url;

use crate::{
    error::{problem, warn},
    http, input,
    output::{self, text::Line},
    target::Target,
};

/// How much of a failing answer is printed.
const MAX_REPLY: usize = 300;

#[derive(clap::Args)]
pub struct CopyArgs {
    /// Whose signature the copies get [default: as --destination has it, or else standard-webhooks]
    #[arg(long, value_name = "FORM")]
    sign_as: Option<Form>,
    /// Use new idempotency keys, so that the application acts again
    #[arg(long)]
    new_key: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Form {
    StandardWebhooks,
    Sender,
}

pub struct Copier<'a> {
    target: &'a Target,
    forwarding: Forwarding,
    client: Client,
}

/// The application's answer to one copy.
#[derive(Serialize)]
pub struct Answer<'a> {
    source: &'a str,
    id: &'a str,
    #[serde(rename = "type")]
    event_type: &'a str,
    status: u16,
    duration_ms: u128,
    /// The start of the answer's body, unless it is a success.
    reply: Option<String>,
}

impl CopyArgs {
    /// Signs with a key that the user gives, and never reads the destination's stored key. A copy
    /// therefore cannot be replayed against the real application.
    pub fn copier<'a>(
        &self,
        target: &'a Target,
        url: Url,
        destination: Option<String>,
    ) -> Result<Copier<'a>> {
        let mut sign_as = SignAs::default();
        if let Some(name) = &destination {
            target.require_destination(name)?;
            if let Kind::Http { sign_as: own, .. } = &target.config().destinations[name].target {
                sign_as = *own;
            }
            if target
                .config()
                .routes
                .iter()
                .any(|route| route.to == *name && route.reconcile.is_some())
            {
                warn(
                    format!("a route to {name:?} reconciles"),
                    "copies have the event alone, and no state",
                );
            }
        }
        sign_as = self.sign_as.map_or(sign_as, |form| match form {
            Form::StandardWebhooks => SignAs::StandardWebhooks,
            Form::Sender => SignAs::Sender,
        });
        let keys = input::secrets("the key that your application verifies with")?;
        if sign_as == SignAs::StandardWebhooks
            && keys.iter().any(|key| check_signing_key(key).is_err())
        {
            let help = "for the key that the application has from the sender, add --sign-as sender";
            return Err(problem("a Standard Webhooks key is `whsec_` and base64", help));
        }
        let (client, salt) =
            (http::client_for(&url)?, self.new_key.then(|| target.ledger().random()));
        Ok(Copier {
            target,
            forwarding: Forwarding { url, keys, sign_as, destination, salt },
            client,
        })
    }
}

impl Copier<'_> {
    /// An error of the kind [`reqwest::Error`] means that the application did not answer.
    pub async fn send<'e>(&self, loaded: &'e Loaded) -> Result<Answer<'e>> {
        let (ledger, event) = (self.target.ledger(), loaded.event());
        let content = ledger.content(loaded).await?;
        let request =
            self.forwarding.request(self.target.operator.planner(), loaded, content, ledger.now());
        let request = request.map_err(|error| match error {
            CopyError::NoScheme => problem(error, "use --sign-as standard-webhooks"),
            CopyError::UnusableKey => {
                problem(error, "give the key that the application has for this sender")
            }
            CopyError::Failed(_) => {
                problem(error, "`pokea routes test` shows what a transform does")
            }
        })?;
        let began = Instant::now();
        let response =
            self.client.execute(request.try_into()?).await.map_err(reqwest::Error::without_url)?;
        Ok(Answer {
            source: &event.source,
            id: &event.id,
            event_type: &event.event_type,
            status: response.status().as_u16(),
            duration_ms: began.elapsed().as_millis(),
            reply: if response.status().is_success() {
                None
            } else {
                Some(start_of(response).await)
            },
        })
    }
}

async fn start_of(mut response: Response) -> String {
    let mut bytes = Vec::new();
    while bytes.len() < MAX_REPLY
        && let Ok(Some(chunk)) = response.chunk().await
    {
        bytes.extend_from_slice(&chunk);
    }
    String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_REPLY)]).trim().to_owned()
}

impl Answer<'_> {
    pub fn is_success(&self) -> bool {
        self.reply.is_none()
    }

    pub fn print(&self, json: bool) -> Result<()> {
        if json {
            return output::json(self);
        }
        let status =
            if self.is_success() { style(self.status).green() } else { style(self.status).red() };
        let names =
            [self.source, self.id, self.event_type].into_iter().filter(|name| !name.is_empty());
        let names: String = names.map(|name| format!("  {}", Line(name))).collect();
        say!("{status}{names}  ({} ms)", self.duration_ms);
        if let Some(reply) = self.reply.as_ref().filter(|reply| !reply.is_empty()) {
            say!("     {}", style(Line(reply)).dim());
        }
        Ok(())
    }
}
