//! `pokea.toml` and scheme descriptions. A scheme that is accepted must also be safe to use.

#![no_main]

use jiff::Timestamp;
use libfuzzer_sys::fuzz_target;
use pokea_fuzz::is_event;
use pokea_inbox::Config;
use pokea_verify::{Keys, Scheme};

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
const URL: &str = "https://hooks.example.com/webhooks/fuzzed";
/// Each reads as text, as hex and as base64.
const KEY: &str = "0123456789abcdef0123456789abcdef";
const OTHER_KEY: &str = "fedcba9876543210fedcba9876543210";

fuzz_target!(|text: &str| {
    match Config::parse(text) {
        Ok(config) => config.sources.values().for_each(|source| exercise(&source.scheme)),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
    if let Ok(Ok(scheme)) = toml::from_str(text).map(Scheme::new) {
        exercise(&scheme);
    }
});

fn exercise(scheme: &Scheme) {
    let sample = scheme.sample("evt_1", None, NOW);
    let Ok(signed) = scheme.sign(&sample.outgoing(Some(URL)), &[KEY.into()], NOW) else { return };
    let is_event_under = |key: &str| {
        let keys = Keys { signing: &[key.into()], ..Keys::default() };
        is_event(scheme, &signed.request(Some(URL)), keys, NOW)
    };
    is_event_under(KEY);
    assert!(!is_event_under(OTHER_KEY), "this scheme accepts any key");
}
