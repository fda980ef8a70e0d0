mod demo;
mod keys;
mod printer;
mod reload;

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    pin::pin,
    sync::Arc,
};

use anyhow::{Context, Result, bail};
use console::style;
use pokea_delivery::Handlers;
use pokea_inbox::{
    Config,
    config::{Address, Service, Target as Kind},
};
use pokea_local::{Inbox, Options, interrupted};
use pokea_operator::Operator;
use serde_json::json;
use tokio::{sync::oneshot, task::JoinSet};

use self::{printer::Printer, reload::ConfigWatch};
use super::{Common, doctor};
use crate::{
    console as web,
    error::{problem, warn},
    http::is_demo,
    output::{self, table::Table},
    target::{EndpointFile, Location, Target},
};

/// Run the whole inbox on this machine, with its web console
///
/// It keeps events in the data folder, and resumes unfinished work at the next start. In a new
/// folder, on loopback, it makes development keys. It reloads pokea.toml when that changes.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pokea dev
  pokea dev --listen 127.0.0.1:0 --data /tmp/inbox")]
pub struct Args {
    /// Where webhooks arrive; port 0 takes any free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8787", value_parser = parse_address)]
    listen: SocketAddr,
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse::<u16>();
    let address = port.map_or_else(|_| text.parse(), |port| Ok((Ipv4Addr::LOCALHOST, port).into()));
    address.map_err(|_| "write a port, or an address like 127.0.0.1:8787")
}

impl Args {
    pub async fn run(self, common: &Common, handlers: Handlers) -> Result<()> {
        if common.target.stack.is_some() {
            bail!(problem("`pokea dev` runs on this machine", "leave out --stack"));
        }
        let mut watch = ConfigWatch::new(&common.target);
        let (target, mut shutdown) = (common.target.open_or_create().await?, pin!(interrupted()));
        let printer = Printer::start(common.json);
        let (observer, listen) = (printer.clone(), self.listen);
        let options =
            Options { listen, handlers: handlers.clone(), observer, ..Options::default() };
        let (mut inbox, mut _demo) = bind(&target, options.clone()).await?;

        let made = keys::provide(&target, listen.ip().is_loopback()).await?;
        let operator = Operator::new(inbox.ledger().clone());
        let console = web::start(operator, (Ipv4Addr::LOCALHOST, 0).into(), true).await?;
        let url = format!("http://{}", reachable(inbox.address()));
        let path = common.target.endpoint_file();
        let url_file = EndpointFile::write(&path, &url)
            .with_context(|| format!("cannot write {}", path.display()))?;

        if common.json {
            output::json(
                &json!({ "listening": url, "console": console.url(), "keys_made": made }),
            )?;
        } else {
            greet(&target, &url, &console.url(), &made);
        }
        warn_of_findings(&target, &handlers, !made.is_empty()).await;

        loop {
            let (socket, (stop, stopped)) = (inbox.socket(), oneshot::channel::<()>());
            let (hand_over, handed_over) = oneshot::channel::<()>();
            // The inbox runs as a task. Otherwise every event would have to wake the main thread.
            let mut running = tokio::spawn(
                inbox.run_until(async { _ = stopped.await }, async { _ = handed_over.await }),
            );
            let mut next = None;
            let reload = async {
                next = Some(watch.next(&handlers).await);
                drop(hand_over);
                std::future::pending::<()>().await;
            };
            let ended = tokio::select! {
                () = &mut shutdown => None,
                () = reload => None,
                ended = &mut running => Some(ended),
            };
            let Some(ended) = ended else {
                // Remove the file before the inbox unlocks the folder. After that, the file may
                // belong to the next `pokea dev`.
                drop((url_file, socket, stop));
                running.await?;
                break;
            };
            ended?;
            let Some(target) = next else { break };
            (inbox, _demo) =
                bind(&target, Options { socket: Some(socket), ..options.clone() }).await?;
            keys::provide(&target, listen.ip().is_loopback()).await?;
            console.switch_to(Operator::new(inbox.ledger().clone()));
            tell!("Reloaded {}.", common.target.config_path().display());
            warn_of_findings(&target, &handlers, false).await;
        }
        printer.finish().await;
        Ok(())
    }
}

/// The inbox, and the demo's tasks, which end when they are dropped.
async fn bind(target: &Target, options: Options) -> Result<(Inbox, JoinSet<io::Result<()>>)> {
    let Location::Local(local) = &target.place else { bail!("`pokea dev` needs a data folder") };
    let (config, demo) = demo::serve(target).await?;
    Ok((local.bind(Arc::new(config), options).await?, demo))
}

async fn warn_of_findings(target: &Target, handlers: &Handlers, has_made_keys: bool) {
    for finding in doctor::examine(target, handlers).await {
        let is_news = finding.check != doctor::MADE_UP || !has_made_keys;
        finding.help.filter(|_| is_news).inspect(|help| warn(&finding.message, help));
    }
}

fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    address
}

fn greet(target: &Target, url: &str, console: &str, made: &[String]) {
    let config = target.config();
    say!("{} is listening on {}\n", style("Pokea").bold(), style(url).cyan());
    let mut table = Table::untitled();
    let mut row = |label: &str, name: &str, text: String| {
        table.row([format!("  {}", style(label).dim()), name.into(), text]);
    };
    for (name, source) in &config.sources {
        let url = source.scheme.secret_url(&format!("{url}/webhooks/{name}"), &"SECRET".into());
        row("source", name, format!("{url}  ({})", source.scheme_name));
    }
    for (name, destination) in &config.destinations {
        row("destination", name, describe(&destination.target));
    }
    row("console", "", style(console).cyan().to_string());
    table.print();
    say!();
    if !made.is_empty() {
        let (names, folder) = (made.join(", "), target.args.data().display());
        say!("Made development keys for {names} in {folder}.");
        say!("Before a real sender calls, add its key with `pokea secret add SOURCE`.\n");
    }
    if let Some(name) = first_to_try(config) {
        let send = target.args.command(&format!("send {name}"));
        say!("In another terminal, try: {}\n", style(send).bold());
    }
}

fn first_to_try(config: &Config) -> Option<&String> {
    config.sources.iter().find(|(_, source)| !source.scheme.hands_over_key()).map(|(name, _)| name)
}

/// Shows only a URL's origin, because the path or the query can hold a credential.
fn describe(destination: &Kind) -> String {
    match destination {
        Kind::Http { url: Address::Url(url), .. } if is_demo(url) => {
            "a demo that checks each signature".into()
        }
        Kind::Http { url, .. } => url.to_string(),
        Kind::Handler { name, .. } => format!("handler {name}"),
        Kind::Service { service: Service::Sqs, .. } => "SQS, on AWS only".into(),
        Kind::Service { service: Service::EventBridge, .. } => "EventBridge, on AWS only".into(),
        Kind::Service { service: Service::Lambda, .. } => "Lambda, on AWS only".into(),
    }
}
