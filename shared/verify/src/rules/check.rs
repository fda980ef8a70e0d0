//! Refuses descriptions that could never verify, would prove less than they seem to, or would lose events.

use http::Method;

use super::{Rules, Stamp, answer::Answer};
use crate::{
    Algorithm, Invalid,
    crypto::Encoding,
    json::MAX_POINTERS,
    place::{Place, pointer},
    template::{Piece, Template},
};

fn ensure(holds: bool, field: &'static str, problem: &str, help: &str) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid::new(field, problem, help)) }
}

impl Rules {
    pub(crate) fn check(&self) -> Result<(), Invalid> {
        self.check_token()?;
        self.check_signature()?;
        self.check_coverage()?;
        self.check_layout()?;
        self.check_time()?;
        self.check_identity()?;
        self.check_reply()?;
        self.check_settings()?;
        self.check_expectations()?;
        self.check_key_source()?;
        self.handshakes.iter().try_for_each(|handshake| self.check_handshake(handshake))
    }

    fn check_signature(&self) -> Result<(), Invalid> {
        let share_a_key = |pair: &[Algorithm]| {
            (pair[0].is_hmac() && pair[1].is_hmac())
                || pair[0].key_type().is_some_and(|first| pair[1].key_type() == Some(first))
        };
        ensure(
            !self.algorithms.is_empty() && self.algorithms.windows(2).all(share_a_key),
            "algorithm",
            "only HMACs, or algorithms with one type of public key, can be listed together",
            "name one algorithm, or a list of HMACs",
        )?;
        let credential = self.algorithm().is_credential();
        ensure(
            credential || self.encoding != Encoding::Text,
            "encoding",
            "a signature cannot be written as plain text",
            "use `hex`, `base64` or `base64url`; for a shared token, set `algorithm = \"token\"`",
        )?;
        ensure(
            credential || self.algorithm().is_hmac() || self.key_encoding != Encoding::Text,
            "key_encoding",
            "a public key has to be decoded",
            "set `key_encoding` to `hex` or `base64`",
        )?;
        ensure(
            !credential || self.signed.0.is_empty(),
            "signed",
            "a token or a password signs nothing",
            "remove `signed`, or set it to \"\" if it comes from `extends`",
        )?;
        ensure(
            self.separator == ' '
                || self.separator.is_ascii_punctuation() && !"+/=-_".contains(self.separator),
            "separator",
            "the separator could be part of a signature",
            "use a comma, a semicolon, a space or the like",
        )?;
        ensure(
            !self.signature_places().any(|place| self.signs(place)),
            "signature",
            "the signature is inside what it signs",
            "list the signed fields in `signed`, and set `unsigned_body = true`",
        )
    }

    fn check_coverage(&self) -> Result<(), Invalid> {
        let admitted = self.description.unsigned_body == Some(true);
        ensure(
            admitted || self.signs_body(),
            if self.algorithm().is_credential() { "algorithm" } else { "signed" },
            "the scheme does not sign the body, so whoever sees one request can send others",
            "sign `{body}`; if the sender really does not, say so with `unsigned_body = true`",
        )?;
        ensure(
            admitted
                || self.signed.has(&Piece::Url)
                || self.token_signs_query()
                || !self.methods.iter().any(Method::is_safe),
            "methods",
            "an event sent by GET is in the query, which the scheme does not sign",
            "sign `{url}`; if the sender really does not, say so with `unsigned_body = true`",
        )?;
        ensure(
            !self.methods.is_empty(),
            "methods",
            "no method carries events",
            "remove `methods` to accept POST",
        )?;
        ensure(
            !self.signed.has(&Piece::SortedForm) || self.signed.has(&Piece::Url),
            "signed",
            "`{sorted_form}` trusts a hash in the query, which the scheme does not sign",
            "add `{url}`",
        )
    }

    fn check_layout(&self) -> Result<(), Invalid> {
        ensure(
            self.signature_places().all(|place| *place != Place::LastSegment)
                || (self.algorithm() == Algorithm::Token
                    && self.other_signatures.is_empty()
                    && self.secret_in.is_none()),
            "signature",
            "the path can hold only a token that is the scheme's whole proof",
            "set `algorithm = \"token\"`, or use `secret_in` for a secret besides the signature",
        )?;
        let has_secret_path = [&self.signature]
            .into_iter()
            .chain(&self.secret_in)
            .any(|it| *it == Place::LastSegment);
        ensure(
            !has_secret_path || self.description.callbacks != Some(true),
            "callbacks",
            "the path cannot end in both a secret and a callback's reference",
            "put the secret in the query",
        )?;
        ensure(
            self.signed_items().is_none()
                || (self.layout.document.is_none() && !self.items_may_be_values),
            "items",
            "items that carry their own signatures must be a list in a JSON body",
            "give the pointer to that list, or `body`",
        )?;
        ensure(
            self.encrypted.is_none() || (self.items.is_none() && self.layout.document.is_none()),
            "encrypted",
            "only a JSON body with one event can be decrypted",
            "remove `items` and `document`",
        )?;
        ensure(
            self.derive_key.is_empty() || self.algorithm().is_hmac(),
            "derive_key",
            "only the key of an HMAC or a digest can be derived",
            "remove it",
        )
    }

    fn check_time(&self) -> Result<(), Invalid> {
        let in_message = self.signed.has(&Piece::Timestamp);
        let Some(stamp) = &self.timestamp else {
            let help = "say where the time is, as in `timestamp = \"header:X-Timestamp\"`";
            ensure(
                !in_message,
                "signed",
                "`{timestamp}` is signed, but the scheme has no `timestamp`",
                help,
            )?;
            let windowless = self.description.window.or(self.description.max_age).is_none();
            let taken_back = self.description.timestamp.is_some();
            return ensure(
                windowless || taken_back,
                "window",
                "there is no timestamp to hold to the window",
                help,
            );
        };
        ensure(
            in_message || self.timestamp_place().is_some_and(|place| self.signs(place)),
            "timestamp",
            "the timestamp is not signed, so it proves nothing",
            "add `{timestamp}` to `signed` if the sender signs it; otherwise set `timestamp = \"\"`",
        )?;
        ensure(
            !matches!(stamp, Stamp::Part(prefix) if *prefix == self.prefix && !prefix.is_empty())
                && (matches!(stamp, Stamp::At(_)) || matches!(self.signature, Place::Header(_))),
            "timestamp",
            "the timestamp cannot be told from the signature",
            "`signature:` needs a signature in a header, and a prefix other than the signature's",
        )?;
        ensure(
            self.items.is_none() || !self.timestamp_place().is_some_and(Place::is_in_body),
            "timestamp",
            "a batch cannot keep its timestamp in its items",
            "read it from a header, or remove `items`",
        )?;
        ensure(
            !self.window.ahead.is_zero(),
            "window",
            "a window of zero refuses every request",
            "try \"5m\"",
        )?;
        ensure(
            !self.window.behind.is_zero(),
            "max_age",
            "an age of zero refuses every request",
            "try \"5m\"",
        )
    }

    fn check_identity(&self) -> Result<(), Invalid> {
        let all_signed = |list: &[Template]| list.iter().all(|template| self.signs_all(template));
        ensure(
            self.ids.is_empty() || !all_signed(&self.ids) || all_signed(&self.scope),
            "scope",
            "the id is signed and the scope is not, so a captured request could pass for a new event",
            "read the scope from a signed place",
        )?;
        for (field, templates) in [("id", &self.ids), ("type", &self.types), ("scope", &self.scope)]
        {
            let places = || templates.iter().flat_map(Template::places);
            ensure(
                places().all(|place| self.signature_places().all(|secret| secret != place)),
                field,
                "this would store and log the signature",
                "read another place",
            )?;
            ensure(
                self.items.is_none() || places().all(|place| place.pointer().is_some()),
                field,
                "the items of a batch have only their own JSON",
                "use JSON pointers that start at an item",
            )?;
        }
        ensure(
            self.ids.iter().all(|id| {
                id.0.iter().any(|piece| matches!(piece, Piece::Value(_) | Piece::Filtered(..)))
            }),
            "id",
            "every event would have the same id",
            "put a value of the request in it, as in `/id`",
        )?;
        ensure(
            self.volatile.iter().all(|volatile| {
                let mut ids = self.ids.iter().flat_map(Template::places).filter_map(Place::pointer);
                !ids.any(|id| id.steps().starts_with(volatile.steps()))
            }),
            "volatile",
            "the event id cannot be volatile",
            "list only what changes when the same event is sent again",
        )?;
        for (field, pointers) in
            [("signed", &self.proof_pointers), ("volatile", &self.event_pointers)]
        {
            let problem = format!("the scheme reads more than {MAX_POINTERS} JSON pointers");
            ensure(
                pointers.len() <= MAX_POINTERS,
                field,
                &problem,
                "name a parent in place of its fields",
            )?;
        }
        let order = self.description.order.iter();
        let mut pointers =
            order.flat_map(|order| [&order.key, &order.version].into_iter().chain(&order.unless));
        pointers.try_for_each(|text| pointer("order", text).map(drop))
    }

    fn check_reply(&self) -> Result<(), Invalid> {
        ensure(
            self.reply.iter().all(|reply| {
                !reply.unsigned
                    && reply.token.is_none()
                    && reply.macs().next().is_none()
                    && reply.digest.is_none()
                    && reply.confirm.is_none()
                    && reply.hands_over.is_none()
            }),
            "reply",
            "`unsigned`, `token`, `digest`, `confirm`, `hands_over` and `{mac:...}` belong to handshakes",
            "move this to `[[handshakes]]`",
        )
    }

    fn check_handshake(&self, handshake: &Answer) -> Result<(), Invalid> {
        let ensure = |holds, problem, help| ensure(holds, "handshakes", problem, help);
        let carries_events = self.methods.contains(&handshake.method);
        ensure(
            handshake.when.is_some() || !carries_events,
            "every event would be taken for this handshake, and none stored",
            "say which requests it is for with `when`",
        )?;
        ensure(
            handshake.unsigned || carries_events || self.algorithm().is_credential(),
            "the scheme verifies no signature on this method",
            "set `unsigned = true`, or add the method to `methods`",
        )?;
        ensure(
            handshake
                .confirm
                .as_ref()
                .is_none_or(|(place, _)| !handshake.unsigned && self.signs(place)),
            "anyone could have the receiver fetch a URL",
            "use `confirm` only in a signed handshake, with the URL in a signed place",
        )?;
        ensure(
            handshake.hands_over.is_none() || (handshake.unsigned && self.algorithm().is_hmac()),
            "only a shared key is handed over, and nothing can prove that request",
            "use `hands_over` with an HMAC and `unsigned = true`",
        )?;
        if handshake.macs().next().is_none() {
            return Ok(());
        }
        ensure(
            self.algorithm().is_hmac()
                || (handshake.mac_label.is_some() && !self.algorithm().is_credential()),
            "`{mac:...}` needs an HMAC scheme, or a public key and a `mac_label`",
            "remove it",
        )?;
        let chosen_by_sender =
            handshake.macs().chain(&handshake.when).all(|place| self.signs(place));
        ensure(
            match handshake.unsigned {
                true => handshake.challenge.is_some() && self.algorithm().is_hmac(),
                false => chosen_by_sender || handshake.mac_label.is_some(),
            },
            "this would sign text that anyone can choose, and so let them forge events",
            "use `{mac:...}` only in a signed handshake, with `when` and the text in signed places, or give the text's form with `challenge`",
        )
    }
}
