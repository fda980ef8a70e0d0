//! What today's routes make of an event. Nothing here delivers or changes anything.

mod trial;

use bytes::Bytes;
use pokea_delivery::plan::{ExpressionFailure, Plan, Planner, Subject};
use pokea_inbox::{
    Content, Fault, Loaded,
    config::Route,
    ports::Key,
    record::{Event, Stage},
};
use serde::Serialize;

pub use self::trial::{Baseline, Difference, Example, FailureTally, RouteTally, Tally, Trial};
use crate::{Error, Operator};

/// What one route of an event's source makes of the event.
#[derive(Clone, Debug, Serialize)]
pub struct RouteVerdict {
    /// The route's place in the file, counted from one.
    pub route: usize,
    /// Its destination.
    pub to: String,
    /// Its condition, as it is written.
    pub when: Option<String>,
    /// Whether it has a `transform`.
    pub transforms: bool,
    /// Whether it has `reconcile`.
    pub reconciles: bool,
    /// Its transform was not run, because it reads `$state` and no state was given.
    pub lacks_state: bool,
    /// Whether it takes the event.
    #[serde(flatten)]
    pub verdict: Verdict,
    /// The transform's result, which is event data.
    #[serde(skip)]
    pub transformed: Option<Bytes>,
}

/// Whether a route takes an event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "verdict", rename_all = "snake_case")]
pub enum Verdict {
    /// The route takes the event.
    Taken,
    /// The event is not of its `types`.
    OtherType,
    /// Its `when` is false.
    NotMet,
    /// An expression failed, which makes the delivery dead.
    Failed {
        /// The failure's class.
        error: String,
        /// The cause, without any text of the event.
        reason: String,
    },
}

impl From<ExpressionFailure> for Verdict {
    fn from(ExpressionFailure { class, reason }: ExpressionFailure) -> Self {
        Self::Failed { error: class.to_string(), reason }
    }
}

impl Operator {
    /// The verdict of each route of the event's source. The body is read only for expressions.
    pub async fn verdicts(&self, key: &Key) -> Result<Vec<RouteVerdict>, Error> {
        let loaded = self.load(key).await?;
        let event = loaded.event();
        if !is_routable(event) {
            return Ok(Vec::new());
        }
        let has_expression = |(_, it): (_, &Route)| it.when.is_some() || it.transform.is_some();
        let is_needed = self.planner.candidates(event).any(has_expression);
        let content = self.content_if(is_needed, &loaded).await?;
        Ok(verdicts(&self.planner, &Subject::new(event, content.as_ref()), None))
    }

    /// The deliveries that today's routes call for, were the event routed now.
    pub async fn todays_plan(&self, loaded: &Loaded) -> Result<Plan, Fault> {
        let event = loaded.event();
        let content = self.content_if(self.planner.has_conditions(event), loaded).await?;
        Ok(self.planner.plan(&Subject::new(event, content.as_ref())).without_delays())
    }

    /// Today's routes.
    pub fn planner(&self) -> &Planner {
        &self.planner
    }

    async fn content_if(&self, is_needed: bool, of: &Loaded) -> Result<Option<Content>, Fault> {
        if is_needed { self.ledger.content_unless_lost(of).await } else { Ok(None) }
    }
}

/// A batch's items are routed, not the batch, and an erased event has nothing to route.
fn is_routable(event: &Event) -> bool {
    !matches!(event.stage, Stage::Batch(_) | Stage::Split(_) | Stage::Erased(_))
}

/// `state` is the JSON that stands in for what a route with `reconcile` would fetch.
fn verdicts(planner: &Planner, subject: &Subject<'_>, state: Option<&str>) -> Vec<RouteVerdict> {
    let lacks_state = |route: &Route| {
        let reads_state = route.transform.as_ref().is_some_and(|text| text.contains("$state"));
        route.reconcile.is_some() && reads_state && state.is_none()
    };
    let candidates = Vec::from_iter(planner.candidates(subject.event()).map(|(index, _)| index));
    let judge = |index, route: &Route| {
        if !candidates.contains(&index) {
            return Ok((Verdict::OtherType, None));
        }
        if !planner.holds(index, subject)? {
            return Ok((Verdict::NotMet, None));
        }
        let transformed = (!lacks_state(route)).then(|| planner.transform(index, subject, state));
        Ok::<_, ExpressionFailure>((Verdict::Taken, transformed.flatten().transpose()?))
    };
    let routes = planner.config().routes.iter().enumerate();
    let own = routes.filter(|(_, route)| route.source == subject.event().source);
    own.map(|(index, route)| {
        let (verdict, transformed) = judge(index, route).unwrap_or_else(|it| (it.into(), None));
        RouteVerdict {
            route: index + 1,
            to: route.to.clone(),
            when: route.when.clone(),
            transforms: route.transform.is_some(),
            reconciles: route.reconcile.is_some(),
            lacks_state: lacks_state(route),
            verdict,
            transformed,
        }
    })
    .collect()
}
