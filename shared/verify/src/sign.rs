//! Signs an event as its sender would. Nothing on the receive path calls this.

use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};

use crate::{
    Invalid, MAX_SIGNATURES, Outgoing, Scheme, Signed,
    claim::Token,
    crypto::Key,
    fields::Fields,
    place::{Place, header_name},
    public::joined,
    rules::Rules,
    sample::Blanks,
    secret_url::with_secret,
    template::Template,
    text::{Value, into_text},
};

/// A shared secret, or a function that signs with a private key.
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

impl Scheme {
    /// Whether the key that verifies can also sign.
    pub fn can_sign(&self) -> bool {
        self.rules.algorithm().is_hmac() || self.rules.algorithm().is_credential()
    }

    /// Signs as the sender would at `now`: with each key if the signature is in a header, or else with the first.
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
        let mut signed = self.seal(signed, event.url, keys, now, &rules.unit.write(now))?;
        // A scheme can require a header that it never reads, for example through `extends`.
        for place in rules.require.iter().filter(|it| it.header().is_some() && !event.id.is_empty())
        {
            if !signed.has(layout, place) {
                signed.put(layout, place, event.id)?;
            }
        }
        Ok(signed)
    }

    /// The event id in the body, so that the caller can write the same id to a header.
    pub fn id_in(&self, body: &[u8]) -> Option<String> {
        self.name_in(&self.rules.ids, body)
    }

    /// The event type in the body.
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
}
