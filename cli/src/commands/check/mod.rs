mod cases;

use std::process::ExitCode;

use anyhow::Result;
use console::style;
use serde::Serialize;
use url::Url;

use self::cases::{Case, Plan};
use super::{
    Common,
    choice::{Choice, Given},
    verdict,
};
use crate::{
    error::problem,
    http, input,
    output::{self, text::Line},
    sender::{self, Signer},
};

const UNSEEN: &str = "\
These cannot be seen from outside, so look in the receiver's own records:
  - an event is stored before it is answered 2xx, and trouble with storage is answered 5xx
  - the resend and the conflict had no effect, and the refused requests left no trace
  - signatures are compared in constant time";

/// Run a sender's pre-production checks against a receiver that you own
///
/// It sends real test events, whose ids start with evt_check_. Give a second key on a second line
/// to check a rotation. Exits with 1 if a check fails.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pokea check https://app.example.com/hooks/myaza --scheme myaza
  pokea check http://127.0.0.1:8787/webhooks/kyc --source kyc")]
pub struct Args {
    /// The receiver: any, not only Pokea
    #[arg(value_parser = http::parse_url)]
    url: Url,
    #[command(flatten)]
    choice: Choice,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Mark {
    Pass,
    Fail,
    Skip,
}

#[derive(Serialize)]
struct Outcome {
    check: &'static str,
    result: Mark,
    status: Option<u16>,
    detail: String,
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<ExitCode> {
        let (url, chosen) =
            (self.url, self.choice.resolve(&common.target, Given::default()).await?);
        if let Some((name, _)) = chosen.scheme.missing_settings().next() {
            let message = format!("this scheme needs `settings.{name}`");
            return Err(problem(message, "give a source that has it, with --source NAME"));
        }
        if !chosen.scheme.can_sign() || chosen.keys.is_empty() {
            return Err(problem(
                "the checks sign their requests, and need a key that you share with the sender",
                "give that key; if only the sender can sign, use the sender's own test events",
            ));
        }
        let public = chosen.url.unwrap_or_else(|| url.to_string());
        let signer = Signer {
            scheme: chosen.scheme,
            keys: chosen.keys,
            url: public,
            others: chosen.others,
            local: None,
        };
        // Report a key that cannot sign before asking for confirmation.
        cases::all(&signer)?;
        tell!(
            "This sends real test events to {}, which will act on them. \
             Pokea holds the conflicting one, and raises alarms.",
            url.origin().ascii_serialization()
        );
        input::confirm("Send them?", common.yes || http::is_loopback(&url))?;

        let client = http::client_for(&url)?;
        let mut marks = Vec::new();
        for Case { name, plan } in cases::all(&signer)? {
            let (result, status, detail) = match plan {
                // A receiver that refuses everything would pass every check of a refusal.
                _ if marks.first() == Some(&Mark::Fail) => {
                    (Mark::Skip, None, "it proves nothing until a valid event passes".into())
                }
                Plan::Skip(why) => (Mark::Skip, None, why.into()),
                Plan::Send(signed, expect) => {
                    let answer = sender::post(&client, &signer.address(&url, &signed), &signed)
                        .await
                        .map_err(|error| {
                            http::unreachable(
                                &url,
                                error,
                                "check the URL, and that the receiver is up",
                            )
                        })?;
                    let status = answer.status.as_u16();
                    let outcome = answer.outcome.iter().map(|it| format!(" {}", Line(it)));
                    let got = format!("{status}{}", outcome.collect::<String>());
                    match expect.is_met_by(&answer) {
                        true => (Mark::Pass, Some(status), got),
                        false => (Mark::Fail, Some(status), format!("{got}, expected {expect}")),
                    }
                }
            };
            marks.push(result);
            print(common, &Outcome { check: name, result, status, detail })?;
        }
        let count = |mark| marks.iter().filter(|&&it| it == mark).count();
        let (passed, failed, skipped) = (count(Mark::Pass), count(Mark::Fail), count(Mark::Skip));
        tell!("\n{passed} passed, {failed} failed, {skipped} skipped.\n{UNSEEN}");
        Ok(verdict(failed == 0))
    }
}

fn print(common: &Common, outcome: &Outcome) -> Result<()> {
    if common.json {
        return output::json(outcome);
    }
    let mark = match outcome.result {
        Mark::Pass => style("pass").green(),
        Mark::Fail => style("FAIL").red().bold(),
        Mark::Skip => style("skip").dim(),
    };
    say!("{mark}  {:<14}  {}", outcome.check, outcome.detail);
    Ok(())
}
