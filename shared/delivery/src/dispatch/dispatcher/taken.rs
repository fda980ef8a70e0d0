//! The deliveries that a dispatcher has taken from the index, which keeps showing them for a while.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use pokea_inbox::{Time, ports::Key};

use crate::dispatch::Path;

/// How long a finished delivery is passed over. If the index lags more, that costs a read.
const MEMORY: Duration = Duration::from_secs(5);
/// The most deliveries that wait in memory, for their entities or for the rate of a replay.
const MAX_LINED_UP: usize = 10_000;

/// A delivery that the index says is waiting.
#[derive(Clone, Debug)]
pub(super) struct Candidate {
    pub event: Key,
    pub due: Time,
    pub received: Time,
    pub path: Path,
    /// The delivery's entity, once the delivery is first in that entity's line.
    pub entity: Option<String>,
    /// The delivery is a replay, and has waited for the replay's rate.
    pub has_replay_turn: bool,
}

impl Candidate {
    pub fn new(event: Key, due: Time, received: Time, path: Path) -> Self {
        Self { event, due, received, path, entity: None, has_replay_turn: false }
    }
}

#[derive(Default)]
pub(super) struct Taken {
    /// The events whose deliveries are being attempted, or are lined up.
    events: BTreeSet<Key>,
    finished: BTreeSet<(Time, Key)>,
    /// The entries of `finished`, in the order in which they are forgotten.
    forget_at: VecDeque<(Time, (Time, Key))>,
    /// For each entity that has an event under way, the events behind that event, by due time.
    lines: BTreeMap<String, BTreeMap<(Time, Key), Candidate>>,
    lined_up: usize,
    /// Taken, and waiting only for admission.
    ready: VecDeque<Candidate>,
    /// Replays that wait for their rate, by due time.
    replays: BTreeMap<(Time, Key), Candidate>,
    /// The latest due time among the due deliveries that could not be read.
    last_unreadable: Option<Time>,
    /// The earliest due time among the readable deliveries that were taken and not attempted.
    first_left: Option<Time>,
}

impl Taken {
    pub fn new(first: Option<&Key>) -> Self {
        let mut taken = Self::default();
        if let Some(event) = first.cloned() {
            taken.events.insert(event.clone());
            taken.ready.push_back(Candidate::new(event, Time(0), Time(0), Path::Paced));
        }
        taken
    }

    pub fn contains(&self, Candidate { event, due, .. }: &Candidate) -> bool {
        self.events.contains(event) || self.finished.contains(&(*due, event.clone()))
    }

    /// Takes the candidate, unless it has been taken before.
    pub fn take(&mut self, candidate: &Candidate) -> bool {
        !self.contains(candidate) && self.events.insert(candidate.event.clone())
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn next_ready(&mut self) -> Option<Candidate> {
        self.ready.pop_front()
    }

    pub fn is_full(&self) -> bool {
        self.lined_up + self.replays.len() >= MAX_LINED_UP
    }

    /// Gives the candidate its entity's turn, or else lines it up and returns false.
    pub fn enter(&mut self, entity: String, candidate: &mut Candidate) -> bool {
        if let Some(line) = self.lines.get_mut(&entity) {
            line.insert((candidate.due, candidate.event.clone()), candidate.clone());
            self.lined_up += 1;
            return false;
        }
        self.lines.insert(entity.clone(), BTreeMap::new());
        candidate.entity = Some(entity);
        true
    }

    /// Ignores the candidate's entry for a while, since the entry is stale or cannot be attempted
    /// now.
    pub fn pass_over(&mut self, Candidate { event, due, .. }: &Candidate, now: Time) {
        self.finished.insert((*due, event.clone()));
        self.forget_at.push_back((now + MEMORY, (*due, event.clone())));
    }

    /// Ignores an unreadable candidate's entry for the rest of the dispatcher's turn.
    pub fn set_aside(&mut self, Candidate { event, due, .. }: &Candidate, now: Time) {
        self.finished.insert((*due, event.clone()));
        self.last_unreadable = self.last_unreadable.max(Some(*due).filter(|due| *due <= now));
    }

    /// Notes that a readable candidate may still be in the lane at its old due time.
    pub fn note_left(&mut self, Candidate { due, .. }: &Candidate) {
        self.first_left = Some(self.first_left.map_or(*due, |first| first.min(*due)));
    }

    /// A due time up to which only unreadable deliveries have been left in the lane.
    pub fn unreadable_through(&self) -> Option<Time> {
        self.last_unreadable.filter(|last| self.first_left.is_none_or(|first| *last < first))
    }

    pub fn line_up_replay(&mut self, candidate: Candidate) {
        self.replays.insert((candidate.due, candidate.event.clone()), candidate);
    }

    pub fn has_replays(&self) -> bool {
        !self.replays.is_empty()
    }

    pub fn next_replay(&mut self) -> Option<Candidate> {
        self.replays.pop_first().map(|(_, next)| Candidate { has_replay_turn: true, ..next })
    }

    /// Forgets that the candidate was taken, and gives the next event of its entity the turn.
    pub fn finish(&mut self, Candidate { event, entity, .. }: Candidate) {
        self.events.remove(&event);
        let Some(entity) = entity else { return };
        match self.lines.get_mut(&entity).and_then(BTreeMap::pop_first) {
            Some((_, next)) => {
                self.lined_up -= 1;
                self.ready.push_back(Candidate { entity: Some(entity), ..next });
            }
            None => drop(self.lines.remove(&entity)),
        }
    }

    pub fn forget_old(&mut self, now: Time) {
        while let Some((_, entry)) = self.forget_at.pop_front_if(|(at, _)| *at <= now) {
            self.finished.remove(&entry);
        }
    }
}
