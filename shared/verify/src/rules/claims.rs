//! Reads the signatures and the time that a request claims.

use super::{Rules, Stamp};
use crate::{MAX_SIGNATURES, Refusal, claim::Claim, fields::Fields};

impl Rules {
    /// The request's signatures. Neighbours with the same timestamp share a claim, so that the body
    /// is hashed once for all of them.
    pub(crate) fn claims(&self, fields: &Fields<'_>) -> Result<Vec<Claim>, Refusal> {
        let texts: Vec<_> = self.signature_places().filter_map(|place| fields.get(place)).collect();
        if texts.is_empty() {
            return Err(Refusal::Missing);
        }
        let (mut claims, mut count) = (Vec::<Claim>::new(), 0);
        let groups = texts.iter().flat_map(|text| text.split(|&byte| self.groups && byte == b' '));
        for group in groups.filter(|group| !group.is_empty()) {
            let signatures = self.signatures(group);
            count += signatures.len().max(1);
            if count > MAX_SIGNATURES {
                return Err(Refusal::Malformed);
            }
            let timestamp = self.claimed_time(group, fields)?;
            let signatures = signatures.into_iter().filter_map(|text| self.encoding.decode(text));
            match claims.last_mut().filter(|claim| claim.timestamp == timestamp) {
                Some(claim) => claim.signatures.extend(signatures),
                None => claims.push(Claim { timestamp, signatures: signatures.collect() }),
            }
        }
        Ok(claims)
    }

    pub(crate) fn signatures<'a>(&'a self, text: &'a [u8]) -> Vec<&'a [u8]> {
        if !self.algorithm().is_credential() {
            return self.parts(text, &self.prefix).take(MAX_SIGNATURES + 1).collect();
        }
        // A credential may contain separators, and HTTP lets `Basic` and `Bearer` come in any case.
        let halves = text.split_at_checked(self.prefix.len());
        let prefixed =
            halves.filter(|(prefix, _)| prefix.eq_ignore_ascii_case(self.prefix.as_bytes()));
        prefixed.map(|(_, credential)| credential).into_iter().collect()
    }

    fn claimed_time(&self, group: &[u8], fields: &Fields<'_>) -> Result<Option<Vec<u8>>, Refusal> {
        match &self.timestamp {
            Some(Stamp::Part(prefix)) if prefix.is_empty() => {
                Ok(Some(self.parts(group, "").next().ok_or(Refusal::Missing)?.to_vec()))
            }
            Some(Stamp::Part(prefix)) => {
                let mut times = self.parts(group, prefix);
                match (times.next(), times.next()) {
                    (Some(time), None) => Ok(Some(time.to_vec())),
                    (Some(_), Some(_)) => Err(Refusal::Malformed),
                    (None, _) => Err(Refusal::Missing),
                }
            }
            Some(Stamp::At(place)) if self.late_timestamp().is_none() => {
                Ok(Some(fields.get(place).ok_or(Refusal::Missing)?.into_owned()))
            }
            _ => Ok(None),
        }
    }

    /// The values in a header that start with `prefix`, without the prefix. A prefix may contain a
    /// separator (`v1,`). Commas and spaces always separate values, because gateways join repeated
    /// headers with them.
    fn parts<'a>(&'a self, mut rest: &'a [u8], prefix: &'a str) -> impl Iterator<Item = &'a [u8]> {
        let separates = |byte: &u8| {
            *byte == b',' || byte.is_ascii_whitespace() || char::from(*byte) == self.separator
        };
        std::iter::from_fn(move || {
            loop {
                let part = &rest[rest.iter().position(|byte| !separates(byte))?..];
                let wanted = part.strip_prefix(prefix.as_bytes());
                let from = wanted.unwrap_or(part);
                let (value, after) =
                    from.split_at(from.iter().position(separates).unwrap_or(from.len()));
                rest = after;
                if wanted.is_some() {
                    return Some(value);
                }
            }
        })
    }
}
