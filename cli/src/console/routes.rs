//! The current routes' verdicts on an event, and the body that each route would send.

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

/// The verdicts disclose nothing of the event's body.
pub async fn verdicts(
    State(operator): State<Operator>,
    Query(ByKey { key }): Query<ByKey>,
) -> Answer<Vec<RouteVerdict>> {
    Ok(Json(operator.verdicts(&key).await?))
}

/// The body that a route's destination gets. A route with a transform never shows the original
/// body, even if the transform gave no result.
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
