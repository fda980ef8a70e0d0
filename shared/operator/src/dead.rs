//! Counts the dead deliveries of each source and destination, however many the others have.

use pokea_inbox::{
    Fault, Scan,
    ports::Order,
    record::{Lane, State},
};

use crate::{Count, Filter, Operator, Status, walk::Walk};

impl Operator {
    /// If the dead lane was too long to count whole, counts each source and destination separately.
    pub(crate) async fn recount_dead(&self, status: &mut Status, most: usize) -> Result<(), Fault> {
        if !status.total.dead.more {
            return Ok(());
        }
        let count = |found: usize| Count { count: found.min(most), more: found > most };
        for (name, source) in status.sources.iter_mut().filter(|(_, it)| it.dead.count < most) {
            let scan = Scan::new(Order::OldestFirst).lane(&Lane::Dead, &format!("{name} "));
            source.dead = count(self.ledger.take(scan, most + 1).await?.entries.len());
        }
        for (name, destination) in &mut status.destinations {
            let (state, to) = (Some(State::Dead), Some(name.clone()));
            let filter = Filter { state, destination: to, ..Filter::default() };
            let (mut walk, mut found) = (Walk::new(self, &filter, None).await?, 0);
            while found <= most && !walk.is_finished() {
                found += walk.next(most + 1 - found).await?.len();
            }
            destination.dead = count(found);
        }
        Ok(())
    }
}
