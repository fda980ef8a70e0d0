//! Sends requests to a sender's API, within the API's rate limit.

use std::time::Duration;

use bytes::Bytes;
use http::{
    HeaderValue, Request, Response, StatusCode,
    header::{ACCEPT, AUTHORIZATION},
};
use pokea_delivery::transport::{FailureClass, judge};
use pokea_inbox::{Fault, Time, config};
use secrecy::ExposeSecret;
use tokio::time::{Instant, sleep_until, timeout};

use crate::{CatchUp, Error, token};

/// Far more than a page of large events needs, yet a small part of the sweeper's memory.
const MAX_ANSWER: usize = 16 * 1024 * 1024;
const TIMEOUT: Duration = Duration::from_secs(20);
/// GitHub's docs ask for at least this wait when an answer names no time.
const DEFAULT_WAIT: Duration = Duration::from_secs(60);
const MAX_WAIT: Duration = Duration::from_secs(60 * 60);

pub(crate) struct Client<'a> {
    catch_up: &'a CatchUp,
    settings: &'a config::CatchUp,
    next_request: Instant,
}

impl<'a> Client<'a> {
    pub fn new(catch_up: &'a CatchUp, settings: &'a config::CatchUp) -> Self {
        Self { catch_up, settings, next_request: Instant::now() }
    }

    /// Fetches `url`, and fails unless the answer is a success. The request carries the API key, so
    /// the URL's host must come from the configuration and never from an answer.
    pub async fn get(&mut self, url: &str) -> Result<Response<Bytes>, Error> {
        sleep_until(self.next_request).await;
        let api = &self.settings.api;
        self.next_request =
            Instant::now() + Duration::from_secs(1) / api.requests_per_second.into();

        let mut request = Request::get(url).header(AUTHORIZATION, self.authorization().await?);
        request =
            api.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let mut request =
            request.body(Bytes::new()).map_err(|_| Error::Api(FailureClass::Request.into()))?;
        request.headers_mut().entry(ACCEPT).or_insert(HeaderValue::from_static("application/json"));

        let answer = timeout(TIMEOUT, self.catch_up.http.send(request, MAX_ANSWER)).await;
        let answer = answer.unwrap_or(Err(FailureClass::Timeout.into())).map_err(Error::Api)?;
        let now = self.catch_up.ledger.now();
        let Err(failure) = judge(&answer, now) else { return Ok(answer) };

        // GitHub signals a rate limit with 403 or 429, and gives the reset time in a header.
        let number = |name| answer.headers().get(name)?.to_str().ok()?.parse::<i64>().ok();
        let reset =
            number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
        let asked =
            failure.retry_after.or(reset.map(|at| Time(at.saturating_mul(1000)).since(now)));
        let wait = match answer.status() {
            StatusCode::TOO_MANY_REQUESTS => asked.or(Some(DEFAULT_WAIT)),
            StatusCode::FORBIDDEN => asked,
            _ => None,
        };
        Err(wait.map_or(Error::Api(failure), |wait| {
            Error::RateLimited(wait.clamp(Duration::from_secs(1), MAX_WAIT))
        }))
    }

    async fn authorization(&self) -> Result<HeaderValue, Error> {
        let (CatchUp { ledger, keys, .. }, name) = (self.catch_up, &self.settings.secret);
        let mut live = keys.current().await.map_err(Fault::from)?.live(name, ledger.timestamp());
        if live.is_empty() {
            live = keys.fresh().await.map_err(Fault::from)?.live(name, ledger.timestamp());
        }
        let key = live.into_iter().next().ok_or_else(|| Error::NoKey(name.clone()))?;
        let bearer = match &self.settings.issuer {
            Some(issuer) => token::sign(&key, issuer, ledger.now()),
            None => Some(key),
        };
        let value = bearer
            .and_then(|it| HeaderValue::try_from(format!("Bearer {}", it.expose_secret())).ok());
        let mut value = value.ok_or_else(|| Error::UnusableKey(name.clone()))?;
        value.set_sensitive(true);
        Ok(value)
    }
}
