//! The shapes of application that the pace is measured against.

use std::time::Duration;

use pokea_delivery::pace::Outcome::{Success, Throttled, Unavailable};
use pokea_testkit::applications::{queueing, refusing, tenfold, windowed};

use super::Scenario;

const SECOND: Duration = Duration::from_secs(1);

/// An application that takes anything in 100 ms, and nothing waiting.
pub const HEALTHY: Scenario = Scenario {
    name: "Healthy, with 20 new events a second",
    settings: "",
    application: || Box::new(|now| (now + 100, Success)),
    destinations: 1,
    backlog: 0,
    arrivals: Some(Duration::from_millis(50)),
    seconds: 30,
    workers: 50,
    crashes: false,
    bug: None,
};

const BACKLOG: Scenario = Scenario { arrivals: None, seconds: 40, ..HEALTHY };

/// A set rate, across several hand-overs, with new events among the backlog.
pub const RATE: Scenario = Scenario {
    name: "`rate = \"5/s\"`",
    settings: "rate = '5/s'",
    backlog: 1_100,
    arrivals: Some(Duration::from_secs(7)),
    seconds: 200,
    ..BACKLOG
};

/// A rate so low that no dispatcher waits for the next request.
pub const ONE_A_MINUTE: Scenario = Scenario {
    name: "`rate = \"1/m\"`",
    settings: "rate = '1/m'",
    backlog: 30,
    arrivals: Some(Duration::from_secs(290)),
    seconds: 1_200,
    ..BACKLOG
};

/// A set concurrency, with requests that are in flight at each hand-over.
pub const CONCURRENCY: Scenario = Scenario {
    name: "`concurrency = 10`, 1 s or 10 s by event",
    settings: "concurrency = 10",
    application: || {
        let mut latency = tenfold();
        Box::new(move |now| (now + 10 * latency(now), Success))
    },
    backlog: 600,
    seconds: 260,
    ..BACKLOG
};

/// A set concurrency, with requests so quick that the store's latency matters.
pub const QUICK_CONCURRENCY: Scenario = Scenario {
    name: "`concurrency = 10`, 100 ms",
    settings: "concurrency = 10",
    backlog: 4_000,
    ..BACKLOG
};

/// An application that reports overload.
pub const REFUSING: Scenario = Scenario {
    name: "Takes 10 at once in 100 ms, answers the rest 429",
    application: || Box::new(refusing(|_| 10, 100, Throttled(None))),
    backlog: 4_000,
    ..BACKLOG
};

/// An API with a rate limit.
pub const COUNTING: Scenario = Scenario {
    name: "Takes 5 a second, answers the rest 429 with `Retry-After: 1`",
    application: || Box::new(windowed(5, 1000, 5, Some(SECOND))),
    backlog: 600,
    seconds: 100,
    ..BACKLOG
};

/// An application that never reports overload.
pub const QUEUEING: Scenario = Scenario {
    name: "Ten workers of 1 s behind a queue",
    application: || Box::new(queueing(|_| 10, |_| 1000)),
    backlog: 600,
    ..BACKLOG
};

/// The same, with half its workers gone after 30 s.
pub const HALVING: Scenario = Scenario {
    name: "Twenty workers of 500 ms, and ten after 30 s",
    application: || Box::new(queueing(|now| if now < 30_000 { 20 } else { 10 }, |_| 500)),
    backlog: 2_500,
    seconds: 80,
    ..BACKLOG
};

/// An outage of 30 s, which would use up these retries.
pub const OUTAGE: Scenario = Scenario {
    name: "Answers 503 for 30 s; `retries = [\"5s\", \"10s\"]`",
    settings: "retries = ['5s', '10s']",
    application: || Box::new(|now| (now + 20, if now < 30_000 { Unavailable } else { Success })),
    backlog: 5_000,
    seconds: 50,
    ..BACKLOG
};

/// A slow destination with more new events than a small stack's workers could wait for.
pub const SLOW: Scenario = Scenario {
    name: "10 s each, 10 new events a second, 5 workers",
    application: || Box::new(|now| (now + 10_000, Success)),
    arrivals: Some(Duration::from_millis(100)),
    seconds: 200,
    workers: 5,
    ..BACKLOG
};

/// More destinations with a backlog than there are workers.
pub const CROWD: Scenario = Scenario {
    name: "Eight destinations with `rate = \"1/s\"`, 5 workers",
    settings: "rate = '1/s'",
    destinations: 8,
    backlog: 200,
    arrivals: Some(Duration::from_secs(20)),
    seconds: 150,
    workers: 5,
    ..BACKLOG
};

/// The quick tests' scenarios.
pub const QUICK: [Scenario; 12] = [
    HEALTHY,
    RATE,
    ONE_A_MINUTE,
    CONCURRENCY,
    QUICK_CONCURRENCY,
    REFUSING,
    COUNTING,
    QUEUEING,
    HALVING,
    OUTAGE,
    SLOW,
    CROWD,
];

/// Scenarios too long for a test.
pub const LARGE: [Scenario; 3] = [
    Scenario {
        name: "20,000 waiting, 10 s each",
        application: SLOW.application,
        backlog: 20_000,
        seconds: 200,
        ..BACKLOG
    },
    Scenario {
        name: "50,000 waiting, 1 s each",
        application: || Box::new(|now| (now + 1000, Success)),
        backlog: 50_000,
        ..BACKLOG
    },
    Scenario { name: "A million waiting, 100 ms each", backlog: 1_000_000, seconds: 30, ..BACKLOG },
];
