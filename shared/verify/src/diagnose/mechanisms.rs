//! Refusals that come from a secret URL, a form's layout or encrypted content, and not from a signature.

use secrecy::SecretString;

use super::{Case, Cause, Diagnosis, Finding};
use crate::{Refusal, Request, Scheme, UrlSecret, fields::Fields};

/// The refusal, if the request's URL lacks an [extra](UrlSecret::Extra) secret. `None` if `secrets` is empty.
pub fn diagnose_url(
    scheme: &Scheme,
    request: &Request<'_>,
    secrets: &[SecretString],
) -> Option<Diagnosis> {
    let refusal = scheme.check_url(request, secrets).err().filter(|_| !secrets.is_empty())?;
    Some(Diagnosis { verdict: Err(refusal), findings: vec![wrong_url(scheme, refusal)] })
}

fn wrong_url(scheme: &Scheme, refusal: Refusal) -> Finding {
    let problem = match (refusal, scheme.has_secret_path()) {
        (Refusal::Missing, true) => "the URL's path does not end in a secret",
        (Refusal::Missing, false) => "the URL's query has no secret",
        _ => "the secret in the URL is not this source's",
    };
    Cause::UrlSecret
        .found(problem, "give the sender the whole URL that `pokea secret add --generate` printed")
}

impl Case<'_> {
    pub(super) fn secret_url(&self, refusal: Refusal) -> Option<Finding> {
        let is_the_cause = self.scheme.url_secret() == Some(UrlSecret::Key)
            && self.scheme.accepts(self.request.method)
            && matches!(refusal, Refusal::Missing | Refusal::Signature)
            && !self.is_signed();
        is_the_cause.then(|| self.signature().unwrap_or_else(|| wrong_url(self.scheme, refusal)))
    }

    pub(super) fn layout(&self, refusal: Refusal) -> Option<Finding> {
        let fields = Fields::new(self.request, self.request.body, &[]);
        let is_the_cause = refusal == Refusal::Malformed
            && fields.laid_out(&self.scheme.rules.layout).is_ambiguous_form();
        is_the_cause.then(|| {
            Cause::Incomplete.found(
                "the form repeats the field with its JSON, or does not open with the boundary that its content type names",
                "capture the content type and the body of one request, and change neither",
            )
        })
    }

    pub(super) fn decryption(&self) -> Option<Finding> {
        let encrypted = self.scheme.rules.encrypted.as_ref().filter(|_| self.is_signed())?;
        let (problem, help) =
            match encrypted.open(self.request.body.clone(), self.keys.decryption).err()? {
                Refusal::Malformed => (
                    "its ciphertext or nonce cannot be read",
                    "check the pointers under `encrypted`",
                ),
                Refusal::UnusableKey => {
                    ("there is no decryption key of 32 bytes", "add it as `SOURCE.decryption-key`")
                }
                _ => (
                    "the decryption key does not open it",
                    "check the key; the event may be for another account",
                ),
            };
        Some(Cause::Decryption.found(format!("the signature is good, but {problem}"), help))
    }
}
