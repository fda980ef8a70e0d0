//! Signs a stored event afresh, for an application that checks the sender's own signature.

use bytes::Bytes;
use http::{HeaderMap, Method};
use jiff::Timestamp;
use secrecy::SecretString;
use serde_json::{Value, json};

use crate::{
    Invalid, Scheme, Signed,
    fields::Fields,
    json::{self, Pointer},
    place::Place,
    rules::Rules,
    sample::slot,
    text::into_text,
};

/// A stored event, on its way to a destination.
#[derive(Clone, Copy)]
pub struct Resend<'a> {
    /// The method that the event came by.
    pub method: &'a Method,
    /// The sender's id, for an id header that `headers` lacks. Empty if the sender gave none.
    pub id: &'a str,
    /// The type, for a type header that `headers` lacks.
    pub event_type: &'a str,
    /// The stored body.
    pub body: &'a Bytes,
    /// For an item of a batch, [`Batch::envelope`](crate::Batch::envelope).
    pub envelope: Option<&'a [u8]>,
    /// The destination's URL, with its final query.
    pub url: &'a str,
    /// The sender's stored headers that are forwarded.
    pub headers: &'a HeaderMap,
}

impl Scheme {
    /// Signs a stored event as its sender would at `now`. `keys` come newest first.
    ///
    /// Besides the signature, the result has the headers that the scheme reads, whether given or written.
    pub fn sign_again(
        &self,
        event: &Resend<'_>,
        keys: &[SecretString],
        now: Timestamp,
    ) -> Result<Signed, Invalid> {
        let form = self.form_where(|rules| rules.could_have_brought(event));
        let rules = &*form.rules;
        let mut keys = form.signing_keys(keys)?;
        if rules.description.signs_with_each_key != Some(true) {
            keys.truncate(1);
        }
        let method = rules.methods.iter().find(|known| *known == event.method);
        let method = method.unwrap_or_else(|| rules.usual_method());
        let mut signed = Signed::start(method, Some(event.url), event.body.clone());
        if let Some(batch) = form.in_envelope(event) {
            signed.body = batch;
            signed.wrap(&rules.layout);
        }
        for (name, value) in event.headers {
            if rules.read_headers().any(|read| read == name) {
                signed.headers.append(name, value.clone());
            }
        }
        signed.put_names(rules, event.id, event.event_type)?;
        let time = form.own_time(event.body, now).unwrap_or_else(|| rules.unit.write(now));
        form.seal(signed, Some(event.url), &keys, now, &time)
    }

    /// The signed time in the event's body, if the sender's own retry would still carry that time.
    /// A `max_age` longer than the window marks a sender whose retries keep their time.
    fn own_time(&self, body: &[u8], now: Timestamp) -> Option<String> {
        let rules = &*self.rules;
        let place = rules.timestamp_place().filter(|place| !rules.is_volatile(place))?;
        let written = Fields::of_body(body, &[]).laid_out(&rules.layout).get(place)?;
        let age = rules.unit.age(&written, now)?;
        let retries_keep_it = self.window.behind > self.window.ahead;
        (retries_keep_it && self.window.admits(age)).then(|| into_text(written.into()))
    }

    /// Wraps an item as a batch of one item. `None` if the sender could have sent the body unwrapped.
    fn in_envelope(&self, event: &Resend<'_>) -> Option<Bytes> {
        let list = self.rules.items.as_ref()?;
        let batch = [b"[", &event.body[..], b"]"].concat();
        let fill = |envelope: &[u8]| {
            Some(json::replace(envelope, vec![list.find(envelope)?], &batch).concat().into())
        };
        // A missing envelope may mean an item, or a batch that could not be split. Only an item has
        // an id or a type.
        let is_item = || {
            event.envelope.is_some()
                || self.id_in(event.body).or_else(|| self.type_in(event.body)).is_some()
        };
        (event.envelope.and_then(fill)).or_else(|| {
            fill(bare_envelope(list).as_bytes())
                .filter(|_| !self.rules.items_may_be_values && is_item())
        })
    }
}

impl Rules {
    fn is_volatile(&self, place: &Place) -> bool {
        match place {
            Place::Json(inner) => {
                self.volatile.iter().any(|it| inner.steps().starts_with(it.steps()))
            }
            Place::Form(name) => self.layout.volatile.contains(name),
            _ => false,
        }
    }

    /// Whether a stored event could have arrived in this form of the scheme. This is a guess,
    /// because the signature is not stored.
    fn could_have_brought(&self, event: &Resend<'_>) -> bool {
        let body_fits = match self.signature {
            Place::Json(_) => json::is_container(&self.layout.json(event.body)),
            Place::Form(_) => !json::is_container(event.body),
            _ => true,
        };
        let mut needed = self.signed.places().chain(&self.require).filter_map(Place::header);
        body_fits && needed.all(|name| event.headers.contains_key(name))
    }
}

/// An envelope with nothing in it but the empty list.
fn bare_envelope(list: &Pointer) -> String {
    let mut envelope = Value::Null;
    *slot(&mut envelope, list) = json!([]);
    envelope.to_string()
}
