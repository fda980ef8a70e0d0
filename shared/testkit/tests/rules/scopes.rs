//! Acting once for each idempotency key is right: one event never gets two, and two never share one.

use std::collections::BTreeSet;

use pokea_inbox::record::State;
use serde_json::json;

use crate::world::*;

fn distinct_keys(world: &World) -> usize {
    BTreeSet::from_iter(world.outside.all("app", "webhook-id")).len()
}

#[tokio::test(start_paused = true)]
async fn one_id_for_two_hooks_is_two_events_each_with_its_own_duplicates_variants_and_erasure() {
    for size in [1, 100_000] {
        let world = World::new(&other_to_app("github", ""));
        let copy = |hook: u32, installation: u32| {
            let body = json!({ "installation": installation, "text": noise(size) }).to_string();
            world.signed("other", "g1", body).with("x-github-hook-id", hook)
        };
        world.deliver(&copy(101, 1)).await;
        world.deliver(&copy(202, 2)).await;
        for resend in [copy(101, 1), copy(202, 2), copy(202, 3), copy(202, 3)] {
            assert_eq!(world.post(&resend).await, "duplicate");
        }
        world.run_for(2 * HOUR).await;
        assert_eq!((world.outside.seen("app").len(), distinct_keys(&world)), (2, 2));
        assert_eq!(world.ids_in(State::Held).await.len(), 1);
        assert_eq!(world.memory.objects.all().len(), if size > 1 { 3 } else { 0 });

        let found = world.operator.find("g1", None).await.unwrap();
        assert!(found.len() == 2 && found.iter().all(|event| !event.variant));
        assert!(world.operator.body(&found[1].key).await.unwrap() == copy(202, 2).body);
        let receipt = world.operator.erase(vec![found[1].key.clone()]).await.unwrap();
        assert_eq!((receipt.events.len(), world.state("other", "g1").await), (2, State::Done));
    }
}

#[tokio::test(start_paused = true)]
async fn without_an_id_the_signed_query_tells_two_events_apart() {
    let url = r#"sources.other.url = "https://hooks.example.com/webhooks/other""#;
    let world = World::new(&other_to_app("twilio", url));
    let step = |query| world.signed_with_query("other", "", query, "CallSid=CA1&Digits=1");
    world.deliver(&step("step=1")).await;
    world.deliver(&step("step=2")).await;
    assert_eq!(world.post(&step("step=2")).await, "duplicate");
    assert_eq!(world.outside.all("app", "pokea-query"), ["step=1", "step=2"]);
    assert_eq!(distinct_keys(&world), 2);
}

#[tokio::test(start_paused = true)]
async fn after_its_retention_a_copy_has_its_old_key_and_another_event_of_its_id_a_new_one() {
    let world = World::new(TO_APP);
    for amount in [10, 10, 99] {
        world.deliver(&world.myaza_with("1001", "paid", json!(amount))).await;
        world.age(91 * DAY).await;
    }
    let keys = world.outside.all("app", "webhook-id");
    assert!(keys[0] == keys[1] && keys[1] != keys[2]);
}

const PARTLY_SIGNED: &str = r#"
    schemes.partly.extends = "adyen"
    schemes.partly.key_encoding = "text"
"#;

fn payment(world: &World, success: bool, unsigned: u32) -> Post {
    let item = json!({
        "additionalData": { "hmacSignature": "", "note": unsigned },
        "amount": { "currency": "EUR", "value": 1000 },
        "eventCode": "AUTHORISATION",
        "merchantAccountCode": "Shop",
        "merchantReference": "order-1",
        "pspReference": "PSP1",
        "success": success.to_string(),
    });
    let batch =
        json!({ "live": "false", "notificationItems": [{ "NotificationRequestItem": item }] });
    world.signed("other", "", batch.to_string())
}

#[tokio::test(start_paused = true)]
async fn a_change_outside_the_signed_fields_makes_no_delivery_even_after_the_retention() {
    let world = World::new(&other_to_app("partly", PARTLY_SIGNED));
    for unsigned in 0..5 {
        world.deliver(&payment(&world, false, unsigned)).await;
    }
    world.deliver(&payment(&world, true, 0)).await;
    world.age(91 * DAY).await;
    world.deliver(&payment(&world, true, 1)).await;
    assert_eq!((world.outside.seen("app").len(), distinct_keys(&world)), (2, 2));
    assert_eq!(world.notes.count("ReusedSignature"), 5);
    assert_eq!(
        world.outside.all("app", "pokea-envelope")[0],
        r#"{"live":"false","notificationItems":[]}"#
    );
}

#[tokio::test(start_paused = true)]
async fn a_mailgun_token_vouches_for_one_body_through_all_its_retries() {
    let world = World::new(&other_to_app("mailgun", ""));
    let time = world.seconds().to_string();
    let event = |token: &str, id: &str| {
        let signature = mac("key", &time, token.as_bytes());
        let signature = json!({ "timestamp": time, "token": token, "signature": signature });
        let body = json!({ "signature": signature, "event-data": { "id": id, "event": "failed" } });
        Post::new("/webhooks/other", body.to_string())
    };
    world.wait(7 * HOUR).await;
    world.deliver(&event("first", "genuine")).await;
    assert_eq!(world.post(&event("signed afresh", "genuine")).await, "duplicate");
    world.deliver(&event("first", "forged")).await;
    world.deliver(&event("signed afresh", "forged too")).await;
    assert_eq!(world.outside.all("app", "pokea-event-id"), ["genuine"]);
    assert_eq!(world.ids_in(State::Held).await.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_held_variant_uses_up_its_signature_too() {
    let holding = r#"schemes.holding = { extends = "mailgun", variants = "hold" }"#;
    let world = World::new(&other_to_app("holding", holding));
    let time = world.seconds().to_string();
    for (token, id, fate) in
        [("t1", "e1", "failed"), ("t2", "e1", "opened"), ("t2", "forged", "failed")]
    {
        let signature = mac("key", &time, token.as_bytes());
        let signature = json!({ "timestamp": time, "token": token, "signature": signature });
        let body = json!({ "signature": signature, "event-data": { "id": id, "event": fate } });
        world.post(&Post::new("/webhooks/other", body.to_string())).await;
        world.work().await;
    }
    assert_eq!(world.outside.all("app", "pokea-event-id"), ["e1"]);
}
