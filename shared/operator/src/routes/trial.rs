//! Runs routes over many events, and sums up what they would do.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use pokea_delivery::plan::{Planner, Subject};
use pokea_inbox::{
    Content, Fault,
    record::{Event, FailureClass, Origin, Stage},
};
use serde::Serialize;

use super::{RouteVerdict, Verdict, is_routable, verdicts};
use crate::{Error, Filter, Operator, Summary};

const CONCURRENT_READS: usize = 16;
const PAGE: usize = 500;

/// What the routes under trial are compared with.
#[derive(Clone, Copy)]
pub enum Baseline<'a> {
    /// No comparison is made.
    None,
    /// Other routes, such as a stack's.
    Routes(&'a Planner),
    /// The deliveries that each event has. The bodies that they sent are not stored, so bodies are
    /// not compared.
    Deliveries,
}

/// How the routes under trial would change what a destination gets of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Difference {
    /// The destination would get the event, and does not now.
    Gained,
    /// The destination gets the event now, and would not.
    Lost,
    /// The destination would get another body.
    Reshaped,
}

/// A number of events, and the first of them to look at.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    /// How many events there are.
    pub events: usize,
    /// The sender's id of the first.
    pub example_id: String,
}

impl Tally {
    fn add(&mut self, event: &Event) {
        if self.events == 0 {
            self.example_id.clone_from(&event.id);
        }
        self.events += 1;
    }
}

/// What one route made of the events.
#[derive(Clone, Debug, Default)]
pub struct RouteTally {
    /// How many were of its source and types.
    pub candidates: usize,
    /// How many of those it would deliver.
    pub taken: usize,
    /// Those that an expression failed on, by the failure's class and reason.
    pub failures: FailureTally,
    /// Its transform's first result.
    pub example: Option<Example>,
    /// Its transform reads `$state`, and the trial has none, so the transform was not run.
    pub lacks_state: bool,
}

/// Events by a failure's class and reason.
pub type FailureTally = BTreeMap<(String, String), Tally>;

/// What a transform made of one event.
#[derive(Clone, Debug)]
pub struct Example {
    /// The sender's id.
    pub id: String,
    /// The result, as JSON.
    pub body: Bytes,
}

/// A test of routes, with its totals so far.
pub struct Trial<'a> {
    planner: &'a Planner,
    baseline: Baseline<'a>,
    state: Option<&'a str>,
    /// How many events have been tried.
    pub events: usize,
    /// How many stored events were left out, because their record or their body cannot be read.
    pub unreadable: usize,
    /// How many events no route would take.
    pub unrouted: usize,
    /// One for each route, in the file's order.
    pub routes: Vec<RouteTally>,
    /// What differs from the baseline, by destination.
    pub changes: BTreeMap<(String, Difference), Tally>,
}

/// What a destination would get.
#[derive(PartialEq)]
enum Sent<'a> {
    Original,
    Transformed(Bytes),
    /// The body depends on a state that is not known, so the transforms themselves are compared.
    WithState(Option<&'a str>),
}

impl<'a> Trial<'a> {
    /// A trial of these routes.
    pub fn new(planner: &'a Planner, baseline: Baseline<'a>) -> Self {
        let routes = vec![RouteTally::default(); planner.config().routes.len()];
        let changes = BTreeMap::new();
        Self {
            planner,
            baseline,
            state: None,
            events: 0,
            unreadable: 0,
            unrouted: 0,
            routes,
            changes,
        }
    }

    /// Gives the transforms of routes with `reconcile` this JSON as `$state`, for every event.
    pub fn with_state(self, state: Option<&'a str>) -> Self {
        Self { state, ..self }
    }

    /// Tries one more event.
    pub fn add(&mut self, event: &Event, content: &Content) {
        let subject = Subject::new(event, Some(content));
        let verdicts = verdicts(self.planner, &subject, self.state);
        self.events += 1;
        let is_left =
            |it: &RouteVerdict| matches!(it.verdict, Verdict::OtherType | Verdict::NotMet);
        self.unrouted += usize::from(verdicts.iter().all(is_left) && !is_effect(event));
        verdicts.iter().for_each(|verdict| self.routes[verdict.route - 1].add(event, verdict));
        if !is_effect(event) || matches!(self.baseline, Baseline::Routes(_)) {
            self.compare(&subject, sent(self.planner, verdicts));
        }
    }

    fn compare(&mut self, subject: &Subject<'_>, after: BTreeMap<String, Sent<'_>>) {
        let event = subject.event();
        let before: BTreeMap<_, _> = match self.baseline {
            Baseline::Routes(other) => {
                let sent = sent(other, verdicts(other, subject, self.state));
                sent.into_iter().map(|(to, sent)| (to, Some(sent))).collect()
            }
            Baseline::Deliveries if matches!(event.stage, Stage::Routed | Stage::Unrouted) => {
                let made = event
                    .deliveries
                    .iter()
                    .filter(|(_, it)| !it.has_died_only_of(FailureClass::is_expression));
                made.map(|(to, _)| (to.clone(), None)).collect()
            }
            Baseline::Deliveries | Baseline::None => return,
        };
        for to in BTreeSet::from_iter(before.keys().chain(after.keys())) {
            let difference = match (before.get(to), after.get(to)) {
                (None, _) => Difference::Gained,
                (_, None) => Difference::Lost,
                (Some(Some(before)), Some(after)) if before != after => Difference::Reshaped,
                (Some(_), Some(_)) => continue,
            };
            self.changes.entry((to.clone(), difference)).or_default().add(event);
        }
    }
}

fn is_effect(event: &Event) -> bool {
    matches!(event.origin, Origin::Effect { .. })
}

fn sent(planner: &Planner, verdicts: Vec<RouteVerdict>) -> BTreeMap<String, Sent<'_>> {
    let taken = verdicts.into_iter().filter(|it| it.verdict == Verdict::Taken);
    let sent = taken.map(|RouteVerdict { route, to, reconciles, transformed, .. }| {
        let transform = planner.config().routes[route - 1].transform.as_deref();
        let otherwise = if reconciles { Sent::WithState(transform) } else { Sent::Original };
        (to, transformed.map_or(otherwise, Sent::Transformed))
    });
    sent.collect()
}

impl RouteTally {
    fn add(
        &mut self,
        event: &Event,
        RouteVerdict { verdict, transformed, lacks_state, .. }: &RouteVerdict,
    ) {
        self.lacks_state = *lacks_state;
        self.candidates += usize::from(*verdict != Verdict::OtherType);
        self.taken += usize::from(*verdict == Verdict::Taken);
        if let Verdict::Failed { error, reason } = verdict {
            self.failures.entry((error.clone(), reason.clone())).or_default().add(event);
        }
        if let (None, Some(body)) = (&self.example, transformed) {
            self.example = Some(Example { id: event.id.clone(), body: body.clone() });
        }
    }
}

impl Operator {
    /// Adds up to `limit` stored events to a trial. Says whether there may be more.
    pub async fn try_routes(
        &self,
        trial: &mut Trial<'_>,
        filter: &Filter,
        limit: usize,
    ) -> Result<bool, Error> {
        let mut after = None;
        while trial.events < limit {
            let page = self.list(filter, after, PAGE.min(limit - trial.events)).await?;
            trial.unreadable += page.unreadable.len();
            let reads = stream::iter(&page.events).map(|summary| self.routable(summary));
            let mut reads = reads.buffered(CONCURRENT_READS);
            while let Some(read) = reads.next().await {
                match read {
                    Ok(Some((event, content))) => trial.add(&event, &content),
                    Ok(None) => {}
                    Err(Fault::Unreadable(_) | Fault::Gone(_)) => trial.unreadable += 1,
                    Err(fault) => return Err(fault.into()),
                }
            }
            after = page.next.clone();
            if after.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn routable(&self, summary: &Summary) -> Result<Option<(Event, Content)>, Fault> {
        let loaded = self.ledger.load(&summary.key).await?.filter(|it| is_routable(it.event()));
        let Some(loaded) = loaded else { return Ok(None) };
        Ok(Some((loaded.event().clone(), self.ledger.content(&loaded).await?)))
    }
}
