//! The function's JSON. A failure is a function error, whose `errorType` says what to do.

use lambda_runtime::Diagnostic;
use pokea_inbox::callbacks::{CallbackError, Callbacks, Issued, Secret};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};

const USAGE: &str = "send a JSON object with the strings `source`, `subject` and `attempt_key`, \
    and at most one of `\"await_secret\": true` and the string `secret`";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    source: String,
    subject: String,
    attempt_key: String,
    /// The sender will make the secret.
    #[serde(default)]
    await_secret: bool,
    /// A secret that the sender has made. An explicit `null` is refused. A sender returns `null`
    /// for a secret that it has shown before, and a generated secret would then fail every
    /// callback.
    #[serde(default, deserialize_with = "present")]
    secret: Option<SecretString>,
}

fn present<'de, D: serde::Deserializer<'de>>(value: D) -> Result<Option<SecretString>, D::Error> {
    SecretString::deserialize(value).map(Some)
}

/// Issues the callback that `request` asks for. `endpoint` is the stack's public URL.
pub async fn issue(
    callbacks: &Callbacks,
    endpoint: Option<&str>,
    request: Value,
) -> Result<Value, Diagnostic> {
    // The parser's own message could quote the secret.
    let usage = || error("InvalidRequest", USAGE);
    let request = Request::deserialize(request).map_err(|_| usage())?;
    let secret = match (request.secret, request.await_secret) {
        (None, false) => Secret::Generate,
        (None, true) => Secret::Later,
        (Some(secret), false) => Secret::Import(secret),
        (Some(_), true) => return Err(usage()),
    };
    let issued = callbacks.issue(&request.source, &request.subject, &request.attempt_key, secret);
    let Issued { reference, path, secret, replaced } = issued.await.map_err(diagnose)?;
    Ok(json!({
        "reference": reference,
        "url": endpoint.map(|endpoint| format!("{}{path}", endpoint.trim_end_matches('/'))),
        "path": path,
        "secret": secret.as_ref().map(ExposeSecret::expose_secret),
        "replaced": replaced,
    }))
}

fn diagnose(cause: CallbackError) -> Diagnostic {
    let kind = match cause {
        CallbackError::Source | CallbackError::Input => "InvalidRequest",
        CallbackError::OtherSecret => "Conflict",
        CallbackError::NoSealingKey | CallbackError::Stranded(_) => "Misconfigured",
        CallbackError::Fault(_) => "Unavailable",
    };
    error(kind, cause)
}

fn error(kind: &str, message: impl ToString) -> Diagnostic {
    Diagnostic { error_type: kind.to_owned(), error_message: message.to_string() }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use pokea_inbox::{Config, Ledger, keys::KeyCache};
    use pokea_testkit::memory::Memory;

    use super::*;

    const ISSUE: &str = include_str!("../../../events/admin-issue.json");
    const AWAIT: &str = include_str!("../../../events/admin-await.json");
    const IMPORT: &str = include_str!("../../../events/admin-import.json");

    fn callbacks() -> Callbacks {
        let memory = Memory::new(1);
        memory.source_keys.set(r#"{"callback-sealing":"0123456789abcdef0123456789abcdef"}"#);
        let config = Config::parse("environment = 'test'\nsources.returns.scheme = 'alkax'");
        let ledger = Ledger::new(memory.ports(Arc::new(())), Arc::new(config.unwrap()));
        Callbacks::new(ledger, KeyCache::new(memory.source_keys, memory.host))
    }

    async fn ask(callbacks: &Callbacks, request: &str) -> Result<Value, Diagnostic> {
        issue(callbacks, Some("https://example.com/"), serde_json::from_str(request).unwrap()).await
    }

    #[tokio::test]
    async fn the_same_attempt_key_gives_the_same_url_and_secret() {
        let callbacks = callbacks();
        let issued = ask(&callbacks, ISSUE).await.unwrap();
        let reference = issued["reference"].as_str().unwrap();
        assert_eq!(issued["url"], format!("https://example.com/webhooks/returns/{reference}"));
        assert_eq!(issued["secret"].as_str().unwrap().len(), 64);
        assert_eq!(ask(&callbacks, ISSUE).await.unwrap(), issued);
    }

    #[tokio::test]
    async fn a_senders_secret_is_imported_once() {
        let callbacks = callbacks();
        let awaited = ask(&callbacks, AWAIT).await.unwrap();
        assert_eq!(awaited["secret"], Value::Null);
        let imported = ask(&callbacks, IMPORT).await.unwrap();
        assert_eq!(imported["url"], awaited["url"]);
        assert_eq!(imported["secret"], "the-secret-that-the-sender-returned");
        let other = ask(&callbacks, &IMPORT.replace("the-secret", "another")).await;
        assert_eq!(other.unwrap_err().error_type, "Conflict");
    }

    #[tokio::test]
    async fn a_doubtful_request_is_refused_without_quoting_it() {
        let endings = [
            r#""secrett":"MARKER""#,
            r#""await_secret":"MARKER""#,
            r#""secret":"MARKER","await_secret":true"#,
            r#""secret":null"#,
        ];
        for ending in endings {
            let request = ISSUE.replace('}', &format!(",{ending}}}"));
            assert_eq!(ask(&callbacks(), &request).await, Err(error("InvalidRequest", USAGE)));
        }
    }
}
