//! `--probe`: the checks that send events through the stack's real gateway and functions.

mod bodies;
mod prober;

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use http::StatusCode;
use pokea_aws::probe::{FAIL_ONCE, HOLD};

use self::{
    bodies::{Body, Case},
    prober::{Answer, Event, Prober, random_key},
};
use super::{Finding, Level};
use crate::{error::problem, target::Stack};

/// The shortest timeout that any sender has.
const SENDERS_TIMEOUT: Duration = Duration::from_secs(3);
/// Each try keeps one function busy for a moment, and a new account may run only ten at once.
const COLD_START_TRIES: usize = 4;
const TIMING_SAMPLES: usize = 3;

/// Runs every probe, and removes what they stored. `wait` is the time that a delivery may take.
pub async fn run(stack: &Stack, wait: Duration) -> Result<Vec<Finding>> {
    let prober = Prober::start(stack).await?;
    let is_rest_api = stack.parameters.get("FrontDoor").is_some_and(|it| it == "rest");
    let mut findings = tokio::select! {
        findings = all(&prober, is_rest_api, wait) => findings,
        _ = tokio::signal::ctrl_c() => vec![Finding::error("probes", "were interrupted", "run them again")],
    };
    findings.push(match prober.run.remove().await {
        Ok(()) => Finding::ok("cleanup", "the probes' records and bodies are removed"),
        Err(error) => Finding::warning(
            "cleanup",
            format!("failed: {error}"),
            "what is left expires within days",
        ),
    });
    Ok(findings)
}

async fn all(prober: &Prober, is_rest_api: bool, wait: Duration) -> Vec<Finding> {
    // This probe is first, because the function may still be cold.
    let cold = match cold_start(prober).await {
        Ok(finding) => finding,
        // If a plain event fails, every other probe would fail in the same way.
        Err(error) => return vec![failure("event", "a plain event", &error)],
    };
    let judge = |check, what, result: Result<String>| match result {
        Ok(seen) => Finding::ok(check, format!("{what} {seen}")),
        Err(error) => failure(check, what, &error),
    };
    let mut findings = vec![cold, judge("answer_time", "an event", answer_time(prober).await)];
    findings.extend(odd_bodies(prober, bodies::cases(is_rest_api), wait).await);
    findings.push(judge("duplicate", "a second copy", duplicate(prober, wait).await));
    findings.push(judge("refusal", "a wrong signature", refusal(prober).await));
    findings.push(judge("retry", "an event that fails once", retry(prober, wait).await));
    findings
}

fn failure(check: &'static str, what: &str, error: &anyhow::Error) -> Finding {
    let finding = Finding::failed(check, error);
    Finding { message: format!("{what}: {}", finding.message), ..finding }
}

/// Times a cold start. A held request keeps its function busy, so Lambda starts another
/// function for the next request.
async fn cold_start(prober: &Prober) -> Result<Finding> {
    const CHECK: &str = "cold_start";
    for _ in 0..COLD_START_TRIES {
        let event = Event { is_held: true, ..prober.event(CHECK, Body::plain()) };
        let Answer { report, time, .. } = prober.send_valid(&event).await?;
        if report.is_some_and(|report| report.is_cold) {
            let message =
                format!("a function that had to start answered in {} ms", time.as_millis());
            return Ok(match time < SENDERS_TIMEOUT {
                true => Finding::ok(CHECK, message),
                false => Finding::warning(
                    CHECK,
                    message,
                    "some senders wait only 3 s; run this again from near the stack's Region, and read the receive function's log",
                ),
            });
        }
    }
    let help = "run this again after a deployment, or when the stack has been quiet";
    Ok(Finding::warning(CHECK, "not seen, since enough functions were already running", help))
}

/// Checks that the sender waits for one write, and not for the work that follows the answer.
async fn answer_time(prober: &Prober) -> Result<String> {
    let fastest = async |is_held| {
        let mut answers = Vec::new();
        for _ in 0..TIMING_SAMPLES {
            // The pause lets the function finish the previous request's work.
            tokio::time::sleep(if is_held { HOLD } else { HOLD / 2 }).await;
            let event = Event { is_held, ..prober.event("timed", Body::plain()) };
            answers.push(prober.send_valid(&event).await?);
        }
        anyhow::Ok(answers.into_iter().min_by_key(|answer| answer.time).expect("there are samples"))
    };
    let (plain, held) = (fastest(false).await?, fastest(true).await?);
    if held.time > plain.time + HOLD / 2 {
        bail!(problem(
            "was answered only after the function's later work had ended",
            "senders also wait for the queue; check for an extension or a proxy around the function",
        ));
    }
    match plain.report.unwrap_or_default().writes[..] {
        [write] => Ok(format!(
            "is answered in {} ms from here, after one write of {} ms",
            plain.time.as_millis(),
            write.as_millis()
        )),
        ref writes => bail!(problem(
            format!("waited for {} writes", writes.len()),
            "deploy this version of Pokea"
        )),
    }
}

/// Sends every body before it waits for any delivery, so that a missing worker costs one wait.
async fn odd_bodies(prober: &Prober, cases: Vec<Case>, wait: Duration) -> Vec<Finding> {
    let mut sent = Vec::new();
    for case in cases {
        let event = prober.event(case.check, case.body.clone());
        sent.push((prober.send_valid(&event).await, event, case));
    }
    let (mut findings, deadline) = (Vec::new(), Instant::now() + wait);
    for (answer, event, Case { check, what, is_rare, .. }) in sent {
        findings.push(match answer {
            Err(error) if is_rare => Finding {
                level: Level::Warning,
                help: Some("this matters only if one of your senders sends such bodies".into()),
                ..failure(check, what, &error)
            },
            Err(error) => failure(check, what, &error),
            Ok(_) => match prober.attempts_until_done(&event, deadline).await {
                Ok(_) => Finding::ok(check, format!("{what} is delivered unchanged")),
                Err(error) => failure(check, what, &error),
            },
        });
    }
    findings
}

async fn duplicate(prober: &Prober, wait: Duration) -> Result<String> {
    let event = prober.event("duplicate", Body::plain());
    prober.send_valid(&event).await?;
    if !prober.send_valid(&event).await?.is_duplicate {
        bail!(problem(
            "was taken for a new event",
            "check what stands between the function and its table"
        ));
    }
    prober.attempts_until_done(&event, Instant::now() + wait).await?;
    Ok("is answered 200 as a duplicate".into())
}

async fn refusal(prober: &Prober) -> Result<String> {
    let event = Event { key: random_key(), ..prober.event("refusal", Body::plain()) };
    let status = prober.send(&event).await?.status;
    if status != StatusCode::UNAUTHORIZED || prober.is_stored(&event).await? {
        let help = "it must get 401 and not be stored; check what stands in front of the function";
        bail!(problem(format!("was answered {status}"), help));
    }
    Ok("is answered 401, and not stored".into())
}

async fn retry(prober: &Prober, wait: Duration) -> Result<String> {
    let event = prober.event(FAIL_ONCE, Body::plain());
    prober.send_valid(&event).await?;
    let attempts = prober.attempts_until_done(&event, Instant::now() + wait).await?;
    Ok(format!("is delivered by attempt {attempts}"))
}
