//! The stored form of a context: a line for each part, which starts with a letter for its kind.
//! No part can hold a line end, and text compresses well together with the body.

use http::{HeaderName, HeaderValue, Method};

use super::{KeptHeader, RequestContext, Role};

impl RequestContext {
    /// No bytes for an empty context.
    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut line = |kind: u8, parts: &[&[u8]]| {
            bytes.push(kind);
            parts.iter().for_each(|part| bytes.extend_from_slice(part));
            bytes.push(b'\n');
        };
        let texts = [
            (b'm', self.method.as_ref().map(Method::as_str)),
            (b'q', Some(self.query.as_str()).filter(|query| !query.is_empty())),
            (b'e', self.envelope.as_deref()),
        ];
        for (kind, text) in texts.into_iter().chain(self.cut.iter().map(|it| (b'c', Some(&**it)))) {
            if let Some(text) = text {
                line(kind, &[text.as_bytes()]);
            }
        }
        for KeptHeader { name, value, role } in &self.headers {
            let kind = match role {
                Role::Scheme => b's',
                Role::Forwarded => b'f',
                Role::Unnamed => b'h',
            };
            line(kind, &[name.as_ref(), b":", value.as_bytes()]);
        }
        bytes
    }

    /// `None` if the bytes are damaged.
    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let mut context = Self::default();
        for (kind, rest) in bytes.split(|&byte| byte == b'\n').filter_map(<[u8]>::split_first) {
            let text = || String::from_utf8(rest.to_vec()).ok();
            let header = |role| {
                let (name, value) = rest.split_at(rest.iter().position(|&byte| byte == b':')?);
                let name = HeaderName::from_bytes(name).ok()?;
                Some(KeptHeader { name, value: HeaderValue::from_bytes(&value[1..]).ok()?, role })
            };
            match kind {
                b'm' => context.method = Some(Method::from_bytes(rest).ok()?),
                b'q' => context.query = text()?,
                b'e' => context.envelope = Some(text()?),
                b'c' => context.cut.push(text()?),
                b's' => context.headers.push(header(Role::Scheme)?),
                b'f' => context.headers.push(header(Role::Forwarded)?),
                b'h' => context.headers.push(header(Role::Unnamed)?),
                _ => return None,
            }
        }
        Some(context)
    }
}
