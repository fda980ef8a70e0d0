//! The options that choose events.

use std::{fmt, str::FromStr};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;
use pokea_inbox::{Time, config::OUTBOX, record::State};
use pokea_operator::{FieldMatch, Filter};

use crate::{error::warn, target::Target};

/// The options that an event's id leaves no room for.
pub const NOT_WITH_ID: [&str; 5] = ["event_type", "state", "since", "until", "field"];

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Which events")]
pub struct FilterArgs {
    /// Only this source's
    #[arg(long, value_name = "NAME")]
    pub source: Option<String>,
    /// Only of this type; * stands for any text
    #[arg(long = "type", value_name = "PATTERN")]
    pub event_type: Option<String>,
    /// Only in this state, which is that of an event's worst delivery
    #[arg(long, value_parser = states())]
    state: Option<State>,
    /// Only those that arrived from then on: 2h (ago), 2027-01-02 (UTC) or 2027-01-02T03:04:05Z
    #[arg(long, value_name = "TIME")]
    since: Option<When>,
    /// Only those that arrived before then
    #[arg(long, value_name = "TIME")]
    until: Option<When>,
    /// Only with this value in the body, such as /data/customer=cus_1; it reads every body
    #[arg(long = "where", value_name = "POINTER=VALUE")]
    pub field: Option<FieldMatch>,
}

fn states() -> impl TypedValueParser<Value = State> {
    PossibleValuesParser::new(State::ALL.map(State::as_str)).try_map(|it| it.parse::<State>())
}

impl FilterArgs {
    pub fn resolve(&self, target: &Target) -> Filter {
        // Its events outlast a source that has been removed, so this is no error.
        if let Some(name) = self.source.as_ref().filter(|name| *name != OUTBOX)
            && let Err(error) = target.source(name)
        {
            warn(format!("{error} now"), "check its name, unless it has been removed");
        }
        Filter {
            source: self.source.clone(),
            event_type: self.event_type.clone(),
            state: self.state,
            since: self.since.as_ref().map(|when| when.at),
            until: self.until.as_ref().map(|when| when.at),
            field: self.field.clone(),
            oldest_first: false,
        }
    }
}

#[derive(Clone)]
struct When {
    typed: String,
    at: Timestamp,
}

/// As it was typed, so that `--since 2h` names the same replay a minute later.
impl fmt::Debug for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.typed.fmt(f)
    }
}

impl FromStr for When {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let ago =
            || Some((Time::from(Timestamp::now()) - humantime::parse_duration(text).ok()?).into());
        let date = || format!("{text}T00:00:00Z").parse().ok();
        let at = text.parse().ok().or_else(date).or_else(ago);
        let at =
            at.ok_or("write 2h, 2027-01-02, or a time with its offset: 2027-01-02T03:04:05Z")?;
        Ok(Self { typed: text.to_owned(), at })
    }
}
