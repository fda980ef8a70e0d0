//! Routes that can take one event to the same destination, and so make a single delivery.

use wildmatch::WildMatch;

use super::{
    Route,
    error::{Checked, Path},
};

/// Refuses a route that would make that delivery differently from an earlier route, where either has
/// an expression or a delay. How a delivery is made then never depends on which `when` was true.
pub fn is_unambiguous(routes: &[Route], index: usize, at: &Path) -> Checked<()> {
    let route = &routes[index];
    let is_plain = |it: &Route| it.when.is_none() && it.transform.is_none() && it.delay.is_zero();
    for (earlier, rival) in routes[..index].iter().enumerate() {
        let differences = [
            ("transform", rival.transform != route.transform),
            ("delay", rival.delay != route.delay),
            ("order", rival.order != route.order),
            ("reconcile", rival.reconcile != route.reconcile),
        ];
        if let Some((key, _)) = differences.into_iter().find(|&(_, differs)| differs)
            && !(is_plain(rival) && is_plain(route))
            && overlaps(rival, route)
        {
            let message = format!(
                "route {} can take the same events to the same destination, with another `{key}`",
                earlier + 1
            );
            let help = match key {
                "transform" => "give them different `types`, or make one route that uses jq's `if`",
                _ => "give them different `types` or destinations, or make them agree",
            };
            return Err(at.key(index).key(key).mistake(message, help).in_key());
        }
    }
    Ok(())
}

fn overlaps(one: &Route, other: &Route) -> bool {
    let meets = |pattern: &WildMatch| {
        other.types.iter().any(|it| share_a_type(pattern.pattern_chars(), it.pattern_chars()))
    };
    (&one.source, &one.to) == (&other.source, &other.to)
        && (one.types.is_empty() || other.types.is_empty() || one.types.iter().any(meets))
}

/// Whether some text matches both patterns.
fn share_a_type(left: &[char], right: &[char]) -> bool {
    // `meets[i][j]` answers for `left[i..]` and `right[j..]`.
    let mut meets = vec![vec![false; right.len() + 2]; left.len() + 2];
    for i in (0..=left.len()).rev() {
        for j in (0..=right.len()).rev() {
            meets[i][j] = match (left.get(i), right.get(j)) {
                (None, None) => true,
                (Some('*'), _) | (_, Some('*')) => meets[i + 1][j] || meets[i][j + 1],
                (Some(a), Some(b)) => (a == b || *a == '?' || *b == '?') && meets[i + 1][j + 1],
                (None, Some(_)) | (Some(_), None) => false,
            };
        }
    }
    meets[0][0]
}
