//! Chooses among the forms of a scheme: its own description, and each of its `alternatives`.

use std::{borrow::Cow, sync::Arc};

use secrecy::SecretString;

use crate::{Refusal, Request, Scheme, fields::Fields, rules::Rules};

impl Scheme {
    /// Tries each form whose signature the request carries, and returns the first acceptance. If no
    /// form accepts the request, the refusal comes from a form whose signature is valid, or else
    /// from the first form tried.
    pub(crate) fn by_any_form<T>(
        &self,
        request: &Request<'_>,
        judge: impl Fn(&Self) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let mut refused = None;
        for form in self.forms_of(request) {
            match judge(&form) {
                Err(refusal @ (Refusal::Timestamp | Refusal::IdMismatch)) => return Err(refusal),
                Err(refusal) => refused = refused.or(Some(refusal)),
                accepted => return accepted,
            }
        }
        refused.map_or_else(|| judge(self), Err)
    }

    /// The forms whose signature the request carries. Empty for a scheme without alternatives.
    pub(crate) fn forms_of(&self, request: &Request<'_>) -> impl Iterator<Item = Self> {
        let is_carried = move |rules: &&Arc<Rules>| {
            let fields = Fields::new(request, request.body, &[]).laid_out(&rules.layout);
            rules.signature_places().any(|place| fields.has(place))
        };
        let forms = if self.forms.len() > 1 { &self.forms[..] } else { &[] };
        forms
            .iter()
            .filter(is_carried)
            .map(|rules| Self { rules: Arc::clone(rules), ..self.clone() })
    }

    /// The first form whose signature is valid, or else the first whose signature the request
    /// carries, or else this form.
    pub(crate) fn form_of(&self, request: &Request<'_>, keys: &[SecretString]) -> Self {
        let holding = self.forms_of(request).find(|form| form.authenticate(request, keys).is_ok());
        holding.or_else(|| self.forms_of(request).next()).unwrap_or_else(|| self.clone())
    }

    /// The first form for which `fits` is true, or else the scheme's own form.
    pub(crate) fn form_where(&self, fits: impl Fn(&Rules) -> bool) -> Cow<'_, Self> {
        if self.forms.len() == 1 {
            return Cow::Borrowed(self);
        }
        let rules = self.forms.iter().find(|rules| fits(rules)).unwrap_or(&self.forms[0]);
        Cow::Owned(Self { rules: Arc::clone(rules), ..self.clone() })
    }
}
