//! The values that a fetched event must share with the source's webhooks, such as the API version.

use std::collections::BTreeMap;

use pokea_inbox::{Fault, Ledger, Scan, config::CatchUp, ports::Order, record::Via};

use crate::page::text;

/// How many of the newest events are looked at to find a webhook.
const MAX_EXAMINED: usize = 200;

/// Values by JSON pointer.
pub(crate) type Shape = BTreeMap<String, String>;

/// The shape of the source's newest webhook that has all the fields in `same`. `None` if no recent
/// webhook has them all.
pub(crate) async fn of_webhooks(
    ledger: &Ledger,
    source: &str,
    settings: &CatchUp,
) -> Result<Option<Shape>, Fault> {
    let fields = &settings.api.same;
    if fields.is_empty() {
        return Ok(Some(Shape::new()));
    }
    let newest = ledger.take(Scan::new(Order::NewestFirst).log(source, ""), MAX_EXAMINED).await?;
    for entry in newest.entries {
        let body = async {
            match ledger
                .load(&entry.position.key)
                .await?
                .filter(|it| it.event().via != Some(Via::CatchUp))
            {
                Some(webhook) => ledger.body(&webhook).await.map(Some),
                None => Ok(None),
            }
        };
        let body = match body.await {
            Err(Fault::Gone(_) | Fault::Unreadable(_)) | Ok(None) => continue,
            body => body?.unwrap_or_default(),
        };
        let shape = fields.iter().map(|field| Some((field.clone(), text(&body, field)?)));
        if let Some(shape) = shape.collect() {
            return Ok(Some(shape));
        }
    }
    Ok(None)
}

/// Whether a body has the values in `expect` and, for the other fields, the webhooks' values.
/// `None` if some field has no value to be compared with.
pub(crate) fn fits(body: &[u8], settings: &CatchUp, of_webhooks: Option<&Shape>) -> Option<bool> {
    let learned = of_webhooks
        .into_iter()
        .flatten()
        .filter(|(field, _)| !settings.expect.contains_key(*field));
    let fits = learned
        .chain(&settings.expect)
        .all(|(field, value)| text(body, field).as_ref() == Some(value));
    let is_stated = settings.api.same.iter().all(|field| settings.expect.contains_key(field));
    (of_webhooks.is_some() || is_stated).then_some(fits)
}
