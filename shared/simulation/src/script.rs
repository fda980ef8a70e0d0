//! The course of a run: two periods of faults a retention apart, then the final checks.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, sleep_until};

use crate::{
    Invariant,
    actors::{destinations, keys, operator, traffic},
    cloud::MAX_LAG,
    deployment,
    fault_plan::MAX_SKEW,
    fleet::{self, Gateway},
    world::World,
};

const MINUTE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// Far longer than any retry, lease, freeze or visibility timeout.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(2 * 60 * 60);

pub async fn play(world: &Arc<World>) -> Option<()> {
    // Catch-up covers the time from the first round that finds it turned on.
    fleet::sweep(world).await;
    sleep(MAX_SKEW * 2).await;

    let (began, gateway) = (Instant::now(), Gateway::new(world));
    for _ in 0..2 + world.below(4) {
        tokio::spawn(fleet::work(world.clone()));
    }

    let length = world.seconds(60..240);
    world.start_faults(length);
    keys::install(world);
    let sent = traffic::first_day(&gateway, length);
    run_with_faults(world, length).await?;

    // Retention ends during this period, while some work is still dead, held or paused.
    if world.one_in(2) {
        sleep_until(began + DAY + world.seconds(0..240)).await;
        let length = world.seconds(60..180);
        world.start_faults(length);
        traffic::send_again(&gateway, &sent, length);
        run_with_faults(world, length).await?;
    }

    operator::resume_all(world).await;
    settle(world).await?;
    sleep(MAX_LAG).await;
    let alarms = fleet::sweep(world).await;
    operator::mend_all(world, alarms).await;
    settle(world).await?;
    operator::dismiss_failed_expressions(world).await;
    world.audit().all_delivered(world);

    // An effect is kept for 90 days, the default.
    sleep(DAY * 91).await;
    if world.one_in(2) {
        world.expire(1);
    }
    if !world.memory.objects.all().is_empty() {
        fleet::sweep(world).await;
    }
    world.expire(1);
    world.audit().all_expired(world);
    Some(())
}

/// Runs the other actors for the length of a fault period, and waits until all work has ended.
async fn run_with_faults(world: &Arc<World>, length: Duration) -> Option<()> {
    world.spawn(keys::rotate(world.clone(), length));
    world.spawn(destinations::go_down(world.clone(), length));
    world.spawn(deployment::deploy(world.clone(), length));
    world.spawn(operator::run_random_commands(world.clone(), length));
    settle(world).await
}

/// Sweeps each minute until all work that is not paused has ended. `None` after a violation.
async fn settle(world: &Arc<World>) -> Option<()> {
    let began = Instant::now();
    sleep(world.seconds(0..60)).await;
    while !world.has_failed() {
        let missing = world.audit().missing();
        let open = world.audit().open_work(world).map(|key| key.to_string()).or(missing.clone());
        if open.is_none() && world.is_quiet() && !world.has_faults() {
            return Some(());
        }
        let in_time = began.elapsed() < SETTLE_TIMEOUT;
        world.require(
            Invariant::CaughtUp,
            in_time || missing.is_none(),
            format_args!("{missing:?} never came"),
        );
        world.require(Invariant::Settles, in_time, format_args!("still open: {open:?}"));
        // A round with nothing to find costs as much as several events, so most are left out.
        if open.is_some() || world.has_faults() {
            let world = world.clone();
            world.clone().spawn(async move { _ = fleet::sweep(&world).await });
        }
        if world.has_faults() {
            sleep(world.millis(0..100)).await;
            world.expire(3);
        }
        sleep(MINUTE).await;
    }
    None
}
