//! Finds the id, type, scope and content hash of a verified request, and splits batches.

use std::borrow::Cow;

use bytes::Bytes;
use http::header::CONTENT_TYPE;

use crate::{
    Batch, Id, Refusal, Request, Scheme, Verified,
    crypto::{sha256, sha256_framed},
    description::Twins,
    fields::Fields,
    json::{self, Pointer, Span},
    place::Place,
    template::Piece,
    text::{FORM, JSON, into_text},
    urlencoded::{pairs, without_parameter},
};

impl Scheme {
    pub(crate) fn event(
        &self,
        request: &Request<'_>,
        content: Bytes,
        fields: &Fields<'_>,
    ) -> Result<Verified, Refusal> {
        let rules = &*self.rules;
        let query = self.kept_query(request);
        let stripped = self.without_credential(&rules.signature, request, &content);
        let is_one_event = || {
            rules.items_may_be_values
                && !is_list(&content)
                && json::values(&content).nth(1).is_none()
        };
        let event = match (rules.items.as_ref().filter(|_| !is_one_event()), stripped) {
            (Some(list), stripped) => self.batch(list, fields, stripped.unwrap_or(content), &query),
            (None, Some(body)) => {
                let fields = Fields::new(request, &body, &rules.event_pointers)
                    .laid_out(&rules.layout)
                    .with_token(fields.token());
                self.identify(&fields, body.clone(), &query)?
            }
            (None, None) => self.identify(fields, content, &query)?,
        };
        let body = rules
            .other_signatures
            .iter()
            .chain(&rules.secret_in)
            .fold(event.body, |body, place| {
                self.without_credential(place, request, &body).unwrap_or(body)
            });
        let content_type = match fields.get(&Place::Header(CONTENT_TYPE)) {
            _ if request.method.is_safe() => Some(FORM.into()),
            given => given.map(|given| into_text(given.into_owned())),
        };
        let answer = rules.reply.as_ref().filter(|answer| answer.is_for(fields));
        let reply =
            answer.and_then(|answer| answer.reply(fields, self.reply_inputs())).map(Box::new);
        Ok(Verified { method: request.method.clone(), query, body, content_type, reply, ..event })
    }

    /// Takes apart a stored batch, in time linear in its size. `None` means that the batch is delivered whole.
    pub fn split(&self, batch: &Bytes) -> Option<Batch> {
        let rules = &*self.rules;
        let list = rules.items.as_ref()?;
        let json = match rules.layout.json(batch) {
            Cow::Borrowed(part) => batch.slice_ref(part),
            Cow::Owned(decoded) => decoded.into(),
        };
        let (spans, envelope): (Vec<_>, _) = if rules.items_may_be_values && !is_list(&json) {
            let lines: Vec<_> = json::values(&json).collect();
            lines.iter().all(|line| json::is_valid(&json[line.clone()])).then_some(())?;
            (Some(lines).filter(|lines| lines.len() > 1)?, Vec::new())
        } else {
            let list = list.find(&json).filter(|_| json::is_valid(&json))?;
            (
                json::elements(&json, &list)?.collect(),
                json::replace(&json, vec![list], b"[]").concat(),
            )
        };
        let item = |span: Span| {
            let fields = Fields::of_body(&json[span.clone()], &rules.event_pointers);
            let item = self.identify(&fields, json.slice(span), "").ok()?;
            let single_use = self.signed_in_item(&fields);
            Some(Verified { content_type: Some(JSON.into()), single_use, ..item })
        };
        let items: Vec<_> = spans.into_iter().map(item).collect::<Option<_>>()?;
        (!items.is_empty()).then(|| Batch { envelope: envelope.into(), items })
    }

    /// A digest of the values in an item that the item's own signature covers.
    fn signed_in_item(&self, fields: &Fields<'_>) -> Option<[u8; 32]> {
        let rules = &*self.rules;
        rules.signed_items().filter(|_| rules.is_single_use())?;
        let parts = rules.signed.0.iter().filter_map(|piece| match piece {
            Piece::Text(text) => Some(text.as_bytes().into()),
            other => fields.value(other),
        });
        Some(sha256(&parts.collect::<Vec<_>>()))
    }

    /// The scope's digest. `kind` holds the type and the query, which join the scope of an event
    /// that has no id.
    fn scope(&self, fields: &Fields<'_>, kind: Option<(&str, &str)>) -> Option<[u8; 32]> {
        let rules = &*self.rules;
        let mut values: Vec<_> =
            rules.scope.iter().map(|scope| fields.render(scope).unwrap_or_default()).collect();
        match kind {
            None if values.iter().all(Vec::is_empty) => return None,
            None => {}
            Some((event_type, query)) => {
                // Gateways reorder a query, and senders escape it in more than one way.
                let mut signed: Vec<_> = pairs(query.as_bytes())
                    .filter(|(name, _)| rules.signs(&Place::Query(into_text(name.to_vec()))))
                    .collect();
                signed.sort_unstable();
                values.push(event_type.into());
                values.extend(signed.into_iter().flat_map(|(a, b)| [a.into(), b.into()]));
            }
        }
        Some(sha256_framed(values))
    }

    fn identify(&self, fields: &Fields<'_>, body: Bytes, query: &str) -> Result<Verified, Refusal> {
        let rules = &*self.rules;
        let ids: Vec<_> = rules
            .ids
            .iter()
            .filter_map(|id| Some((fields.render(id)?, rules.signs_all(id))))
            .collect();
        if ids.windows(2).any(|pair| pair[0].0.trim_ascii() != pair[1].0.trim_ascii()) {
            return Err(Refusal::IdMismatch);
        }
        let id_is_signed = ids.iter().any(|(_, signed)| *signed);
        let id = match ids.into_iter().next() {
            Some((id, _)) => Id::Given(into_text(id)),
            None if rules.twins == Twins::Routine => Id::Fresh,
            None => Id::Content,
        };
        let volatile =
            || rules.volatile.iter().filter_map(|pointer| fields.span(pointer)).collect();
        let event_type = rules.types.iter().find_map(|name| fields.render(name));
        let event_type = event_type.map(into_text).unwrap_or_default();
        let kind = (!matches!(id, Id::Given(_))).then_some((&*event_type, query));
        Ok(Verified {
            id,
            scope: self.scope(fields, kind),
            single_use: None,
            signed_by: None,
            method: rules.usual_method().clone(),
            query: String::new(),
            event_type,
            content_hash: rules.layout.hash(&body, |json| hash_without(json, volatile())),
            body,
            content_type: None,
            guards_content: rules.twins == Twins::Never && !id_is_signed && !rules.ids.is_empty(),
            is_batch: false,
            reply: None,
        })
    }

    fn batch(&self, list: &Pointer, fields: &Fields<'_>, body: Bytes, query: &str) -> Verified {
        Verified {
            id: if self.rules.twins == Twins::Routine { Id::Fresh } else { Id::Content },
            scope: self.scope(fields, Some(("", query))),
            single_use: None,
            signed_by: None,
            method: self.rules.usual_method().clone(),
            query: String::new(),
            event_type: String::new(),
            content_hash: self.rules.layout.hash(&body, |json| {
                hash_without(json, json::find_in_each(json, list, &self.rules.volatile))
            }),
            body,
            content_type: None,
            guards_content: false,
            is_batch: true,
            reply: None,
        }
    }

    /// Removes the token or signature at `place` from the content, so that someone who reads the
    /// stored event cannot forge others. `None` if nothing has to be removed.
    fn without_credential(
        &self,
        place: &Place,
        request: &Request<'_>,
        content: &[u8],
    ) -> Option<Bytes> {
        let rules = &*self.rules;
        let stripped = match (place, rules.signed_items()) {
            (Place::Query(name), _) if request.method.is_safe() => without_parameter(content, name),
            // Applications verify these signatures themselves, and nobody can reuse such a
            // signature for other values.
            _ if rules.algorithm().key_type().is_some() || rules.is_wrapped_in_token() => {
                return None;
            }
            (Place::Json(pointer), None) => {
                let span = pointer.find(&rules.layout.json(content))?;
                rules.layout.with_json(content, vec![span], b"\"\"")
            }
            (Place::Form(name), _) => rules.layout.without_field(content, name),
            (Place::Json(pointer), Some(list)) if rules.algorithm().is_credential() => {
                let tokens = json::find_in_each(content, list, std::slice::from_ref(pointer));
                json::replace(content, tokens, b"\"\"").concat()
            }
            _ => return None,
        };
        Some(stripped.into())
    }
}

fn is_list(json: &[u8]) -> bool {
    json::without_bom(json).trim_ascii_start().starts_with(b"[")
}

fn hash_without(body: &[u8], volatile: Vec<Span>) -> [u8; 32] {
    sha256(&json::replace(body, volatile, b""))
}
