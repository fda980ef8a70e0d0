//! Finds why a captured request fails, by trying the usual mistakes. The endpoint never does this.

mod body;
mod mechanisms;
mod published;
mod signature;

use std::{fmt, time::Duration};

use humantime_serde::re::humantime::format_duration;
use jiff::Timestamp;

pub use self::mechanisms::diagnose_url;
pub use self::published::diagnose_with;
use crate::{
    Description, Keys, MAX_SIGNATURES, Refusal, Request, Scheme, TimeUnit, Verdict, fields::Fields,
    place::Place, rules::Stamp,
};

/// A verdict, with the reasons for a refusal.
#[derive(Debug)]
pub struct Diagnosis {
    /// What the endpoint would decide.
    pub verdict: Result<Verdict, Refusal>,
    /// The reasons for a refusal. Empty only if the request is accepted.
    pub findings: Vec<Finding>,
}

/// One problem with a request. A finding quotes no key, signature or body.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// The kind of mistake, for programs that read the finding.
    pub cause: Cause,
    /// What is wrong.
    pub problem: String,
    /// How to fix it.
    pub help: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.problem)
    }
}

/// The kinds of mistake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The JSON was parsed and written again after it was signed.
    Reserialised,
    /// A final newline was added or lost, or line endings or a BOM changed.
    Newline,
    /// The sender's or the receiver's copy of the key has white space or quotes around it.
    KeyWhitespace,
    /// The key was decoded when it should not be, or the reverse.
    KeyEncoding,
    /// The key cannot be decoded.
    UnusableKey,
    /// The signature has another algorithm, encoding or prefix, or covers something else.
    SignatureFormat,
    /// Milliseconds for seconds, or the reverse.
    TimeUnit,
    /// The time is outside the window.
    ClockSkew,
    /// The request is signed by another scheme.
    OtherScheme,
    /// The request was signed for another URL.
    OtherUrl,
    /// The secret in the URL is absent, or is not the source's.
    UrlSecret,
    /// The signature is valid, but the content cannot be decrypted.
    Decryption,
    /// Something that the scheme needs is absent or unreadable.
    Incomplete,
    /// The header and the body name different events.
    IdMismatch,
    /// The request is for another account, or from another issuer.
    Recipient,
    /// The sender's published key is unavailable or untrusted.
    PublishedKey,
    /// The body does not match the signed hash.
    BodyHash,
    /// The handshake's challenge does not have the sender's form.
    Challenge,
    /// The caller's address is not allowed.
    Address,
    /// None of the usual mistakes: another key, or another body.
    Unknown,
}

impl Cause {
    fn found(self, problem: impl Into<String>, help: impl Into<String>) -> Finding {
        Finding { cause: self, problem: problem.into(), help: help.into() }
    }
}

/// Judges a request as [`Scheme::verify`] does, and explains a refusal.
pub fn diagnose(
    scheme: &Scheme,
    request: &Request<'_>,
    keys: Keys<'_>,
    now: Timestamp,
) -> Diagnosis {
    let verdict = scheme.verify(request, keys, now);
    let case = Case { scheme: &scheme.form_of(request, keys.signing), request, keys, now };
    let findings = verdict.as_ref().err().map(|&refusal| case.explain(refusal)).unwrap_or_default();
    Diagnosis { verdict, findings }
}

#[derive(Clone, Copy)]
struct Case<'a> {
    scheme: &'a Scheme,
    request: &'a Request<'a>,
    keys: Keys<'a>,
    now: Timestamp,
}

impl Case<'_> {
    fn explain(&self, refusal: Refusal) -> Vec<Finding> {
        if let Some(finding) =
            self.decryption().or_else(|| self.layout(refusal)).or_else(|| self.secret_url(refusal))
        {
            return vec![finding];
        }
        let mut findings = Vec::from_iter(if self.is_signed() {
            self.lifetime().or_else(|| self.time())
        } else {
            self.signature()
        });
        if findings.is_empty() {
            findings.push(self.plainly(refusal));
            findings.extend(
                self.lookalikes().filter(|_| refusal == Refusal::Missing && !self.is_signed()),
            );
        }
        findings
    }

    fn is_signed(&self) -> bool {
        self.scheme.authenticate(self.request, self.keys.signing).is_ok()
    }

    /// The scheme with part of its description changed, and without its alternatives.
    fn altered(&self, change: impl FnOnce(&mut Description)) -> Option<Scheme> {
        let alone = |description: &mut Description| {
            description.alternatives = None;
            change(description);
        };
        self.scheme.changed(alone).ok()
    }

    fn time(&self) -> Option<Finding> {
        let proof = self.scheme.authenticate(self.request, self.keys.signing).ok()?;
        let fields =
            Fields::new(self.request, self.request.body, &[]).laid_out(&self.scheme.rules.layout);
        let window = self.scheme.window_for(&fields);
        let age_by = |scheme: &Scheme| scheme.age(&proof, &fields, self.now).ok().flatten();
        let age = age_by(self.scheme);
        if age.is_some_and(|age| window.admits(age)) {
            return None;
        }

        // A capture is often old, so no unit may fit the window. Pick the unit that gives the
        // smallest age.
        let units = [TimeUnit::Seconds, TimeUnit::Milliseconds, TimeUnit::Rfc3339].into_iter();
        let ages = units.filter_map(|unit| {
            Some((age_by(&self.altered(|d| d.timestamp_unit = Some(unit))?)?, unit))
        });
        let nearest = ages.min_by_key(|(age, _)| age.unsigned_abs());
        if let Some((_, unit)) = nearest.filter(|(nearest, _)| Some(*nearest) != age) {
            let (given, wanted) = (unit.name(), self.scheme.rules.unit.name());
            return Some(Cause::TimeUnit.found(
                format!("the signature is good, but the timestamp is in {given} and the scheme expects {wanted}"),
                format!("send {wanted}; if the sender really uses {given}, set `timestamp_unit = \"{given}\"`"),
            ));
        }

        let age = age?;
        let seconds = age.unsigned_abs().as_secs();
        let (span, limit) =
            (format_duration(Duration::from_secs(seconds)), format_duration(window.limit(age)));
        let side = if age.is_negative() { "in the future" } else { "old" };
        let narrowed = if window == self.scheme.window {
            ""
        } else {
            ", as the request's own header narrows it"
        };
        Some(Cause::ClockSkew.found(
            format!("the signature is good, but the timestamp is {span} ({seconds} s) {side}; the limit is {limit}{narrowed}"),
            format!(
                "synchronise the clocks; to judge a capture at the time it was signed, pass `--now {}`",
                self.now.as_second().saturating_sub(age.as_secs())
            ),
        ))
    }

    /// What can be said when none of the usual mistakes explains the refusal.
    fn plainly(&self, refusal: Refusal) -> Finding {
        match refusal {
            Refusal::Missing => Cause::Incomplete.found(
                self.absent().unwrap_or_else(|| refusal.to_string()),
                "capture the whole request, and check that no proxy drops headers",
            ),
            Refusal::Malformed | Refusal::Timestamp => Cause::Incomplete.found(
                refusal.to_string(),
                format!(
                    "send one timestamp, in {}, at most {MAX_SIGNATURES} signatures, and each signed field once",
                    self.scheme.rules.unit.name()
                ),
            ),
            Refusal::Unconfigured => Cause::Incomplete.found(
                refusal.to_string(),
                match self.scheme.missing_settings().next() {
                    Some((name, _)) => format!("give `settings.{name}`"),
                    None if self.scheme.signs_url() => "give the public URL".into(),
                    None => "give the `endpoint_id`".into(),
                },
            ),
            Refusal::IdMismatch => Cause::IdMismatch.found(
                format!("the signature is good, but {refusal}"),
                "send the body's own id in the header",
            ),
            Refusal::UnusableKey => match self.keys.signing.iter().find_map(|key| self.scheme.check_key(key).err()) {
                Some(invalid) => Cause::UnusableKey.found(invalid.problem, invalid.help),
                None => Cause::UnusableKey.found(refusal.to_string(), "give the key, or the handshake's verify token"),
            },
            Refusal::Check(check) => self.broken(check),
            Refusal::KeyUnavailable => Cause::PublishedKey.found(refusal.to_string(), "fetch it"),
            Refusal::Signature => Cause::Unknown.found(
                format!("{refusal}, and none of the usual mistakes explains it"),
                "check that the key is this endpoint's, in this environment, and that the body is the bytes received",
            ),
        }
    }

    fn absent(&self) -> Option<String> {
        let rules = &*self.scheme.rules;
        if !rules.methods.contains(self.request.method) {
            return Some(format!(
                "this scheme takes no events by {}, and it is no handshake",
                self.request.method
            ));
        }
        let token = self.token();
        let fields = Fields::new(self.request, self.request.body, &[])
            .laid_out(&rules.layout)
            .with_token(token.as_ref());
        let signed_headers =
            rules.signed.places().filter(|place| matches!(place, Place::Header(_)));
        let needed = [&rules.signature]
            .into_iter()
            .chain(rules.timestamp_place())
            .chain(signed_headers)
            .chain(rules.key_source.iter().flat_map(|source| source.places()));
        match (needed.chain(&rules.require).find(|place| !fields.has(place)), &rules.timestamp) {
            (Some(Place::Header(name)), _) => Some(format!("the header {name} is missing")),
            (Some(place), _) if rules.items.is_some() => {
                Some(format!("an item has nothing at {place}"))
            }
            (Some(place), _) => Some(format!("the request has nothing at {place}")),
            (None, Some(Stamp::Part(prefix))) => {
                Some(format!("the signature header has no `{prefix}` part"))
            }
            (None, _) => None,
        }
    }

    /// Names the other built-in schemes whose signature's place is present in the request.
    fn lookalikes(&self) -> Option<Finding> {
        let fields = Fields::new(self.request, self.request.body, &[]);
        let carried = |scheme: &Scheme| {
            scheme.rules.signature != self.scheme.rules.signature
                && !scheme.has_secret_path()
                && fields.has(&scheme.rules.signature)
        };
        let names: Vec<_> = Scheme::builtins()
            .filter(|(_, scheme)| carried(scheme))
            .map(|(name, _)| name)
            .collect();
        (!names.is_empty()).then(|| {
            let problem = format!("the request carries the signature of {}", names.join(" or "));
            Cause::OtherScheme.found(problem, "judge it by that scheme, with that sender's key")
        })
    }
}
