//! The receive path: signature, then freshness, then recipient, then handshakes, then identity.

use bytes::Bytes;
use jiff::{SignedDuration, Timestamp};
use secrecy::{ExposeSecret, SecretString};

use crate::{
    Id, Keys, Refusal, Request, Scheme, Verdict, Verified, Window,
    claim::Proof,
    crypto::{Key, sha256},
    fields::Fields,
    json,
    layout::PLAIN,
    message::Message,
    place::Place,
    template::Piece,
    text::Value,
    urlencoded::pairs,
};

impl Scheme {
    /// Judges a request at the time `now`.
    pub fn verify(
        &self,
        request: &Request<'_>,
        keys: Keys<'_>,
        now: Timestamp,
    ) -> Result<Verdict, Refusal> {
        self.by_any_form(request, |form| form.judge(request, keys, now))
    }

    fn judge(
        &self,
        request: &Request<'_>,
        keys: Keys<'_>,
        now: Timestamp,
    ) -> Result<Verdict, Refusal> {
        let proof = match self.authenticate(request, keys.signing) {
            Err(refusal @ (Refusal::Missing | Refusal::UnusableKey)) => {
                return self.unsigned_handshake(request, keys, refusal);
            }
            other => other?,
        };
        let content = match &self.rules.encrypted {
            Some(encrypted) => encrypted.open(self.content(request), keys.decryption)?,
            None => self.content(request),
        };
        let document = self.document(&content);
        let fields = Fields::new(request, &document, &self.rules.event_pointers)
            .laid_out(&self.rules.layout)
            .with_token(proof.token.as_ref());
        self.check_lifetime(&proof, now)?;
        if self.age(&proof, &fields, now)?.is_some_and(|age| !self.window_for(&fields).admits(age))
        {
            return Err(Refusal::Timestamp);
        }
        if let Err(refusal) = self.meets_expectations(&fields) {
            // A sender's test request may come before the account's id is known.
            return self.unsigned_handshake(request, keys, refusal);
        }
        if let Some(reply) = self.handshake(request, &fields, keys, Some(&proof.key))? {
            return Ok(Verdict::Handshake(reply));
        }
        if !self.rules.methods.contains(request.method)
            || !self.rules.require.iter().all(|header| fields.has(header))
        {
            return Err(Refusal::Missing);
        }
        let event = self.event(request, content.clone(), &fields)?;
        // Items that carry their own signatures get their `single_use` when the batch is split.
        let single_use = proof.single_use.filter(|_| self.rules.signed_items().is_none());
        let made_it = |key| {
            self.rules.key_readings(key).any(|it| it.expose_secret() == proof.key.expose_secret())
        };
        let signed_by =
            if keys.signing.len() == 1 { Some(0) } else { keys.signing.iter().position(made_it) };
        Ok(Verdict::Event(Verified { single_use, signed_by, ..event }))
    }

    /// Reads a webhook that Pokea has fetched from the sender's own API, where TLS is the proof in
    /// place of a signature. `None` if the webhook is a batch, or its ids disagree.
    pub fn read_fetched(&self, request: &Request<'_>) -> Option<Verified> {
        let document = self.document(request.body);
        let fields = Fields::new(request, &document, &self.rules.event_pointers)
            .laid_out(&self.rules.layout);
        self.event(request, request.body.clone(), &fields).ok().filter(|event| !event.is_batch)
    }

    /// The id that a request gives for its event, with no proof. `None` if the request is not one event.
    pub fn claimed_id(&self, request: &Request<'_>) -> Option<Id> {
        self.read_fetched(request).map(|event| event.id)
    }

    /// Checks the signature and nothing else.
    pub(crate) fn authenticate(
        &self,
        request: &Request<'_>,
        keys: &[SecretString],
    ) -> Result<Proof, Refusal> {
        let rules = &*self.rules;
        let signed_handshakes = rules.handshakes.iter().filter(|handshake| !handshake.unsigned);
        if !rules
            .methods
            .iter()
            .chain(signed_handshakes.map(|it| &it.method))
            .any(|it| it == request.method)
        {
            return Err(Refusal::Missing);
        }
        let keys: Vec<Key> = keys.iter().flat_map(|key| rules.key_readings(key)).collect();
        let body: &[u8] = if request.method.is_safe() { &[] } else { request.body };
        let Some(list) = rules.signed_items() else {
            return self.prove(request, body, &keys);
        };
        if body.is_empty() {
            return Err(Refusal::Missing);
        }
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
        let fields = Fields::new(request, body, &rules.proof_pointers).laid_out(&rules.layout);
        let token = self.token(request, &fields)?;
        let claims = if token.is_none() { rules.claims(&fields)? } else { Vec::new() };
        if self.is_ambiguous(&fields) {
            return Err(Refusal::Malformed);
        }
        if let Some(token) = token {
            return self.prove_token(request, fields, token, keys);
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
                if let Some(key) = keys.iter().find(made_by).filter(|_| !rules.is_challenge(&parts))
                {
                    return Ok(Proof {
                        key: key.clone(),
                        timestamp: claim.timestamp.clone(),
                        single_use: rules.is_single_use().then(|| sha256(&parts)),
                        token: None,
                    });
                }
            }
        }
        Err(if keys.is_empty() { Refusal::UnusableKey } else { Refusal::Signature })
    }

    /// Whether a destination's parser could read a different value from the value that is verified.
    fn is_ambiguous(&self, fields: &Fields<'_>) -> bool {
        let pointers = &self.rules.proof_pointers;
        let plain_json =
            || json::is_valid(fields.json()) && json::is_unambiguous(fields.json(), pointers);
        self.rules.proof_places().any(|place| fields.parameters(place).nth(1).is_some())
            || !(pointers.is_empty() || plain_json())
            || (!self.rules.signed.has(&Piece::Body) && fields.is_ambiguous_form())
    }

    /// The event's bytes: the body, or the query of a GET.
    pub(crate) fn content(&self, request: &Request<'_>) -> Bytes {
        if request.method.is_safe() {
            Bytes::copy_from_slice(request.query.as_bytes())
        } else {
            request.body.clone()
        }
    }

    /// The JSON that pointers are read from: the content, or the JSON in a form whose only field is `payload`,
    /// as GitHub and Slack send.
    pub(crate) fn document<'a>(&self, content: &'a [u8]) -> Value<'a> {
        let wrapped = content.starts_with(b"payload=")
            && !content.contains(&b'&')
            && self.rules.volatile.is_empty()
            && self.rules.layout == PLAIN;
        let payload = wrapped.then(|| pairs(content).next()).flatten().map(|(_, payload)| payload);
        payload.filter(|payload| json::is_container(payload)).unwrap_or(content.into())
    }

    /// How long ago the request was signed; `None` if there is no signed time to read.
    pub(crate) fn age(
        &self,
        proof: &Proof,
        fields: &Fields<'_>,
        now: Timestamp,
    ) -> Result<Option<SignedDuration>, Refusal> {
        let written = match self.rules.late_timestamp() {
            Some(place) => match fields.get(place) {
                // A signed body that is not valid JSON is still accepted, though its time cannot be read.
                None if matches!(place, Place::Json(_)) && !json::is_valid(fields.json()) => None,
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

    fn meets_expectations(&self, fields: &Fields<'_>) -> Result<(), Refusal> {
        self.rules.expectations.iter().try_for_each(|it| it.check(fields, &self.values))
    }
}
