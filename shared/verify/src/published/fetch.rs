//! The requests that ask a sender for a key.

use bytes::Bytes;
use http::{
    HeaderValue, Method, Request,
    header::{AUTHORIZATION, CONTENT_TYPE},
};
use secrecy::{ExposeSecret, SecretString};

use super::{WantedKey, is_one_segment};
use crate::{
    KeyProblem,
    crypto::Encoding,
    description::public_key::{CREDENTIAL, ID},
    json,
    public::pem_blocks,
    rules::certificate::issuer_urls,
    text::{FORM, JSON},
};

impl WantedKey {
    /// The request for a bearer token, if the key server needs one. Send it before the
    /// [key request](Self::key_request).
    pub fn token_request(
        &self,
        credential: Option<&SecretString>,
    ) -> Result<Option<Request<Bytes>>, KeyProblem> {
        let Some(oauth) = &self.source().description.oauth else { return Ok(None) };
        let client = self.fill(&format!("{}:{CREDENTIAL}", oauth.client_id), credential)?;
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.append_pair("grant_type", "client_credentials");
        form.extend_pairs(oauth.scope.iter().map(|scope| ("scope", scope)));
        let request = Request::post(self.fill(&oauth.url, None)?)
            .header(
                AUTHORIZATION,
                sensitive(&format!("Basic {}", Encoding::Base64.encode(client.as_bytes())))?,
            )
            .header(CONTENT_TYPE, FORM);
        request.body(form.finish().into()).map(Some).map_err(|_| KeyProblem::Request)
    }

    /// The request for the key. `token_answer` is what the [token request](Self::token_request) got.
    pub fn key_request(
        &self,
        credential: Option<&SecretString>,
        token_answer: Option<&[u8]>,
    ) -> Result<Request<Bytes>, KeyProblem> {
        let source = self.source();
        let mut request = Request::get(self.url().ok_or(KeyProblem::Request)?);
        for (name, text) in &source.headers {
            request = request.header(name, sensitive(&self.fill(text, credential)?)?);
        }
        if let Some(answer) = token_answer {
            let token = json::first(answer, "/access_token").and_then(json::text);
            let token = token.ok_or(KeyProblem::Unreadable)?;
            request = request.header(AUTHORIZATION, sensitive(&format!("Bearer {token}"))?);
        }
        let member = |(name, text): (&String, &String)| {
            Ok((name.clone(), self.fill(text, credential)?.into()))
        };
        let members = source.description.json.iter().map(member);
        let object: serde_json::Map<_, _> = members.collect::<Result<_, KeyProblem>>()?;
        let request = match object.is_empty() {
            true => request.body(Bytes::new()),
            false => (request.method(Method::POST).header(CONTENT_TYPE, JSON))
                .body(serde_json::Value::Object(object).to_string().into()),
        };
        request.map_err(|_| KeyProblem::Request)
    }

    /// The request for the issuer's certificate, if the key server answered with only a leaf
    /// certificate that names an allowed URL. Pass the response to [`read`](Self::read).
    pub fn issuer_request(&self, answer: &[u8]) -> Option<Request<Bytes>> {
        let (before, after) = self.source().description.issuer_url()?.split_once(ID)?;
        let [Some(leaf)] = &pem_blocks(str::from_utf8(answer).ok()?).collect::<Vec<_>>()[..] else {
            return None;
        };
        let allowed = |named: &String| {
            // Certificates give this URL with `http`, so that fetching an issuer needs no TLS
            // certificate. Pokea fetches only over `https`.
            let named = named.replacen("http://", "https://", 1);
            is_one_segment(named.strip_prefix(before)?.strip_suffix(after)?).then_some(named)
        };
        Request::get(issuer_urls(leaf).iter().find_map(allowed)?).body(Bytes::new()).ok()
    }

    /// Fills in the placeholders. An unverified request chooses the id, so placeholders inside the
    /// id are not expanded.
    fn fill(&self, text: &str, credential: Option<&SecretString>) -> Result<String, KeyProblem> {
        let text = self.scheme.values.fill(text).ok_or(KeyProblem::Request)?;
        let pieces: Vec<_> = text
            .split(CREDENTIAL)
            .map(|piece| piece.replace(ID, self.id.as_deref().unwrap_or_default()))
            .collect();
        match credential {
            None if pieces.len() > 1 => Err(KeyProblem::NoCredential),
            _ => Ok(pieces.join(credential.map_or("", ExposeSecret::expose_secret))),
        }
    }
}

fn sensitive(text: &str) -> Result<HeaderValue, KeyProblem> {
    let mut value = HeaderValue::try_from(text).map_err(|_| KeyProblem::Request)?;
    value.set_sensitive(true);
    Ok(value)
}
