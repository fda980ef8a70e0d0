//! The requests that `pokea check` sends, and the answer that each request should get.

use std::{fmt, time::Duration};

use anyhow::Result;
use bytes::Bytes;
use http::{HeaderName, HeaderValue};
use jiff::Timestamp;
use pokea_inbox::Time;
use pokea_json as json;
use pokea_verify::{Id, Sample, Signed, Variants};
use secrecy::SecretString;

use crate::{
    keys::generate_for,
    sender::{Answer, Signer, new_id},
};

/// How far outside the window a test's time is, so that clock skew cannot bring it back inside.
const MARGIN: Duration = Duration::from_secs(120);
const NO_TIME: &str = "the scheme signs no time";

pub struct Case {
    pub name: &'static str,
    pub plan: Plan,
}

pub enum Plan {
    Send(Box<Signed>, Expect),
    Skip(&'static str),
}

#[derive(Clone, Copy)]
pub enum Expect {
    Accepted,
    /// Answered as a success, and not stored as a new event.
    Known,
    Refused,
    Conflict,
}

impl Expect {
    pub fn is_met_by(self, Answer { status, outcome, .. }: &Answer) -> bool {
        match self {
            Self::Accepted => status.is_success(),
            Self::Known => status.is_success() && outcome.as_deref() != Some("accepted"),
            Self::Refused => matches!(status.as_u16(), 400 | 401 | 403),
            Self::Conflict => status.as_u16() == 409,
        }
    }
}

impl fmt::Display for Expect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Accepted => "2xx",
            Self::Known => "2xx for a duplicate",
            Self::Refused => "400, 401 or 403",
            Self::Conflict => "409",
        })
    }
}

/// Every case, in the order of sending. The valid event comes first.
pub fn all(signer: &Signer) -> Result<Vec<Case>> {
    let maker = Maker { signer, now: Timestamp::now() };
    let (first, window) = (maker.event(None), signer.scheme.window());
    let valid = maker.sign(&first)?;
    let id = signer.judge(&valid)?.map(|(id, _)| id);
    let now = Time::from(maker.now);
    let (stale, future) =
        window.map(|it| (now - it.behind - MARGIN, now + it.ahead + MARGIN)).unzip();
    let wrong_key = signer.sign(&maker.event(None), &[generate_for(&signer.scheme)?], maker.now)?;
    let unknown_type = maker.sign(&maker.event(Some("pokea_check.unknown_type")))?;
    let plans = [
        ("valid", send(valid, Expect::Accepted)),
        ("changed byte", maker.changed_byte()?),
        ("wrong key", send(wrong_key, Expect::Refused)),
        ("stale", maker.mistimed(stale, None)?),
        ("future", maker.mistimed(future, None)?),
        ("widened window", maker.widened(stale)?),
        ("resend", maker.resend(&first, id.as_ref())?),
        ("conflict", maker.conflict(&first, id.as_ref())?),
        ("mismatched id", maker.mismatched_id()?),
        ("second key", maker.rotation(signer.keys.get(1..2))?),
        ("both keys", maker.both_keys()?),
        ("unknown type", send(unknown_type, Expect::Accepted)),
    ];
    Ok(plans.map(|(name, plan)| Case { name, plan }).into())
}

fn send(signed: Signed, expect: Expect) -> Plan {
    Plan::Send(Box::new(signed), expect)
}

struct Maker<'a> {
    signer: &'a Signer,
    now: Timestamp,
}

impl Maker<'_> {
    fn event(&self, event_type: Option<&str>) -> Sample {
        self.signer.scheme.sample(&new_id("check"), event_type, self.now)
    }

    fn sign(&self, event: &Sample) -> Result<Signed> {
        self.signer.sign(event, &self.signer.keys[..1], self.now)
    }

    /// Expects a refusal only if the scheme lets a receiver detect the change.
    fn refusal(&self, signed: Signed, otherwise: &'static str) -> Plan {
        match self.signer.judge(&signed) {
            Ok(_) => Plan::Skip(otherwise),
            Err(_) => send(signed, Expect::Refused),
        }
    }

    /// The body stays well formed, so that the signature is the only reason to refuse the request.
    fn changed_byte(&self) -> Result<Plan> {
        let mut signed = self.sign(&self.event(None))?;
        let mut body = signed.body.to_vec();
        let ends_text = |pair: &[u8]| pair[0].is_ascii_alphanumeric() && pair[1] == b'"';
        let at = body.windows(2).rposition(ends_text).or(body.len().checked_sub(1));
        let Some(at) = at.filter(|_| self.signer.scheme.signs_body()) else {
            return Ok(Plan::Skip("the scheme does not sign the whole body"));
        };
        body[at] = if body[at] == b'1' { b'2' } else { b'1' };
        signed.body = body.into();
        Ok(send(signed, Expect::Refused))
    }

    fn mistimed(&self, at: Option<Time>, widening: Option<&HeaderName>) -> Result<Plan> {
        let Some(at) = at else { return Ok(Plan::Skip(NO_TIME)) };
        let mut signed = self.signer.sign(&self.event(None), &self.signer.keys[..1], at.into())?;
        if let Some(name) = widening {
            signed.headers.insert(name, HeaderValue::from(10 * 365 * 86_400));
        }
        Ok(self.refusal(signed, "the scheme takes any such time"))
    }

    fn widened(&self, stale: Option<Time>) -> Result<Plan> {
        match self.signer.scheme.window_header() {
            Some(name) => self.mistimed(stale, Some(name)),
            None => Ok(Plan::Skip("the scheme has no header for its window")),
        }
    }

    /// Signs the first event again with another time, as a sender's retry does. If the signed time
    /// is part of the event's content, the time stays the same.
    fn resend(&self, first: &Sample, id: Option<&Id>) -> Result<Plan> {
        let earlier = Time::from(self.now) - Duration::from_secs(1);
        let (same, anew) =
            (self.sign(first)?, self.signer.sign(first, &self.signer.keys[..1], earlier.into())?);
        let content = |signed| Some(self.signer.verify(signed).ok()??.content_hash());
        let signed = if content(&anew) == content(&same) { anew.clone() } else { same.clone() };
        Ok(match id {
            Some(Id::Fresh) => Plan::Skip("this sender's equal bodies are distinct events"),
            _ => send(signed, Expect::Known),
        })
    }

    fn conflict(&self, first: &Sample, id: Option<&Id>) -> Result<Plan> {
        let more: &[u8] = if json::document(&first.body).is_some() { b" " } else { b"&check=1" };
        let other = Sample { body: Bytes::from([&first.body, more].concat()), ..first.clone() };
        Ok(match (id, self.signer.scheme.variants()) {
            (Some(Id::Given(_)), Variants::Refuse) => send(self.sign(&other)?, Expect::Conflict),
            (Some(Id::Given(_)), _) => send(self.sign(&other)?, Expect::Accepted),
            _ => Plan::Skip("the request has no event id"),
        })
    }

    fn mismatched_id(&self) -> Result<Plan> {
        let signed = self.sign(&Sample { id: new_id("check"), ..self.event(None) })?;
        Ok(self.refusal(signed, "the scheme has no id in both a header and the body"))
    }

    fn rotation(&self, keys: Option<&[SecretString]>) -> Result<Plan> {
        Ok(match keys {
            Some(keys) => {
                send(self.signer.sign(&self.event(None), keys, self.now)?, Expect::Accepted)
            }
            None => Plan::Skip("it needs a second key"),
        })
    }

    /// The first signature uses a key that the receiver lacks, so the receiver must try the second.
    fn both_keys(&self) -> Result<Plan> {
        if self.signer.scheme.description().signs_with_each_key != Some(true) {
            return Ok(Plan::Skip("this sender sends one signature at a time"));
        }
        self.rotation(Some(&[generate_for(&self.signer.scheme)?, self.signer.keys[0].clone()]))
    }
}
