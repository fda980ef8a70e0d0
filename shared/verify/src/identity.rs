//! Which event a proven request is, and the items of a batch.

use bytes::Bytes;
use http::header::CONTENT_TYPE;

use crate::{
    Batch, Id, Refusal, Request, Scheme, Twins, Verified,
    answer::Secrets,
    crypto::sha256,
    fields::{Fields, into_text, pairs, without_parameter},
    json::{self, Pointer, Span},
    template::{Piece, Place},
};

pub(crate) const JSON: &str = "application/json";
pub(crate) const FORM: &str = "application/x-www-form-urlencoded";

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
        let event = match (&rules.items, stripped) {
            (Some(list), stripped) => self.batch(list, fields, stripped.unwrap_or(content), &query),
            (None, Some(body)) => {
                let fields =
                    Fields::new(request, &body, &rules.event_pointers).with_token(fields.token());
                self.identify(&fields, body.clone(), &query)?
            }
            (None, None) => self.identify(fields, content, &query)?,
        };
        let body = rules.other_signatures.iter().fold(event.body, |body, place| {
            self.without_credential(place, request, &body).unwrap_or(body)
        });
        let content_type = match fields.get(&Place::Header(CONTENT_TYPE)) {
            _ if request.method.is_safe() => Some(FORM.into()),
            given => given.map(|given| into_text(given.into_owned())),
        };
        let answer = rules.reply.as_ref().filter(|answer| answer.is_for(fields));
        let reply =
            answer.and_then(|answer| answer.reply(self, fields, Secrets::default())).map(Box::new);
        Ok(Verified { method: request.method.clone(), query, body, content_type, reply, ..event })
    }

    /// Takes apart a stored batch, in time linear in its size. `None` means that it is to be delivered whole.
    pub fn split(&self, batch: &Bytes) -> Option<Batch> {
        let list = self.rules.items.as_ref()?.find(batch).filter(|_| json::is_valid(batch))?;
        let item = |span: Span| {
            let fields = Fields::of_body(&batch[span.clone()], &self.rules.event_pointers);
            let item = self.identify(&fields, batch.slice(span), "").ok()?;
            let single_use = self.signed_in_item(&fields);
            Some(Verified { content_type: Some(JSON.into()), single_use, ..item })
        };
        let items: Vec<_> = json::elements(batch, &list)?.map(item).collect::<Option<_>>()?;
        (!items.is_empty()).then(|| Batch {
            envelope: json::replace(batch, vec![list], b"[]").concat().into(),
            items,
        })
    }

    /// A digest of what an item's own signature covers, as far as the item tells.
    fn signed_in_item(&self, fields: &Fields<'_>) -> Option<[u8; 32]> {
        let rules = &*self.rules;
        rules.signed_items().filter(|_| rules.is_single_use())?;
        let parts = rules.signed.0.iter().filter_map(|piece| match piece {
            Piece::Text(text) => Some(text.as_bytes().into()),
            other => fields.get(other.place()?),
        });
        Some(sha256(&parts.collect::<Vec<_>>()))
    }

    /// The scope's digest. `kind` is the type and the query, which count for an event without an id.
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
        let framed = |value: Vec<u8>| [(value.len() as u64).to_be_bytes().to_vec(), value];
        Some(sha256(&values.into_iter().flat_map(framed).collect::<Vec<_>>()))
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
        let volatile = rules.volatile.iter().filter_map(|pointer| fields.span(pointer)).collect();
        let event_type = rules.types.iter().find_map(|name| fields.render(name));
        let event_type = event_type.map(into_text).unwrap_or_default();
        let kind = (!matches!(id, Id::Given(_))).then_some((&*event_type, query));
        Ok(Verified {
            id,
            scope: self.scope(fields, kind),
            single_use: None,
            method: rules.usual_method().clone(),
            query: String::new(),
            event_type,
            content_hash: hash_without(&body, volatile),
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
            method: self.rules.usual_method().clone(),
            query: String::new(),
            event_type: String::new(),
            content_hash: hash_without(
                &body,
                json::find_in_each(&body, list, &self.rules.volatile),
            ),
            body,
            content_type: None,
            guards_content: false,
            is_batch: true,
            reply: None,
        }
    }

    /// The content without the token or signature at `place`, if that would let a reader send other events.
    fn without_credential(
        &self,
        place: &Place,
        request: &Request<'_>,
        content: &[u8],
    ) -> Option<Bytes> {
        let rules = &*self.rules;
        let stripped = match (place, rules.signed_items()) {
            // Applications check these themselves, and one vouches for no other signed values.
            _ if rules.algorithm().key_type().is_some() || rules.is_wrapped_in_token() => {
                return None;
            }
            (Place::Json(pointer), None) => {
                json::replace(content, vec![pointer.find(content)?], b"\"\"").concat()
            }
            (Place::Form(name), _) => without_parameter(content, name),
            (Place::Query(name), _) if request.method.is_safe() => without_parameter(content, name),
            (Place::Json(pointer), Some(list)) if rules.algorithm().is_credential() => {
                let tokens = json::find_in_each(content, list, std::slice::from_ref(pointer));
                json::replace(content, tokens, b"\"\"").concat()
            }
            _ => return None,
        };
        Some(stripped.into())
    }
}

fn hash_without(body: &[u8], volatile: Vec<Span>) -> [u8; 32] {
    sha256(&json::replace(body, volatile, b""))
}
