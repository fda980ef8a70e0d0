//! Removes events' content wherever Pokea keeps it, and leaves what deduplication needs.

use std::collections::BTreeSet;

use pokea_inbox::{
    Fault, Keyed, Loaded, ObjectName, Scan,
    ports::{Key, Order},
    record::{ActionKind, Event, Hold, Lane, RecordKind, Stage, Transition, is_variant},
};
use pokea_verify::Variants;
use serde::{Serialize, de::IgnoredAny};

use crate::{Error, Operator, Summary};

/// Content hashes or scopes, each with the source or the key's group that it was erased in.
type Contents = BTreeSet<(String, String)>;

/// What an erasure did.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Receipt {
    /// The events whose content is gone: variants, held copies and effects too. Their source, id,
    /// type, content hash and attempts stay until their retention ends.
    pub events: Vec<Summary>,
    /// Large bodies removed.
    pub objects: usize,
    /// Handlers' records removed.
    pub records: usize,
    /// Deliveries that will now never be made.
    pub cancelled: usize,
    /// How many of those had an attempt under way, which may still arrive.
    pub under_way: usize,
    /// Batches among the events. Their items are events of their own, and were not erased with them.
    pub batches: usize,
}

impl Operator {
    /// Erases these events, their variants and held copies, and what their handlers made.
    ///
    /// It also finishes any earlier erasure that was interrupted, whose events no body field can
    /// find any more. So it is safe to run again.
    pub async fn erase(&self, keys: Vec<Key>) -> Result<Receipt, Error> {
        // Variants are erased first. After an interruption no search would find the erased event,
        // and so nothing would lead to its variants.
        let (asked, mut waiting) = (BTreeSet::from_iter(&keys), keys.clone());
        for key in &keys {
            let Some(loaded) = self.ledger.load(key).await? else { continue };
            let family = self.family_to_erase(&loaded).await?;
            waiting.extend(family.into_iter().filter(|key| !asked.contains(key)));
        }
        let mut unfinished = Scan::new(Order::OldestFirst).lane(&Lane::Erased, "");
        unfinished.within = 0..=0;
        let unfinished = self.ledger.take(unfinished, usize::MAX).await?.entries;
        waiting.extend(unfinished.into_iter().map(|entry| entry.position.key));

        let mut receipt = Receipt::default();
        let (mut seen, mut by_source, mut by_group) =
            (BTreeSet::new(), Contents::new(), Contents::new());
        while !waiting.is_empty() {
            while let Some(key) = waiting.pop() {
                if seen.insert(key.clone())
                    && let Some(mut loaded) = self.ledger.load(&key).await?
                {
                    self.erase_one(&mut loaded, &mut receipt).await?;
                    waiting.extend(self.family_to_erase(&loaded).await?);
                    waiting.extend_from_slice(&loaded.event().effects);
                    let Event { source, hash, .. } = loaded.event();
                    let guard = self.ledger.keyed(RecordKind::ContentGuard, &[source, hash]);
                    if loaded.event().guarded
                        || self.ledger.read::<IgnoredAny>(guard).await?.value.is_some()
                    {
                        by_source.insert((source.clone(), hash.clone()));
                    }
                    // An object's name ends in one of these three, depending on its event's key.
                    let scope = loaded.event().scope.clone().unwrap_or_default();
                    let names = [hash.clone(), format!("{scope}{hash}"), scope];
                    by_group.extend(names.map(|name| (key.group.clone(), name)));
                }
            }
            waiting.extend(self.held_copies(std::mem::take(&mut by_source)).await?);
            waiting.retain(|key| !seen.contains(key));
        }
        self.erase_orphans(&by_group, &mut receipt).await?;

        for key in &seen {
            let Some(mut loaded) = self.ledger.load(key).await? else { continue };
            let finish = |event: &mut Event| {
                (event.former_object, event.records, event.effects) = Default::default();
            };
            self.ledger.update(&mut loaded, finish).await?;
            receipt.events.push((&loaded).into());
        }
        Ok(receipt)
    }

    /// Finds the copies of these contents under other ids. Where ids are unsigned, a captured
    /// request can be sent again under a new id. Such a copy is held, or was dismissed, perhaps
    /// before a worker could hold it.
    async fn held_copies(&self, contents: Contents) -> Result<Vec<Key>, Fault> {
        let sources = BTreeSet::from_iter(contents.iter().map(|(source, _)| format!("{source} ")));
        let scan = sources.iter().fold(Scan::new(Order::OldestFirst), |scan, prefix| {
            scan.lane(&Lane::Held, prefix).lane(&Lane::Dismissed, prefix)
        });
        let mut copies = Vec::new();
        for entry in self.ledger.take(scan, usize::MAX).await?.entries {
            let key = entry.position.key;
            // A variant's key ends in its content hash, so its record need not be read.
            let may_be_copy =
                !is_variant(&key) || contents.iter().any(|(_, hash)| key.member.ends_with(hash));
            if may_be_copy
                && let Some(loaded) = self.ledger.load_readable(&key).await?
                && let Event { stage: Stage::Held(_) | Stage::Superseded, source, hash, .. } =
                    loaded.event()
                && contents.contains(&(source.clone(), hash.clone()))
            {
                copies.push(key);
            }
        }
        Ok(copies)
    }

    /// The event is marked as erased first. That ends every lease, so no handler can write afterwards.
    async fn erase_one(&self, loaded: &mut Loaded, receipt: &mut Receipt) -> Result<(), Fault> {
        let (ledger, now) = (&self.ledger, self.ledger.now());
        receipt.batches +=
            usize::from(matches!(loaded.event().stage, Stage::Batch(_) | Stage::Split(_)));
        let mark = |event: &mut Event| {
            if !matches!(event.stage, Stage::Erased(_)) {
                event.actions.iter_mut().for_each(|action| action.reason = None);
                event.record(self.action(ActionKind::Erased, event));
                event.stage = Stage::Erased(now);
            }
            event.give_up_body();
            let (mut cancelled, mut under_way) = (0, 0);
            for delivery in event.deliveries.values_mut() {
                delivery.reply = None;
                if delivery.allows(&Transition::Cancel) {
                    cancelled += 1;
                    under_way += usize::from(delivery.lease.is_some());
                    delivery.apply(Transition::Cancel);
                }
            }
            (cancelled, under_way)
        };
        let (cancelled, under_way) = ledger.update(loaded, mark).await?;
        receipt.cancelled += cancelled;
        receipt.under_way += under_way;

        if let Some(name) = &loaded.event().former_object {
            ledger.delete_object(name).await?;
            receipt.objects += 1;
        }
        for key in &loaded.event().records {
            loop {
                let record: Keyed<IgnoredAny> = ledger.read(key.clone()).await?;
                if record.value.is_none() {
                    break;
                }
                receipt.records += usize::from(ledger.try_write(vec![record.delete()]).await?);
            }
        }
        Ok(())
    }

    /// Erasing a variant erases only that variant, so an operator can remove a forged copy and keep
    /// the original. Where a sender's ids are not unique, a variant is somebody else's event.
    async fn family_to_erase(&self, loaded: &Loaded) -> Result<Vec<Key>, Error> {
        let is_erased_alone = is_variant(loaded.key())
            || self.is_id_shared(&loaded.event().source, loaded.key()).await?;
        if is_erased_alone { Ok(Vec::new()) } else { self.family(loaded.key()).await }
    }

    /// Whether the events with this one's id may be unrelated. For a source that has been renamed
    /// or removed, a variant that was never held shows that they may.
    pub async fn is_id_shared(&self, source: &str, key: &Key) -> Result<bool, Error> {
        if let Some(source) = self.ledger.config.sources.get(source) {
            return Ok(source.scheme.variants() == Variants::Deliver);
        }
        let was_held = |event: &Event| {
            event.stage == Stage::Held(Hold::Variant)
                || event.actions.iter().any(|action| action.hold == Some(Hold::Variant))
        };
        for variant in self.family(key).await?.iter().filter(|key| is_variant(key)) {
            if self.ledger.load(variant).await?.is_some_and(|it| !was_held(it.event())) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A request that failed after storing its large body leaves a copy, until the sweeper comes.
    async fn erase_orphans(&self, contents: &Contents, receipt: &mut Receipt) -> Result<(), Fault> {
        let mut after = self.ledger.objects_cursor().await?.value.unwrap_or_default();
        loop {
            let names = self.ledger.list_objects(&after, 1000).await?;
            let Some(last) = names.last() else { return Ok(()) };
            after.clone_from(last);
            for name in &names {
                // Another event may have the same id and content, or may be in the middle of being
                // stored.
                if let Some(object) = ObjectName::parse(name)
                    && contents.contains(&(object.group.clone(), object.member.clone()))
                    && self.ledger.is_abandoned(&object).await?
                {
                    self.ledger.delete_object(name).await?;
                    receipt.objects += 1;
                }
            }
        }
    }
}
