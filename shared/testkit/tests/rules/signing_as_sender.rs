//! `sign_as = "sender"` for every shared-secret scheme, from the sender's request to the application's.

use http::Method;
use pokea_verify::{Keys, Request, Scheme, Settings, Verdict};
use secrecy::ExposeSecret;
use serde_json::json;

use crate::world::*;

const HOOK: &str = "https://hooks.example.com/webhooks/hook";

/// A source's keys in `pokea.toml`, and the scheme as they set it up.
fn source(name: &str, scheme: &Scheme) -> (String, Scheme) {
    let mut keys = format!("scheme = {name:?}, url = {HOOK:?}");
    let endpoint_id = scheme.signs_endpoint_id().then(|| "ep_1".to_owned());
    keys.extend(endpoint_id.iter().map(|id| format!(", endpoint_id = {id:?}")));
    let examples = scheme.settings().filter(|(_, setting)| setting.is_required());
    let examples: Vec<_> = examples.map(|(name, setting)| (name, setting.example())).collect();
    keys.extend(examples.iter().map(|(name, value)| format!(", settings.{name} = {value:?}")));
    let values = examples.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    let scheme = scheme.with(Settings { endpoint_id, window: None }).unwrap();
    (keys, scheme.with_values(&values).unwrap())
}

#[tokio::test(start_paused = true)]
async fn a_late_retry_verifies_with_the_applications_key_and_shows_nothing_of_the_sources() {
    // Where the URL is the whole proof, there is nothing to sign.
    let signs = |scheme: &Scheme| scheme.can_sign() && scheme.url_secret().is_none();
    for (name, scheme) in Scheme::builtins().filter(|(_, scheme)| signs(scheme)) {
        let (source, scheme) = source(name, &scheme);
        let world = World::new(&format!(
            r#"
            sources.hook = {{ {source} }}
            destinations.app = {{ url = "https://app.example.com/hooks", sign_as = "sender", retries = ["5h"] }}
            routes = [{{ source = "hook", to = "app" }}]
            "#
        ));
        let [ours, theirs] = [b"source", b"applic"].map(|seed| [scheme.key_from(seed).unwrap()]);
        world.memory.source_keys.set(&json!({ "hook": ours[0].expose_secret() }).to_string());
        world.memory.destination_keys.set(&json!({ "app": theirs[0].expose_secret() }).to_string());

        let now = || jiff::Timestamp::from_second(world.seconds()).unwrap();
        let sample = scheme.sample("evt_1", None, now());
        let sent = scheme.sign(&sample.outgoing(Some(HOOK)), &ours, now()).unwrap();
        let post = Post { query: sent.query, ..Post::new("/webhooks/hook", sent.body) };
        let post = post.without("content-type").with("content-type", sample.content_type);
        let post = (sent.headers.iter())
            .fold(post, |post, (name, value)| post.with(name.as_str(), value.to_str().unwrap()));
        world.outside.answer("app", Answer::status(500));
        assert!(world.answer_to(&post).await.status().is_success(), "{name}");
        world.work().await;
        world.outside.answer("app", Answer::status(200));
        world.wait(5 * HOUR).await;
        world.run_for(MINUTE).await;

        let [first, retry] = &world.outside.seen("app")[..] else { panic!("{name}: no retry") };
        assert_eq!(first.header("webhook-id"), retry.header("webhook-id"), "{name}");
        let request = Request {
            method: &Method::POST,
            url: Some(&retry.url),
            query: retry.url.split_once('?').unwrap_or_default().1,
            headers: &retry.headers,
            body: &retry.body,
        };
        let judge = |signing| scheme.verify(&request, Keys { signing, ..Keys::default() }, now());
        assert!(matches!(judge(&theirs), Ok(Verdict::Event(_))), "{name}: {:?}", judge(&theirs));
        assert!(judge(&ours).is_err(), "{name}");
        let shown = format!("{} {:?} {:?}", retry.url, retry.headers, retry.body);
        assert!(!shown.contains(ours[0].expose_secret()), "{name}");
    }
}
