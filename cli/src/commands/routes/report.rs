//! Prints what a trial of the routes found.

use anyhow::Result;
use console::style;
use pokea_inbox::{Config, config::Route};
use pokea_operator::{Baseline, Difference, Example, RouteTally, Tally, Trial};
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

use crate::output::{
    self,
    table::Table,
    text::{Line, Lines},
    words,
};

pub struct Report<'a> {
    pub trial: &'a Trial<'a>,
    pub config: &'a Config,
    pub baseline: Baseline<'a>,
}

/// A struct, because `json!` would parse the example and could change how its numbers are written.
#[derive(Serialize)]
struct RouteJson<'a> {
    route: usize,
    source: &'a str,
    to: &'a str,
    candidates: usize,
    taken: usize,
    failures: Vec<Value>,
    lacks_state: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    example_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    example: Option<&'a RawValue>,
}

#[derive(Serialize)]
struct ReportJson<'a> {
    events: usize,
    unrouted: usize,
    unreadable: usize,
    routes: Vec<RouteJson<'a>>,
    changes: Vec<Value>,
}

impl Report<'_> {
    /// A misspelt field is null, and no error. So a route that takes none of its candidate events
    /// counts as a failure.
    pub fn is_sound(&self) -> bool {
        self.trial
            .routes
            .iter()
            .all(|it| it.failures.is_empty() && (it.taken > 0 || it.candidates == 0))
    }

    fn routes(&self) -> impl Iterator<Item = (usize, &Route, &RouteTally)> {
        let routes = self.config.routes.iter().zip(&self.trial.routes).enumerate();
        routes.map(|(index, (route, tally))| (index + 1, route, tally))
    }

    pub fn print(&self, with_examples: bool) {
        let Trial { events, unrouted, unreadable, .. } = *self.trial;
        let mut table = Table::new(["ROUTE", "SOURCE", "TO", "OF ITS TYPES", "TAKES", "FAILS", ""]);
        for (number, route, tally) in self.routes() {
            let fails: usize = tally.failures.values().map(|it| it.events).sum();
            let [number, candidates, taken, fails] =
                [number, tally.candidates, tally.taken, fails].map(|count| count.to_string());
            let (source, to) = (route.source.clone(), route.to.clone());
            table.row([number, source, to, candidates, taken, fails, remark(tally)]);
        }
        table.print();
        say!("\nTried {}, of which {unrouted} would be unrouted.", words::count(events, "event"));
        if unreadable > 0 {
            say!("{} could not be read.", words::count(unreadable, "more event"));
        }

        for (number, _, tally) in self.routes() {
            for ((class, reason), failed) in &tally.failures {
                let class = style(class).red().bold();
                say!("\nRoute {number} fails on {}\n  {class}: {}", such_as(failed), Line(reason));
            }
        }
        self.print_changes();
        for (number, route, tally) in self.routes().filter(|_| with_examples) {
            if let Some(Example { id, body }) = &tally.example {
                say!("\nRoute {number} would send this to {} for {}:", route.to, Line(id));
                say!("{}", Lines(pokea_operator::formatted(body).trim_end()));
            }
        }
    }

    fn print_changes(&self) {
        let baseline = match self.baseline {
            Baseline::None => return,
            Baseline::Routes(_) => "the deployed routes",
            Baseline::Deliveries => "where these events were routed",
        };
        if self.trial.changes.is_empty() {
            return say!("\nNothing changes against {baseline}.");
        }
        say!("\nAgainst {baseline}:");
        for ((to, difference), tally) in &self.trial.changes {
            let what = match difference {
                Difference::Gained => "would also get",
                Difference::Lost => "would no longer get",
                Difference::Reshaped => "would get another body for",
            };
            say!("  {} {what} {}", style(to).bold(), such_as(tally));
        }
    }

    pub fn print_json(&self, with_examples: bool) -> Result<()> {
        let routes = self.routes().map(|(number, route, tally)| {
            let failures = tally.failures.iter().map(|((error, reason), it)| {
                json!({ "error": error, "reason": reason, "events": it.events, "example_id": it.example_id })
            });
            let example = tally.example.as_ref().filter(|_| with_examples);
            RouteJson {
                route: number,
                source: &route.source,
                to: &route.to,
                candidates: tally.candidates,
                taken: tally.taken,
                failures: failures.collect(),
                lacks_state: tally.lacks_state,
                example_id: example.map(|it| it.id.as_str()),
                example: example.and_then(|it| pokea_json::document(&it.body)),
            }
        });
        let changes = self.trial.changes.iter().map(|((to, change), it)| {
            json!({ "to": to, "change": change, "events": it.events, "example_id": it.example_id })
        });
        let Trial { events, unrouted, unreadable, .. } = *self.trial;
        let (routes, changes) = (routes.collect(), changes.collect());
        output::json(&ReportJson { events, unrouted, unreadable, routes, changes })
    }
}

fn remark(tally: &RouteTally) -> String {
    let warning = |text: &str| style(text).yellow().bold().to_string();
    match (tally.candidates, tally.taken) {
        (0, _) => warning("TAKES NOTHING: no event is of its source and types"),
        (_, 0) if tally.failures.is_empty() => warning("TAKES NOTHING: is a field misspelt?"),
        (_, 0) => warning("TAKES NOTHING"),
        _ if tally.lacks_state => warning("TRANSFORM NOT RUN: give its $state with --state-file"),
        _ => String::new(),
    }
}

fn such_as(tally: &Tally) -> String {
    format!("{}, such as {}", words::count(tally.events, "event"), Line(&tally.example_id))
}
