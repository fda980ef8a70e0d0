use std::cmp::Ordering;

use async_trait::async_trait;
use pokea_inbox::{Config, record::Version};
use pokea_json as json;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::check_pointer;
use crate::{Context, Failure, Handler, Incoming};

/// `myaza-status`: keeps each verification's latest status in the record `verification:{id}`.
///
/// The handler reads Myaza's flat status event, and ignores other events. The settings
/// `verification_id` and `status` point to those fields, since only third parties document their
/// names.
#[derive(Clone, Copy, Debug)]
pub struct MyazaStatus;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    verification_id: String,
    status: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self { verification_id: "/verificationId".to_owned(), status: "/status".to_owned() }
    }
}

#[derive(Serialize, Deserialize)]
struct Latest {
    status: String,
    changed_at: Version,
    event_id: String,
}

#[async_trait]
impl Handler for MyazaStatus {
    async fn handle(&self, event: &Incoming<'_>, cx: &mut Context<'_>) -> Result<(), Failure> {
        // Read fields as a route's ordering does. `Incoming::field` is stricter, and could reject
        // an event that has already superseded others.
        let read = |pointer: &str| json::first(event.body, pointer).and_then(json::text);
        // The type header is unsigned, so the body's shape decides.
        if read("/id").is_some() {
            return Ok(());
        }
        let settings: Settings = event.settings()?;
        let field = |pointer| read(pointer).ok_or_else(|| Failure::new("missing_field"));
        let name = format!("verification:{}", field(&settings.verification_id)?);
        let status = field(&settings.status)?;
        let changed_at =
            Version::parse(&field("/changedAt")?).ok_or_else(|| Failure::new("unreadable_time"))?;

        // A route can turn ordering off, so the handler itself must ignore an older status.
        let known: Option<Latest> = cx.get(&name).await?;
        if known.is_some_and(|known| changed_at.compare(&known.changed_at) == Some(Ordering::Less))
        {
            return Ok(());
        }
        cx.put(&name, &Latest { status, changed_at, event_id: event.id.to_owned() }).await
    }

    fn check(&self, _: &str, settings: &Value, _: &Config) -> Result<(), String> {
        let settings = Settings::deserialize(settings).map_err(|error| error.to_string())?;
        check_pointer("verification_id", &settings.verification_id)?;
        check_pointer("status", &settings.status)
    }
}
