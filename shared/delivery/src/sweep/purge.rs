//! Removes large bodies. A bucket's lifecycle rule cannot: it does not know what is unfinished.
//!
//! The sweeper looks at each object once it is an hour old. An orphan is removed. Any other object
//! gets a ticket in the purge lane, due when its event could first have expired.

use futures_util::future::try_join_all;
use pokea_inbox::{
    Fault, Keyed, ObjectName, Scan, Sweep, Time,
    config::DEFAULT_RETENTION,
    ports::{Key, Order},
    record::{Lane, RecordKind},
};
use tokio::time::Instant;

use super::Sweeper;

const PAGE: usize = 32;

impl Sweeper {
    pub(super) async fn purge(&self, sweep: &mut Sweep, stop: Instant) -> Result<(), Fault> {
        let mut tickets = Scan::new(Order::OldestFirst).lane(&Lane::Purge, "");
        tickets.within = 0..=self.ledger.now().0;
        let (mut more_objects, mut more_tickets) = (true, true);
        while (more_objects || more_tickets) && Instant::now() < stop {
            more_objects = more_objects && self.visit_new_objects(sweep).await?;
            more_tickets = more_tickets && self.redeem_tickets(&mut tickets, sweep).await?;
        }
        Ok(())
    }

    /// Says whether there may be more.
    async fn visit_new_objects(&self, sweep: &mut Sweep) -> Result<bool, Fault> {
        let ledger = &self.ledger;
        let cursor = ledger.objects_cursor().await?;
        let settled = ObjectName::boundary(ledger.now() - ObjectName::SETTLED);
        let mut names = ledger.list_objects(cursor.value.as_deref().unwrap_or(""), PAGE).await?;
        names.retain(|name| *name < settled);
        let Some(last) = names.last() else { return Ok(false) };

        let visits = names.iter().map(|name| {
            self.review(Keyed::absent(ledger.keyed(RecordKind::PurgeTicket, &[name])), name)
        });
        sweep.purged += try_join_all(visits).await?.into_iter().filter(|purged| *purged).count();
        ledger.try_write(vec![ledger.put(&cursor, last)]).await
    }

    /// Says whether there may be more.
    async fn redeem_tickets(&self, scan: &mut Scan, sweep: &mut Sweep) -> Result<bool, Fault> {
        let page = self.ledger.scan(scan, PAGE).await?;
        let redeemed = page.entries.into_iter().map(|entry| self.redeem(entry.position.key));
        sweep.purged += try_join_all(redeemed).await?.into_iter().filter(|purged| *purged).count();
        scan.after = page.next;
        Ok(scan.after.is_some())
    }

    async fn redeem(&self, key: Key) -> Result<bool, Fault> {
        let ticket: Keyed<String> = match self.ledger.read(key).await {
            Err(fault @ Fault::Unreadable(_)) => {
                self.ledger.report("purge", &fault);
                return Ok(false);
            }
            result => result?,
        };
        let Some(name) = ticket.value.clone() else { return Ok(false) };
        self.review(ticket, &name).await
    }

    /// Removes the object and its ticket, or sets the ticket for later. Returns whether it removed them.
    async fn review(&self, ticket: Keyed<String>, name: &str) -> Result<bool, Fault> {
        let ledger = &self.ledger;
        // Someone else's object is not ours to remove.
        let Some(object) = ObjectName::parse(name) else { return Ok(false) };
        if let Some(later) = self.needed_until(&object).await? {
            let place = ledger.index_key(Lane::Purge, &ticket.key, later);
            ledger
                .try_write(vec![ledger.put_with(&ticket, &name, |it| it.open = Some(place))])
                .await?;
            return Ok(false);
        }
        ledger.delete_object(name).await?;
        if ticket.value.is_some() {
            ledger.try_write(vec![ticket.delete()]).await?;
        }
        Ok(true)
    }

    /// When to look again; `None` if no event refers to the object any more. Removes the object's
    /// event if that event has expired.
    async fn needed_until(&self, object: &ObjectName) -> Result<Option<Time>, Fault> {
        let (ledger, now) = (&self.ledger, self.ledger.now());
        let owner = match ledger.owner_of(object).await {
            Ok(Some(owner)) => owner,
            Ok(None) => return Ok(None),
            Err(Fault::Unreadable(_)) => return Ok(Some(now + DEFAULT_RETENTION)),
            Err(fault) => return Err(fault),
        };
        let retention = ledger.config.retention(&owner.event().source).unwrap_or(DEFAULT_RETENTION);
        let expires = owner.event().expires.unwrap_or(now + retention);
        if expires > now {
            return Ok(Some(expires));
        }
        // The store removes expired items in its own time, and until then a replay could revive
        // this event. So the event is removed first, and only if it is unchanged.
        let removed = ledger.try_write(vec![owner.removal()]).await?;
        Ok((!removed).then(|| now + ObjectName::SETTLED))
    }
}
