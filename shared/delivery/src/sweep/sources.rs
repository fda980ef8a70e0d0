//! Checks the sources: notices silence, and ends quarantines on time.

use std::{collections::BTreeSet, time::Duration};

use pokea_inbox::{
    Fault, Ledger, SourceHistories, SourceHistory, Telemetry, quarantine::Quarantine,
};

/// `found` are the sources of events that the sweeper has come across, which may have been removed.
pub(super) async fn check(ledger: &Ledger, found: &BTreeSet<String>) -> Result<(), Fault> {
    let (sources, now) = (&ledger.config.sources, ledger.now());
    let update = |histories: &mut SourceHistories| {
        for name in sources.keys().chain(found) {
            histories.entry(name.clone()).or_default();
        }
        histories.iter_mut().for_each(|(name, history)| history.update(sources.get(name), now));
    };
    for (name, history) in ledger.change_source_histories(update).await? {
        let source = sources.get(&name);
        if let Some(limit) = source.and_then(|source| source.expect_every) {
            check_silence(ledger, &name, &history, limit).await?;
        }
        if history.quarantines {
            let is_empty = Quarantine::of(ledger, &name).remove_expired().await?;
            if is_empty && source.is_none_or(|source| source.quarantine.is_none()) {
                change(ledger, &name, |history| history.quarantines = false).await?;
            }
        }
    }
    Ok(())
}

async fn check_silence(
    ledger: &Ledger,
    source: &str,
    history: &SourceHistory,
    limit: Duration,
) -> Result<(), Fault> {
    let last = ledger.last_arrival(source).await?;
    let quiet_for = ledger.now().since(last.or(history.expecting_since).unwrap_or_default());
    let silent = quiet_for > limit;
    // Once the last event has expired, only this record can tell when it came.
    let is_outdated = last
        .zip(history.expecting_since)
        .is_some_and(|(last, since)| last.since(since) > limit / 10);
    if silent != history.silent || is_outdated {
        let update = |history: &mut SourceHistory| {
            (history.silent, history.expecting_since) = (silent, last.or(history.expecting_since));
        };
        change(ledger, source, update).await?;
    }
    ledger.emit(Telemetry::Silence {
        source,
        silent,
        quiet_for,
        is_news: silent != history.silent,
    });
    Ok(())
}

async fn change(
    ledger: &Ledger,
    name: &str,
    change: impl Fn(&mut SourceHistory),
) -> Result<(), Fault> {
    let change = |all: &mut SourceHistories| all.get_mut(name).into_iter().for_each(&change);
    ledger.change_source_histories(change).await.map(drop)
}
