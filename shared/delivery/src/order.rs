//! The entities' ordering marks, as an operator sees and changes them.

use std::collections::BTreeSet;

use pokea_inbox::{
    Fault, Ledger, Loaded,
    ports::Key,
    record::{Comparison, Marks, RecordKind},
};

use crate::plan::{Placing, Position, ResolvedRoute};

/// The record of an entity's marks at a destination. `key` is the pointer that names the entity.
pub(crate) fn marks_key(ledger: &Ledger, [source, to]: [&str; 2], key: &str, entity: &str) -> Key {
    ledger.keyed(RecordKind::OrderMark, &[source, to, key, entity])
}

/// Whether an attempt of the event at a destination would now end as superseded.
pub async fn is_overtaken(ledger: &Ledger, loaded: &Loaded, to: &str) -> Result<bool, Fault> {
    let event = loaded.event();
    let is_released = event.deliveries.get(to).is_some_and(|delivery| delivery.out_of_order);
    let route = ResolvedRoute::new(event, to, &ledger.config);
    let Some(route) = route.filter(|route| route.ordered_by.is_some() && !is_released) else {
        return Ok(false);
    };
    let Placing::At(Position { key, entity, series, version }) =
        route.place(event, &ledger.body(loaded).await?)
    else {
        return Ok(false);
    };
    let marks = ledger.read::<Marks>(marks_key(ledger, [&event.source, to], key, &entity)).await?;
    let marks = marks.value.unwrap_or_default();
    Ok(matches!(
        marks.compare(&series, &version, event.received, ledger.now()),
        Comparison::Older(_)
    ))
}

/// Forgets an entity's newest versions, and returns the destinations that had any.
pub async fn reset(ledger: &Ledger, source: &str, entity: &str) -> Result<BTreeSet<String>, Fault> {
    let mut forgotten = BTreeSet::new();
    for route in ledger.config.routes.iter().filter(|route| route.source == source) {
        let Some(order) = &route.order else { continue };
        // The lock stays, since an attempt may be under way.
        let forget = |marks: &mut Marks| {
            marks.bursts.clear();
            !std::mem::take(&mut marks.marks).is_empty()
        };
        let key = marks_key(ledger, [source, &route.to], &order.key, entity);
        if ledger.change(key, forget).await?.0 {
            forgotten.insert(route.to.clone());
        }
    }
    Ok(forgotten)
}
