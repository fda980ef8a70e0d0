//! The checks between storing an event and planning it, which the sender does not wait for.

use pokea_inbox::{
    Fault, Keyed, Ledger, Loaded,
    ports::Key,
    record::{Hold, RecordKind, Stage},
};

/// The stage at which a new event must stop, if it is not to be planned.
pub(super) async fn run(ledger: &Ledger, loaded: &Loaded) -> Result<Option<Stage>, Fault> {
    let event = loaded.event();
    if let Some(reference) = &event.reference
        && ledger.callback(&event.source, reference).await?.is_some_and(|it| it.replaced)
    {
        return Ok(Some(Stage::Superseded));
    }
    if event.guarded {
        let guard = ledger.keyed(RecordKind::ContentGuard, &[&event.source, &event.hash]);
        let is_first = |first: &mut Option<Key>| {
            first.get_or_insert_with(|| loaded.key().clone()) == loaded.key()
        };
        if !ledger.change_from(Keyed::absent(guard), is_first).await?.0 {
            return Ok(Some(Stage::Held(Hold::RepeatedContent)));
        }
    }
    Ok(None)
}
