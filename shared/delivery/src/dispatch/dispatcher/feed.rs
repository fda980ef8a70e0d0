//! Admits waiting deliveries as fast as the pace allows, until the dispatcher has reason to stop.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use pokea_inbox::{Fault, Time};
use tokio::{
    sync::mpsc::UnboundedSender,
    time::{Instant, sleep, timeout},
};

use super::{
    Dispatcher,
    backlog::{Backlog, Demand},
    gate::{Admission, Stop},
    taken::Candidate,
    wake,
};
use crate::{dispatch::lock, pace::Start};

/// How long it waits for more, once all is delivered, if new events come to it.
const LINGER: Duration = Duration::from_secs(1);
/// The end of the turn in which nothing more is admitted, since it could not start in time.
const LAST_CALL: Duration = Duration::from_millis(300);
/// An event is new for at least this long, and for several starts where those are far apart.
const NEW_FOR: Duration = Duration::from_secs(10);
/// The longest wait before it looks at everything again.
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
                // Where the store never makes it wait, the attempts still need their turn.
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
        if dispatch.is_stopping.load(Relaxed) || Instant::now() + LAST_CALL >= turn.stop {
            return Ok(Next::Stop(Stop::TurnOver));
        }
        let demand = {
            let pace = gate.pace();
            if pace.stop.is_some() || dispatch.ledger.now() > pace.starts_until {
                return Ok(Next::Stop(Stop::Idle));
            }
            backlog.follow(pace.shards, pace.recovery);
            let (limit, learned) = (pace.limiter.limit(), pace.limiter.learned());
            let between_starts = learned.latency.unwrap_or_default() / limit;
            Demand { limit, new_for: NEW_FOR.max(4 * between_starts.max(pace.limiter.interval())) }
        };
        let status = dispatch.statuses.get(turn.name).await?;
        if status.paused.is_some() {
            return Ok(Next::Stop(Stop::Idle));
        }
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
                // It has passed over a whole page.
                if backlog.has_work() && !is_probe && !lock(&self.taken).is_full() {
                    return Ok(Next::Again);
                }
            }
        }

        let is_replaying = status.replay_rate.is_some_and(|rate| now < rate.until);
        let expects_more = !is_probe && (is_replaying || status.is_paced(turn.destination));
        let linger = if expects_more { LINGER } else { Duration::ZERO };
        let is_done = self.is_done(linger, backlog, now);
        Ok(if is_done { Next::Stop(Stop::Idle) } else { Next::Wait(backlog.poll()) })
    }

    /// Whether nothing is in hand, and nothing more is likely to come soon.
    fn is_done(&self, linger: Duration, backlog: &Backlog<'_>, now: Time) -> bool {
        let pace = self.gate.pace();
        let expected = pace.expects_work.map(|due| due + 2 * backlog.poll());
        pace.admitted == 0
            && !pace.has_news()
            && !lock(&self.taken).has_ready()
            && now >= (pace.last_end + linger).max(expected.unwrap_or_default())
    }
}
