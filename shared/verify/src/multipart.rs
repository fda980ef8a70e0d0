//! Finds the parts of a `multipart/form-data` body by position, so that one part can be edited
//! without changing the others. The boundary is read from the body, since a stored body is read
//! again without its headers.

use memchr::memmem;

use crate::json::Span;

/// The longest boundary that RFC 2046 allows.
const MAX_BOUNDARY: usize = 70;

pub(crate) struct Part<'a> {
    /// The part's header lines.
    pub(crate) head: &'a [u8],
    /// The position of the part's content in the body.
    pub(crate) content: Span,
}

impl<'a> Part<'a> {
    /// The part's field name; empty if the part has none.
    pub(crate) fn name(&self) -> &'a [u8] {
        let mut lines = self.head.split(|&byte| byte == b'\n');
        let disposition = lines.find_map(|line| after(line, "content-disposition:"));
        disposition.and_then(|line| parameters(line, "name=").next()).unwrap_or_default()
    }
}

/// The boundary that the body opens with.
pub(crate) fn boundary(body: &[u8]) -> Option<&[u8]> {
    let line = body.strip_prefix(b"--")?;
    let end = memmem::find(&line[..line.len().min(MAX_BOUNDARY + 2)], b"\r\n")?;
    (end > 0).then_some(&line[..end])
}

/// Whether the content type names the boundary that the body opens with, or neither has a boundary.
pub(crate) fn agrees_with(body: &[u8], content_type: &[u8]) -> bool {
    let declared = after(content_type, "multipart/").unwrap_or_default();
    parameters(declared, "boundary=").eq(boundary(body))
}

/// Each part, in order. A part that is cut short reaches to the end of the body.
pub(crate) fn parts(body: &[u8]) -> impl Iterator<Item = Part<'_>> {
    let delimiter = [b"\r\n--", boundary(body).unwrap_or_default()].concat();
    let finder = memmem::Finder::new(&delimiter).into_owned();
    let mut start = boundary(body).map_or(body.len(), |boundary| 2 + boundary.len());
    std::iter::from_fn(move || {
        let rest = body.get(start..).filter(|rest| !rest.is_empty() && !rest.starts_with(b"--"))?;
        let part = &rest[..finder.find(rest).unwrap_or(rest.len())];
        let head = memmem::find(part, b"\r\n\r\n").map_or(part.len(), |end| end + 4);
        let content = start + head..start + part.len();
        start = content.end + delimiter.len();
        Some(Part { head: &part[..head], content })
    })
}

/// A part that holds one field, from the boundary before it to the line end after it.
pub(crate) fn field(boundary: &[u8], name: &str, value: &[u8]) -> Vec<u8> {
    let head = format!("\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n");
    [b"--", boundary, head.as_bytes(), value, b"\r\n"].concat()
}

/// The values of a header's parameters that start with `key`, without their quotes.
fn parameters<'a>(header: &'a [u8], key: &'static str) -> impl Iterator<Item = &'a [u8]> {
    header.split(|&byte| byte == b';').filter_map(move |part| after(part.trim_ascii(), key)).map(
        |value| match value {
            [b'"', quoted @ .., b'"'] => quoted,
            bare => bare,
        },
    )
}

/// What follows a prefix that may come in any case.
fn after<'a>(text: &'a [u8], prefix: &str) -> Option<&'a [u8]> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix.as_bytes()).then_some(rest)
}
