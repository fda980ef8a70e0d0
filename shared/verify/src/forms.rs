//! The forms of a scheme: its description, and each of its `alternatives`.

use std::{borrow::Cow, sync::Arc};

use secrecy::SecretString;

use crate::{
    Description, Invalid, Refusal, Request, Scheme, fields::Fields, rules::Rules, template::Place,
};

/// The rules of the description itself, and then those of each alternative.
pub(crate) fn parse(description: Description) -> Result<Arc<[Arc<Rules>]>, Invalid> {
    let alternatives = description.alternatives.clone().unwrap_or_default();
    let mut forms = vec![Arc::new(Rules::new(description)?)];
    for alternative in alternatives {
        let invalid = |problem: &str, help: &str| Invalid::new("alternatives", problem, help);
        if let Some(key) = whole_scheme_key(&alternative) {
            let problem = format!("`{key}` holds for the whole scheme");
            return Err(invalid(&problem, "move it out of the alternative"));
        }
        let base = Description { alternatives: None, ..forms[0].description.clone() };
        let rules = Rules::new(alternative.over(base))
            .map_err(|error| Invalid { field: "alternatives", ..error })?;
        if rules.signature == Place::LastSegment {
            return Err(invalid(
                "only the scheme's own token can be in the path",
                "swap the two forms",
            ));
        }
        forms.push(Arc::new(rules));
    }
    Ok(forms.into())
}

/// A key that is asked of a scheme when no request is at hand.
fn whole_scheme_key(d: &Description) -> Option<&'static str> {
    let keys = [
        ("extends", d.extends.is_some()),
        ("alternatives", d.alternatives.is_some()),
        ("window", d.window.is_some()),
        ("max_age", d.max_age.is_some()),
        ("items", d.items.is_some()),
        ("variants", d.variants.is_some()),
        ("order", d.order.is_some()),
        ("secret_in", d.secret_in.is_some()),
        ("callbacks", d.callbacks.is_some()),
        ("settings", d.settings.is_some()),
        ("public_key", d.public_key.is_some()),
    ];
    keys.into_iter().find_map(|(key, is_given)| is_given.then_some(key))
}

impl Scheme {
    /// The verdict of the first form that accepts the request, among those whose signature it carries.
    /// If none does, the refusal is that of a form whose signature holds, or else the first form's.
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

    /// The forms whose signature the request carries. None is looked for in a scheme that has only one.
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

    /// The form whose signature holds or, failing that, the first whose signature the request carries.
    pub(crate) fn form_of(&self, request: &Request<'_>, keys: &[SecretString]) -> Self {
        let holding = self.forms_of(request).find(|form| form.authenticate(request, keys).is_ok());
        holding.or_else(|| self.forms_of(request).next()).unwrap_or_else(|| self.clone())
    }

    /// The first form that fits or, if none does, the description's own.
    pub(crate) fn form_where(&self, fits: impl Fn(&Rules) -> bool) -> Cow<'_, Self> {
        if self.forms.len() == 1 {
            return Cow::Borrowed(self);
        }
        let rules = self.forms.iter().find(|rules| fits(rules)).unwrap_or(&self.forms[0]);
        Cow::Owned(Self { rules: Arc::clone(rules), ..self.clone() })
    }
}
