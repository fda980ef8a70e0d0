//! Today's routes, with their expressions compiled.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use pokea_inbox::{
    Config, Content, Time,
    config::{ExpressionMistake, Route, RouteId},
    record::{Delivery, Event, FailureClass, Origin, Stage, Transition},
};

use super::expressions::{ExpressionFailure, Expressions, Subject};

/// Plans any number of events. A route is named by its index in the configuration.
pub struct Planner {
    config: Arc<Config>,
    expressions: Vec<OnceLock<Expressions>>,
}

/// The deliveries that today's routes call for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan(BTreeMap<String, Planned>);

/// What the first route that takes an event to a destination says of its delivery.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Planned {
    route: Option<(usize, RouteId)>,
    delay: Duration,
    /// No route takes the event there, but a `when` failed in this way, so its route might have.
    failure: Option<FailureClass>,
}

/// An event's content, and the transforms' results that were made while it was parsed for planning.
pub(crate) struct Payload {
    pub content: Content,
    /// By destination.
    pub transformed: BTreeMap<String, Result<Bytes, ExpressionFailure>>,
}

impl From<Content> for Payload {
    fn from(content: Content) -> Self {
        Self { content, transformed: BTreeMap::new() }
    }
}

impl Planner {
    /// A route's expressions are compiled when they are first needed.
    pub fn new(config: Arc<Config>) -> Self {
        Self { expressions: config.routes.iter().map(|_| OnceLock::new()).collect(), config }
    }

    fn expressions(&self, route: usize) -> &Expressions {
        self.expressions[route].get_or_init(|| Expressions::compile(&self.config.routes[route]))
    }

    /// The configuration that has the routes.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// What is wrong with the expressions, in the file's order.
    pub fn mistakes(&self) -> impl Iterator<Item = ExpressionMistake> {
        (0..self.expressions.len()).flat_map(|route| {
            self.expressions(route).mistakes().map(move |(key, mistake)| {
                let pokea_jq::Mistake { message, help, span } = mistake.clone();
                ExpressionMistake { route, key, span, message, help }
            })
        })
    }

    /// The routes whose source and types match an event. An effect goes only where its handler said.
    pub fn candidates(&self, event: &Event) -> impl Iterator<Item = (usize, &Route)> {
        self.config.routes.iter().enumerate().filter(|(_, route)| {
            route.matches(&event.source, &event.event_type)
                && !matches!(&event.origin, Origin::Effect { to, .. } if *to != route.to)
        })
    }

    /// Whether planning the event needs its content.
    pub fn has_conditions(&self, event: &Event) -> bool {
        self.candidates(event).any(|(_, route)| route.when.is_some())
    }

    /// Whether a worker should read the content before it plans: for a `when`, to parse it only once
    /// for all transforms, or to find the entity of a delayed delivery.
    pub(crate) fn wants_content(&self, event: &Event) -> bool {
        self.candidates(event).any(|(_, it)| {
            it.when.is_some()
                || if it.delay.is_zero() { it.transform.is_some() } else { it.order.is_some() }
        })
    }

    /// Whether a route's `when` holds, or it has none.
    pub fn holds(&self, route: usize, subject: &Subject<'_>) -> Result<bool, ExpressionFailure> {
        self.expressions(route).holds(subject)
    }

    /// What a route's `transform` makes of the event and the JSON of its state; `None` if it has none.
    pub fn transform(
        &self,
        route: usize,
        subject: &Subject<'_>,
        state: Option<&str>,
    ) -> Option<Result<Bytes, ExpressionFailure>> {
        self.expressions(route).transform(subject, state)
    }

    /// Plans an event.
    pub fn plan(&self, subject: &Subject<'_>) -> Plan {
        let mut plan = BTreeMap::<_, Planned>::new();
        for (index, route) in self.candidates(subject.event) {
            let earlier = plan.get(&route.to);
            if earlier.is_some_and(|earlier| earlier.failure.is_none()) {
                continue;
            }
            let failure = match self.holds(index, subject) {
                Ok(true) => None,
                Err(failure) if earlier.is_none() => Some(failure.class),
                Ok(false) | Err(_) => continue,
            };
            let planned =
                Planned { route: Some((index, route.id.clone())), delay: route.delay, failure };
            plan.insert(route.to.clone(), planned);
        }
        if let Origin::Effect { to, .. } = &subject.event.origin {
            plan.entry(to.clone()).or_default();
        }
        Plan(plan)
    }

    /// Plans an event, and runs the transforms of the deliveries that are due at once on the same parse.
    pub(crate) fn prepare(
        &self,
        event: &Event,
        content: Option<Content>,
    ) -> (Plan, Option<Payload>) {
        let subject = Subject::new(event, content.as_ref());
        let plan = self.plan(&subject);
        let transformed = plan.0.iter().filter_map(|(to, planned)| {
            let (index, _) = planned.route.as_ref()?;
            let is_ready = planned.failure.is_none()
                && planned.delay.is_zero()
                && self.config.routes[*index].reconcile.is_none();
            is_ready.then(|| Some((to.clone(), self.transform(*index, &subject, None)?)))?
        });
        let transformed = transformed.collect();
        (plan, content.map(|content| Payload { content, transformed }))
    }
}

impl Plan {
    /// The destinations, each once.
    pub fn destinations(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    /// The destinations whose delivery has a `delay`, with that delay.
    pub fn delayed(&self) -> impl Iterator<Item = (&String, Duration)> {
        let waits = |it: &Planned| it.failure.is_none() && !it.delay.is_zero();
        self.0.iter().filter(move |(_, it)| waits(it)).map(|(to, planned)| (to, planned.delay))
    }

    /// Applies today's `when` to a replay, which has just reopened the deliveries to `due`.
    ///
    /// A delivery whose `when` fails is dead again. A delivery that exists only because a `when` once
    /// failed is removed if `is_meant` accepts its destination and no route takes the event now.
    /// Returns the destinations of the removed deliveries.
    pub fn revise(
        &self,
        event: &mut Event,
        due: &[String],
        is_meant: impl Fn(&String) -> bool,
        now: Time,
    ) -> Vec<String> {
        for to in due {
            let failure = self.0.get(to).and_then(|planned| planned.failure.clone());
            let reject = failure.map(|class| Transition::Reject(class, now));
            if let (Some(reject), Some(delivery)) = (reject, event.deliveries.get_mut(to))
                && delivery.allows(&reject)
            {
                delivery.apply(reject);
            }
        }
        let removed = event.deliveries.extract_if(.., |to, delivery| {
            is_meant(to)
                && !self.0.contains_key(to)
                && delivery.has_died_only_of(FailureClass::is_condition)
        });
        let removed = Vec::from_iter(removed.map(|(to, _)| to));
        if !removed.is_empty() && event.deliveries.is_empty() {
            event.stage = Stage::Unrouted;
        }
        removed
    }

    /// The same deliveries, all due at once.
    pub fn without_delays(mut self) -> Self {
        self.0.values_mut().for_each(|planned| planned.delay = Duration::ZERO);
        self
    }

    /// A new delivery for each destination. A delivery whose `when` failed is dead from the start.
    pub fn deliveries(&self, due: Time) -> impl Iterator<Item = (String, Delivery)> {
        self.0.iter().map(move |(to, Planned { route, delay, failure })| {
            let mut delivery = Delivery::new(route.as_ref().map(|(_, id)| id.clone()), due);
            if let Some(class) = failure {
                delivery.apply(Transition::Reject(class.clone(), due));
            } else if !delay.is_zero() {
                delivery.apply(Transition::Delay(due + *delay));
            }
            (to.clone(), delivery)
        })
    }
}
