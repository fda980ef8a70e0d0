//! Explains what goes wrong with tokens, published keys and settings.

use jiff::Timestamp;

use super::{Case, Cause, Diagnosis, Finding, diagnose};
use crate::{
    Check, Fetched, KeyProblem, Keys, Refusal, Request, Scheme, claim::Token, fields::Fields,
};

/// [`diagnose`], for any scheme: a published key is taken from what has been `fetched`.
pub fn diagnose_with(
    scheme: &Scheme,
    request: &Request<'_>,
    keys: Keys<'_>,
    fetched: Fetched<'_>,
    now: Timestamp,
) -> Diagnosis {
    let refusal = match scheme.keys_among(request, keys.signing, fetched, now) {
        Ok(signing) => return diagnose(scheme, request, Keys { signing: &signing, ..keys }, now),
        Err(refusal) => refusal,
    };
    let finding = match scheme.wanted_key(request) {
        Ok(Some(wanted)) => key_problem(wanted.url(), wanted.read_among(fetched, now).err()),
        _ => Case { scheme, request, keys, now }.plainly(refusal),
    };
    Diagnosis { verdict: Err(refusal), findings: vec![finding] }
}

impl Diagnosis {
    /// The diagnosis of a request from an address that the source does not allow.
    pub fn outsider() -> Self {
        Self { verdict: Err(Check::Address.into()), findings: vec![outsider()] }
    }
}

fn outsider() -> Finding {
    let help =
        "if the address is the sender's, add it to `allow_ips`; `X-Forwarded-For` never counts";
    Cause::Address.found(Check::Address.to_string(), help)
}

fn key_problem(url: Option<&str>, problem: Option<KeyProblem>) -> Finding {
    let origin =
        url.map_or("the request's certificates".into(), |url| format!("the answer of {url}"));
    let Some(problem) = problem else {
        return Cause::PublishedKey.found(
            format!("{origin} has no key with the id that the request names"),
            "check the source's environment, and use an answer from the time of the request",
        );
    };
    let help = match problem {
        KeyProblem::NotFetched => "add it to the file, as \"fetched\": {\"URL\": \"the answer\"}",
        KeyProblem::Untrusted => "to trust a test's root, add its PEM to the file as \"roots\"",
        KeyProblem::Dates => "to judge a capture at the time when it arrived, pass `--now`",
        _ => "check the source's environment, and that the request is the sender's",
    };
    Cause::PublishedKey.found(format!("{origin}: {problem}"), help)
}

impl Case<'_> {
    pub(super) fn token(&self) -> Option<Token> {
        self.scheme.token(self.request, &Fields::new(self.request, self.request.body, &[])).ok()?
    }

    /// Explains a correctly signed token that has expired or is not valid yet.
    pub(super) fn lifetime(&self) -> Option<Finding> {
        let proof = self.scheme.authenticate(self.request, self.keys.signing).ok()?;
        self.scheme.check_lifetime(&proof, self.now).err()?;
        let (start, end) = proof.token?.lifetime(self.scheme.rules.format()).ok()?;
        let (time, state) = match end.filter(|end| *end < self.now.as_second() as f64) {
            Some(end) => (end as i64, "expired"),
            None => (start? as i64, "only starts"),
        };
        Some(Cause::ClockSkew.found(
            format!(
                "the signature is good, but it {state} at {}",
                Timestamp::from_second(time).ok()?
            ),
            format!(
                "synchronise the clocks; to judge a capture while it was valid, pass `--now {time}`"
            ),
        ))
    }

    pub(super) fn broken(&self, check: Check) -> Finding {
        let rules = &*self.scheme.rules;
        let (cause, help) = match check {
            Check::Recipient => return self.recipient(),
            Check::KeyUrl => {
                let allowed = rules.description.public_key.iter().flat_map(|key| key.urls());
                let allowed: Vec<_> = allowed.filter_map(|url| self.scheme.values.fill(url)).collect();
                let help = format!("check the source's settings; keys come only from {}", allowed.join(" or "));
                (Cause::PublishedKey, help)
            }
            Check::Address => return outsider(),
            Check::Chain => (Cause::PublishedKey, "check that the request is the sender's".into()),
            Check::Algorithm => {
                let names: Vec<_> = rules.algorithms.iter().map(|algorithm| algorithm.name()).collect();
                (Cause::SignatureFormat, format!("sign with {}, and no `crit`", names.join(" or ")))
            }
            Check::BodyHash => (
                Cause::BodyHash,
                "verify the bytes as received, and have the sender sign their hash".into(),
            ),
            Check::Coverage => (
                Cause::SignatureFormat,
                "sign the body or its `Content-Digest`, and each header in the scheme's `require`".into(),
            ),
            Check::Oracle => (
                Cause::Challenge,
                "answering would sign a forged event; if the sender really sent this, widen the handshake's `challenge`".into(),
            ),
        };
        cause.found(check.to_string(), help)
    }

    /// Names the place and the setting that differ, and quotes neither value.
    fn recipient(&self) -> Finding {
        let (token, content) = (self.token(), self.scheme.content(self.request));
        let fields = Fields::new(self.request, &content, &[]).with_token(token.as_ref());
        let is_unmet = |result| result == Err(Refusal::Check(Check::Recipient));
        let mut expectations = self.scheme.rules.expectations.iter();
        let Some(unmet) = expectations.find(|it| is_unmet(it.check(&fields, &self.scheme.values)))
        else {
            let help = "configure the public URL exactly as the sender has it";
            return Cause::OtherUrl.found("the token is for another URL", help);
        };
        let present = unmet.places.iter().find(|place| fields.has(place));
        let (problem, help) = match (present, unmet.settings().next()) {
            (Some(place), Some(name)) => (
                format!("the value at {place} does not fit `settings.{name}`"),
                "if the request is yours, correct the setting; if not, it is rightly refused",
            ),
            (Some(place), None) => (
                format!("the value at {place} is not what the scheme expects"),
                "check that the request is from this sender",
            ),
            (None, _) => {
                let places: Vec<_> = unmet.places.iter().map(ToString::to_string).collect();
                (
                    format!("the request has nothing at {}", places.join(" or ")),
                    "check that the request is from this sender",
                )
            }
        };
        Cause::Recipient.found(problem, help)
    }
}
