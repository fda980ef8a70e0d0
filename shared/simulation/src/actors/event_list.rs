//! Paddle's own record of its events, which its API lists newest first.

use bytes::Bytes;
use http::Response;
use pokea_inbox::Time;

use crate::world::World;

/// Small, so that most comparisons need a cursor.
const PAGE: usize = 2;

/// An event that Paddle has made, whether or not it has sent a webhook.
pub struct Recorded {
    pub id: String,
    pub body: Bytes,
    /// When the API first lists it.
    pub listed: Time,
}

pub fn page(world: &World, query: &str) -> Response<Bytes> {
    world.count("pages of a sender's list");
    let (audit, after) = (world.audit(), query.split('&').find_map(|it| it.strip_prefix("after=")));
    let end = audit.recorded.iter().position(|it| Some(&*it.id) == after);
    let earlier = audit.recorded[..end.unwrap_or(audit.recorded.len())].iter().rev();
    let mut listed = earlier.filter(|it| it.listed <= world.now()).map(|it| &it.body[..]);
    let data = Vec::from_iter(listed.by_ref().take(PAGE)).join(&b","[..]);
    let end = format!(r#"],"meta":{{"pagination":{{"has_more":{}}}}}}}"#, listed.next().is_some());
    Response::new([br#"{"data":["#, &data[..], end.as_bytes()].concat().into())
}
