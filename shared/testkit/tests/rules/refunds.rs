//! A return is refunded once, and only when the authoritative state says so.

use std::collections::BTreeSet;

use pokea_delivery::Handlers;
use pokea_inbox::record::State;
use pokea_operator::{Filter, Replay};
use serde_json::json;

use crate::world::*;

/// The field names and values are illustrative.
const REFUNDS: &str = r#"
    destinations.refunds.url = "https://refunds.example.com/refund"

    [destinations.decide]
    handler = "alkax-refund"
    settings.return_id = "/data/id"
    settings.authorised_field = "/status"
    settings.authorised_values = [3, "settled"]
    settings.refund_to = "refunds"

    [[routes]]
    source = "returns"
    types = ["return.*"]
    to = "decide"
    reconcile = { url = "https://api.example.com/returns/{/data/id}", headers.x-api-key.secret = "api" }
"#;

fn world(status: i32) -> World {
    let world = World::new(REFUNDS);
    world.outside.answer("api", Answer::text(json!({ "status": status })));
    world
}

fn received(world: &World, id: &str) -> Post {
    // What the event itself claims counts for nothing.
    world.alkax(id, "return.received", json!({ "id": "ret_1", "status": 3 }))
}

fn refund_keys(world: &World) -> BTreeSet<String> {
    world.outside.all("refunds", "idempotency-key").into_iter().collect()
}

#[tokio::test(start_paused = true)]
async fn a_parcels_arrival_refunds_nothing_and_the_next_event_checks_again() {
    let world = world(1);
    world.deliver(&received(&world, "e1")).await;
    assert_eq!(world.state("returns", "e1").await, State::Done);
    assert_eq!(world.record("return:ret_1").await["refund_emitted"], false);
    assert!(refund_keys(&world).is_empty());

    world.outside.answer("api", Answer::text(json!({ "status": 3 })));
    world.deliver(&received(&world, "e2")).await;
    world.deliver(&received(&world, "e3")).await;
    world.replay("returns", "e2", Replay { again: true, new_key: true, to: None }).await;
    let refunds = world.outside.seen("refunds");
    assert_eq!(refunds.len(), 1);
    assert_eq!(
        refunds[0].json(),
        json!({ "return_id": "ret_1", "event_id": "e2", "state": { "status": 3 } })
    );
    assert_eq!(refunds[0].header("pokea-event-id"), "refund:ret_1");
    assert_eq!(world.record("return:ret_1").await["refund_emitted"], true);
}

#[tokio::test(start_paused = true)]
async fn the_refund_service_sees_one_key_whichever_step_fails_with_two_events_racing() {
    let troubles = [
        Trouble::Hang,
        Trouble::HangAfter,
        Trouble::Refused,
        Trouble::LostAnswer,
        Trouble::Repeated,
    ];
    for (trouble, events) in
        troubles.into_iter().flat_map(|it| [(it, &["e1"][..]), (it, &["e1", "e2"])])
    {
        for step in 0.. {
            let world = world(3);
            world.store.after(step, trouble);
            for id in events {
                while world.post(&received(&world, id)).await == "503" {}
            }
            world.work().await;
            let past_the_last_step = world.store.disarm();
            world.deploy(REFUNDS).run_for(5 * MINUTE).await;

            assert_eq!(refund_keys(&world).len(), 1, "{trouble:?} at step {step}");
            assert_eq!(world.ids_in(State::Done).await.len(), events.len() + 1);
            if past_the_last_step {
                assert!(step > 10 && world.outside.seen("refunds").len() == 1);
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_failing_refund_service_is_retried_under_one_key_without_running_the_handler_again() {
    let world = world(3);
    world.outside.answer("refunds", Answer::status(502));
    world.queue.after(1, Trouble::Refused);
    world.deliver(&received(&world, "e1")).await;
    world.run_for(3 * MINUTE).await;
    assert!(world.outside.seen("refunds").len() > 2);
    assert_eq!((refund_keys(&world).len(), world.outside.seen("api").len()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn the_handler_has_no_defaults_and_refuses_to_decide_without_the_state() {
    assert!(Handlers::builtin().problems(&world(3).ledger.config).is_empty());
    for setting in ["return_id", "authorised_field", "authorised_values", "refund_to", "reconcile"]
    {
        let kept: Vec<_> = REFUNDS.lines().filter(|line| !line.contains(setting)).collect();
        let world = world(3).deploy(&kept.join("\n"));
        assert!(Handlers::builtin().problems(&world.ledger.config)[0].contains(setting));
        world.deliver(&received(&world, "e1")).await;
        assert_eq!(world.state("returns", "e1").await, State::Retrying);
        assert!(refund_keys(&world).is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_replay_of_everything_repeats_no_refund_unless_it_names_the_outbox() {
    let world = world(3);
    world.deliver(&received(&world, "e1")).await;
    for new_key in [false, true] {
        let run = world.operator.run(Replay { again: true, new_key, to: None }).unwrap();
        for (source, expected) in [(None, "e1"), (Some("outbox".into()), "refund:ret_1")] {
            let plan = world.operator.plan(&run, &Filter { source, ..Filter::default() }).await;
            assert_eq!(
                Vec::from_iter(plan.unwrap().events.into_iter().map(|it| it.summary.id)),
                [expected]
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn settings_that_cannot_match_the_state_fail_instead_of_never_refunding() {
    for (state, error) in [
        (json!({ "Status": 3 }), Some("missing_authorised_field")),
        (json!({ "status": { "code": 3 } }), Some("authorised_field_of_other_type")),
        (json!({ "status": "3" }), Some("authorised_field_of_other_type")),
        (json!({ "status": null }), None),
    ] {
        let world = World::new(&REFUNDS.replace(r#"[3, "settled"]"#, "[3]"));
        world.outside.answer("api", Answer::text(&state));
        world.deliver(&received(&world, "e1")).await;
        let event = world.event("returns", "e1").await;
        assert_eq!(event.deliveries["decide"].history[0].error, error.map(Into::into), "{state}");
        assert!(refund_keys(&world).is_empty());
    }
}
