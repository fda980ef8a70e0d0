//! The checks between storing an event and routing it, which the sender does not wait for.

use pokea_inbox::{
    Fault, Keyed, Loaded,
    ports::Key,
    record::{Hold, Stage},
};

use super::Worker;

impl Worker {
    /// The stage at which a new event must stop, if it is not to be routed.
    pub(super) async fn screen(&self, loaded: &Loaded) -> Result<Option<Stage>, Fault> {
        let (ledger, event) = (&self.ledger, loaded.event());
        if event.stage != Stage::New {
            return Ok(None);
        }
        if let Some(reference) = &event.reference
            && ledger.callback(&event.source, reference).await?.is_some_and(|it| it.replaced)
        {
            return Ok(Some(Stage::Superseded));
        }
        if event.guarded {
            let guard = Keyed::absent(ledger.keyed("content", &[&event.source, &event.hash]));
            let is_first = |first: &mut Option<Key>| {
                first.get_or_insert_with(|| loaded.key().clone()) == loaded.key()
            };
            if !ledger.change_from(guard, is_first).await?.0 {
                return Ok(Some(Stage::Held(Hold::RepeatedContent)));
            }
        }
        Ok(None)
    }
}
