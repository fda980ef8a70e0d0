//! `[[routes]]`.

use std::collections::{BTreeMap, BTreeSet};

use wildmatch::WildMatch;

use super::{
    Config, OUTBOX, Reconcile, Route, RouteId, destination,
    error::{Checked, Path},
    file, headers, names, order, overlap, urls,
};

const MAX_DESTINATIONS: usize = 32;

pub fn resolve_all(written: Vec<file::Route>, config: &Config, at: &Path) -> Checked<Vec<Route>> {
    let states_order: Vec<_> = written.iter().map(|route| route.order.is_some()).collect();
    let mut routes = at.list(written, |route, at| resolve(route, config, at))?;
    tell_apart(&mut routes);

    let mut reached = BTreeMap::<_, BTreeSet<_>>::new();
    for (index, route) in routes.iter().enumerate() {
        let destinations = reached.entry(&route.source).or_default();
        destinations.insert(&route.to);
        if destinations.len() > MAX_DESTINATIONS {
            let message = format!("a source can reach at most {MAX_DESTINATIONS} destinations");
            let help = "send its events to an event bus, and fan out from there";
            return Err(at.key(index).key("to").mistake(message, help));
        }
        overlap::is_unambiguous(&routes, index, at)?;
        if states_order[index] {
            takes_effect(&routes, index, "order", |route| &route.order, at)?;
        }
        if route.reconcile.is_some() {
            takes_effect(&routes, index, "reconcile", |route| &route.reconcile, at)?;
        }
    }
    Ok(routes)
}

fn resolve(route: file::Route, config: &Config, at: &Path) -> Checked<Route> {
    let source = config.sources.get(&route.source);
    if source.is_none() && route.source != OUTBOX {
        let known = config.sources.keys().map(String::as_str).chain([OUTBOX]);
        let help = names::suggest(&route.source, known);
        return Err(at.key("source").mistake("no source has this name", help));
    }
    if !config.destinations.contains_key(&route.to) {
        let help = if config.destinations.is_empty() {
            "add a [destinations.NAME] table, and put its name here".to_owned()
        } else {
            names::suggest(&route.to, config.destinations.keys().map(String::as_str))
        };
        return Err(at.key("to").mistake("no destination has this name", help));
    }
    if route.source == OUTBOX && route.when.is_some() {
        let message = "an effect goes where its handler chose, whatever a `when` says";
        return Err(at.key("when").mistake(message, "remove `when`").in_key());
    }
    let delay = route.delay.map(|text| destination::wait(&text, &at.key("delay")));
    let inherited = source.and_then(|source| source.order.clone());
    let id = RouteId::new(&route.source, route.types.as_deref().unwrap_or_default(), &route.to);
    let types = route.types.map(|types| patterns(types, &at.key("types")));
    let reconcile = route.reconcile.map(|written| reconcile(written, &at.key("reconcile")));
    Ok(Route {
        id,
        source: route.source,
        types: types.transpose()?.unwrap_or_default(),
        to: route.to,
        order: order::resolve(route.order, inherited, &at.key("order"))?,
        reconcile: reconcile.transpose()?,
        when: route.when,
        transform: route.transform,
        delay: delay.transpose()?.unwrap_or_default(),
    })
}

/// Adds a route's `when` to its id only if two routes would otherwise share an id. Ordering marks are
/// kept under route ids, and should survive an edit of the condition.
fn tell_apart(routes: &mut [Route]) {
    for index in 0..routes.len() {
        let (earlier, route) = (&routes[..index], &routes[index]);
        if earlier.iter().any(|other| other.id == route.id && other.when != route.when) {
            routes[index].id = route.id.with(route.when.as_deref().unwrap_or_default());
        }
    }
}

pub fn patterns(types: Vec<String>, at: &Path) -> Checked<Vec<WildMatch>> {
    if types.is_empty() {
        let help = "list the types, or remove `types` to take them all";
        return Err(at.mistake("with an empty list, this route would take no event", help));
    }
    at.list(types, |pattern, at| {
        if pattern.contains([',', '|']) || pattern.trim() != pattern {
            let help = r#"give each its own quotes, with no space at the ends: ["a.*", "b"]"#;
            return Err(at.mistake("this is not one event type or pattern", help));
        }
        Ok(WildMatch::new(&pattern))
    })
}

fn reconcile(written: file::Reconcile, at: &Path) -> Checked<Reconcile> {
    Ok(Reconcile {
        url: urls::template(&written.url, &at.key("url"))?,
        headers: headers::resolve(written.headers, &at.key("headers"))?,
    })
}

/// Routes to one destination make one delivery, which gets each setting from the first route that
/// has the setting. Refuses a route's setting if another route's would always be used instead.
fn takes_effect<T: PartialEq>(
    routes: &[Route],
    index: usize,
    key: &str,
    setting: impl Fn(&Route) -> &Option<T>,
    at: &Path,
) -> Checked<()> {
    let route = &routes[index];
    let rivals = if setting(route).is_some() { &routes[..index] } else { routes };
    let overrules = |rival: &Route| {
        setting(rival).is_some() && setting(rival) != setting(route) && covers(rival, route)
    };
    let Some(rival) = rivals.iter().position(overrules) else { return Ok(()) };
    let message = format!(
        "this `{key}` would never apply: route {} takes the same events to the same destination, \
         with another",
        rival + 1
    );
    let help = match setting(route) {
        Some(_) => "put the narrower route first, or give the two routes different `types`",
        None => "give the two routes different `types`, or turn ordering off in both",
    };
    Err(at.key(index).key(key).mistake(message, help).in_key())
}

/// Whether `wide` has the source and destination of `narrow`, and surely matches all its types.
/// `when` is not considered.
fn covers(wide: &Route, narrow: &Route) -> bool {
    let takes = |pattern: &str| {
        // The narrow pattern is matched as plain text. A `?` in the wide pattern would match its
        // `*`, although `?` stands for only one character.
        let sound = |wide: &&WildMatch| !pattern.contains('*') || !wide.pattern().contains('?');
        wide.types.is_empty() || wide.types.iter().filter(sound).any(|wide| wide.matches(pattern))
    };
    (&wide.source, &wide.to) == (&narrow.source, &narrow.to)
        && (!narrow.types.is_empty() || takes("*"))
        && narrow.types.iter().all(|pattern| takes(&pattern.pattern()))
}
