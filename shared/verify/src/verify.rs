//! The receive path: signature, then freshness, then handshakes, then identity.

use bytes::Bytes;
use jiff::{SignedDuration, Timestamp};
use secrecy::{ExposeSecret, SecretString};

use crate::{
    Keys, Refusal, Reply, Request, Scheme, Verdict, Verified, Window,
    crypto::{Key, sha256},
    fields::{Fields, Value, pairs},
    json,
    message::Message,
    template::Place,
};

/// The largest body, in bytes, in which a handshake that needs no signature is looked for.
const MAX_UNSIGNED_BODY: usize = 1024;

/// What a good signature establishes.
pub(crate) struct Proof {
    key: Key,
    timestamp: Option<Vec<u8>>,
    /// A digest of what was signed, if that may vouch for one content only.
    single_use: Option<[u8; 32]>,
}

impl Scheme {
    /// Judges a request at the time `now`.
    pub fn verify(
        &self,
        request: &Request<'_>,
        keys: Keys<'_>,
        now: Timestamp,
    ) -> Result<Verdict, Refusal> {
        self.form_of(request).judge(request, keys, now)
    }

    fn judge(
        &self,
        request: &Request<'_>,
        keys: Keys<'_>,
        now: Timestamp,
    ) -> Result<Verdict, Refusal> {
        let proof = match self.authenticate(request, keys.signing) {
            Err(Refusal::Missing) => {
                let body =
                    if request.body.len() <= MAX_UNSIGNED_BODY { &request.body[..] } else { &[] };
                let reply =
                    self.handshake(request, &Fields::new(request, body, &[]), keys, None)?;
                return reply.map(Verdict::Handshake).ok_or(Refusal::Missing);
            }
            other => other?,
        };
        let content = self.content(request);
        let document = self.document(&content);
        let fields = Fields::new(request, &document, &self.rules.event_pointers);
        if self.age(&proof, &fields, now)?.is_some_and(|age| !self.window_for(&fields).admits(age))
        {
            return Err(Refusal::Timestamp);
        }
        if let Some(reply) = self.handshake(request, &fields, keys, Some(&proof.key))? {
            return Ok(Verdict::Handshake(reply));
        }
        if !self.rules.require.iter().all(|header| fields.has(header)) {
            return Err(Refusal::Missing);
        }
        let event = self.event(request, content.clone(), &fields)?;
        // Items that carry their own signatures get theirs when the batch is split.
        let single_use = proof.single_use.filter(|_| self.rules.signed_items().is_none());
        Ok(Verdict::Event(Verified { single_use, ..event }))
    }

    /// Checks the signature and nothing else.
    pub(crate) fn authenticate(
        &self,
        request: &Request<'_>,
        keys: &[SecretString],
    ) -> Result<Proof, Refusal> {
        let rules = &*self.rules;
        if !rules.methods.contains(request.method) {
            return Err(Refusal::Missing);
        }
        let keys: Vec<Key> = keys.iter().filter_map(|key| rules.decode_key(key)).collect();
        let body: &[u8] = if request.method.is_safe() { &[] } else { request.body };
        let Some(list) = rules.signed_items() else {
            return self.prove(request, body, &keys);
        };
        if !json::is_valid(body) || !json::is_unambiguous(body, std::slice::from_ref(list)) {
            return Err(Refusal::Malformed);
        }
        let mut items =
            list.find(body).and_then(|list| json::elements(body, &list)).ok_or(Refusal::Missing)?;
        items
            .try_fold(None, |_, item| self.prove(request, &body[item], &keys).map(Some))?
            .ok_or(Refusal::Missing)
    }

    fn prove(&self, request: &Request<'_>, body: &[u8], keys: &[Key]) -> Result<Proof, Refusal> {
        let rules = &*self.rules;
        let fields = Fields::new(request, body, &rules.proof_pointers);
        let claims = rules.claims(&fields)?;
        if self.is_ambiguous(&fields) {
            return Err(Refusal::Malformed);
        }
        let message = Message::new(self, request, &fields)?;
        for url in &message.urls {
            for claim in &claims {
                let parts = message.parts(url, claim.timestamp.as_deref())?;
                let made_by = |key: &&Key| {
                    rules
                        .algorithms
                        .iter()
                        .any(|a| a.verifies(key.expose_secret(), &parts, &claim.signatures))
                };
                if let Some(key) = keys.iter().find(made_by) {
                    return Ok(Proof {
                        key: key.clone(),
                        timestamp: claim.timestamp.clone(),
                        single_use: rules.is_single_use().then(|| sha256(&parts)),
                    });
                }
            }
        }
        Err(if keys.is_empty() { Refusal::UnusableKey } else { Refusal::Signature })
    }

    /// Whether a destination's parser could read another value than the one that we verify.
    fn is_ambiguous(&self, fields: &Fields<'_>) -> bool {
        let pointers = &self.rules.proof_pointers;
        let plain_json =
            || json::is_valid(fields.body) && json::is_unambiguous(fields.body, pointers);
        self.rules.proof_places().any(|place| fields.parameters(place).nth(1).is_some())
            || !(pointers.is_empty() || plain_json())
    }

    /// The event's bytes: the body, or the query of a GET.
    pub(crate) fn content(&self, request: &Request<'_>) -> Bytes {
        if request.method.is_safe() {
            Bytes::copy_from_slice(request.query.as_bytes())
        } else {
            request.body.clone()
        }
    }

    /// What pointers point into: the content, or the JSON of a form that is only `payload=`, as GitHub and
    /// Slack send.
    pub(crate) fn document<'a>(&self, content: &'a [u8]) -> Value<'a> {
        let wrapped = content.starts_with(b"payload=")
            && !content.contains(&b'&')
            && self.rules.volatile.is_empty();
        let payload = wrapped.then(|| pairs(content).next()).flatten().map(|(_, payload)| payload);
        payload.filter(|payload| json::is_container(payload)).unwrap_or(content.into())
    }

    /// How long ago the request was signed, if the scheme tells.
    pub(crate) fn age(
        &self,
        proof: &Proof,
        fields: &Fields<'_>,
        now: Timestamp,
    ) -> Result<Option<SignedDuration>, Refusal> {
        let written = match self.rules.late_timestamp() {
            Some(place) => match fields.get(place) {
                // A signed body that makes no sense is kept, though it can say nothing of its time.
                None if matches!(place, Place::Json(_)) && !json::is_valid(fields.body) => None,
                written => Some(written.ok_or(Refusal::Missing)?),
            },
            None => proof.timestamp.as_deref().map(Value::from),
        };
        written
            .map(|written| self.rules.unit.age(&written, now).ok_or(Refusal::Malformed))
            .transpose()
    }

    pub(crate) fn window_for(&self, fields: &Fields<'_>) -> Window {
        self.window.narrowed(
            self.rules.window_header.as_ref().and_then(|header| fields.get(header)).as_deref(),
        )
    }

    /// The reply, if the request is a handshake. `key` is the one that signed it, if any did.
    fn handshake(
        &self,
        request: &Request<'_>,
        fields: &Fields<'_>,
        keys: Keys<'_>,
        key: Option<&Key>,
    ) -> Result<Option<Reply>, Refusal> {
        let mut open =
            self.rules.handshakes.iter().filter(|handshake| handshake.unsigned || key.is_some());
        let Some(handshake) =
            open.find(|handshake| handshake.method == request.method && handshake.is_for(fields))
        else {
            return Ok(None);
        };
        handshake.check_token(fields, keys.verify_token)?;
        Ok(handshake.reply(self, fields, key))
    }
}
