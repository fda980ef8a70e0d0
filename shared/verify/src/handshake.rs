//! Handshakes: requests with which a sender checks an endpoint. Some need more than a reply.

use http::Uri;
use secrecy::{ExposeSecret, SecretString};

use crate::{
    Check, Keys, MAX_ECHO, Refusal, Reply, Request, Scheme, Verdict,
    crypto::{Key, sha256},
    fields::Fields,
    place::Place,
    public::joined,
    rules::{
        Rules,
        answer::{Answer, ReplyInputs},
    },
    template::Piece,
    text::{Value, into_text},
    url::UrlForm,
    urlencoded::without_parameter,
};

/// The largest body, in bytes, that is read to recognise an unsigned handshake.
const MAX_UNSIGNED_BODY: usize = 1024;

/// What the receiver must do for a handshake besides replying. The duty is stored in the extensions
/// of the [`Reply`].
#[derive(Clone, Debug)]
pub enum Duty {
    /// Send a GET to this URL, which is on the sender's pinned host. The URL holds a token.
    Confirm(SecretString),
    /// Store this key and send the reply, but only if the operator expects a key. The request is
    /// unsigned, so anyone may have sent it.
    KeepKey(SecretString),
}

impl Scheme {
    /// Whether the sender hands its key over in a handshake.
    pub fn hands_over_key(&self) -> bool {
        self.rules.handshakes.iter().any(|handshake| handshake.hands_over.is_some())
    }

    /// Answers a handshake that needs no signature. Any other request gets `refusal`.
    pub(crate) fn unsigned_handshake(
        &self,
        request: &Request<'_>,
        keys: Keys<'_>,
        refusal: Refusal,
    ) -> Result<Verdict, Refusal> {
        let body = if request.body.len() <= MAX_UNSIGNED_BODY { &request.body[..] } else { &[] };
        self.handshake(request, &Fields::new(request, body, &[]), keys, None)?
            .map(Verdict::Handshake)
            .ok_or(refusal)
    }

    /// The reply, if the request is a handshake. `signer` is the key that signed it, if any did.
    pub(crate) fn handshake(
        &self,
        request: &Request<'_>,
        fields: &Fields<'_>,
        keys: Keys<'_>,
        signer: Option<&Key>,
    ) -> Result<Option<Reply>, Refusal> {
        // A source that already has a key never takes a new key from a request.
        let is_open =
            |it: &&Answer| it.unsigned && (it.hands_over.is_none() || keys.signing.is_empty());
        let mut open = self.rules.handshakes.iter().filter(|it| signer.is_some() || is_open(it));
        let Some(handshake) = open.find(|it| it.method == request.method && it.is_for(fields))
        else {
            return Ok(None);
        };
        handshake.check_token(fields, keys.verify_token)?;
        let newest = match handshake.macs().next() {
            Some(_) if signer.is_none() => Some(self.challenge_key(handshake, fields, keys)?),
            _ => None,
        };
        let digest = self.digest(handshake, request, fields, keys)?;
        let inputs = ReplyInputs {
            key: signer.or(newest.as_ref()),
            digest: digest.as_deref(),
            ..self.reply_inputs()
        };
        let Some(mut reply) = handshake.reply(fields, inputs) else { return Ok(None) };
        if let Some(duty) = self.duty(handshake, fields, signer.is_some())? {
            reply.extensions_mut().insert(duty);
        }
        Ok(Some(reply))
    }

    /// The inputs of a reply that uses no key and no digest.
    pub(crate) fn reply_inputs(&self) -> ReplyInputs<'_> {
        ReplyInputs {
            settings: &self.values,
            endpoint_id: self.endpoint_id.as_deref(),
            algorithm: self.rules.algorithm(),
            encoding: self.rules.encoding,
            key: None,
            digest: None,
        }
    }

    /// The key with which to sign the caller's text. Text that does not match the handshake's
    /// `challenge` is refused, because its signature could be used to forge an event.
    fn challenge_key(
        &self,
        handshake: &Answer,
        fields: &Fields<'_>,
        keys: Keys<'_>,
    ) -> Result<Key, Refusal> {
        for place in handshake.macs() {
            let text = fields.get(place).ok_or(Refusal::Missing)?;
            if text.len() > MAX_ECHO
                || !handshake.challenge.as_ref().is_some_and(|it| it.matches(&text))
            {
                return Err(Check::Oracle.into());
            }
        }
        keys.signing.iter().find_map(|key| self.rules.decode_key(key)).ok_or(Refusal::UnusableKey)
    }

    fn digest(
        &self,
        handshake: &Answer,
        request: &Request<'_>,
        fields: &Fields<'_>,
        keys: Keys<'_>,
    ) -> Result<Option<String>, Refusal> {
        let Some(template) = &handshake.digest else { return Ok(None) };
        // The URL that the sender was given lacks the parameters that the handshake adds.
        let own_query =
            template.places().fold(request.query.as_bytes().to_vec(), |query, place| match place {
                Place::Query(name) => without_parameter(&query, name),
                _ => query,
            });
        let own_query = into_text(own_query);
        let part = |piece: &Piece| match piece {
            Piece::Text(text) => Ok(text.clone().into_bytes()),
            Piece::VerifyToken => {
                Ok(keys.verify_token.first().ok_or(Refusal::UnusableKey)?.expose_secret().into())
            }
            Piece::Url => Ok(UrlForm::Exact
                .spellings(request.url.ok_or(Refusal::Unconfigured)?, &own_query)
                .remove(0)
                .into()),
            Piece::Setting(name) => Ok(self.values.get(name).ok_or(Refusal::Unconfigured)?.into()),
            other => other
                .place()
                .and_then(|it| fields.get(it))
                .map(Value::into_owned)
                .ok_or(Refusal::Missing),
        };
        let parts: Vec<Vec<u8>> = template.0.iter().map(part).collect::<Result<_, Refusal>>()?;
        Ok(Some(hex::encode(sha256(&parts))))
    }

    fn duty(
        &self,
        handshake: &Answer,
        fields: &Fields<'_>,
        is_signed: bool,
    ) -> Result<Option<Duty>, Refusal> {
        let text = |place| {
            let value = fields.get(place).ok_or(Refusal::Missing)?;
            String::from_utf8(value.into_owned()).map_err(|_| Refusal::Malformed)
        };
        if let Some((place, start)) = &handshake.confirm {
            let (url, start) =
                (text(place)?, self.values.fill(start).ok_or(Refusal::Unconfigured)?);
            return match url.starts_with(&start) && url.parse::<Uri>().is_ok() {
                true => Ok(Some(Duty::Confirm(url.into()))),
                false => Err(Check::KeyUrl.into()),
            };
        }
        // A handshake that is signed with a key that the source already has brings no new key.
        let Some(place) = handshake.hands_over.as_ref().filter(|_| !is_signed) else {
            return Ok(None);
        };
        let key = text(place)?;
        match key.len() <= MAX_ECHO && key.bytes().all(|byte| byte.is_ascii_graphic()) {
            true => Ok(Some(Duty::KeepKey(key.into()))),
            false => Err(Refusal::Malformed),
        }
    }
}

impl Rules {
    /// Whether a handshake would sign this text for any caller. A signature over such text proves
    /// nothing.
    pub(crate) fn is_challenge(&self, parts: &[Value<'_>]) -> bool {
        let is_short = || parts.iter().map(|part| part.len()).sum::<usize>() <= MAX_ECHO;
        let mut patterns =
            self.handshakes.iter().filter_map(|handshake| handshake.challenge.as_ref());
        patterns.any(|pattern| is_short() && pattern.matches(&joined(parts)))
    }
}
