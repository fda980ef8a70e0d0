//! `pokea.toml`, checked and resolved.

mod api;
mod catch_up;
mod destination;
mod error;
mod expression;
mod file;
mod headers;
mod limits;
mod names;
pub(crate) mod never_kept;
mod order;
mod overlap;
mod route;
mod route_id;
mod sign_as;
mod source;
mod syntax;
mod urls;

use std::{collections::BTreeMap, time::Duration};

use http::HeaderName;
use ipnet::IpNet;
use pokea_verify::{Description, Scheme};
use wildmatch::WildMatch;

#[cfg(feature = "schema")]
pub use self::file::json_schema;
pub(crate) use self::names::is_misspelling;
pub use self::{
    api::{Api, NextPage},
    catch_up::CatchUp,
    error::ConfigError,
    expression::{ExpressionKey, ExpressionMistake},
    limits::Rate,
    route_id::RouteId,
    sign_as::SignAs,
    urls::Address,
};
use self::{
    error::{Checked, Path},
    file::File,
};

/// The source that handlers' effects are filed under. No configured source may take the name.
pub const OUTBOX: &str = "outbox";

/// How long a finished event is kept unless its source says otherwise.
pub const DEFAULT_RETENTION: Duration = Duration::from_secs(90 * 24 * 60 * 60);

/// A whole configuration. Names are 1 to 64 of `a-z`, `0-9`, `-` and `_`.
#[derive(Clone, Debug)]
pub struct Config {
    /// Scopes event ids and idempotency keys.
    pub environment: String,
    /// The schemes that the file itself describes, by name.
    pub schemes: BTreeMap<String, Scheme>,
    /// The endpoints, by name.
    pub sources: BTreeMap<String, Source>,
    /// Where events go, by name.
    pub destinations: BTreeMap<String, Destination>,
    /// Which events go where. A source reaches at most 32 destinations.
    pub routes: Vec<Route>,
}

impl Config {
    /// Reads the text of a `pokea.toml`, and stops at its first mistake.
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        // TOML would keep a CRLF inside a multi-line string.
        let unix = text.replace("\r\n", "\n");
        let parsed = syntax::read(&unix)
            .and_then(|file| Self::resolve(file).map_err(|mistake| mistake.locate(&unix)));
        parsed.map_err(|error| error.relative_to(text))
    }

    fn resolve(file: File) -> Checked<Self> {
        let root = Path::default();
        names::check(&file)?;
        let base =
            |(name, scheme): (&String, &Description)| Some((name.clone(), scheme.extends.clone()?));
        let bases = file.schemes.iter().filter_map(base).collect();
        let schemes = source::schemes(file.schemes, &root.key("schemes"))?;
        let apis = root.key("apis").each(file.apis, api::check)?;
        let sources = root.key("sources").each(file.sources, |source, at| {
            source::resolve(source, (&schemes, &bases), &apis, at)
        })?;
        let destinations =
            root.key("destinations").each(file.destinations, destination::resolve)?;
        let environment = file.environment;
        let mut config = Self { environment, schemes, sources, destinations, routes: Vec::new() };
        config.routes = route::resolve_all(file.routes, &config, &root.key("routes"))?;
        sign_as::check(&config, &root.key("routes"))?;
        Ok(config)
    }

    /// The routes of an event's source and type, in the file's order.
    pub fn routes_for<'a>(
        &'a self,
        source: &str,
        event_type: &str,
    ) -> impl Iterator<Item = &'a Route> {
        self.routes.iter().filter(move |route| route.matches(source, event_type))
    }

    /// The scheme of this name: the file's own, or a built-in one.
    pub fn scheme(&self, name: &str) -> Option<Scheme> {
        self.schemes.get(name).cloned().or_else(|| Scheme::builtin(name))
    }

    /// The sources that have a route to a destination, in the routes' order.
    pub fn sources_of(&self, destination: &str) -> impl Iterator<Item = &Source> {
        let routes = self.routes.iter().filter(move |route| route.to == destination);
        routes.filter_map(|route| self.sources.get(&route.source))
    }

    /// How long a source's finished events are kept; `None` is for ever.
    pub fn retention(&self, source: &str) -> Option<Duration> {
        self.sources.get(source).map_or(Some(DEFAULT_RETENTION), |source| source.retention)
    }
}

/// One endpoint.
#[derive(Clone, Debug)]
pub struct Source {
    /// The scheme's name, as the file gives it.
    pub scheme_name: String,
    /// How its sender signs, with the source's own settings (window, endpoint id) applied.
    pub scheme: Scheme,
    /// Its public URL, for a scheme that signs one.
    pub url: Option<String>,
    /// How long a finished event is kept; `None` is for ever.
    pub retention: Option<Duration>,
    /// How its events are ordered, unless a route says otherwise.
    pub order: Option<Ordering>,
    /// Who may call; empty for anyone.
    pub allow_ips: Vec<IpNet>,
    /// Silence for longer than this raises an alarm.
    pub expect_every: Option<Duration>,
    /// How long its refused requests are kept, if they are.
    pub quarantine: Option<Duration>,
    /// How to find the events that never arrived.
    pub catch_up: Option<Box<CatchUp>>,
    /// Whether Pokea knows an API that lists the sender's events, even while `catch_up` is off.
    /// Idempotency keys depend on this, so switching `catch_up` must not change it.
    pub is_listed: bool,
    /// The headers, besides the scheme's, that destinations get. The patterns are in lower case.
    pub forward_headers: Vec<WildMatch>,
}

/// How to tell an entity's newer event from an older one, by JSON pointers into the body.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ordering {
    /// Names the entity.
    pub key: String,
    /// An RFC 3339 time or a number.
    pub version: String,
    /// A body that has this field is not ordered.
    pub unless: Option<String>,
    /// Makes these events one kind, whatever their types.
    pub kind: Option<String>,
}

/// Sends some of a source's events to a destination.
#[derive(Clone, Debug)]
pub struct Route {
    /// Identifies the route in the deliveries that it makes.
    pub id: RouteId,
    /// A configured source, or [`OUTBOX`].
    pub source: String,
    /// Patterns of event types; empty for all.
    pub types: Vec<WildMatch>,
    /// A configured destination.
    pub to: String,
    /// The route's own ordering, or else its source's.
    pub order: Option<Ordering>,
    /// The state to fetch before each attempt.
    pub reconcile: Option<Reconcile>,
    /// The text of a jq condition.
    pub when: Option<String>,
    /// The text of a jq expression, whose result is sent in place of the body.
    pub transform: Option<String>,
    /// How long after an event's arrival its delivery is due.
    pub delay: Duration,
}

impl Route {
    /// Whether an event is of its source and types. The route's `when` may still leave the event out.
    pub fn matches(&self, source: &str, event_type: &str) -> bool {
        self.source == source
            && (self.types.is_empty() || self.types.iter().any(|it| it.matches(event_type)))
    }
}

/// An authenticated GET for the authoritative state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reconcile {
    /// Joined, the parts make the URL. No field is in the URL's scheme, host or port.
    pub url: Vec<UrlPart>,
    /// Sent with the request.
    pub headers: Vec<Header>,
}

/// A piece of a URL template.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UrlPart {
    /// Literal text.
    Text(String),
    /// A JSON pointer into the event, written `{/data/id}`.
    Field(String),
}

/// A header that Pokea adds to a request of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    /// Never the name of a header that Pokea sets itself.
    pub name: HeaderName,
    /// The value, or the text before the secret, such as `Bearer `.
    pub prefix: String,
    /// The name of a key among the destinations' secrets, which ends the value.
    pub secret: Option<String>,
}

/// Somewhere that events go.
#[derive(Clone, Debug)]
pub struct Destination {
    /// The kind of destination, and its address.
    pub target: Target,
    /// The time for one attempt, reconciliation included: 15 s by default, 60 s at most.
    pub timeout: Duration,
    /// The wait before each retry, before jitter. A delivery dies when they run out.
    pub retries: Vec<Duration>,
    /// The most attempts that start in a span of time, over the whole stack.
    pub rate: Option<Rate>,
    /// The most attempts at once, over the whole stack.
    pub concurrency: Option<u32>,
    /// The statuses after which a delivery is dead at once.
    pub give_up_on: Vec<u16>,
}

impl Destination {
    /// Whether it gets requests that are signed as their senders sign them.
    pub fn signs_as_sender(&self) -> bool {
        matches!(self.target, Target::Http { sign_as: SignAs::Sender, .. })
    }
}

/// The kinds of destination.
#[derive(Clone, Debug)]
pub enum Target {
    /// A signed POST.
    Http {
        /// The URL, or the name of the secret that holds it.
        url: Address,
        /// Sent besides Pokea's own.
        headers: Vec<Header>,
        /// Whose signature the request gets.
        sign_as: SignAs,
    },
    /// An AWS service.
    Service {
        /// The service that the ARN belongs to.
        service: Service,
        /// The queue, bus or function.
        arn: String,
    },
    /// Rust code in the worker.
    Handler {
        /// The name that it was registered under.
        name: String,
        /// For the handler to read.
        settings: serde_json::Value,
    },
}

/// The AWS services that can be a destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    /// A queue.
    Sqs,
    /// An event bus.
    EventBridge,
    /// A function, invoked synchronously.
    Lambda,
}
