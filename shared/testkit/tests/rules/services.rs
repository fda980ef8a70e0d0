//! What SQS, EventBridge and Lambda receive.

use base64::{Engine, engine::general_purpose::STANDARD};
use pokea_inbox::record::State;
use serde_json::json;

use crate::world::*;

const SERVICES: &str = r#"
    destinations.queue.sqs = "arn:aws:sqs:us-east-1:000000000000:queue"
    destinations.bus.eventbridge = "arn:aws:events:us-east-1:000000000000:event-bus/bus"
    destinations.function.lambda = "arn:aws:lambda:us-east-1:000000000000:function:function"
    routes = [
        { source = "kyc", to = "queue" },
        { source = "kyc", to = "bus" },
        { source = "kyc", to = "function" },
    ]
"#;

#[tokio::test(start_paused = true)]
async fn the_message_has_the_event_and_all_that_http_has_in_headers() {
    let world = World::new(SERVICES);
    world.outside.answer("bus", Answer::status(400));
    world
        .deliver(
            &world.myaza_raw("evt_1", "{\"id\": \"evt_1\", \"n\": 1.10, \"odd\": \"\u{ffff}\"}"),
        )
        .await;

    let seen = world.outside.seen("queue").remove(0);
    let details = world.operator.details(&world.key("kyc", "evt_1")).await.unwrap();
    let expected = json!({
        "idempotency_key": details.deliveries[2].idempotency_key,
        "environment": "test", "source": "kyc", "id": "evt_1", "type": "verification.status_updated",
        "attempt": 1, "content_type": "application/json",
        "headers": { "x-myaza-event": "verification.status_updated", "x-myaza-event-id": "evt_1" },
        "event": { "id": "evt_1", "n": 1.1, "odd": "\u{ffff}" },
    });
    assert_eq!(seen.json(), expected);
    assert!(seen.body.is_ascii() && String::from_utf8_lossy(&seen.body).contains("1.10"));
    assert_eq!(details.summary.state, State::Retrying);
    assert_eq!(details.deliveries[0].history[0].error.as_deref(), Some("ThrottlingException"));
}

#[tokio::test(start_paused = true)]
async fn a_body_that_is_not_json_goes_as_base64_and_a_large_one_by_reference() {
    let world = World::new(SERVICES);
    world.deliver(&world.myaza_raw("bytes", &b"\xff\0"[..])).await;
    assert_eq!(world.outside.seen("queue")[0].json()["event_base64"], STANDARD.encode(b"\xff\0"));

    let large = world.myaza_with("large", "t", json!("a".repeat(300_000)));
    world.deliver(&large).await;
    for service in ["queue", "bus"] {
        let message = world.outside.seen(service)[1].json();
        assert_eq!(message["event_s3"]["bucket"], "bodies");
        assert_eq!(
            world.memory.objects.all()[message["event_s3"]["key"].as_str().unwrap()],
            large.body
        );
    }
    assert_eq!(world.outside.seen("function")[1].json()["event"]["id"], "large");
}
