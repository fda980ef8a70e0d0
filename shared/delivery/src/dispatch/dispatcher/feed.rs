//! Admits waiting deliveries as fast as the pace allows, until the dispatcher has reason to stop.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use pokea_inbox::{Fault, Time, dispatcher::Shards};
use tokio::{
    sync::mpsc::UnboundedSender,
    time::{Instant, sleep, timeout},
};

use super::{
    Dispatcher,
    backlog::{Backlog, Demand},
    taken::Candidate,
    wake,
};
use crate::{
    dispatch::{
        gate::{Admission, Drained, Stop},
        lock,
    },
    pace::Start,
};

/// How long an idle dispatcher waits for more work, if new events are left to it.
const LINGER: Duration = Duration::from_secs(1);
/// Nothing is admitted this close to the end of the turn, since it could not start in time.
const ADMISSION_MARGIN: Duration = Duration::from_millis(300);
/// An event is new for at least this long, and for several starts if starts are far apart.
const NEW_FOR: Duration = Duration::from_secs(10);
/// The longest wait before the feed checks its reasons to stop again.
const LONGEST_WAIT: Duration = Duration::from_millis(250);

enum Next {
    Again,
    /// Until an attempt has ended, or this long.
    Wait(Duration),
    Stop(Stop),
}

impl Dispatcher<'_> {
    pub(super) async fn feed<'s>(&'s self, admitted: UnboundedSender<(Candidate, Admission<'s>)>) {
        let ledger = &self.dispatch.ledger;
        let mut backlog = Backlog::new(ledger, &self.taken, self.turn.name);
        let stop = loop {
            let changed = self.gate.changed();
            match self.feed_one(&mut backlog, &admitted).await {
                // The attempts must get to run even if the store never makes the feed wait.
                Ok(Next::Again) => tokio::task::consume_budget().await,
                Ok(Next::Wait(wait)) => drop(timeout(wait.min(LONGEST_WAIT), changed).await),
                Ok(Next::Stop(stop)) => break stop,
                Err(fault) => {
                    ledger.report("dispatch", &fault);
                    sleep(LINGER).await;
                }
            }
        };
        self.gate.stop(stop);
    }

    async fn feed_one<'s>(
        &'s self,
        backlog: &mut Backlog<'_>,
        admitted: &UnboundedSender<(Candidate, Admission<'s>)>,
    ) -> Result<Next, Fault> {
        let Self { dispatch, turn, gate, .. } = self;
        if dispatch.is_stopping.load(Relaxed) || Instant::now() + ADMISSION_MARGIN >= turn.stop {
            return Ok(Next::Stop(Stop::TurnOver));
        }
        let (limit, between_starts, shards) = {
            let pace = gate.pace();
            if pace.stop.is_some() || dispatch.ledger.now() > pace.starts_until {
                return Ok(Next::Stop(Stop::Idle));
            }
            backlog.follow(pace.shards, pace.recovery);
            let (limit, learned) = (pace.limiter.limit(), pace.limiter.learned());
            let between_starts = learned.latency.unwrap_or_default() / limit;
            (limit, between_starts.max(pace.limiter.interval()), pace.shards)
        };
        let status = dispatch.statuses.get(turn.name).await?;
        if status.paused.is_some() {
            return Ok(Next::Stop(Stop::Idle));
        }
        let replay_interval = status.replay_interval(dispatch.ledger.now());
        let demand = Demand {
            limit,
            new_for: NEW_FOR.max(4 * between_starts),
            // Dispatchers divide the replays' rate as they divide the shards.
            replay_interval: replay_interval.unwrap_or_default() * Shards::COUNT
                / shards.len().max(1),
        };
        backlog.look(demand).await?;

        let now = dispatch.ledger.now();
        let (has_work, (start, is_probe)) = (backlog.has_work(), gate.pace().admits(now));
        gate.pace().report(has_work, backlog.recovery());
        match start {
            Start::At(at) if at > now + wake::longest_wait(is_probe) => {
                return Ok(Next::Stop(Stop::Waiting));
            }
            Start::At(at) if has_work => return Ok(Next::Wait(at.since(now))),
            Start::AfterAnEnd => return Ok(Next::Wait(LONGEST_WAIT)),
            Start::At(_) => {}
            Start::Now => {
                let mut choices = gate.pace().choices;
                let candidate = match is_probe {
                    true => backlog.next_probe(!choices.probes_oldest, demand).await?,
                    false => backlog.next(&mut choices.source, demand).await?,
                };
                gate.pace().choices.source = choices.source;
                gate.pace().report(has_work, backlog.recovery());
                if let Some(candidate) = candidate {
                    let admission = gate.admit(is_probe, candidate.path);
                    drop(admitted.send((candidate, admission)));
                    return Ok(Next::Again);
                }
                // A whole page had nothing to take, and more pages follow.
                if backlog.has_work() && !is_probe && !lock(&self.taken).is_full() {
                    return Ok(Next::Again);
                }
            }
        }

        let expects_more =
            !is_probe && (replay_interval.is_some() || status.is_paced(turn.destination));
        let linger = if expects_more { LINGER } else { Duration::ZERO };
        if !self.is_done(linger, backlog, now) {
            return Ok(Next::Wait(if is_probe { backlog.poll() } else { backlog.idle_wait() }));
        }
        if !backlog.has_work() {
            let unreadable_through = lock(&self.taken).unreadable_through();
            gate.pace().drained = Some(Drained { unreadable_through });
        }
        Ok(Next::Stop(Stop::Idle))
    }

    /// Whether no delivery is under way or lined up, and none is likely to come soon.
    fn is_done(&self, linger: Duration, backlog: &Backlog<'_>, now: Time) -> bool {
        let pace = self.gate.pace();
        let expected = pace.expects_work.map(|due| due + 2 * backlog.poll());
        pace.admitted == 0
            && !pace.has_breaker_change()
            && !lock(&self.taken).has_ready()
            && !lock(&self.taken).has_replays()
            && now >= (pace.last_end + linger).max(expected.unwrap_or_default())
    }
}
