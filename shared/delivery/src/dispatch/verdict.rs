//! What the end of an attempt means for the delivery, the pace and the circuit breaker.

use std::time::Duration;

use pokea_inbox::{
    config::Destination,
    record::{Failure, FailureClass},
};

use crate::pace::{Evidence, Outcome};

/// How SQS, EventBridge and Lambda say 429.
const AWS_THROTTLING: [&str; 6] = [
    "KmsThrottled",
    "KMS.ThrottlingException",
    "RequestThrottled",
    "Throttling",
    "ThrottlingException",
    "TooManyRequestsException",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Success,
    /// The destination asked for fewer requests. No attempt is spent.
    Throttled(Option<Duration>),
    /// Pokea's own store failed. No attempt is spent.
    OurFault,
    /// Trying again cannot help.
    Final,
    /// The event is at fault, so the failure says nothing of the destination.
    BadEvent,
    /// The destination is at fault, or the event: one attempt cannot tell.
    Failed(Outcome),
}

impl Verdict {
    pub fn of(failure: &Failure, destination: &Destination) -> Self {
        let cause = match &failure.class {
            class if class.is_expression() => return Self::Final,
            // `give_up_on` is about the destination's answers, not those of the sender's API.
            FailureClass::Reconcile(cause) => cause,
            _ if failure.status.is_some_and(|it| destination.give_up_on.contains(&it)) => {
                return Self::Final;
            }
            class => class,
        };
        match (cause, failure.status, failure.retry_after) {
            (_, Some(429), wait) | (_, Some(503), wait @ Some(_)) => Self::Throttled(wait),
            (FailureClass::Other(code), _, wait) if AWS_THROTTLING.contains(&code.as_str()) => {
                Self::Throttled(wait)
            }
            (FailureClass::Store | FailureClass::Contended | FailureClass::LeaseTooShort, ..) => {
                Self::OurFault
            }
            (
                FailureClass::BodyMissing
                | FailureClass::Field
                | FailureClass::Url
                | FailureClass::UnexpectedBody,
                ..,
            ) => Self::BadEvent,
            (FailureClass::Timeout, ..) => Self::Failed(Outcome::TimedOut),
            (FailureClass::Connect | FailureClass::Network, ..) | (_, Some(502..=504), _) => {
                Self::Failed(Outcome::Unavailable)
            }
            _ => Self::Failed(Outcome::Failed),
        }
    }

    /// What the attempt tells the limiter.
    pub fn outcome(self) -> Outcome {
        match self {
            Self::Success => Outcome::Success,
            Self::Throttled(wait) => Outcome::Throttled(wait),
            Self::Failed(outcome) => outcome,
            Self::OurFault | Self::Final | Self::BadEvent => Outcome::Failed,
        }
    }

    /// What the attempt tells the circuit breaker, if anything.
    pub fn evidence(self, event: &str, is_first: bool) -> Option<Evidence<'_>> {
        match self {
            Self::Success => Some(Evidence::Success),
            Self::Failed(outcome) => {
                Some(Evidence::Failure { event, is_first, timed_out: outcome == Outcome::TimedOut })
            }
            Self::Throttled(_) | Self::OurFault | Self::Final | Self::BadEvent => None,
        }
    }
}

/// What became of a claim.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Ended {
    /// `None` if nothing was sent.
    pub verdict: Option<Verdict>,
    /// How long until the delivery is due again, if it is still open.
    pub again_in: Option<Duration>,
}

impl Ended {
    /// Whether nothing was sent, and the delivery keeps its due time.
    pub fn is_put_back(&self) -> bool {
        self.verdict.is_none() && self.again_in == Some(Duration::ZERO)
    }
}
