//! The forms of a scheme: its description, and each of its `alternatives`.

use std::{borrow::Cow, sync::Arc};

use crate::{Description, Invalid, Request, Scheme, fields::Fields, rules::Rules};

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
        if forms.iter().any(|earlier| earlier.signature == rules.signature) {
            return Err(invalid(
                "an alternative is known by the place of its signature, and this one's is taken",
                "give it a `signature` of its own",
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
        ("callbacks", d.callbacks.is_some()),
        ("settings", d.settings.is_some()),
        ("public_key", d.public_key.is_some()),
    ];
    keys.into_iter().find_map(|(key, is_given)| is_given.then_some(key))
}

impl Scheme {
    /// The first form whose signature the request carries.
    pub(crate) fn form_of(&self, request: &Request<'_>) -> Cow<'_, Self> {
        let fields = Fields::new(request, request.body, &[]);
        self.form_where(|rules| rules.signature_places().any(|place| fields.has(place)))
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
