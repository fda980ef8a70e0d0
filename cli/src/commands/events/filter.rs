//! The options that choose events.

use std::{fmt, str::FromStr};

use anyhow::Result;
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;
use pokea_inbox::{Time, config::OUTBOX, record::State};
use pokea_operator::{FieldMatch, Filter, Search};

use crate::{
    error::{problem, warn},
    target::Target,
};

/// The options that cannot be combined with an event's id.
pub const NOT_WITH_ID: [&str; 7] =
    ["event_type", "state", "since", "until", "fields", "contains", "when"];

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Which events")]
pub struct FilterArgs {
    /// Only this source's
    #[arg(long, value_name = "NAME")]
    pub source: Option<String>,
    /// Only of this type; * stands for any text
    #[arg(long = "type", value_name = "PATTERN")]
    pub event_type: Option<String>,
    /// Only with a delivery to this destination
    #[arg(long, value_name = "NAME")]
    pub destination: Option<String>,
    /// Only in this state: that of the delivery to --destination, or else of the worst delivery
    #[arg(long, value_parser = states())]
    state: Option<State>,
    /// Only those that arrived from then on: 2h (ago), 2027-01-02 (UTC) or 2027-01-02T03:04:05Z
    #[arg(long, value_name = "TIME")]
    since: Option<When>,
    /// Only those that arrived before then
    #[arg(long, value_name = "TIME")]
    until: Option<When>,
    /// Only with this whole value anywhere in the body, query or headers; it reads every body
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    contains: Option<String>,
    /// Only with this value in the body, such as /data/customer=cus_1; it can be repeated
    #[arg(long = "where", value_name = "POINTER=VALUE")]
    fields: Vec<FieldMatch>,
    /// Only where this expression holds, as in a route: '.data.amount >= 999'
    #[arg(long, value_name = "EXPRESSION")]
    when: Option<String>,
}

fn states() -> impl TypedValueParser<Value = State> {
    PossibleValuesParser::new(State::ALL.map(State::as_str)).try_map(|it| it.parse::<State>())
}

impl FilterArgs {
    /// The values to search quarantined requests for. Empty if the filter also has a state, type,
    /// destination or expression, because only a stored event can be tested against those.
    pub fn values(&self) -> Vec<&str> {
        if self.state.is_some()
            || [&self.event_type, &self.destination, &self.when].iter().any(|it| it.is_some())
        {
            return Vec::new();
        }
        self.fields.iter().map(FieldMatch::value).chain(self.contains.as_deref()).collect()
    }

    pub fn covers(&self, arrival: Timestamp) -> bool {
        self.since.as_ref().is_none_or(|it| it.at <= arrival)
            && self.until.as_ref().is_none_or(|it| arrival < it.at)
    }

    pub async fn resolve(&self, target: &Target) -> Result<Filter> {
        // A removed source's events are still stored, so an unknown name is only a warning.
        if let Some(name) = self.source.as_ref().filter(|name| *name != OUTBOX)
            && let Err(error) = target.source(name)
        {
            warn(format!("{error} now"), "check its name, unless it has been removed");
        }
        if let Some(name) = &self.destination
            && !target.ledger().statuses().await?.contains_key(name)
            && let Err(error) = target.require_destination(name)
        {
            warn(format!("{error} now"), "check its name, unless it has been removed");
        }
        let mut search = Search::default();
        (search.fields, search.contains) = (self.fields.clone(), self.contains.clone());
        if let Some(expression) = &self.when {
            let mistake =
                |it: pokea_operator::Mistake| problem(format!("--when: {}", it.message), it.help);
            search = search.when(expression).map_err(mistake)?;
        }
        Ok(Filter {
            source: self.source.clone(),
            event_type: self.event_type.clone(),
            destination: self.destination.clone(),
            state: self.state,
            since: self.since.as_ref().map(|when| when.at),
            until: self.until.as_ref().map(|when| when.at),
            search,
            ..Filter::default()
        })
    }
}

#[derive(Clone)]
pub struct When {
    pub typed: String,
    pub at: Timestamp,
}

/// Prints the text as it was typed. A replay is identified by this output, so `--since 2h` must
/// print the same a minute later.
impl fmt::Debug for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.typed.fmt(f)
    }
}

impl FromStr for When {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.split(|char: char| !char.is_alphabetic()).any(|unit| unit == "M") {
            return Err("`M` could be minutes or months; write 30m or 30months");
        }
        let ago =
            || Some((Time::from(Timestamp::now()) - humantime::parse_duration(text).ok()?).into());
        let date = || format!("{text}T00:00:00Z").parse().ok();
        let at = text.parse().ok().or_else(date).or_else(ago);
        let at =
            at.ok_or("write 2h, 2027-01-02, or a time with its offset: 2027-01-02T03:04:05Z")?;
        Ok(Self { typed: text.to_owned(), at })
    }
}
