//! Writes a request's timestamp, its signature, and the other values that verification needs.

use std::collections::BTreeSet;

use bytes::Bytes;
use http::HeaderName;
use jiff::Timestamp;
use secrecy::ExposeSecret;

use crate::{
    Algorithm, Invalid, Refusal, Request, Scheme, Signed,
    crypto::sha256,
    fields::Fields,
    json,
    layout::PLAIN,
    message::Message,
    place::Place,
    rules::{Stamp, expect::Expectation},
    sign::SigningKey,
    signed::lacks,
    template::{BODY_HASH, Piece},
    text::{Value, into_text},
};

impl Scheme {
    /// Adds the signed `time` and the signature.
    pub(crate) fn seal(
        &self,
        mut signed: Signed,
        url: Option<&str>,
        keys: &[SigningKey<'_>],
        now: Timestamp,
        time: &str,
    ) -> Result<Signed, Invalid> {
        let rules = &*self.rules;
        // Some `signature_headers` are signed and others repeat the signature, so all are filled in
        // both before and after signing.
        self.fill_signature_headers(&mut signed, time)?;
        self.put_signed_values(&mut signed, time)?;
        match (rules.signed_items(), &rules.token) {
            (_, Some(token)) => self.put_token(token, &mut signed, url, &keys[0], now)?,
            (Some(list), None) => signed.body = self.sign_items(&signed, list, url, keys, time)?,
            (None, None) => self.put_signature(&mut signed, url, keys, time)?,
        }
        self.fill_signature_headers(&mut signed, time)?;
        self.fill_other_macs(&mut signed, url, &keys[0], time)?;
        Ok(signed)
    }

    /// Writes what the sender adds to a request and then signs.
    fn put_signed_values(&self, signed: &mut Signed, time: &str) -> Result<(), Invalid> {
        let (rules, layout) = (&*self.rules, &self.rules.layout);
        if let Some(place) = rules.timestamp_place() {
            let has_no_place = rules.late_timestamp().is_some()
                && place.pointer().is_some()
                && !json::is_valid(&layout.json(&signed.body));
            if !has_no_place {
                signed.put(layout, place, time)?;
            }
        }
        if rules.signed.has(&Piece::SortedForm) && json::is_container(&signed.body) {
            let hash = hex::encode(sha256(&[&signed.body]));
            signed.put(layout, &Place::Query(BODY_HASH.into()), &hash)?;
        }
        for (inner, outer) in rules.expectations.iter().filter_map(Expectation::repeat) {
            let value = Fields::of_body(&signed.body, &[]).laid_out(layout).get(inner);
            let value = value.map(Value::into_owned).filter(|_| !signed.has(layout, outer));
            value.map_or(Ok(()), |value| signed.put(layout, outer, &into_text(value)))?;
        }
        let list = rules.pairs.as_ref().and_then(|pairs| pairs.list.as_ref());
        for expectation in rules.expectations.iter().filter(|it| it.applies(&self.values)) {
            if let ([place @ Place::Header(_)], Some(value)) =
                (&expectation.places[..], expectation.example(&self.values))
                && !signed.has(layout, place)
            {
                signed.put(layout, place, value)?;
            }
        }
        if let Some(list @ Place::Header(own)) = list {
            let names = signed.headers.keys().chain([own]).map(HeaderName::as_str);
            let names = Vec::from_iter(BTreeSet::from_iter(names)).join(",");
            signed.put(layout, list, &names)?;
        }
        Ok(())
    }

    /// Fills in placeholders such as `{hmac-sha1}` in `signature_headers`, for a sender that signs
    /// the same text with several algorithms.
    fn fill_other_macs(
        &self,
        signed: &mut Signed,
        url: Option<&str>,
        key: &SigningKey<'_>,
        time: &str,
    ) -> Result<(), Invalid> {
        let SigningKey::Shared(key) = key else { return Ok(()) };
        for (name, _) in &self.rules.signature_headers {
            let mut value = into_text(signed.headers[name].as_bytes().into());
            for algorithm in Algorithm::HMACS {
                let blank = format!("{{{}}}", algorithm.name());
                if value.contains(&blank) {
                    let mac = |parts: &[Value<'_>]| algorithm.mac(key.expose_secret(), parts);
                    let mac = self.with_signed_text(&signed.request(url), time, mac)?;
                    value = value
                        .replace(&blank, &self.rules.encoding.encode(&mac.unwrap_or_default()));
                }
            }
            signed.put(&PLAIN, &Place::Header(name.clone()), &value)?;
        }
        Ok(())
    }

    fn with_signed_text<T>(
        &self,
        request: &Request<'_>,
        time: &str,
        apply: impl FnOnce(&[Value<'_>]) -> T,
    ) -> Result<T, Invalid> {
        let rules = &*self.rules;
        let fields =
            Fields::new(request, request.body, &rules.proof_pointers).laid_out(&rules.layout);
        let message = Message::new(self, request, &fields).map_err(unsignable)?;
        let parts = message.parts(&message.urls[0], Some(time.as_bytes())).map_err(unsignable)?;
        Ok(apply(&parts))
    }

    /// Writes the `signature_headers`, with the signature and the time in their placeholders.
    fn fill_signature_headers(&self, signed: &mut Signed, time: &str) -> Result<(), Invalid> {
        let rules = &*self.rules;
        let written = Fields::new(&signed.request(None), &signed.body, &[]).get(&rules.signature);
        let first = written.as_deref().and_then(|text| rules.signatures(text).into_iter().next());
        let signature = into_text(first.unwrap_or_default().to_vec());
        for (name, value) in &rules.signature_headers {
            let value = String::from_utf8_lossy(value.as_bytes())
                .replace("{timestamp}", time)
                .replace("{signature_upper}", &signature.to_uppercase())
                .replace("{signature}", &signature);
            signed.put(&PLAIN, &Place::Header(name.clone()), &value)?;
        }
        Ok(())
    }

    fn sign_items(
        &self,
        batch: &Signed,
        list: &json::Pointer,
        url: Option<&str>,
        keys: &[SigningKey<'_>],
        time: &str,
    ) -> Result<Bytes, Invalid> {
        let span = list.find(&batch.body).ok_or_else(|| lacks(list))?;
        let items = json::elements(&batch.body, &span).ok_or_else(|| lacks(list))?.map(|item| {
            let mut item = Signed { body: batch.body.slice(item), ..batch.clone() };
            self.put_signature(&mut item, url, keys, time)?;
            Ok(item.body)
        });
        let list =
            [b"[", &items.collect::<Result<Vec<_>, Invalid>>()?.join(&b',')[..], b"]"].concat();
        Ok(json::replace(&batch.body, vec![span], &list).concat().into())
    }

    /// Writes the signature to its main place, to each other header that may hold it, and to each
    /// other place that the request already has.
    fn put_signature(
        &self,
        signed: &mut Signed,
        url: Option<&str>,
        keys: &[SigningKey<'_>],
        time: &str,
    ) -> Result<(), Invalid> {
        let (rules, layout) = (&*self.rules, &self.rules.layout);
        let has_header_for_each_key = rules.description.signs_with_each_key == Some(true)
            && rules.other_signatures.iter().any(|place| place.header().is_some());
        if has_header_for_each_key {
            return rules.signature_places().zip(keys.chunks(1)).try_for_each(|(place, key)| {
                let signature = self.signature(&signed.request(url), key, time)?;
                signed.put(layout, place, &signature)
            });
        }
        let signature = self.signature(&signed.request(url), keys, time)?;
        for place in &rules.other_signatures {
            if place.header().is_some() || signed.has(layout, place) {
                signed.put(layout, place, &signature)?;
            }
        }
        signed.put(layout, &rules.signature, &signature)
    }

    /// The text for the signature's place.
    fn signature(
        &self,
        request: &Request<'_>,
        keys: &[SigningKey<'_>],
        time: &str,
    ) -> Result<String, Invalid> {
        let rules = &*self.rules;
        let write =
            |signature: Vec<u8>| format!("{}{}", rules.prefix, rules.encoding.encode(&signature));
        let signatures: Vec<_> = self.with_signed_text(request, time, |parts| {
            keys.iter().map(|key| write(key.sign(rules, parts))).collect()
        })?;
        let separator = rules.separator.to_string();
        let stamp = match &rules.timestamp {
            Some(Stamp::Part(prefix)) => format!("{prefix}{time}{separator}"),
            _ => String::new(),
        };
        let joint = if rules.groups { format!(" {stamp}") } else { separator };
        Ok(format!("{stamp}{}", signatures.join(&joint)))
    }
}

pub(crate) fn unsignable(refusal: Refusal) -> Invalid {
    let help = match refusal {
        Refusal::Unconfigured => "give the source its public URL, or its `endpoint_id`",
        _ => "give the event an id, and list any other signed header under `sample.headers`",
    };
    Invalid::new("signed", format!("cannot sign: {refusal}"), help)
}
