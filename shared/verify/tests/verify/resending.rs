//! Signing a stored event afresh.

use bytes::Bytes;
use http::{HeaderMap, Method};
use jiff::{SignedDuration, Timestamp};
use pokea_verify::{Id, Keys, Resend, Scheme, Signed, Verdict, Verified};

use crate::support::*;

const APP: &str = "https://app.example.com/hooks?tenant=7";

/// Far outside every scheme's window.
fn later() -> Timestamp {
    NOW + SignedDuration::from_hours(24 * 30)
}

/// What the inbox keeps of a request's first event.
struct Stored {
    event: Verified,
    envelope: Option<Bytes>,
    headers: HeaderMap,
}

impl Stored {
    fn new(scheme: &Scheme, request: &Signed, whole: Verified) -> Self {
        let forwarded = request.headers.iter().filter(|(name, _)| scheme.forwards(name));
        let headers = forwarded.map(|(name, value)| (name.clone(), value.clone())).collect();
        match scheme.split(whole.body()) {
            Some(mut batch) => {
                Self { event: batch.items.remove(0), envelope: Some(batch.envelope), headers }
            }
            None => Self { event: whole, envelope: None, headers },
        }
    }

    fn of(scheme: &Scheme, request: &Signed) -> Self {
        Self::new(scheme, request, event(scheme, request))
    }

    fn resend(&self, scheme: &Scheme, keys: &[&str]) -> Signed {
        self.resend_at(scheme, keys, later())
    }

    fn resend_at(&self, scheme: &Scheme, keys: &[&str], now: Timestamp) -> Signed {
        let event = Resend {
            method: self.event.method(),
            id: if let Id::Given(id) = self.event.id() { id } else { "" },
            event_type: self.event.event_type(),
            body: self.event.body(),
            envelope: self.envelope.as_deref(),
            url: APP,
            headers: &self.headers,
        };
        let mut signed = scheme.sign_again(&event, &keys_for(scheme, keys), now).unwrap();
        if let Some(stored) = self.event.content_type() {
            signed.headers.entry("content-type").or_insert(stored.parse().unwrap());
        }
        signed
    }
}

/// The event as an application with `OTHER_KEY` reads it.
fn received(scheme: &Scheme, request: &Signed) -> Verified {
    let keys = Keys { signing: &keys_for(scheme, &[OTHER_KEY]), ..Keys::default() };
    match scheme.verify(&request.request(Some(APP)), keys, later()) {
        Ok(Verdict::Event(whole)) => Stored::new(scheme, request, whole).event,
        other => panic!("{scheme:?} gave {other:?}"),
    }
}

#[test]
fn every_scheme_signs_the_same_event_a_month_later_with_or_without_its_context() {
    // A destination's URL has whatever secret path its application wants, so there is nothing to sign.
    for (name, scheme) in symmetric().filter(|(_, scheme)| !scheme.has_secret_path()) {
        let stored = Stored::of(&scheme, &sign_sample(&scheme, &[KEY], NOW));
        let bare =
            Stored { event: stored.event.clone(), envelope: None, headers: HeaderMap::new() };
        // Supabase signs a header that is not the event's id, so only the context has it.
        for stored in [stored].into_iter().chain((name != "supabase-auth").then_some(bare)) {
            let again = received(&scheme, &stored.resend(&scheme, &[OTHER_KEY, KEY]));
            let first = &stored.event;
            assert_eq!(
                (again.id(), again.event_type()),
                (first.id(), first.event_type()),
                "{name}"
            );
            // Dropbox Sign signs the event's own time, which has to be moved once no retry could carry it.
            assert_eq!(
                again.content_hash() == first.content_hash(),
                name != "dropbox-sign",
                "{name}"
            );
        }
    }
}

#[test]
fn several_keys_sign_only_where_the_sender_does_so() {
    let signatures = |name, place| {
        let scheme = builtin(name);
        let stored = Stored::of(&scheme, &sign_sample(&scheme, &[KEY], NOW));
        let [both, newest] =
            [&[OTHER_KEY, KEY][..], &[OTHER_KEY]].map(|keys| stored.resend(&scheme, keys));
        assert!(header(&both, place).starts_with(header(&newest, place)));
        header(&both, place).len() > header(&newest, place).len()
    };
    assert!(signatures("stripe", "stripe-signature"));
    assert!(!signatures("github", "x-hub-signature-256"));
    assert!(!signatures("shopify", "x-shopify-hmac-sha256"));
    assert!(!signatures("slack", "x-slack-signature"));
}

#[test]
fn the_family_of_headers_that_came_is_used_and_no_sample_header_is_added() {
    let scheme = builtin("shopify");
    let names = |request: &Signed| {
        let again = Stored::of(&scheme, request).resend(&scheme, &[OTHER_KEY]);
        let mut names: Vec<_> = again.headers.keys().map(ToString::to_string).collect();
        names.sort();
        names.join(" ")
    };
    assert_eq!(
        names(&shopify_event()),
        "shopify-action shopify-hmac-sha256 shopify-topic shopify-webhook-id"
    );
    assert_eq!(
        names(&sign(&scheme, "1", "{}")),
        "x-shopify-hmac-sha256 x-shopify-topic x-shopify-webhook-id"
    );
}

#[test]
fn a_stored_header_is_not_rewritten_from_the_type() {
    let scheme = builtin("gitlab");
    let request = with_header(sign_sample(&scheme, &[KEY], NOW), "x-gitlab-event", "Issue Hook");
    let again = Stored::of(&scheme, &request).resend(&scheme, &[OTHER_KEY]);
    assert_eq!(header(&again, "x-gitlab-event"), "Issue Hook");
}

#[test]
fn an_item_is_sent_again_in_its_envelope() {
    let scheme = builtin("adyen");
    let request = sign_sample(&scheme, &[KEY], NOW);
    assert_eq!(Stored::of(&scheme, &request).resend(&scheme, &[KEY]).body, request.body);
}

#[test]
fn a_batch_that_was_delivered_whole_is_not_wrapped() {
    let scheme = builtin("hubspot");
    for body in ["[]", r#"{"other":"shape"}"#, "not json"] {
        assert_eq!(
            Stored::of(&scheme, &sign(&scheme, "", body)).resend(&scheme, &[KEY]).body,
            body
        );
    }
}

#[test]
fn a_get_stays_a_get_and_the_urls_own_query_wins() {
    let by_get = described("extends = 'twilio'\nmethods = ['GET']").unwrap();
    let scheme = builtin("twilio");
    let stored = Stored::of(&scheme, &sign(&by_get, "1", "tenant=1&Body=hello"));
    let again = stored.resend(&scheme, &[OTHER_KEY]);
    assert_eq!((&again.method, &*again.query), (&Method::GET, "tenant=7&Body=hello"));
    assert_eq!(received(&scheme, &again).id(), stored.event.id());
}

#[test]
fn each_emptied_signature_is_filled_in() {
    let scheme = builtin("mailgun");
    let request = sign_sample(&scheme, &[KEY], NOW);
    let request = edited(&request, r#""token""#, r#""parent-signature":"00","token""#);
    let again = Stored::of(&scheme, &request).resend(&scheme, &[OTHER_KEY]);
    let body: serde_json::Value = serde_json::from_slice(&again.body).unwrap();
    assert_eq!(body["signature"]["parent-signature"], body["signature"]["signature"]);
    assert_eq!(body["signature"]["timestamp"], later().as_second().to_string());
}

#[test]
fn a_signature_is_laid_out_and_repeated_as_the_senders_applications_read_it() {
    let resent = |name| {
        let scheme = builtin(name);
        Stored::of(&scheme, &sign_sample(&scheme, &[KEY], NOW)).resend(&scheme, &[OTHER_KEY])
    };
    let ghost = resent("ghost");
    let (mac, time) = header(&ghost, "x-ghost-signature").split_once(", ").unwrap();
    assert_eq!((&mac[..7], mac.len()), ("sha256=", 71));
    assert_eq!(time, format!("t={}", later().as_millisecond()));

    let anet = resent("authorize-net");
    let mac = header(&anet, "x-anet-signature").strip_prefix("sha512=").unwrap();
    assert_eq!((mac, mac.len()), (&*mac.to_uppercase(), 128));

    let gitea = resent("gitea");
    let own = header(&gitea, "x-gitea-signature");
    assert_eq!(header(&gitea, "x-hub-signature-256"), format!("sha256={own}"));
    assert_eq!(header(&resent("didit"), "x-timestamp"), later().as_second().to_string());
}

#[test]
fn an_events_own_time_is_kept_for_as_long_as_the_senders_retry_would_keep_it() {
    let scheme = builtin("dropbox-sign");
    let request = sign_sample(&scheme, &[KEY], NOW);
    let stored = Stored::of(&scheme, &request);
    let next_day = stored.resend_at(&scheme, &[KEY], NOW + SignedDuration::from_hours(24));
    assert_eq!(next_day.body, request.body);
}

#[test]
fn an_item_is_sent_again_in_its_form() {
    let scheme = builtin("mandrill");
    let request = sign(&scheme, "", r#"[{"event":"send","to":"a&b"},{"event":"open"}]"#);
    let again = Stored::of(&scheme, &request).resend(&scheme, &[KEY]);
    assert_eq!(
        again.body,
        "mandrill_events=%5B%7B%22event%22%3A%22send%22%2C%22to%22%3A%22a%26b%22%7D%5D"
    );
    assert_eq!(header(&again, "content-type"), "application/x-www-form-urlencoded");
}

#[test]
fn incoming_mail_is_signed_again_in_its_form_with_its_attachment() {
    let scheme = builtin("mailgun");
    let mail = mailgun_mail("b", "tok1", "hello");
    let again = Stored::of(&scheme, &mail).resend(&scheme, &[OTHER_KEY]);
    assert_eq!(received(&scheme, &again).content_hash(), event(&scheme, &mail).content_hash());
}

#[test]
fn each_key_gets_its_numbered_header_and_a_lone_signature_fills_every_named_one() {
    let resend = |name| {
        let scheme = builtin(name);
        Stored::of(&scheme, &sign_sample(&scheme, &[KEY], NOW)).resend(&scheme, &[OTHER_KEY, KEY])
    };
    let (docusign, boxed) = (resend("docusign"), resend("box"));
    assert_ne!(
        header(&docusign, "x-docusign-signature-1"),
        header(&docusign, "x-docusign-signature-2")
    );
    assert!(!docusign.headers.contains_key("x-docusign-signature-3"));
    assert_eq!(header(&boxed, "box-signature-primary"), header(&boxed, "box-signature-secondary"));
}

#[test]
fn githubs_older_signature_is_made_afresh_too() {
    let scheme = builtin("github");
    let again = Stored::of(&scheme, &sign(&scheme, "1", "Hello, World!"))
        .resend(&scheme, &["It's a Secret to Everybody"]);
    assert_eq!(header(&again, "x-hub-signature"), "sha1=01dc10d0c83e72ed246219cdd91669667fe2ca59");
}
