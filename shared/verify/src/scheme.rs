//! A checked description, and what a caller can learn from it without a request.

use std::{collections::BTreeSet, fmt, sync::Arc, time::Duration};

use http::{HeaderName, Method};
use secrecy::SecretString;

use crate::{
    About, Algorithm, DefaultOrder, Description, Invalid, Variants, Window, builtin,
    crypto::Encoding, description::settings::Values, place::Place, rules::Rules, template::Piece,
};

/// A checked description, ready to judge requests. Clones are cheap.
#[derive(Clone)]
pub struct Scheme {
    /// The form in use. It is the first of `forms`, unless a request has chosen an alternative.
    pub(crate) rules: Arc<Rules>,
    pub(crate) forms: Arc<[Arc<Rules>]>,
    pub(crate) window: Window,
    pub(crate) endpoint_id: Option<String>,
    pub(crate) values: Arc<Values>,
}

/// What one source may set for itself.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// How far a signed time may be from the receiver's clock, in either direction.
    pub window: Option<Duration>,
    /// The endpoint's id at the sender, for a scheme that signs it.
    pub endpoint_id: Option<String>,
}

impl Scheme {
    /// The built-in scheme of this name. Only its own description is parsed.
    pub fn builtin(name: &str) -> Option<Self> {
        Self::new(builtin::description(name)?).ok()
    }

    /// The names of the built-in schemes, in alphabetical order.
    pub fn builtin_names() -> impl Iterator<Item = &'static str> + Clone {
        builtin::ALL.iter().map(|(name, _)| *name)
    }

    /// Every built-in scheme, with its name.
    pub fn builtins() -> impl Iterator<Item = (&'static str, Self)> {
        Self::builtin_names().filter_map(|name| Some((name, Self::builtin(name)?)))
    }

    /// Checks a description.
    pub fn new(mut description: Description) -> Result<Self, Invalid> {
        while let Some(name) = description.extends.take() {
            let mut base = builtin::description(&name).ok_or_else(|| {
                Invalid::new(
                    "extends",
                    format!("there is no built-in scheme {name:?}"),
                    "`pokea schemes` lists them",
                )
            })?;
            description = Description { extends: base.extends.take(), ..description.over(base) };
        }
        let forms = parse_forms(description)?;
        Ok(Self {
            window: forms[0].window,
            rules: Arc::clone(&forms[0]),
            forms,
            endpoint_id: None,
            values: Arc::default(),
        })
    }

    /// The scheme with part of its description changed, and the same settings.
    pub(crate) fn changed(&self, change: impl FnOnce(&mut Description)) -> Result<Self, Invalid> {
        let mut description = self.rules.description.clone();
        change(&mut description);
        let Self { rules, forms, .. } = Self::new(description)?;
        Ok(Self { rules, forms, ..self.clone() })
    }

    /// The scheme with a source's settings. A scheme that signs an endpoint id requires that id.
    pub fn with(&self, settings: Settings) -> Result<Self, Invalid> {
        let window = match settings.window {
            None => self.window,
            Some(_) if self.window().is_none() => {
                return Err(Invalid::new(
                    "window",
                    "this scheme signs no time to hold to a window",
                    "remove `window`",
                ));
            }
            Some(Duration::ZERO) => {
                return Err(Invalid::new(
                    "window",
                    "a window of zero refuses every request",
                    "try \"5m\"",
                ));
            }
            Some(window) => Window { behind: window, ahead: window },
        };
        let endpoint_id =
            settings.endpoint_id.or_else(|| self.endpoint_id.clone()).filter(|id| !id.is_empty());
        match (self.signs_endpoint_id(), &endpoint_id) {
            (true, None) => Err(Invalid::new(
                "endpoint_id",
                "this scheme signs the endpoint's id, which is not given",
                "set `endpoint_id` to the id that the sender shows for this endpoint",
            )),
            (false, Some(_)) => Err(Invalid::new(
                "endpoint_id",
                "this scheme signs no endpoint id",
                "remove `endpoint_id`",
            )),
            _ => Ok(Self { window, endpoint_id, ..self.clone() }),
        }
    }

    /// Whether requests need [`Request::url`](crate::Request::url).
    pub fn signs_url(&self) -> bool {
        self.forms.iter().any(|rules| rules.reads_url())
    }

    /// The source's [`Settings::endpoint_id`].
    pub fn endpoint_id(&self) -> Option<&str> {
        self.endpoint_id.as_deref()
    }

    /// Whether a source needs [`Settings::endpoint_id`].
    pub fn signs_endpoint_id(&self) -> bool {
        self.forms.iter().any(|rules| rules.signed.has(&Piece::EndpointId))
    }

    /// Whether a change to any part of the body breaks the signature.
    pub fn signs_body(&self) -> bool {
        self.forms.iter().all(|rules| rules.signs_body())
    }

    /// How far a signed time may be from the receiver's clock; `None` if no time is signed.
    pub fn window(&self) -> Option<Window> {
        self.rules.timestamp.as_ref().map(|_| self.window)
    }

    /// The header that may narrow the window.
    pub fn window_header(&self) -> Option<&HeaderName> {
        self.rules.window_header.as_ref()?.header()
    }

    /// Whether events or handshakes come by this method.
    pub fn accepts(&self, method: &Method) -> bool {
        self.forms.iter().flat_map(|rules| rules.all_methods()).any(|known| known == method)
    }

    /// The methods that the scheme [accepts](Self::accepts), in alphabetical order.
    pub fn methods(&self) -> Vec<&str> {
        let methods = self.forms.iter().flat_map(|rules| rules.all_methods());
        BTreeSet::from_iter(methods.map(Method::as_str)).into_iter().collect()
    }

    /// Whether a handshake needs [`Keys::verify_token`](crate::Keys::verify_token).
    pub fn needs_verify_token(&self) -> bool {
        self.rules.handshakes.iter().any(|handshake| handshake.needs_verify_token())
    }

    /// What to do with a known id that has other content.
    pub fn variants(&self) -> Variants {
        self.rules.description.variants.unwrap_or_default()
    }

    /// Whether a callback can have a secret of its own.
    pub fn callbacks(&self) -> bool {
        self.rules.description.callbacks.unwrap_or_default()
    }

    /// How routes order this sender's events unless they say otherwise.
    pub fn order(&self) -> Option<&DefaultOrder> {
        self.rules.description.order.as_ref()
    }

    /// The scheme's description, with the keys from `extends` filled in.
    pub fn description(&self) -> &Description {
        &self.rules.description
    }

    /// Facts for people, such as where the secret is found.
    pub fn about(&self) -> Option<&About> {
        self.rules.description.about.as_ref()
    }

    /// Whether verification can use this key, even if the key breaks the scheme's `key_form`.
    pub fn can_decode(&self, key: &SecretString) -> bool {
        self.rules.key_source.is_some() || self.rules.key_readings(key).next().is_some()
    }

    /// Checks that a key has the form of this sender's keys, and can be decoded.
    pub fn check_key(&self, key: &SecretString) -> Result<(), Invalid> {
        let rules = &*self.rules;
        self.check_key_form(key)?;
        if self.can_decode(key) {
            return Ok(());
        }
        if rules.signature == Place::LastSegment {
            Self::check_url_secret(key)?;
        }
        let encoding = rules.key_encoding.name();
        let shape = match (rules.algorithm(), rules.algorithm().key_type()) {
            (_, Some(key_type)) => format!("{} in {encoding}", key_type.name()),
            (Algorithm::Basic, _) => "`user:password`".into(),
            _ if rules.key_encoding == Encoding::Text => "text that is not blank".into(),
            _ => encoding.into(),
        };
        let prefix = if rules.key_prefix.is_empty() {
            String::new()
        } else {
            format!(", after `{}`", rules.key_prefix)
        };
        Err(Invalid::new(
            "key",
            format!("this scheme's key is {shape}{prefix}"),
            "copy the whole key from the sender again",
        ))
    }
}

impl fmt::Debug for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scheme")
            .field("signature", &format_args!("{}", self.rules.signature))
            .field("algorithms", &self.rules.algorithms)
            .finish_non_exhaustive()
    }
}

/// The rules of the description itself, and then those of each alternative.
fn parse_forms(description: Description) -> Result<Arc<[Arc<Rules>]>, Invalid> {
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

/// The first key in `d` that an alternative may not set. Callers read these keys without a request,
/// so they cannot differ between forms.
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
