//! Signatures that come with claims of their own: JWT, JWS and HTTP Message Signatures.

mod jws;
mod message_signature;
mod write;

use jiff::Timestamp;
use secrecy::ExposeSecret;

use crate::{
    Algorithm, Check, Format, Refusal, Request, Scheme,
    claim::{Proof, Token},
    crypto::{Encoding, Key, sha256},
    fields::Fields,
    json,
    message::Message,
    place::Place,
    rules::Rules,
    text::Value,
};

impl Scheme {
    /// The request's token; `None` if the format is `plain`. A token that names an algorithm
    /// outside the scheme's is refused.
    pub(crate) fn token(
        &self,
        request: &Request<'_>,
        fields: &Fields<'_>,
    ) -> Result<Option<Token>, Refusal> {
        let rules = &*self.rules;
        let text = || {
            let text = fields.get(&rules.signature).ok_or(Refusal::Missing)?;
            // HTTP lets `Bearer` come in any case.
            let start = text
                .get(..rules.prefix.len())
                .filter(|it| it.eq_ignore_ascii_case(rules.prefix.as_bytes()));
            start.ok_or(Refusal::Missing)?;
            Ok::<_, Refusal>(text)
        };
        let token = match rules.format() {
            Format::Plain => return Ok(None),
            Format::Jwt | Format::DetachedJws => {
                jws::parse(text()?[rules.prefix.len()..].trim_ascii(), rules)
            }
            Format::HttpMessageSignature => message_signature::choose(self, request, &text()?),
            Format::Base64Json => {
                in_json(&text()?[rules.prefix.len()..], rules.encoding).ok_or(Refusal::Malformed)
            }
        };
        token.map(Some)
    }

    /// Checks the token's signature, and then that the token is for this request.
    pub(crate) fn prove_token(
        &self,
        request: &Request<'_>,
        fields: Fields<'_>,
        token: Token,
        keys: &[Key],
    ) -> Result<Proof, Refusal> {
        let rules = &*self.rules;
        let fields = fields.with_token(Some(&token));
        let early = rules.timestamp_place().filter(|_| rules.late_timestamp().is_none());
        let timestamp = early.map(|place| fields.get(place).ok_or(Refusal::Missing)).transpose()?;
        let signatures = std::slice::from_ref(&token.signature);
        let signer = |parts: &[Value<'_>]| {
            let algorithms =
                || rules.algorithms.iter().filter(|it| token.may_use(**it, rules.format()));
            let made_by = |key: &&Key| {
                algorithms().any(|it| it.verifies(key.expose_secret(), parts, signatures))
            };
            keys.iter().find(made_by).filter(|_| !rules.is_challenge(parts))
        };

        let (mut key, mut single_use) = (None, None);
        if rules.format().fixes_message() {
            key = signer(&[token.signed.as_slice().into()]);
        } else {
            let message = Message::new(self, request, &fields)?;
            for url in &message.urls {
                let parts = message.parts(url, timestamp.as_deref())?;
                key = match rules.format() {
                    Format::DetachedJws => signer(&[token.with_payload(&parts).into()]),
                    _ => signer(&parts),
                };
                if key.is_some() {
                    single_use = rules.is_single_use().then(|| sha256(&parts));
                    break;
                }
            }
        }
        let key =
            key.ok_or(if keys.is_empty() { Refusal::UnusableKey } else { Refusal::Signature })?;
        self.check_hashes(request, &fields)?;
        let timestamp = timestamp.map(Value::into_owned);
        Ok(Proof { key: key.clone(), timestamp, single_use, token: Some(token) })
    }

    fn check_hashes(&self, request: &Request<'_>, fields: &Fields<'_>) -> Result<(), Refusal> {
        let Some(token) = &self.rules.token else { return Ok(()) };
        let is_hash_of = |place, bytes: &[u8]| {
            let given = fields.get(place).and_then(|text| hex::decode(text).ok());
            given.is_some_and(|given| given == sha256(&[bytes]))
        };
        let body_fits = match &token.body_hash {
            Some(place) => {
                is_hash_of(place, fields.body) || (fields.body.is_empty() && !fields.has(place))
            }
            None if token.format == Format::HttpMessageSignature => {
                message_signature::digest_fits(request.headers, fields.body)
            }
            None => true,
        };
        if !body_fits {
            return Err(Check::BodyHash.into());
        }
        let Some(place) = &token.url_hash else { return Ok(()) };
        let urls =
            self.rules.url_form.spellings(request.url.ok_or(Refusal::Unconfigured)?, request.query);
        urls.iter()
            .any(|url| is_hash_of(place, url.as_bytes()))
            .then_some(())
            .ok_or(Check::Recipient.into())
    }

    /// Refuses a token that, by its own claims, has expired or is not valid yet.
    pub(crate) fn check_lifetime(&self, proof: &Proof, now: Timestamp) -> Result<(), Refusal> {
        let (Some(rules), Some(token)) = (&self.rules.token, &proof.token) else { return Ok(()) };
        let (start, end) = token.lifetime(rules.format)?;
        let (now, leeway) = (now.as_second() as f64, rules.leeway.as_secs_f64());
        match start.is_some_and(|start| now + leeway < start)
            || end.is_some_and(|end| now - leeway > end)
        {
            true => Err(Refusal::Timestamp),
            false => Ok(()),
        }
    }

    /// The text of `{token_headers}`: a line `Name: value` for each header that the token lists.
    pub(crate) fn token_headers(&self, fields: &Fields<'_>) -> Result<Vec<u8>, Refusal> {
        let list =
            self.rules.token.as_ref().and_then(|token| fields.get(token.header_list.as_ref()?));
        let list = String::from_utf8(list.unwrap_or_default().into_owned())
            .map_err(|_| Refusal::Malformed)?;
        let (mut lines, mut listed) = (Vec::new(), Vec::new());
        for name in list.split(',').filter(|name| !name.is_empty()) {
            let place = Place::Header(name.parse().map_err(|_| Refusal::Malformed)?);
            // A header that is listed many times would multiply the text to hash.
            if listed.contains(&place) {
                return Err(Refusal::Malformed);
            }
            let value = fields.get(&place).ok_or(Refusal::Missing)?;
            lines.extend([name.as_bytes(), b": ", &value, b"\n"].concat());
            listed.push(place);
        }
        match self.rules.require.iter().all(|header| listed.contains(header)) {
            true => Ok(lines),
            false => Err(Check::Coverage.into()),
        }
    }
}

impl Token {
    /// The Unix seconds from and until which the token says that it is valid.
    pub(crate) fn lifetime(&self, format: Format) -> Result<(Option<f64>, Option<f64>), Refusal> {
        let seconds = |pointer| {
            let written = json::first(&self.claims, pointer).and_then(json::text);
            let number = |text: String| text.parse().ok().filter(|it: &f64| it.is_finite());
            written.map(|text| number(text).ok_or(Refusal::Malformed)).transpose()
        };
        match format {
            Format::Jwt => Ok((seconds("/nbf")?, seconds("/exp")?)),
            Format::HttpMessageSignature => Ok((seconds("/created")?, seconds("/expires")?)),
            Format::Plain | Format::DetachedJws | Format::Base64Json => Ok((None, None)),
        }
    }

    /// A token can only choose among the scheme's own algorithms.
    fn may_use(&self, algorithm: Algorithm, format: Format) -> bool {
        let named = |document| json::first(document, "/alg").and_then(json::text);
        match format {
            Format::Jwt | Format::DetachedJws => {
                named(&self.header).as_deref() == algorithm.jose_name()
            }
            Format::HttpMessageSignature => {
                named(&self.claims).is_none_or(|it| Some(&*it) == algorithm.http_name())
            }
            Format::Plain | Format::Base64Json => true,
        }
    }

    fn with_known_algorithm(self, rules: &Rules) -> Result<Self, Refusal> {
        match rules.algorithms.iter().any(|algorithm| self.may_use(*algorithm, rules.format())) {
            true => Ok(self),
            false => Err(Check::Algorithm.into()),
        }
    }
}

fn in_json(text: &[u8], encoding: Encoding) -> Option<Token> {
    let claims = Encoding::Base64.decode(text).filter(|claims| json::is_valid(claims))?;
    let signature = encoding.decode(&json::scalar(json::first(&claims, "/signature")?)?)?;
    Some(Token { header: Vec::new(), claims, signature, signed: Vec::new() })
}
