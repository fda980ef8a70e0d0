//! What the fuzz targets share. They edit valid inputs, and so start deep inside each parser.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::HeaderMap;
use pokea_verify::{Keys, Request, Scheme, Verdict};

/// Which part to edit, where, how many bytes to remove there, and what to put in their place.
pub type Edit<'a> = (u8, u16, u8, &'a [u8]);

/// Applies the edits. Numbers that are too large wrap round.
pub fn apply(edits: &[Edit<'_>], parts: &mut [Vec<u8>]) {
    for &(part, at, removed, inserted) in edits {
        let part = &mut parts[usize::from(part) % parts.len()];
        let start = usize::from(at) % (part.len() + 1);
        let end = part.len().min(start + usize::from(removed));
        part.splice(start..end, inserted.iter().copied());
    }
}

/// A vector's headers.
pub fn header_map(headers: &BTreeMap<String, String>) -> HeaderMap {
    let header =
        |(name, value): (&String, &String)| Some((name.parse().ok()?, value.parse().ok()?));
    headers.iter().filter_map(header).collect::<Vec<(http::HeaderName, _)>>().into_iter().collect()
}

/// Verifies a request and splits it if it is a batch. Says whether it is a proven event.
pub fn is_event(
    scheme: &Scheme,
    request: &Request<'_>,
    keys: Keys<'_>,
    now: jiff::Timestamp,
) -> bool {
    let Ok(Verdict::Event(event)) = scheme.verify(request, keys, now) else { return false };
    assert!(event.reply().status().is_success());
    let batch = scheme.split(event.body()).filter(|_| event.is_batch());
    let items = batch.iter().flat_map(|batch| &batch.items).map(|item| item.body());
    assert!(items.map(Bytes::len).sum::<usize>() <= event.body().len(), "a batch has grown");
    true
}
