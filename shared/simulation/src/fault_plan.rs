//! Which faults a seed has, and when they strike.
//!
//! Each seed leaves some kinds out, since one fault can hide what another would show.

use std::{collections::BTreeMap, sync::Mutex, time::Duration};

use fastrand::Rng;
use pokea_inbox::Time;

use crate::{lock, world::World};

/// No clock is further than this from the true time.
pub const MAX_SKEW: Duration = Duration::from_secs(4);

/// What can go wrong with a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    Refused,
    Unconfirmed,
    Repeated,
    Late,
    Overtaken,
    Slow,
    Throttled,
    CrashBefore,
    CrashAfter,
    FreezeBefore,
    FreezeAfter,
}

const MISHAPS: [(Mishap, &str); 11] = [
    (Mishap::Refused, "fault: failure before the effect"),
    (Mishap::Unconfirmed, "fault: success reported as failure"),
    (Mishap::Repeated, "fault: retry that meets its own effect"),
    (Mishap::Late, "fault: effect after the failure"),
    (Mishap::Overtaken, "fault: first try lands after its retry"),
    (Mishap::Slow, "fault: slow call"),
    (Mishap::Throttled, "fault: spell of throttling"),
    (Mishap::CrashBefore, "fault: crash before a call"),
    (Mishap::CrashAfter, "fault: crash after a call"),
    (Mishap::FreezeBefore, "fault: freeze before a call"),
    (Mishap::FreezeAfter, "fault: freeze after a call"),
];

pub struct FaultPlan {
    kinds: Vec<(Mishap, &'static str)>,
    /// One call in this many goes wrong.
    odds: usize,
    faults_end: Mutex<Time>,
    /// Until when each service is down.
    outages: Mutex<BTreeMap<&'static str, Time>>,
}

impl FaultPlan {
    pub fn draw(dice: &mut Rng) -> Self {
        Self {
            kinds: MISHAPS.into_iter().filter(|_| dice.u8(..3) > 0).collect(),
            odds: [5, 10, 15, 30, 80][dice.u8(..5) as usize],
            faults_end: Mutex::default(),
            outages: Mutex::default(),
        }
    }
}

impl World {
    pub fn start_faults(&self, length: Duration) {
        *lock(&self.fault_plan.faults_end) = self.now() + length;
    }

    pub fn has_faults(&self) -> bool {
        self.now() < *lock(&self.fault_plan.faults_end)
    }

    /// Whether this fault strikes now. During a fault period, the chance is one in `odds`.
    pub fn strikes(&self, fault: &'static str, odds: usize) -> bool {
        let strikes = self.one_in(odds) && self.has_faults();
        if strikes {
            self.count(fault);
        }
        strikes
    }

    /// What goes wrong with the next call. `rarity` lowers the odds for very frequent calls.
    pub fn mishap(&self, rarity: usize) -> Option<Mishap> {
        let FaultPlan { kinds, odds, .. } = &self.fault_plan;
        if kinds.is_empty() || !self.one_in(odds * rarity) {
            return None;
        }
        let (mishap, name) = self.pick(kinds);
        self.strikes(name, 1).then_some(mishap)
    }

    pub fn take_down(&self, service: &'static str, length: Duration) {
        lock(&self.fault_plan.outages).insert(service, self.now() + length);
    }

    pub fn is_down(&self, service: &str) -> bool {
        lock(&self.fault_plan.outages)
            .get(service)
            .is_some_and(|end| self.now() < *end && self.has_faults())
    }
}
