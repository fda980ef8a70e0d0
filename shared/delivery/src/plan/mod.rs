//! The second stage: which deliveries an event gets, and under which settings.
//!
//! Everything here is a pure function of the event, its body and the configuration. It knows
//! nothing of stores, clocks or the destinations' health.

mod expressions;
mod planner;
mod position;

use pokea_inbox::{
    Config,
    config::{Destination, Reconcile, Route, Source},
    record::{Event, Origin},
};

pub use self::{
    expressions::{ExpressionFailure, Subject},
    planner::{Plan, Planner},
};
pub(crate) use self::{
    planner::Payload,
    position::{Placing, Position},
};

/// Today's settings for one delivery. Where several routes lead to its destination, each setting
/// comes from the first route that has the setting. `when` is ignored here, since the configuration
/// requires routes with a `when` to agree on these settings.
#[derive(Clone, Copy, Debug)]
pub struct ResolvedRoute<'a> {
    /// Where the delivery goes.
    pub destination: &'a Destination,
    /// The event's source, unless that is the outbox or has been removed.
    pub source: Option<&'a Source>,
    /// The route whose ordering applies.
    pub ordered_by: Option<&'a Route>,
    /// The state to fetch before each attempt.
    pub reconcile: Option<&'a Reconcile>,
    /// The index of the route whose transform applies.
    pub transformed_by: Option<usize>,
}

impl<'a> ResolvedRoute<'a> {
    /// `None` if the configuration no longer has the destination, or a route to it. A route says
    /// how to order and reconcile, so without a route a delivery cannot safely be made.
    pub fn new(event: &Event, to: &str, config: &'a Config) -> Option<Self> {
        let routes = || routes_to(to, event, config);
        let is_routed = match &event.origin {
            Origin::Effect { to: named, .. } => named == to,
            Origin::Sender | Origin::Batch(_) => routes().next().is_some(),
        };
        let is_by_hand = event.deliveries.get(to).is_some_and(|delivery| delivery.by_hand);
        let transformed_by = match is_by_hand && !is_routed {
            true => transform_by_hand(event, to, config)?,
            false => config.routes.iter().position(|it| {
                it.transform.is_some()
                    && it.to == to
                    && it.matches(&event.source, &event.event_type)
            }),
        };
        Some(Self {
            destination: config.destinations.get(to).filter(|_| is_routed || is_by_hand)?,
            source: config.sources.get(&event.source),
            ordered_by: routes().find(|route| route.order.is_some()),
            reconcile: routes().find_map(|route| route.reconcile.as_ref()),
            transformed_by,
        })
    }
}

/// The event of a removed source has no route, but must not bypass a transform that strips fields.
/// So the event gets the transform of the destination's routes for its type. `None` if those routes
/// disagree.
fn transform_by_hand(event: &Event, to: &str, config: &Config) -> Option<Option<usize>> {
    let all = || config.routes.iter().enumerate().filter(|(_, route)| route.to == to);
    if all().all(|(_, route)| route.transform.is_none()) {
        return Some(None);
    }
    let mut alike = all().filter(|(_, route)| route.matches(&route.source, &event.event_type));
    let (index, first) = alike.next()?;
    // A transform that needs the state cannot run, since no other source's state is fetched.
    let is_sure = alike.all(|(_, route)| route.transform == first.transform)
        && (first.transform.is_none() || first.reconcile.is_none());
    is_sure.then(|| first.transform.as_ref().map(|_| index))
}

fn routes_to<'a>(to: &str, event: &Event, config: &'a Config) -> impl Iterator<Item = &'a Route> {
    config.routes_for(&event.source, &event.event_type).filter(move |route| route.to == to)
}
