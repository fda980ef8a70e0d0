//! `order`, which a route inherits from its source, and a source from its scheme.

use pokea_verify::Scheme;

use super::{
    Ordering,
    error::{Checked, Path},
    file::{OrTable, Order},
    names,
};

pub fn default_of(scheme: &Scheme) -> Option<Ordering> {
    let order = scheme.order()?.clone();
    Some(Ordering { key: order.key, version: order.version, unless: order.unless, kind: None })
}

pub fn resolve(
    written: Option<OrTable<bool, Order>>,
    inherited: Option<Ordering>,
    at: &Path,
) -> Checked<Option<Ordering>> {
    let own = match written {
        None => return Ok(inherited),
        Some(OrTable::Plain(false)) => return Ok(None),
        Some(OrTable::Plain(true)) => Order::default(),
        Some(OrTable::Table(own)) => own,
    };
    for (name, field) in [("key", &own.key), ("version", &own.version), ("unless", &own.unless)] {
        field.iter().try_for_each(|field| pointer(field, &at.key(name)))?;
    }
    own.kind.iter().try_for_each(|kind| names::well_formed(kind, &at.key("kind")))?;
    let key = own.key.or_else(|| Some(inherited.as_ref()?.key.clone()));
    let version = own.version.or_else(|| Some(inherited.as_ref()?.version.clone()));
    let (Some(key), Some(version)) = (key, version) else {
        let help = r#"write order = { key = "/data/id", version = "/data/updatedAt" }"#;
        return Err(at.mistake("ordering needs both a key and a version", help));
    };
    // An ordering that changes both the key and the version does not inherit `unless` or `kind`. It
    // is about other events, perhaps those that `unless` excludes.
    let related = inherited.filter(|it| it.key == key || it.version == version);
    let (unless, kind) = related.map(|it| (it.unless, it.kind)).unwrap_or_default();
    Ok(Some(Ordering { key, version, unless: own.unless.or(unless), kind: own.kind.or(kind) }))
}

/// Checks an RFC 6901 pointer to a field.
pub fn pointer(text: &str, at: &Path) -> Checked<()> {
    if text.split('/').any(|name| name.trim() != name) {
        let message = "a name in this JSON pointer starts or ends with a space";
        return Err(at.mistake(message, "remove the space"));
    }
    if text.starts_with('/') && text.split('~').skip(1).all(|rest| rest.starts_with(['0', '1'])) {
        return Ok(());
    }
    let help = "put a slash before each level, like /data/id; in a name, ~1 is `/` and ~0 is `~`";
    Err(at.mistake("this is not a JSON pointer", help))
}
