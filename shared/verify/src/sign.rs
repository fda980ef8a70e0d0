//! Plays the sender. Nothing on the receive path calls this.

use std::{collections::BTreeSet, fmt};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, header::CONTENT_TYPE};
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};

use crate::{
    Invalid, MAX_SIGNATURES, Refusal, Request, Scheme,
    crypto::{Key, sha256},
    expect::Expectation,
    fields::{Fields, Value, into_text, pairs, with_parameter, without_parameter},
    json,
    layout::{Layout, PLAIN},
    message::{BODY_HASH, Message},
    public::joined,
    rules::{Rules, Stamp},
    sample::Blanks,
    secret_url::with_secret,
    template::{Piece, Place, Template, header_name},
    token::Token,
    url,
};

/// An event to sign.
#[derive(Clone, Copy)]
pub struct Outgoing<'a> {
    /// The id for the scheme's id header, if it has one. An id in the body is left as it is:
    /// see [`Scheme::id_in`].
    pub id: &'a str,
    /// The type for the scheme's type header, if it has one.
    pub event_type: &'a str,
    /// The body.
    pub body: &'a Bytes,
    /// The public URL, with any query, for a scheme that signs it.
    pub url: Option<&'a str>,
}

/// What signs: a key that the receiver shares, or whatever holds a private one.
pub(crate) enum SigningKey<'a> {
    Shared(Key),
    Private(&'a dyn Fn(&[u8]) -> Vec<u8>),
}

impl SigningKey<'_> {
    /// The signature's bytes; for a credential, the key itself.
    pub(crate) fn sign(&self, rules: &Rules, message: &[Value<'_>]) -> Vec<u8> {
        match self {
            Self::Shared(key) => {
                let key = key.expose_secret();
                rules.algorithm().mac(key, message).unwrap_or_else(|| key.to_vec())
            }
            Self::Private(sign) => sign(&joined(message)),
        }
    }
}

/// A signed request.
#[derive(Clone)]
pub struct Signed {
    /// The method to send it by.
    pub method: Method,
    /// The query to send it with, without `?`: the URL's own, and whatever the scheme adds.
    pub query: String,
    /// The scheme's headers. The content type is the caller's to add, unless the scheme has wrapped the body.
    pub headers: HeaderMap,
    /// The body. It differs from the one given only where the scheme keeps its time or signature there.
    pub body: Bytes,
    /// The public URL with the key added to its path, for a scheme whose proof that is.
    pub secret_url: Option<String>,
}

impl Signed {
    /// The request as a receiver at the public URL `url` sees it.
    pub fn request<'a>(&'a self, url: Option<&'a str>) -> Request<'a> {
        Request {
            method: &self.method,
            url: self.secret_url.as_deref().or(url),
            query: &self.query,
            headers: &self.headers,
            body: &self.body,
        }
    }

    /// A request that is not signed yet. An event sent by GET goes in the query, where the URL's own names win.
    pub(crate) fn start(method: &Method, url: Option<&str>, content: Bytes) -> Self {
        let own = url.map_or("", |url| url::split(url).1);
        let (query, body) = if method.is_safe() {
            let names = pairs(own.as_bytes()).map(|(name, _)| into_text(name.into()));
            let rest = names.fold(content.to_vec(), |rest, name| without_parameter(&rest, &name));
            ([own, &into_text(rest)].join("&").trim_matches('&').into(), Bytes::new())
        } else {
            (own.into(), content)
        };
        Self { method: method.clone(), query, headers: HeaderMap::new(), body, secret_url: None }
    }

    /// Puts bare JSON in the form that the sender puts around it, if it does.
    pub(crate) fn wrap(&mut self, layout: &Layout) {
        if let Some((form, content_type)) = layout.wrap(&self.body) {
            self.body = form.into();
            self.headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        }
    }

    fn has(&self, layout: &Layout, place: &Place) -> bool {
        Fields::new(&self.request(None), &self.body, &[]).laid_out(layout).has(place)
    }

    pub(crate) fn put(
        &mut self,
        layout: &Layout,
        place: &Place,
        value: &str,
    ) -> Result<(), Invalid> {
        match place {
            Place::Header(name) => {
                let value = HeaderValue::from_bytes(value.as_bytes()).map_err(|_| {
                    Invalid::new(
                        "id",
                        format!("the header {name} cannot hold a control character"),
                        "remove it",
                    )
                })?;
                self.headers.insert(name, value);
            }
            Place::Query(name) => {
                self.query =
                    into_text(with_parameter(self.query.as_bytes(), name, value.as_bytes()))
            }
            Place::Form(name) => {
                self.body = layout.with_field(&self.body, name, value.as_bytes()).into()
            }
            // Only `sign` writes there: a destination's URL is the application's to choose.
            Place::LastSegment => {}
            Place::Json(pointer) => {
                let json = layout.json(&self.body);
                let span = pointer.find(&json).ok_or_else(|| lacks(pointer))?;
                let numeric = json[span.start].is_ascii_digit() && value.parse::<u64>().is_ok();
                let text =
                    if numeric { value.into() } else { serde_json::Value::from(value).to_string() };
                self.body = layout.with_json(&self.body, vec![span], text.as_bytes()).into();
            }
            // A token is written whole, with its signature.
            Place::Claim(_) | Place::Jws(_) => {}
        }
        Ok(())
    }

    /// Writes the id and the type to each place outside the body that the scheme reads and the request lacks.
    pub(crate) fn put_names(
        &mut self,
        rules: &Rules,
        id: &str,
        event_type: &str,
    ) -> Result<(), Invalid> {
        rules.ids.iter().try_for_each(|template| self.put_name(template, id))?;
        // A type from a body may be one that no header can hold, which must not stop its delivery.
        let mut types = rules.types.iter().filter(|_| !event_type.contains(char::is_control));
        types.try_for_each(|template| self.put_name(template, event_type))
    }

    /// Divides `name` among the template's places, at the text between them.
    fn put_name(&mut self, template: &Template, mut name: &str) -> Result<(), Invalid> {
        for (index, piece) in template.0.iter().enumerate() {
            match piece {
                Piece::Text(text) => name = name.strip_prefix(text).unwrap_or(name),
                Piece::Value(place) => {
                    let end = match template.0.get(index + 1) {
                        Some(Piece::Text(joint)) => name.find(joint),
                        _ => None,
                    };
                    let (own, rest) = name.split_at(end.unwrap_or(name.len()));
                    if !own.is_empty() && !place.is_in_body() && !self.has(&PLAIN, place) {
                        self.put(&PLAIN, place, own)?;
                    }
                    name = rest;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Signed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Signed").field("method", &self.method).finish_non_exhaustive()
    }
}

impl Scheme {
    /// Whether the key that verifies can also sign.
    pub fn can_sign(&self) -> bool {
        self.rules.algorithm().is_hmac() || self.rules.algorithm().is_credential()
    }

    /// Signs as the sender would at `now`: with each key where the signature is a header's, else with the first.
    pub fn sign(
        &self,
        event: &Outgoing<'_>,
        keys: &[SecretString],
        now: Timestamp,
    ) -> Result<Signed, Invalid> {
        self.sign_by(event, &self.signing_keys(keys)?, now)
    }

    /// Signs as the sender would at `now`, with a function that applies the scheme's algorithm and a private key.
    pub fn sign_with(
        &self,
        event: &Outgoing<'_>,
        sign: &dyn Fn(&[u8]) -> Vec<u8>,
        now: Timestamp,
    ) -> Result<Signed, Invalid> {
        self.sign_by(event, &[SigningKey::Private(sign)], now)
    }

    fn sign_by(
        &self,
        event: &Outgoing<'_>,
        keys: &[SigningKey<'_>],
        now: Timestamp,
    ) -> Result<Signed, Invalid> {
        let rules = &*self.rules;
        let mut signed = Signed::start(rules.usual_method(), event.url, event.body.clone());
        let layout = &rules.layout;
        signed.wrap(layout);
        if rules.signature == Place::LastSegment {
            let (url, token) = (event.url.unwrap_or_default(), keys[0].sign(rules, &[]));
            signed.secret_url = Some(with_secret(url, &rules.signature, &into_text(token)));
        }
        signed.put_names(rules, event.id, event.event_type)?;
        let blanks = Blanks { id: event.id, event_type: event.event_type, now };
        for (name, value) in rules.description.sample.iter().flat_map(|sample| &sample.headers) {
            let place = Place::Header(header_name("sample", name)?);
            if !signed.has(layout, &place) {
                signed.put(layout, &place, &blanks.fill(value, str::to_owned))?;
            }
        }
        self.seal(signed, event.url, keys, now, &rules.unit.write(now))
    }

    /// Adds the signed `time` and the signature.
    pub(crate) fn seal(
        &self,
        mut signed: Signed,
        url: Option<&str>,
        keys: &[SigningKey<'_>],
        now: Timestamp,
        time: &str,
    ) -> Result<Signed, Invalid> {
        let (rules, layout) = (&*self.rules, &self.rules.layout);
        // Now for those that are signed, and again for those that hold the signature.
        self.fill_signature_headers(&mut signed, time)?;
        if let Some(place) = rules.timestamp_place() {
            let senseless = rules.late_timestamp().is_some()
                && place.pointer().is_some()
                && !json::is_valid(&layout.json(&signed.body));
            if !senseless {
                signed.put(layout, place, time)?;
            }
        }
        if rules.signed.has(&Piece::SortedForm) && json::is_container(&signed.body) {
            signed.put(
                layout,
                &Place::Query(BODY_HASH.into()),
                &hex::encode(sha256(&[&signed.body])),
            )?;
        }

        for (inner, outer) in rules.expectations.iter().filter_map(Expectation::repeat) {
            let value = Fields::of_body(&signed.body, &[]).laid_out(layout).get(inner);
            if let Some(value) = value.map(Value::into_owned).filter(|_| !signed.has(layout, outer))
            {
                signed.put(layout, outer, &into_text(value))?;
            }
        }
        if let Some(list @ Place::Header(own)) =
            rules.pairs.as_ref().and_then(|it| it.list.as_ref())
        {
            let names = signed.headers.keys().chain([own]).map(HeaderName::as_str);
            let names = Vec::from_iter(BTreeSet::from_iter(names)).join(",");
            signed.put(layout, list, &names)?;
        }

        match (rules.signed_items(), &rules.token) {
            (_, Some(token)) => self.put_token(token, &mut signed, url, &keys[0], now)?,
            (Some(list), None) => signed.body = self.sign_items(&signed, list, url, keys, time)?,
            (None, None) => self.put_signature(&mut signed, url, keys, time)?,
        }
        self.fill_signature_headers(&mut signed, time)?;
        Ok(signed)
    }

    /// Fills in the `signature_headers` that repeat the signature or its time, or that lay them out otherwise.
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

    /// The event id that a body gives itself, so that a header can be made to agree with it.
    pub fn id_in(&self, body: &[u8]) -> Option<String> {
        self.name_in(&self.rules.ids, body)
    }

    /// The event type that a body gives itself.
    pub fn type_in(&self, body: &[u8]) -> Option<String> {
        self.name_in(&self.rules.types, body)
    }

    fn name_in(&self, templates: &[Template], body: &[u8]) -> Option<String> {
        let document = self.document(body);
        let token = self.rules.is_wrapped_in_token().then(|| Token::around(body));
        let fields = Fields::of_body(&document, &self.rules.event_pointers)
            .laid_out(&self.rules.layout)
            .with_token(token.as_ref());
        templates.iter().find_map(|template| fields.render(template)).map(into_text)
    }

    pub(crate) fn signing_keys(
        &self,
        keys: &[SecretString],
    ) -> Result<Vec<SigningKey<'static>>, Invalid> {
        let rules = &*self.rules;
        if !self.can_sign() {
            let help = "have the sender send a test event";
            return Err(Invalid::new(
                "algorithm",
                "only the sender has this scheme's private key",
                help,
            ));
        }
        let lists = matches!(rules.signature, Place::Header(_)) && rules.algorithm().is_hmac();
        let usable = keys.iter().flat_map(|key| rules.key_readings(key)).map(SigningKey::Shared);
        let usable: Vec<_> = usable.take(if lists { MAX_SIGNATURES } else { 1 }).collect();
        if usable.is_empty() {
            keys.iter().try_for_each(|key| self.check_key(key))?;
            return Err(Invalid::new(
                "key",
                "there is no key to sign with",
                "add one with `pokea secret add`",
            ));
        }
        Ok(usable)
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

    /// Writes the signature to each header that may hold it, and to each place in the body that was emptied.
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
        let fields =
            Fields::new(request, request.body, &rules.proof_pointers).laid_out(&rules.layout);
        let message = Message::new(self, request, &fields).map_err(unsignable)?;
        let parts = message.parts(&message.urls[0], Some(time.as_bytes())).map_err(unsignable)?;
        let signatures = keys.iter().map(|key| {
            format!("{}{}", rules.prefix, rules.encoding.encode(&key.sign(rules, &parts)))
        });
        let separator = rules.separator.to_string();
        let stamp = match &rules.timestamp {
            Some(Stamp::Part(prefix)) => format!("{prefix}{time}{separator}"),
            _ => String::new(),
        };
        let joint = if rules.groups { format!(" {stamp}") } else { separator };
        Ok(format!("{stamp}{}", signatures.collect::<Vec<_>>().join(&joint)))
    }
}

fn lacks(pointer: &json::Pointer) -> Invalid {
    let problem = format!("the body has nothing at {pointer}, which this scheme signs or fills in");
    Invalid::new("sample", problem, "add that field; its value will be replaced")
}

pub(crate) fn unsignable(refusal: Refusal) -> Invalid {
    let help = match refusal {
        Refusal::Unconfigured => "give the source its public URL, or its `endpoint_id`",
        _ => "give the event an id, and list any other signed header under `sample.headers`",
    };
    Invalid::new("signed", format!("cannot sign: {refusal}"), help)
}
