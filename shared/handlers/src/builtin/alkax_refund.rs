use std::mem::discriminant;

use async_trait::async_trait;
use pokea_inbox::Config;
use pokea_json as json;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::check_pointer;
use crate::{Context, Effect, Failure, Handler, Incoming};

/// `alkax-refund`: keeps each return in the record `return:{id}`, and emits `refund:{id}` once,
/// when the authoritative state authorises it.
///
/// An event alone never authorises a refund, so every route to this handler must reconcile. Alkax's
/// field names and values are not public, so every setting is required: `return_id`,
/// `authorised_field`, `authorised_values` and `refund_to`.
#[derive(Clone, Copy, Debug)]
pub struct AlkaxRefund;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// A JSON pointer into the event.
    return_id: String,
    /// A JSON pointer into the fetched state.
    authorised_field: String,
    authorised_values: Vec<Value>,
    refund_to: String,
}

impl Settings {
    /// Whether the state authorises a refund. A missing, repeated or mistyped field is a failure,
    /// because a plain "no" would let wrong settings silently refund nobody.
    fn authorise(&self, state: &RawValue) -> Result<bool, Failure> {
        let Some(found) = json::sole(state, &self.authorised_field) else {
            return Err(match json::first(state.get().as_bytes(), &self.authorised_field) {
                Some(_) => Failure::new("repeated_authorised_field"),
                None => Failure::new("missing_authorised_field"),
            });
        };
        let is_comparable = |found: &Value| {
            let is_alike = |value| discriminant(value) == discriminant(found);
            found.is_null() || self.authorised_values.iter().any(is_alike)
        };
        let found = serde_json::from_slice(found).ok().filter(is_comparable);
        let found = found.ok_or_else(|| Failure::new("authorised_field_of_other_type"))?;
        Ok(self.authorised_values.contains(&found))
    }
}

#[derive(Serialize, Deserialize)]
struct Return {
    last_event_id: String,
    last_event_type: String,
    refund_emitted: bool,
}

#[derive(Serialize)]
struct Refund<'a> {
    return_id: &'a str,
    event_id: &'a str,
    state: &'a RawValue,
}

#[async_trait]
impl Handler for AlkaxRefund {
    async fn handle(&self, event: &Incoming<'_>, cx: &mut Context<'_>) -> Result<(), Failure> {
        let settings: Settings = event.settings()?;
        let state = event.state.ok_or_else(|| Failure::new("route_must_reconcile"))?;
        let return_id = event.field(&settings.return_id).filter(|id| !id.is_empty());
        let return_id = &return_id.ok_or_else(|| Failure::new("missing_return_id"))?;

        let authorised = settings.authorise(state)?;
        if authorised {
            cx.emit(Effect {
                name: &format!("refund:{return_id}"),
                to: &settings.refund_to,
                event_type: "refund.requested",
                body: Refund { return_id, event_id: event.id, state },
            })
            .await?;
        }

        let name = format!("return:{return_id}");
        let known: Option<Return> = cx.get(&name).await?;
        let record = Return {
            last_event_id: event.id.to_owned(),
            last_event_type: event.event_type.to_owned(),
            refund_emitted: authorised || known.is_some_and(|known| known.refund_emitted),
        };
        cx.put(&name, &record).await
    }

    fn check(&self, destination: &str, settings: &Value, config: &Config) -> Result<(), String> {
        let settings = Settings::deserialize(settings).map_err(|error| error.to_string())?;
        check_pointer("return_id", &settings.return_id)?;
        check_pointer("authorised_field", &settings.authorised_field)?;
        if settings.authorised_values.is_empty() {
            return Err("`authorised_values` is empty, so no return would be refunded".to_owned());
        }
        if settings.refund_to == destination
            || !config.destinations.contains_key(&settings.refund_to)
        {
            return Err("`refund_to` must name another destination".to_owned());
        }
        if config.destinations[&settings.refund_to].signs_as_sender() {
            return Err("a refund has no sender, so `refund_to` cannot have `sign_as`".to_owned());
        }
        if config.routes.iter().any(|route| route.to == destination && route.reconcile.is_none()) {
            return Err("every route to it needs `reconcile`, with the state's URL".to_owned());
        }
        Ok(())
    }
}
