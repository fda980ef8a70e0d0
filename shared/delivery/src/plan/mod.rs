//! The second stage: which deliveries an event gets, and under which settings.
//!
//! Everything here is a pure function of the event, its body and the configuration. It knows
//! nothing of stores, clocks or the destinations' health.

mod position;

use std::collections::BTreeMap;

use pokea_inbox::{
    Config, Time,
    config::{Destination, Reconcile, Route, RouteId, Source},
    record::{Delivery, Event, Origin},
};

pub(crate) use self::position::{Placing, Position};

/// The deliveries that today's routes call for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// For each destination, the first route that takes the event there.
    routes: BTreeMap<String, Option<RouteId>>,
}

impl Plan {
    /// Plans an event. An effect goes to the destination that its handler named.
    pub fn new(event: &Event, config: &Config) -> Self {
        let mut routes = BTreeMap::new();
        match &event.origin {
            Origin::Effect { to, .. } => {
                routes.insert(
                    to.clone(),
                    routes_to(to, event, config).next().map(|it| it.id.clone()),
                );
            }
            Origin::Sender | Origin::Batch(_) => {
                for route in config.routes_for(&event.source, &event.event_type) {
                    routes.entry(route.to.clone()).or_insert_with(|| Some(route.id.clone()));
                }
            }
        }
        Self { routes }
    }

    /// The destinations, each once.
    pub fn destinations(&self) -> impl Iterator<Item = &String> {
        self.routes.keys()
    }

    /// A new delivery for each destination.
    pub fn deliveries(&self, due: Time) -> impl Iterator<Item = (String, Delivery)> {
        self.routes.iter().map(move |(to, route)| (to.clone(), Delivery::new(route.clone(), due)))
    }
}

/// Today's settings for one delivery. Where several routes lead to its destination, each setting
/// is that of the first route that has it.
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
}

impl<'a> ResolvedRoute<'a> {
    /// `None` if the configuration no longer has the destination, or a route to it. A route says
    /// how to order and reconcile, so without one a delivery cannot safely be made.
    pub fn new(event: &Event, to: &str, config: &'a Config) -> Option<Self> {
        let routes = || routes_to(to, event, config);
        let is_routed = match &event.origin {
            Origin::Effect { to: named, .. } => named == to,
            Origin::Sender | Origin::Batch(_) => routes().next().is_some(),
        };
        let is_by_hand = event.deliveries.get(to).is_some_and(|delivery| delivery.by_hand);
        Some(Self {
            destination: config.destinations.get(to).filter(|_| is_routed || is_by_hand)?,
            source: config.sources.get(&event.source),
            ordered_by: routes().find(|route| route.order.is_some()),
            reconcile: routes().find_map(|route| route.reconcile.as_ref()),
        })
    }
}

fn routes_to<'a>(to: &str, event: &Event, config: &'a Config) -> impl Iterator<Item = &'a Route> {
    config.routes_for(&event.source, &event.event_type).filter(move |route| route.to == to)
}
