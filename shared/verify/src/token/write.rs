//! Makes a token as its sender would. Nothing on the receive path calls this.

use jiff::Timestamp;
use serde_json::{Value, json};
use sfv::{List, ListEntry, Parser};

use super::{
    jws,
    message_signature::{CONTENT_DIGEST, SIGNATURE_INPUT, signature_base, written},
};
use crate::{
    Format, Invalid, Refusal, Scheme, Signed,
    claim::Token,
    crypto::{Encoding, sha256},
    fields::Fields,
    json,
    layout::PLAIN,
    message::Message,
    place::Place,
    rules::token::TokenRules,
    sample::slot,
    seal::unsignable,
    sign::SigningKey,
    text::Value as Part,
};

/// The lifetime, in seconds, of a token that Pokea makes.
const LIFETIME: i64 = 300;

impl Scheme {
    pub(crate) fn put_token(
        &self,
        token: &TokenRules,
        signed: &mut Signed,
        url: Option<&str>,
        key: &SigningKey<'_>,
        now: Timestamp,
    ) -> Result<(), Invalid> {
        let rules = &*self.rules;
        let (header, claims) = self.token_contents(token, signed, url, now)?;
        let sign = |parts: &[Part<'_>]| key.sign(rules, parts);
        let base64url = |bytes: &[u8]| Encoding::Base64Url.encode(bytes);
        let start = format!("{}.", base64url(header.to_string().as_bytes()));
        let text = match token.format {
            Format::Jwt if rules.is_wrapped_in_token() => {
                let text = start + &base64url(&signed.body);
                let mut wrapper = Value::Null;
                if let Some(pointer) = rules.signature.pointer() {
                    *slot(&mut wrapper, pointer) = json!("");
                }
                signed.body =
                    if wrapper.is_null() { String::new() } else { wrapper.to_string() }.into();
                format!("{text}.{}", base64url(&sign(&[text.as_bytes().into()])))
            }
            Format::Jwt => {
                let text = start + &base64url(claims.to_string().as_bytes());
                format!("{text}.{}", base64url(&sign(&[text.as_bytes().into()])))
            }
            Format::DetachedJws => {
                let attached =
                    |parts: &[Part<'_>]| sign(&[jws::attach(start.as_bytes(), parts).into()]);
                format!(
                    "{start}.{}",
                    base64url(&self.over_message(signed, url, &header, now, attached)?)
                )
            }
            Format::HttpMessageSignature => {
                let base = self.put_signature_input(signed, url, &claims)?;
                format!("sig1=:{}:", Encoding::Base64.encode(&sign(&[base.into()])))
            }
            Format::Base64Json | Format::Plain => {
                let signature = self.over_message(signed, url, &header, now, sign)?;
                let mut claims = claims;
                claims["signature"] = rules.encoding.encode(&signature).into();
                Encoding::Base64.encode(claims.to_string().as_bytes())
            }
        };
        signed.put(&PLAIN, &rules.signature, &format!("{}{text}", rules.prefix))
    }

    /// The header and the claims: what the format asks for, and what the scheme reads and expects.
    fn token_contents(
        &self,
        token: &TokenRules,
        signed: &Signed,
        url: Option<&str>,
        now: Timestamp,
    ) -> Result<(Value, Value), Invalid> {
        let (rules, seconds) = (&*self.rules, now.as_second());
        let (mut header, mut claims) = (json!({ "alg": rules.algorithm().jose_name() }), json!({}));
        match token.format {
            Format::Jwt => {
                header["typ"] = "JWT".into();
                let id = hex::encode(
                    &sha256(&[&signed.body[..], &now.as_nanosecond().to_be_bytes()])[..16],
                );
                claims =
                    json!({ "iat": seconds, "nbf": seconds, "exp": seconds + LIFETIME, "jti": id });
            }
            Format::HttpMessageSignature => {
                let name = rules.algorithm().http_name();
                claims = json!({ "created": seconds, "expires": seconds + LIFETIME, "alg": name });
            }
            Format::Plain | Format::DetachedJws | Format::Base64Json => {}
        }
        let mut set = |place: &Place, value: Value| match place {
            Place::Jws(pointer) => *slot(&mut header, pointer) = value,
            Place::Claim(pointer) => *slot(&mut claims, pointer) = value,
            _ => {}
        };
        for expectation in rules.expectations.iter().filter(|it| it.applies(&self.values)) {
            if let (Some(place), Some(value)) =
                (expectation.places.first(), expectation.example(&self.values))
            {
                set(place, value.into());
            }
        }
        if let Some(place) = rules.timestamp_place() {
            let time = rules.unit.write(now);
            set(place, time.parse::<i64>().map_or_else(|_| time.as_str().into(), Value::from));
        }
        if let Some(place) = token.body_hash.as_ref().filter(|_| !signed.body.is_empty()) {
            set(place, hex::encode(sha256(&[&signed.body])).into());
        }
        if let Some(place) = &token.url_hash {
            let url = url.ok_or(Refusal::Unconfigured).map_err(unsignable)?;
            set(
                place,
                hex::encode(sha256(&rules.url_form.spellings(url, &signed.query)[..1])).into(),
            );
        }
        if let Some(place) = &token.header_list {
            let names: Vec<_> =
                rules.require.iter().filter_map(Place::header).map(|it| it.as_str()).collect();
            set(place, names.join(",").into());
        }
        Ok((header, claims))
    }

    /// Applies `sign` to the text that the scheme's `signed` template makes of the request.
    fn over_message(
        &self,
        signed: &Signed,
        url: Option<&str>,
        header: &Value,
        now: Timestamp,
        sign: impl Fn(&[Part<'_>]) -> Vec<u8>,
    ) -> Result<Vec<u8>, Invalid> {
        let (request, time) = (signed.request(url), self.rules.unit.write(now));
        let token = Token {
            header: header.to_string().into(),
            claims: Vec::new(),
            signature: Vec::new(),
            signed: Vec::new(),
        };
        let fields = Fields::new(&request, request.body, &[])
            .laid_out(&self.rules.layout)
            .with_token(Some(&token));
        let message = Message::new(self, &request, &fields).map_err(unsignable)?;
        Ok(sign(&message.parts(&message.urls[0], Some(time.as_bytes())).map_err(unsignable)?))
    }

    /// Adds `Content-Digest` and `Signature-Input`, and returns the text to sign.
    fn put_signature_input(
        &self,
        signed: &mut Signed,
        url: Option<&str>,
        parameters: &Value,
    ) -> Result<Vec<u8>, Invalid> {
        let digest = format!("sha-256=:{}:", Encoding::Base64.encode(&sha256(&[&signed.body])));
        signed.put(&PLAIN, &Place::Header(CONTENT_DIGEST), &digest)?;
        let required = self
            .rules
            .require
            .iter()
            .filter_map(Place::header)
            .filter(|name| **name != CONTENT_DIGEST);
        let components: String = required.map(|name| format!(" \"{name}\"")).collect();
        // For ASCII, JSON writes strings and whole numbers as structured fields do.
        let parameters = parameters.as_object().into_iter().flatten();
        let parameters: String =
            parameters.map(|(name, value)| format!(";{name}={value}")).collect();
        let text = format!(r#"("@method" "@target-uri" "content-digest"{components}){parameters}"#);
        let Ok(Some(ListEntry::InnerList(input))) =
            Parser::new(&text).parse().map(|mut list: List| list.pop())
        else {
            return Err(Invalid::new(
                "settings",
                "a signature's parameter is not plain ASCII",
                "correct it",
            ));
        };
        signed.put(
            &PLAIN,
            &Place::Header(SIGNATURE_INPUT),
            &format!("sig1={}", written(&input)),
        )?;
        signature_base(&signed.request(url), &input).map_err(unsignable)
    }
}

impl Token {
    /// An unsigned token whose claims are the event, so that `claim:` places can be read before signing.
    pub(crate) fn around(event: &[u8]) -> Self {
        let claims = json::without_bom(event).to_vec();
        Self { header: Vec::new(), claims, signature: Vec::new(), signed: Vec::new() }
    }
}
