//! Finds each event that comes to match a filter, once.
//!
//! An index lags and clocks differ, so an event can turn up behind the newest. Each round therefore
//! reads the index from somewhat before the last round, and loads only the records that it has not
//! seen.

use std::{collections::BTreeMap, time::Duration};

use pokea_inbox::{
    Loaded, Time,
    ports::{Entry, Key},
    record::State,
};

use crate::{
    Error, Filter, Operator,
    list::{MAX_STEP, Verdict, event_of},
    walk::Walk,
};

/// How far back a round reaches, and how far and how often a deep round does.
const OVERLAP: Duration = Duration::from_secs(20);
const DEEP_OVERLAP: Duration = Duration::from_secs(15 * 60);
const DEEP_EVERY: Duration = Duration::from_secs(30);

/// Follows a filter. After a failure or a long sleep, it continues where it stopped.
pub struct Follower {
    operator: Operator,
    filter: Filter,
    /// The events that need no second look, each with the number of the last round that met it.
    seen: BTreeMap<Key, u64>,
    rounds: u64,
    /// When the last whole round began, and the last whole deep round.
    last: Time,
    last_deep: Time,
    round: Option<Round>,
}

struct Round {
    walk: Walk,
    began: Time,
    is_deep: bool,
}

impl Operator {
    /// Follows the events that come to match from now on or, with `start`, that have arrived since then.
    pub async fn follow(&self, filter: &Filter, start: Option<Time>) -> Result<Follower, Error> {
        let (now, filter) = (
            self.ledger.now(),
            Filter {
                oldest_first: true,
                since: filter.since.max(start.map(Into::into)),
                ..filter.clone()
            },
        );
        let (last, seen) = (start.unwrap_or(now), BTreeMap::new());
        let mut follower = Follower {
            operator: self.clone(),
            filter,
            seen,
            rounds: 0,
            last,
            last_deep: last,
            round: None,
        };
        if start.is_none() {
            let mut walk = follower.walk_from(now - DEEP_OVERLAP).await?;
            while !walk.is_finished() {
                follower
                    .skip(walk.next(MAX_STEP).await?.iter().map(|it| event_of(&it.position.key)));
            }
        }
        Ok(follower)
    }
}

impl Follower {
    /// Leaves out events that the caller has dealt with.
    pub fn skip(&mut self, keys: impl IntoIterator<Item = Key>) {
        self.seen.extend(keys.into_iter().map(|key| (key, self.rounds)));
    }

    /// Whether the last call ended a round, so that the caller should wait before the next.
    pub fn is_up_to_date(&self) -> bool {
        self.round.is_none()
    }

    /// The next events, oldest first, and the records that could not be read.
    pub async fn next(&mut self) -> Result<(Vec<Loaded>, Vec<Key>), Error> {
        // A failure drops the round, and the next round starts from the same time.
        let mut round = match self.round.take() {
            Some(round) => round,
            None => self.begin_round().await?,
        };
        let mut entries = round.walk.next(MAX_STEP).await?;
        entries.retain(|Entry { position, .. }| {
            self.seen.get_mut(&event_of(&position.key)).map(|met| *met = self.rounds).is_none()
        });

        let (mut events, mut unreadable) = (Vec::new(), Vec::new());
        for (position, verdict) in self.operator.judge_all(&self.filter, entries).await? {
            if matches!(verdict, Verdict::NotNow)
                || self.seen.insert(event_of(&position.key), self.rounds).is_some()
            {
                continue;
            }
            match verdict {
                Verdict::Match(loaded) => events.push(*loaded),
                Verdict::Unreadable(key) => unreadable.push(key),
                Verdict::NotNow | Verdict::Never => {}
            }
        }

        if !round.walk.is_finished() {
            self.round = Some(round);
        } else {
            self.last = round.began;
            if round.is_deep {
                self.last_deep = round.began;
                self.seen.retain(|_, met| *met == self.rounds);
            }
        }
        Ok((events, unreadable))
    }

    async fn begin_round(&mut self) -> Result<Round, Error> {
        let began = self.operator.ledger.now();
        let is_deep = !self.is_bounded_by_arrival() || began.since(self.last_deep) >= DEEP_EVERY;
        // No round reaches further back than the last deep round, so it meets no event that has
        // been dropped from `seen`.
        let from = if is_deep {
            self.last_deep - DEEP_OVERLAP
        } else {
            self.last.max(self.last_deep) - OVERLAP
        };
        self.rounds += 1;
        Ok(Round { walk: self.walk_from(from).await?, began, is_deep })
    }

    async fn walk_from(&self, from: Time) -> Result<Walk, Error> {
        let since = self.filter.since.max(self.is_bounded_by_arrival().then(|| from.into()));
        Ok(Walk::new(&self.operator, &Filter { since, ..self.filter.clone() }, None).await?)
    }

    /// Whether recent arrivals are enough to read. An old event can enter any other state at any
    /// time, so those states' partitions are read whole.
    fn is_bounded_by_arrival(&self) -> bool {
        matches!(
            (self.filter.state, &self.filter.destination),
            (None | Some(State::Done), _) | (Some(State::Superseded), Some(_))
        )
    }
}
