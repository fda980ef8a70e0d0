//! Each destination gets its deliveries at its own pace.

mod breaker;
mod limiter;
mod outages;
