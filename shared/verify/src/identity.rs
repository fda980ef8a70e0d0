//! Which event a proven request is, and the items of a batch.

use bytes::Bytes;
use http::header::CONTENT_TYPE;

use crate::{
    Batch, Id, Refusal, Request, Scheme, Twins, Verified,
    crypto::sha256,
    fields::{Fields, into_text, without_parameter},
    json::{self, Pointer, Span},
    template::Place,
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
        let event = match (&rules.items, self.without_credential(request, &content)) {
            (Some(list), stripped) => self.batch(list, stripped.unwrap_or(content)),
            (None, Some(body)) => {
                self.identify(&Fields::new(request, &body, &rules.event_pointers), body.clone())?
            }
            (None, None) => self.identify(fields, content)?,
        };
        let content_type = match fields.get(&Place::Header(CONTENT_TYPE)) {
            _ if request.method.is_safe() => Some(FORM.into()),
            given => given.map(|given| into_text(given.into_owned())),
        };
        let answer = rules.reply.as_ref().filter(|answer| answer.is_for(fields));
        let reply = answer.and_then(|answer| answer.reply(self, fields, None)).map(Box::new);
        Ok(Verified { content_type, reply, ..event })
    }

    /// Takes apart a stored batch, in time linear in its size. `None` means that it is to be delivered whole.
    pub fn split(&self, batch: &Bytes) -> Option<Batch> {
        let list = self.rules.items.as_ref()?.find(batch).filter(|_| json::is_valid(batch))?;
        let item = |span: Span| {
            let fields = Fields::of_body(&batch[span.clone()], &self.rules.event_pointers);
            let item = self.identify(&fields, batch.slice(span)).ok()?;
            Some(Verified { content_type: Some(JSON.into()), ..item })
        };
        let items: Vec<_> = json::elements(batch, &list)?.map(item).collect::<Option<_>>()?;
        (!items.is_empty()).then(|| Batch {
            envelope: json::replace(batch, vec![list], b"[]").concat().into(),
            items,
        })
    }

    fn identify(&self, fields: &Fields<'_>, body: Bytes) -> Result<Verified, Refusal> {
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
        Ok(Verified {
            id,
            event_type: rules
                .types
                .iter()
                .find_map(|name| fields.render(name))
                .map(into_text)
                .unwrap_or_default(),
            content_hash: hash_without(&body, volatile),
            body,
            content_type: None,
            guards_content: rules.twins == Twins::Never && !id_is_signed && !rules.ids.is_empty(),
            is_batch: false,
            reply: None,
        })
    }

    fn batch(&self, list: &Pointer, body: Bytes) -> Verified {
        Verified {
            id: if self.rules.twins == Twins::Routine { Id::Fresh } else { Id::Content },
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

    /// The content without its token or signature, if it has one that would let a reader send other events.
    fn without_credential(&self, request: &Request<'_>, content: &[u8]) -> Option<Bytes> {
        let rules = &*self.rules;
        let stripped = match (&rules.signature, rules.signed_items()) {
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
