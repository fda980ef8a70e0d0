//! Makes the signed request for a file or a sample.

use anyhow::Result;
use http::{HeaderMap, header::CONTENT_TYPE};
use jiff::Timestamp;
use pokea_json as json;
use pokea_verify::{Sample, Scheme, Signed};

use super::{Args, edit::Header};
use crate::{
    error::problem,
    output::text::Line,
    sender::{self, Signer, StoredEvent},
};

impl Args {
    pub(super) fn given_headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::from_iter(
            self.headers.iter().cloned().map(|Header(name, value)| (name, value)),
        );
        headers.extend(self.content_type.clone().map(|value| (CONTENT_TYPE, value)));
        headers
    }

    pub(super) fn edited(&self, body: Vec<u8>) -> Result<Vec<u8>> {
        self.settings.iter().try_fold(body, |body, setting| setting.apply(&body))
    }

    /// Signs a file or a sample.
    pub(super) fn sign(&self, signer: &Signer, file: Option<Vec<u8>>) -> Result<Signed> {
        let (is_file, now) = (file.is_some(), Timestamp::now());
        let event = self.event(&signer.scheme, file)?;
        let mut signed = signer.sign(&event, &signer.keys[..1], now)?;
        signed.headers.extend(self.given_headers());
        // The scheme may sign a header that has just changed.
        if !self.given_headers().is_empty() && signer.judge(&signed).is_err() {
            let (Sample { id, event_type, body, .. }, Signed { method, headers, .. }) =
                (event, signed);
            let event = StoredEvent {
                id,
                event_type,
                body,
                method,
                query: String::new(),
                headers,
                envelope: None,
            };
            signed = signer.sign_again(&event, now)?;
            signed.headers.extend(self.given_headers());
        }
        if let Some((_, actual)) =
            signer.judge(&signed).ok().flatten().filter(|(_, it)| is_file && !it.is_empty())
        {
            self.check_type(&signer.scheme, &actual)?;
        }
        Ok(signed)
    }

    /// Routes depend on the type, so a file must not be sent with a type that the user did not
    /// choose.
    fn check_type(&self, scheme: &Scheme, actual: &str) -> Result<()> {
        match &self.event_type {
            Some(given) if !actual.starts_with(given.as_str()) => Err(problem(
                format!("the body makes the type {actual:?}, which --type cannot change"),
                "change it in the file, or with --set",
            )),
            None if self.headers.is_empty() && scheme.takes_type_from_headers() => Err(problem(
                "this sender names an event's type in a header, which the file does not have",
                format!("pass it with --type, such as --type {}", Line(actual)),
            )),
            _ => Ok(()),
        }
    }

    fn event(&self, scheme: &Scheme, file: Option<Vec<u8>>) -> Result<Sample> {
        let id = self.id.clone().unwrap_or_else(|| sender::new_id("sample"));
        let sample = scheme.sample(&id, self.event_type.as_deref(), Timestamp::now());
        let Some(body) = file else {
            if self.event_type.as_ref().is_some_and(|it| !scheme.has_sample_of(it)) {
                tell!(
                    "There is no sample of this type, so the body is generic. To send your own, name a file."
                );
            }
            return Ok(Sample { body: self.edited(sample.body.to_vec())?.into(), ..sample });
        };
        let body = self.edited(body)?;
        let settle = |option, given: &Option<String>, own: Option<String>| match (given, own) {
            (Some(given), Some(own)) if *given != own => Err(problem(
                format!(
                    "the body has an event {option} of its own, which --{option} cannot change"
                ),
                format!("change it in the file, and leave out --{option}"),
            )),
            (_, own) => Ok(own),
        };
        Ok(Sample {
            id: settle("id", &self.id, scheme.id_in(&body))?.unwrap_or(sample.id),
            event_type: settle("type", &self.event_type, scheme.type_in(&body))?
                .unwrap_or(sample.event_type),
            content_type: match json::document(&body) {
                Some(_) => "application/json",
                None if std::str::from_utf8(&body).is_ok() => sample.content_type,
                // A gateway would treat any other content type as text, and change the bytes.
                None => "application/octet-stream",
            },
            body: body.into(),
        })
    }
}
