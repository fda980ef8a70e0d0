//! What a route's transform sends in an event's place.

use pokea_inbox::{
    Content,
    record::{Event, Failure},
};

use super::FetchedState;
use crate::plan::{Payload, Planner, Subject};

/// The event as if the transform's result were all that had arrived. It has no context and no
/// state, since either could give away what the transform removed.
pub(crate) struct Transformed {
    pub event: Event,
    pub content: Content,
}

impl Transformed {
    /// Applies the transform of the route at this index, unless planning already has.
    pub fn new(
        planner: &Planner,
        route: usize,
        event: &Event,
        payload: &Payload,
        state: Option<FetchedState>,
    ) -> Result<Self, Failure> {
        let prepared = payload.transformed.get(&planner.config().routes[route].to).cloned();
        let result = prepared.or_else(|| {
            let state = state.as_ref().map(|state| state.json.get());
            planner.transform(route, &Subject::new(event, Some(&payload.content)), state)
        });
        let body = result.expect("the route has a transform").map_err(|failure| failure.class)?;
        let content_type = Some("application/json".to_owned());
        Ok(Self { event: Event { content_type, ..event.clone() }, content: body.into() })
    }
}
