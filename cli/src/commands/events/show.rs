use anyhow::{Result, bail};
use console::style;
use pokea_inbox::record::{ActionKind, State, Via};
use pokea_operator::{
    ActionDetails, Change, ContextDetails, DeliveryDetails, EventDetails, Newer, Variant, diff,
};

use super::{Common, by_hand, find};
use crate::{
    error::problem,
    output::{self, table::Table, text::Line, words},
    target::Target,
};

/// Show one event: its arrival, each delivery's attempts, and its variants
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pokea events show evt_123
  pokea events show evt_123 --context
  pokea events show evt_123 --diff
  pokea events show evt_123 --body > body.json")]
pub struct Args {
    /// The sender's id, or the key that names a variant
    id: String,
    /// Which source's, if several have the id
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
    /// Print only the body: indented on a terminal, otherwise byte for byte
    #[arg(long)]
    body: bool,
    /// Add the request's query and headers
    #[arg(long, conflicts_with = "body")]
    context: bool,
    /// Show the lines in which each variant's body differs
    #[arg(long, conflicts_with = "body")]
    diff: bool,
    /// Add the start of each destination's latest failing reply
    #[arg(long, conflicts_with = "body")]
    replies: bool,
}

impl Args {
    pub async fn run(self, common: &Common, target: &Target) -> Result<()> {
        let (operator, event) =
            (&target.operator, find(target, &self.id, self.source.as_deref()).await?);
        if self.body {
            if event.state == State::Erased {
                bail!(problem("this event's content has been erased", "leave out --body"));
            }
            output::body(&operator.body(&event.key).await?);
            return Ok(());
        }
        let details = operator.details(&event.key).await?;
        let mut diffs = Vec::new();
        if self.diff {
            let body = operator.body(&event.key).await?;
            for variant in &details.variants {
                diffs.push(diff(&body, &operator.body(&variant.summary.key).await?));
            }
        }
        let context = match self.context {
            true => Some(operator.context(&event.key).await?),
            false => None,
        };
        let verdicts = operator.verdicts(&event.key).await?;
        let replies =
            if self.replies { operator.replies(&event.key).await? } else { Default::default() };
        if common.json {
            let mut json = serde_json::to_value(&details)?;
            for (index, delivery) in details.deliveries.iter().enumerate().filter(|_| self.replies)
            {
                json["deliveries"][index]["reply"] =
                    replies.get(&delivery.destination).cloned().into();
            }
            json["routes"] = serde_json::to_value(&verdicts)?;
            if let Some(context) = &context {
                json["context"] = serde_json::to_value(context)?;
            }
            for (index, lines) in diffs.iter().enumerate() {
                json["variants"][index]["diff"] = serde_json::to_value(lines)?;
            }
            return output::json(&json);
        }

        print_arrival(&details);
        context.iter().for_each(print_context);
        super::verdicts::print(&verdicts);
        for delivery in &details.deliveries {
            print_delivery(delivery);
            if let Some(reply) = replies.get(&delivery.destination) {
                say!("  {}", style("latest failing reply").dim());
                reply.lines().for_each(|line| say!("    {}", Line(line)));
            }
        }
        print_actions(&details.actions);
        for (index, variant) in details.variants.iter().enumerate() {
            print_variant(variant);
            for line in diffs.get(index).into_iter().flatten() {
                let text = Line(&line.text);
                match line.change {
                    Change::Same => say!("    {text}"),
                    Change::Removed => say!("  {}", style(format!("- {text}")).red()),
                    Change::Added => say!("  {}", style(format!("+ {text}")).green()),
                    Change::Gap => say!("    {}", style(format!("... {text}").trim_end()).dim()),
                }
            }
        }
        if details.more_variants > 0 {
            say!("\n... and {}", words::count(details.more_variants, "more variant"));
        }
        self.suggest(target, &details);
        Ok(())
    }

    fn suggest(&self, target: &Target, details: &EventDetails) {
        let suggest = |aim: &str, action: &str| {
            let command = target.args.command(&format!("events {action} {}", details.summary.key));
            tell!("\nTo {aim}: {command}");
        };
        match details.summary.state {
            State::Dead | State::Held | State::Unrouted | State::Superseded
                if details.source_removed =>
            {
                let replay = by_hand(target, &details.summary, details.hold);
                tell!("\nIts source is not in pokea.toml. To deliver it: {replay}");
            }
            State::Dead => {
                suggest("try again", "replay");
                suggest("give it up", "dismiss");
            }
            State::Dismissed if details.deliveries.is_empty() => {
                suggest("deliver it after all", "release")
            }
            State::Dismissed => suggest("deliver it after all", "replay"),
            State::Unrouted => suggest("deliver it once it has a route", "replay"),
            State::Held => {
                suggest("let it through", "release");
                suggest("give it up", "dismiss");
            }
            _ if details.releasable => suggest("deliver it although it is out of date", "release"),
            _ if !details.variants.is_empty() && !self.diff => {
                tell!("\nTo see how the bodies differ, add --diff.");
            }
            _ => {}
        }
    }
}

fn print_arrival(details: &EventDetails) {
    let event = &details.summary;
    say!("{}  {}", style(Line(&event.id)).bold(), words::state(event.state));
    let moment = |at| format!("{} ({})", words::time(at), words::relative(at));
    let content_type = details.content_type.iter().map(|it| format!(", {it}")).collect::<String>();
    let facts = [
        ("source", Some(event.source.clone())),
        ("type", Some(event.event_type.clone()).filter(|it| !it.is_empty())),
        ("received", Some(moment(event.received))),
        ("body", Some(words::count(event.size, "byte") + &content_type)),
        ("not kept", Some(details.cut.join(", ")).filter(|it| !it.is_empty())),
        (
            "came by",
            details.via.map(|via| match via {
                Via::CatchUp => "catch-up: it was fetched from the sender's API".into(),
                Via::Quarantine => "recovery: it was refused at first".into(),
            }),
        ),
        ("held", details.hold.map(|hold| words::hold(hold).into())),
        ("repeats", details.repeats.as_ref().map(ToString::to_string)),
        ("erased", details.erased.map(moment)),
        ("callback", details.reference.clone()),
        ("in batch", details.batch.as_ref().map(ToString::to_string)),
        ("split into", details.items.map(|items| words::count(items, "event"))),
        ("caused by", details.cause.as_ref().map(ToString::to_string)),
        ("expires", details.expires.map(moment)),
        ("key", Some(event.key.to_string())),
    ];
    let effects =
        details.effects.iter().map(|it| ("emitted", Some(format!("{} ({})", it.id, it.state))));
    let mut table = Table::untitled();
    for (label, value) in facts.into_iter().chain(effects) {
        if let Some(value) = value {
            table.row([format!("  {}", style(label).dim()), Line(&value).to_string()]);
        }
    }
    table.print();
}

fn print_context(context: &ContextDetails) {
    say!("\n{} {}", style("request").dim(), context.method);
    let query = Some(("query", context.query.as_str())).filter(|(_, query)| !query.is_empty());
    let envelope = context.envelope.as_ref().map(|json| ("envelope", json.get()));
    for (label, text) in query.into_iter().chain(envelope) {
        say!("  {} {}", style(label).dim(), Line(text));
    }
    for (name, value) in &context.headers {
        let note = if context.forwarded.contains(name) { "" } else { "  (not forwarded)" };
        say!("  {name}: {}{}", Line(value), style(note).dim());
    }
}

fn print_delivery(delivery: &DeliveryDetails) {
    let state = words::state(delivery.state.into());
    let removed =
        if delivery.destination_removed { ", and its route is gone from pokea.toml" } else { "" };
    say!("\n{} {}  {state}{removed}", style("to").dim(), style(&delivery.destination).bold());
    say!("  {} {}", style("idempotency key").dim(), delivery.idempotency_key);
    if let Some(route) = delivery.route {
        say!("  {} {route}", style("route").dim());
    }
    if let Some(Newer { key, id }) = &delivery.superseded_by {
        let id = id.as_deref().unwrap_or("an event that has expired");
        say!("  {} {} ({key})", style("superseded by").dim(), Line(id));
    }
    let (mut table, mut expected) = (Table::untitled(), 1);
    for attempt in &delivery.history {
        if attempt.number > expected {
            table.row(["  ...", "", "", ""].map(Into::into));
        }
        expected = attempt.number + 1;
        let result = words::attempt(attempt.status, attempt.error.as_deref());
        let like = if attempt.error.is_some() { State::Retrying } else { State::Done };
        table.row([
            format!("  attempt {}", attempt.number),
            words::time(attempt.at),
            format!("{} ms", attempt.duration_ms),
            words::coloured(Line(&result), like).to_string(),
        ]);
    }
    table.print();
    match (delivery.running_since, delivery.wait, delivery.due) {
        (Some(since), ..) => {
            say!("  attempt {} began {}", delivery.attempts, words::relative(since))
        }
        (_, Some(wait), Some(_)) => say!("  waiting: {}", words::wait(wait)),
        (.., Some(due)) => say!("  next attempt due {}", words::relative(due)),
        _ => {}
    }
}

fn print_actions(actions: &[ActionDetails]) {
    if !actions.is_empty() {
        say!("\n{}", style("operators").dim());
    }
    for ActionDetails { at, kind, by, destinations, hold, reason } in actions {
        let mut line = String::from(match kind {
            ActionKind::Replayed => "replayed",
            ActionKind::ReplayedWithNewKey => "replayed under a new key",
            ActionKind::Released => "released",
            ActionKind::Dismissed => "dismissed",
            ActionKind::Erased => "erased",
        });
        line.extend(
            (!destinations.is_empty()).then(|| format!(" for {}", destinations.join(", "))),
        );
        line.extend(by.as_ref().map(|by| format!(" by {by}")));
        line.extend(hold.map(|hold| format!(" while held ({})", words::hold(hold))));
        line.extend(reason.as_ref().map(|reason| format!(": {reason}")));
        say!("  {}  {}", words::time(*at), Line(&line));
    }
}

fn print_variant(Variant { summary, changed }: &Variant) {
    let kind = if summary.variant { "variant" } else { "first event" };
    say!("\n{} {}  {}", style(kind).dim(), summary.key, words::state(summary.state));
    let changed = match &changed[..] {
        [] => "no field".into(),
        [whole] if whole.is_empty() => "its body".into(),
        fields => fields.join(", "),
    };
    say!("  received {}, differs in {}", words::time(summary.received), Line(&changed));
}
