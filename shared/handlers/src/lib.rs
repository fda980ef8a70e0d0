//! Destinations written in Rust: the [`Handler`] API, and the [`builtin`] handlers that use it.
//!
//! `pokea-delivery` runs handlers, and exports what a handler of your own needs.

pub mod builtin;
pub mod views;

mod context;

use std::{collections::BTreeMap, sync::Arc};

pub use async_trait::async_trait;
use http::HeaderMap;
pub use pokea_inbox::record::Failure;
use pokea_inbox::{
    Config, Ledger,
    config::Target,
    ports::Key,
    record::{Event, FailureClass},
};
use pokea_json as json;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

pub use self::context::{Changes, Context, Effect};

/// Business work whose writes happen exactly once.
///
/// `handle` may run several times for one event, but only one run's writes and effects commit,
/// together with the delivery's "done" mark. So a handler should cause side effects only through
/// its [`Context`].
///
/// ```
/// use pokea_handlers::{Context, Failure, Handler, Handlers, Incoming, async_trait};
///
/// struct Tally;
///
/// #[async_trait]
/// impl Handler for Tally {
///     async fn handle(&self, event: &Incoming<'_>, cx: &mut Context<'_>) -> Result<(), Failure> {
///         let name = format!("tally:{}", event.event_type);
///         let seen: u64 = cx.get(&name).await?.unwrap_or(0);
///         cx.put_shared(&name, &(seen + 1)).await
///     }
/// }
///
/// // In pokea.toml: [destinations.counter] handler = "tally"
/// let handlers = Handlers::builtin().with("tally", Tally);
/// assert!(handlers.contains("tally"));
/// ```
#[async_trait]
pub trait Handler: Send + Sync {
    /// Handles one event. After an error nothing is written, and the delivery is retried.
    async fn handle(&self, event: &Incoming<'_>, cx: &mut Context<'_>) -> Result<(), Failure>;

    /// Checks a destination that names this handler, before any event is delivered to it.
    fn check(&self, _destination: &str, _settings: &Value, _config: &Config) -> Result<(), String> {
        Ok(())
    }
}

/// An event as a handler sees it.
#[non_exhaustive]
pub struct Incoming<'a> {
    /// The source that received the event.
    pub source: &'a str,
    /// The event's id.
    pub id: &'a str,
    /// The event's type; empty if it has none.
    pub event_type: &'a str,
    /// The bytes that the sender signed.
    pub body: &'a [u8],
    /// The headers that the scheme and the source's `forward_headers` name.
    pub headers: &'a HeaderMap,
    /// The request's query, without its `?`; empty if it had none.
    pub query: &'a str,
    /// For an item of a batch, the batch's JSON with its list of items emptied.
    pub envelope: Option<&'a RawValue>,
    /// The authoritative state, if the route reconciles; fetched for this attempt.
    pub state: Option<&'a RawValue>,
    /// The reference of the callback through which the event came.
    pub reference: Option<&'a str>,
    /// The same on every attempt. Use it for an external call that cannot be an [`Effect`].
    pub idempotency_key: &'a str,
    document: Option<&'a RawValue>,
    settings: &'a Value,
}

impl Incoming<'_> {
    /// The body as JSON, such as one of the [`views`].
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        serde_json::from_slice(json::without_bom(self.body))
            .map_err(|_| FailureClass::UnexpectedBody.into())
    }

    /// The string, number or boolean at a JSON pointer, as text.
    ///
    /// The value may be an amount of money, so the reading is strict. `None` unless the whole body
    /// is valid JSON and no key on the pointer's path is repeated, even in another letter case.
    pub fn field(&self, pointer: &str) -> Option<String> {
        json::text(json::sole(self.document?, pointer)?)
    }

    /// The first value of one of the [`headers`](Self::headers), if it is text.
    pub fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.headers.get(name)?.as_bytes()).ok()
    }

    /// The destination's `settings` table.
    pub fn settings<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        Deserialize::deserialize(self.settings).map_err(|_| FailureClass::HandlerSettings.into())
    }
}

/// What the worker gives one run of a handler.
pub struct Invocation<'a> {
    /// The event's key.
    pub key: &'a Key,
    /// The event's record.
    pub event: &'a Event,
    /// The bytes to handle.
    pub body: &'a [u8],
    /// The body, if it is valid JSON.
    pub document: Option<&'a RawValue>,
    /// The sender's headers that are forwarded.
    pub headers: &'a HeaderMap,
    /// The request's query.
    pub query: &'a str,
    /// For an item of a batch, the batch's JSON with its list of items emptied.
    pub envelope: Option<&'a RawValue>,
    /// The authoritative state, if the route reconciles.
    pub state: Option<&'a RawValue>,
    /// The delivery's idempotency key.
    pub idempotency_key: &'a str,
    /// The destination's settings.
    pub settings: &'a Value,
}

/// The handlers that a worker knows, by name.
#[derive(Clone, Default)]
pub struct Handlers(BTreeMap<String, Arc<dyn Handler>>);

impl Handlers {
    /// `myaza-status` and `alkax-refund`.
    pub fn builtin() -> Self {
        Self::default()
            .with("myaza-status", builtin::MyazaStatus)
            .with("alkax-refund", builtin::AlkaxRefund)
    }

    /// Adds a handler, or replaces the handler of that name.
    pub fn with(mut self, name: &str, handler: impl Handler + 'static) -> Self {
        self.0.insert(name.to_owned(), Arc::new(handler));
        self
    }

    /// Whether there is a handler of this name.
    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// What these handlers find wrong with the destinations that name them.
    pub fn problems(&self, config: &Config) -> Vec<String> {
        let check = |(destination, target): (&String, &Target)| {
            let Target::Handler { name, settings } = target else { return None };
            let problem = self.get(name)?.check(destination, settings, config).err()?;
            Some(format!("destination {destination:?} (handler {name:?}): {problem}"))
        };
        config.destinations.iter().map(|(name, d)| (name, &d.target)).filter_map(check).collect()
    }

    /// Runs a handler once, and returns what it wants to commit.
    pub async fn run(
        &self,
        name: &str,
        ledger: &Ledger,
        invocation: Invocation<'_>,
    ) -> Result<Changes, Failure> {
        let Invocation { key, event, .. } = invocation;
        let incoming = Incoming {
            source: &event.source,
            id: &event.id,
            event_type: &event.event_type,
            body: invocation.body,
            headers: invocation.headers,
            query: invocation.query,
            envelope: invocation.envelope,
            state: invocation.state,
            reference: event.reference.as_deref(),
            idempotency_key: invocation.idempotency_key,
            document: invocation.document,
            settings: invocation.settings,
        };
        let mut context = Context::new(ledger, key);
        self.get(name).ok_or(FailureClass::UnknownHandler)?.handle(&incoming, &mut context).await?;
        Ok(context.into_changes())
    }

    fn get(&self, name: &str) -> Option<&dyn Handler> {
        self.0.get(name).map(Arc::as_ref)
    }
}
