//! Why an attempt failed.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

use super::Reply;

/// Keeps a delivery's history within its kilobyte.
const MAX_NAME: usize = 48;
const RECONCILE: &str = "reconcile_";

macro_rules! classes {
    ($($(#[$doc:meta])* $class:ident = $name:literal,)*) => {
        /// The cause of a failed attempt. It is stored and logged by name, so it never holds a URL,
        /// a body or a secret.
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(from = "String", into = "String")]
        pub enum FailureClass {
            $($(#[$doc])* $class,)*
            /// The request for the authoritative state failed in this way.
            Reconcile(Box<Self>),
            /// A name that a handler or an AWS service chose.
            Other(String),
        }

        impl From<String> for FailureClass {
            fn from(mut name: String) -> Self {
                name.truncate(name.floor_char_boundary(MAX_NAME));
                match name.as_str() {
                    $($name => Self::$class,)*
                    other => match other.strip_prefix(RECONCILE) {
                        Some(cause) => Self::Reconcile(Box::new(cause.into())),
                        None => Self::Other(name),
                    },
                }
            }
        }

        impl fmt::Display for FailureClass {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$class => f.write_str($name),)*
                    Self::Reconcile(cause) => write!(f, "{RECONCILE}{cause}"),
                    Self::Other(name) => f.write_str(name),
                }
            }
        }
    };
}

classes! {
    /// The answer was neither a success nor a redirect.
    Status = "status",
    /// The answer was a redirect, which Pokea does not follow.
    Redirect = "redirect",
    /// There was no connection, DNS and TLS included.
    Connect = "connect",
    /// The connection broke.
    Network = "network",
    /// There was no answer in time.
    Timeout = "timeout",
    /// The answer was longer than allowed.
    TooLarge = "too_large",
    /// The answer was not JSON.
    NotJson = "not_json",
    /// The event lacks a usable value for a field of the URL.
    Field = "field",
    /// The filled-in URL is not valid.
    Url = "url",
    /// The request could not be built.
    Request = "request",
    /// The request could not be signed.
    Signing = "signing",
    /// The system has no root certificates.
    NoRootCertificates = "no_root_certificates",

    /// The destination is an AWS service, and the inbox is local.
    NeedsAws = "needs_aws",
    /// The destination's ARN cannot be read.
    BadArn = "bad_arn",
    /// The Lambda destination returned an error.
    FunctionError = "function_error",

    /// The worker died during the attempt, which may have arrived.
    Interrupted = "interrupted",
    /// The worker stalled for so long that the attempt could have outlasted its lease.
    LeaseTooShort = "lease_too_short",
    /// The store did not answer.
    Store = "store",
    /// Other writers kept changing a record.
    Contended = "contended",
    /// A record is damaged, or of a newer format.
    UnreadableRecord = "unreadable_record",
    /// A record expired during the attempt.
    MissingRecord = "missing_record",
    /// The body's object is not in the bucket.
    BodyMissing = "body_missing",

    /// The route's `when` raised an error.
    WhenError = "when_error",
    /// The route's `when` gave no value.
    WhenNoValue = "when_no_value",
    /// The route's `when` gave several values.
    WhenSeveralValues = "when_several_values",
    /// The route's `when` needed too much time, memory or depth.
    WhenLimit = "when_limit",
    /// The route's `transform` raised an error.
    TransformError = "transform_error",
    /// The route's `transform` gave no value.
    TransformNoValue = "transform_no_value",
    /// The route's `transform` gave several values.
    TransformSeveralValues = "transform_several_values",
    /// The route's `transform` needed too much time, memory or depth, or its result is too large.
    TransformLimit = "transform_limit",

    /// The handler panicked.
    Panic = "panic",
    /// The worker has no handler of the configured name.
    UnknownHandler = "unknown_handler",
    /// The settings are not of the type that the handler asked for.
    HandlerSettings = "handler_settings",
    /// The body is not of the type that the handler asked for.
    UnexpectedBody = "unexpected_body",
    /// A record is not of the type that the handler asked for.
    UnexpectedRecord = "unexpected_record",
    /// The handler's record cannot be written as JSON.
    RecordNotJson = "record_not_json",
    /// The handler's record is over the limit.
    RecordTooLarge = "record_too_large",
    /// The handler touched more records than one commit takes.
    TooManyRecords = "too_many_records",
    /// The handler's effect names no destination that can take it.
    EffectToNowhere = "effect_to_nowhere",
    /// The handler's effect cannot be written as JSON.
    EffectNotJson = "effect_not_json",
    /// The handler's effect is over the limit.
    EffectTooLarge = "effect_too_large",
    /// The handler emitted more effects than one commit takes.
    TooManyEffects = "too_many_effects",
}

impl FailureClass {
    /// Whether a route's `when` failed.
    pub fn is_condition(&self) -> bool {
        matches!(
            self,
            Self::WhenError | Self::WhenNoValue | Self::WhenSeveralValues | Self::WhenLimit
        )
    }

    /// Whether a route's expression failed, which no retry would mend and no destination is to blame for.
    pub fn is_expression(&self) -> bool {
        self.is_condition()
            || matches!(
                self,
                Self::TransformError
                    | Self::TransformNoValue
                    | Self::TransformSeveralValues
                    | Self::TransformLimit
            )
    }
}

impl From<&str> for FailureClass {
    fn from(name: &str) -> Self {
        name.to_owned().into()
    }
}

impl From<FailureClass> for String {
    fn from(class: FailureClass) -> Self {
        class.to_string()
    }
}

/// A failed attempt, with what the other side answered.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{class}")]
pub struct Failure {
    /// The cause.
    pub class: FailureClass,
    /// The HTTP status, if there was an answer.
    pub status: Option<u16>,
    /// How long the other side asked us to wait.
    pub retry_after: Option<Duration>,
    /// The start of the answer's body.
    pub reply: Option<Reply>,
}

impl Failure {
    /// A failure with no answer. A handler gives a short name of its own, such as `no_amount`.
    pub fn new(class: impl Into<FailureClass>) -> Self {
        Self { class: class.into(), status: None, retry_after: None, reply: None }
    }
}

impl From<FailureClass> for Failure {
    fn from(class: FailureClass) -> Self {
        Self::new(class)
    }
}
