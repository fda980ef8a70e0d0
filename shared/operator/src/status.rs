//! How much is waiting, and for what, read off the open index and the dispatchers' records.

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
use pokea_inbox::{
    Fault, Scan, Time,
    dispatcher::Pace,
    ports::{Entry, Order},
    record::{DeliveryKey, Lane, untag},
    status::Health,
};
use serde::Serialize;

use crate::{Error, Operator};

/// How much of each lane is read.
const MAX_COUNTED: usize = 1000;

/// A number that may be only a lower bound. It displays as `12` or `1,000+`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Count {
    /// How many were counted.
    pub count: usize,
    /// Counting stopped early.
    pub more: bool,
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (count, plus) = (self.count, if self.more { "+" } else { "" });
        match count / 1000 {
            0 => write!(f, "{count}{plus}"),
            thousands => write!(f, "{thousands},{:03}{plus}", count % 1000),
        }
    }
}

/// The whole inbox.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Status {
    /// Over all sources.
    pub total: SourceSummary,
    /// By source.
    pub sources: BTreeMap<String, SourceSummary>,
    /// By destination.
    pub destinations: BTreeMap<String, DestinationSummary>,
}

/// One source's events.
#[derive(Clone, Debug, Default, Serialize)]
pub struct SourceSummary {
    /// New events, and deliveries that wait or retry.
    pub backlog: Count,
    /// The earliest arrival among those counted.
    pub oldest_pending: Option<Timestamp>,
    /// Dead deliveries.
    pub dead: Count,
    /// Held events.
    pub held: Count,
    /// Unrouted events.
    pub unrouted: Count,
}

/// One destination's deliveries.
#[derive(Clone, Debug, Default, Serialize)]
pub struct DestinationSummary {
    /// Deliveries that wait or retry.
    pub backlog: Count,
    /// The earliest arrival among those counted.
    pub oldest_pending: Option<Timestamp>,
    /// Dead deliveries.
    pub dead: Count,
    /// Since when it has been paused.
    pub paused: Option<Timestamp>,
    /// What workers have seen of it lately.
    pub health: Health,
    /// The configuration no longer has the destination.
    pub removed: bool,
    /// How fast its deliveries are attempted, and why.
    pub pace: Pace,
}

impl Operator {
    /// Counts up to a thousand of each kind.
    pub async fn status(&self) -> Result<Status, Error> {
        let (config, statuses) = (&self.ledger.config, self.ledger.statuses().await?);
        let mut status = Status::default();
        status.sources.extend(config.sources.keys().map(|name| (name.clone(), Default::default())));
        let mut lanes = vec![Lane::New, Lane::Dead, Lane::Held, Lane::Unrouted];
        for name in self.ledger.known_destinations(&statuses) {
            let stored = statuses.get(&name).copied().unwrap_or_default();
            let destination = DestinationSummary {
                paused: stored.paused.map(Into::into),
                health: stored.health,
                removed: !config.destinations.contains_key(&name),
                ..Default::default()
            };
            status.destinations.insert(name.clone(), destination);
            lanes.push(Lane::Destination(name));
        }
        for lane in &lanes {
            self.count(lane, &mut status).await?;
        }
        self.recount_dead(&mut status, MAX_COUNTED).await?;
        for (name, summary) in &mut status.destinations {
            let Some(destination) = config.destinations.get(name) else { continue };
            let state = self.ledger.dispatch_state(name).await?.value.unwrap_or_default();
            let (mut due, now) = (summary.pace.due, self.ledger.now());
            if due == MAX_COUNTED as u64 {
                due = due.max(state.estimated_backlog(now));
            }
            let stored = statuses.get(name).copied().unwrap_or_default();
            summary.pace = state.pace(destination, &stored, due, now);
        }
        status.destinations.retain(|_, it| !it.removed || it.backlog.count + it.dead.count > 0);
        Ok(status)
    }

    async fn count(&self, lane: &Lane, status: &mut Status) -> Result<(), Fault> {
        let scan = Scan::new(Order::OldestFirst).lane(lane, "");
        let mut entries = self.ledger.take(scan, MAX_COUNTED + 1).await?.entries;
        let more = entries.len() > MAX_COUNTED;
        entries.truncate(MAX_COUNTED);
        let now = self.ledger.now();

        for Entry { position, tag } in &entries {
            let delivery = DeliveryKey::parse(&position.key);
            let arrived = delivery.as_ref().map_or(Time(position.at), |it| it.received).into();
            let source = status.sources.entry(untag(tag).0.to_owned()).or_default();
            for tally in [source, &mut status.total] {
                tally.of(lane).count += 1;
                note_arrival(&mut tally.oldest_pending, lane, arrived);
            }
            if let Some(delivery) = delivery {
                let tally = status.destinations.entry(delivery.destination).or_default();
                if *lane == Lane::Dead { &mut tally.dead } else { &mut tally.backlog }.count += 1;
                tally.pace.due += u64::from(*lane != Lane::Dead && position.at <= now.0);
                note_arrival(&mut tally.oldest_pending, lane, arrived);
            }
        }
        // The entries that were not read could belong to any source or destination.
        for tally in status.sources.values_mut().chain([&mut status.total]) {
            tally.of(lane).more |= more;
        }
        for (name, tally) in &mut status.destinations {
            tally.dead.more |= more && *lane == Lane::Dead;
            tally.backlog.more |= more && matches!(lane, Lane::Destination(its) if its == name);
        }
        Ok(())
    }
}

impl SourceSummary {
    fn of(&mut self, lane: &Lane) -> &mut Count {
        match lane {
            Lane::Dead => &mut self.dead,
            Lane::Held => &mut self.held,
            Lane::Unrouted => &mut self.unrouted,
            _ => &mut self.backlog,
        }
    }
}

fn note_arrival(oldest: &mut Option<Timestamp>, lane: &Lane, arrived: Timestamp) {
    if matches!(lane, Lane::New | Lane::Destination(_)) {
        *oldest = Some(oldest.map_or(arrived, |known| known.min(arrived)));
    }
}
