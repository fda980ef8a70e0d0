//! The checks between storing an event and planning it, which the sender does not wait for.

use pokea_inbox::{
    Fault, Keyed, Ledger, Loaded,
    ingest::SignatureClaim,
    ports::Key,
    record::{Hold, Origin, RecordKind, Stage},
};

/// The stage at which a new event must stop, if it is not to be planned.
pub(super) async fn run(ledger: &Ledger, loaded: &Loaded) -> Result<Option<Stage>, Fault> {
    let event = loaded.event();
    // An operator who has released an event has decided that it is genuine and wanted.
    if event.reopened.is_none()
        && let Some(stage) = check_genuine(ledger, loaded).await?
    {
        return Ok(Some(stage));
    }
    // An unrouted event would expire without an alarm, though its source may only have been
    // renamed.
    if !matches!(event.origin, Origin::Effect { .. })
        && !ledger.config.sources.contains_key(&event.source)
    {
        ledger.remember_source(&event.source).await?;
        return Ok(Some(Stage::Held(Hold::UnknownSource)));
    }
    Ok(None)
}

/// The stage at which to stop an event that may be outdated, repeated or forged.
async fn check_genuine(ledger: &Ledger, loaded: &Loaded) -> Result<Option<Stage>, Fault> {
    let (key, event) = (loaded.key(), loaded.event());
    if let Some(reference) = &event.reference
        && ledger.callback(&event.source, reference).await?.is_some_and(|it| it.replaced)
    {
        return Ok(Some(Stage::Superseded));
    }
    if event.guarded {
        let guard = ledger.keyed(RecordKind::ContentGuard, &[&event.source, &event.hash]);
        let is_first = |first: &mut Option<Key>| first.get_or_insert_with(|| key.clone()) == key;
        if !ledger.change_from(Keyed::absent(guard), is_first).await?.0 {
            return Ok(Some(Stage::Held(Hold::RepeatedContent)));
        }
    }
    if let Some(claim) = SignatureClaim::new(ledger, key, event)
        && !claim.make(ledger).await?
    {
        return Ok(Some(Stage::Held(Hold::ReusedSignature)));
    }
    Ok(None)
}
