//! The checks that each source's events are arriving.

use anyhow::Result;
use pokea_operator::{Arrivals, SourceArrivals};

use super::Finding;
use crate::{
    output::words,
    target::{Target, TargetArgs},
};

const CHECK: &str = "arrivals";

pub async fn examine(target: &Target) -> Result<Vec<Finding>> {
    let arrivals = target.operator.arrivals().await?;
    let mut findings =
        Vec::from_iter(arrivals.sources.iter().flat_map(|(name, it)| refusals(name, it)));
    findings.extend(remedies(&arrivals, &target.args));
    Ok(findings)
}

fn refusals(name: &str, source: &SourceArrivals) -> Vec<Finding> {
    let last = source
        .last_accepted
        .map_or("no event yet".into(), |at| format!("its last event {}", words::relative(at)));
    let harmful =
        source.refusals.iter().filter(|it| it.may_lose_events || source.last_accepted.is_none());
    let findings = Vec::from_iter(harmful.map(|it| {
        let requests = words::count(it.count as usize, "request");
        let message = format!(
            "source {name:?} has refused {requests} ({}), the latest {}, and had {last}",
            it.reason,
            words::relative(it.last)
        );
        let is_ongoing = it.may_lose_events && Some(it.last) > source.last_accepted;
        if is_ongoing {
            Finding::error(CHECK, message, it.meaning)
        } else {
            Finding::warning(CHECK, message, it.meaning)
        }
    }));
    if findings.is_empty() && !source.silent {
        vec![Finding::ok(CHECK, format!("source {name:?} has had {last}"))]
    } else {
        findings
    }
}

/// The findings that a person must act on: silence, a failing catch-up and quarantined requests.
pub fn remedies(arrivals: &Arrivals, target: &TargetArgs) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (name, source) in &arrivals.sources {
        let run = |command: &str| target.command(&format!("{command} {name}"));
        if source.silent {
            let message =
                format!("source {name:?} has been silent for longer than its expect_every");
            findings.push(Finding::error(
                CHECK,
                message,
                "see at the sender whether the endpoint is switched on",
            ));
        }
        if let Some(failure) = &source.catch_up_failure {
            let help = format!("`{} --dry-run` tries again, and names the fix", run("catch-up"));
            findings.push(Finding::error(
                CHECK,
                format!("source {name:?} cannot catch up: {failure}"),
                help,
            ));
        }
        if source.quarantined > 0 {
            let message = format!(
                "source {name:?} has {} in quarantine",
                words::count(source.quarantined, "request")
            );
            findings.push(Finding::warning(
                CHECK,
                message,
                format!("once its key is right, run `{}`", run("recover")),
            ));
        }
    }
    findings
}
