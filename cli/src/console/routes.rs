//! What today's routes make of an event.

use axum::{
    Json,
    extract::{Query, State},
};
use pokea_inbox::ports::Key;
use pokea_operator::{Operator, RouteVerdict, Verdict};
use serde::Deserialize;

use super::{
    bodies::{Formatted, format},
    problem::Answer,
    views::ByKey,
};

#[derive(Deserialize)]
pub struct ByRoute {
    key: Key,
    route: usize,
}

/// It discloses nothing of the body.
pub async fn verdicts(
    State(operator): State<Operator>,
    Query(ByKey { key }): Query<ByKey>,
) -> Answer<Vec<RouteVerdict>> {
    Ok(Json(operator.verdicts(&key).await?))
}

/// The body that a route's destination gets. For a route with a transform, that is never the original.
pub async fn preview(
    State(operator): State<Operator>,
    Query(ByRoute { key, route }): Query<ByRoute>,
) -> Answer<Option<Formatted>> {
    let verdicts = operator.verdicts(&key).await?;
    let taken = verdicts.into_iter().find(|it| it.route == route && it.verdict == Verdict::Taken);
    let body = match taken {
        Some(RouteVerdict { transformed: Some(body), .. }) => body,
        Some(RouteVerdict { transforms: false, .. }) => operator.body(&key).await?,
        Some(_) | None => return Ok(Json(None)),
    };
    Ok(Json(Some(format(body).await?.0)))
}
