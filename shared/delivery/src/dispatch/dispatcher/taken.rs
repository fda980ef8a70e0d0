//! The deliveries that a dispatcher has taken from the index, which goes on showing them.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use pokea_inbox::{Time, ports::Key};

use crate::dispatch::Path;

/// How long a finished delivery is passed over. If the index lags more, that costs a read.
const MEMORY: Duration = Duration::from_secs(5);
/// The most deliveries that wait in memory for their entities.
const MAX_LINED_UP: usize = 10_000;

/// A delivery that the index says is waiting.
#[derive(Clone, Debug)]
pub(super) struct Candidate {
    pub event: Key,
    pub due: Time,
    pub received: Time,
    pub path: Path,
    /// Set while it is its entity's turn.
    pub entity: Option<String>,
}

#[derive(Default)]
pub(super) struct Taken {
    /// Being attempted, or lined up.
    in_hand: BTreeSet<Key>,
    finished: BTreeSet<(Time, Key)>,
    /// The same, in the order in which they are forgotten.
    forget_at: VecDeque<(Time, (Time, Key))>,
    /// For each entity that has an event in hand, the events behind that one, by due time.
    lines: BTreeMap<String, BTreeMap<(Time, Key), Candidate>>,
    lined_up: usize,
    /// In hand, and waiting only for admission.
    ready: VecDeque<Candidate>,
}

impl Taken {
    pub fn new(first: Option<&Key>) -> Self {
        let mut taken = Self::default();
        if let Some(event) = first.cloned() {
            let (due, received) = (Time(0), Time(0));
            taken.in_hand.insert(event.clone());
            taken.ready.push_back(Candidate {
                event,
                due,
                received,
                path: Path::Paced,
                entity: None,
            });
        }
        taken
    }

    pub fn contains(&self, Candidate { event, due, .. }: &Candidate) -> bool {
        self.in_hand.contains(event) || self.finished.contains(&(*due, event.clone()))
    }

    /// Takes the candidate in hand, unless it has been taken before.
    pub fn take(&mut self, candidate: &Candidate) -> bool {
        !self.contains(candidate) && self.in_hand.insert(candidate.event.clone())
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn next_ready(&mut self) -> Option<Candidate> {
        self.ready.pop_front()
    }

    pub fn is_full(&self) -> bool {
        self.lined_up >= MAX_LINED_UP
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

    /// Ignores the candidate's entry for a while, since it is out of date or of no use now.
    pub fn pass_over(&mut self, Candidate { event, due, .. }: &Candidate, now: Time) {
        self.finished.insert((*due, event.clone()));
        self.forget_at.push_back((now + MEMORY, (*due, event.clone())));
    }

    /// Takes the candidate out of hand, and gives the next event of its entity the turn.
    pub fn finish(&mut self, Candidate { event, entity, .. }: Candidate) {
        self.in_hand.remove(&event);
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
