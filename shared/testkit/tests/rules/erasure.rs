//! An erasure removes content everywhere, and a resend restores nothing.

use futures_util::FutureExt;
use pokea_delivery::{Context, Effect, Failure, Handler, Handlers, Incoming, async_trait};
use pokea_inbox::record::State;
use pokea_operator::{Filter, Receipt, Replay};
use serde_json::json;

use crate::world::*;

const MARKER: &str = "MARKER-OF-A-PERSON";

const SETTINGS: &str = r#"
    destinations.app.url = "https://app.example.com/hooks"
    destinations.copier.handler = "copy"
    routes = [{ source = "kyc", to = "app" }, { source = "kyc", to = "copier" }]
"#;

/// Copies the person into a record and into an effect.
struct Copier;

#[async_trait]
impl Handler for Copier {
    async fn handle(&self, event: &Incoming<'_>, cx: &mut Context<'_>) -> Result<(), Failure> {
        let person = event.field("/data/person");
        cx.put(event.id, &person).await?;
        let total = cx.get::<u64>("total").await?.unwrap_or(0);
        cx.put_shared("total", &(total + 1)).await?;
        cx.emit(Effect { name: event.id, to: "app", event_type: "copy", body: person }).await?;
        Ok(())
    }
}

fn about(world: &World, id: &str, person: &str, padding: usize) -> Post {
    world.myaza_with(id, "t", json!({ "person": person, "padding": noise(padding) }))
}

/// A small event, a large one with a variant and an orphan, and somebody else's.
async fn world() -> World {
    let world = World::with_handlers(Handlers::default().with("copy", Copier), SETTINGS);
    world.outside.answer("app", Answer::status(500));
    world.deliver(&about(&world, "small", MARKER, 0)).await;
    world.store.after(0, Trouble::Refused);
    assert_eq!(world.post(&about(&world, "large", MARKER, 100_000)).await, "503");
    world.deliver(&about(&world, "large", MARKER, 100_000)).await;
    world.post(&about(&world, "large", &format!("{MARKER}-misspelt"), 100_000)).await;
    world.deliver(&about(&world, "other", "SOMEBODY-ELSE", 100_000)).await;
    world
}

async fn erase_person(world: &World) -> Result<Receipt, pokea_operator::Error> {
    let filter = Filter { search: field(&format!("/data/person={MARKER}")), ..Filter::default() };
    let mut keys = Vec::new();
    world.operator.each(&filter, |found| keys.push(found.key().clone())).await?;
    world.operator.erase(keys).await
}

#[tokio::test(start_paused = true)]
async fn nothing_of_the_person_is_left_or_sent_and_nobody_else_is_touched() {
    let world = world().await;
    let receipt = erase_person(&world).await.unwrap();
    assert!(!world.holds(MARKER));
    let Receipt { events, objects, records, cancelled, .. } = receipt;
    assert_eq!((events.len(), objects, records, cancelled), (5, 3, 2, 4));

    let before = world.outside.seen("app").len();
    world.outside.answer("app", Answer::status(200));
    assert!(
        world.replay("kyc", "small", Replay { again: true, ..Replay::default() }).await.is_empty()
    );
    world.run_for(5 * MINUTE).await;
    assert_eq!(world.outside.all("app", "pokea-event-id")[before..], ["other", "other"]);
    assert_eq!(world.record("other").await, "SOMEBODY-ELSE");
    assert_eq!(world.record("total").await, 3);
    assert_eq!(world.ids_in(State::Erased).await.len(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_later_resend_restores_nothing() {
    let world = world().await;
    erase_person(&world).await.unwrap();
    for (id, padding) in [("small", 0), ("small", 1), ("large", 100_000), ("large", 100_001)] {
        assert_eq!(world.post(&about(&world, id, MARKER, padding)).await, "duplicate");
    }
    assert!(!world.holds(MARKER));
}

#[tokio::test(start_paused = true)]
async fn an_erasure_that_is_interrupted_at_any_call_is_finished_by_running_it_again() {
    for step in 0.. {
        let world = world().await;
        // With no route, object or record, nothing marks its erasure as unfinished.
        for person in [MARKER.to_owned(), format!("{MARKER}-misspelt")] {
            world.post(&world.alkax("plain", "t", json!({ "person": person }))).await;
        }
        world.store.after(step, Trouble::LostAnswer);
        if erase_person(&world).await.is_ok() {
            assert!(step > 20);
            break;
        }
        erase_person(&world).await.unwrap();
        assert!(!world.holds(MARKER), "interrupted at call {step}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_held_or_dismissed_copy_under_another_id_is_erased_too() {
    let world = World::new(TO_APP);
    let post = world.status_update("evt_1", MARKER, "approved", "2027-01-01T00:00:00Z");
    world.deliver(&post).await;
    world.deliver(&post.clone().with("x-myaza-event-id", "evt_2")).await;
    world.post(&post.with("x-myaza-event-id", "evt_3")).await;
    world.operator.dismiss(&world.key("kyc", "evt_3"), &[], None).await.unwrap().unwrap();
    world.operator.erase(vec![world.key("kyc", "evt_1")]).await.unwrap();
    assert!(!world.holds(MARKER));
}

#[tokio::test(start_paused = true)]
async fn erasing_a_variant_leaves_the_object_of_a_later_event_with_its_id_and_content() {
    let world = World::new(TO_APP);
    let post = |person| about(&world, "evt_1", person, 100_000);
    world.deliver(&post("first")).await;
    world.post(&post("second")).await;
    world.age(91 * DAY).await;
    world.deliver(&post("second")).await;

    let key = world.key("kyc", "evt_1");
    let variant = world.operator.family(&key).await.unwrap().remove(1);
    assert_eq!(world.operator.erase(vec![variant]).await.unwrap().objects, 1);
    assert!(world.operator.body(&key).await.unwrap() == post("second").body);
}

#[tokio::test(start_paused = true)]
async fn erasing_a_variant_leaves_the_object_of_an_event_that_is_just_being_accepted() {
    let world = World::new(TO_APP);
    let post = |person| about(&world, "evt_1", person, 100_000);
    world.deliver(&post("first")).await;
    world.post(&post("second")).await;
    let variant = world.operator.family(&world.key("kyc", "evt_1")).await.unwrap().remove(1);
    world.age(91 * DAY).await;

    // The request has written its object, and not yet its event.
    let (again, objects) = (post("second"), world.memory.objects.all().len());
    let mut request = Box::pin(world.post(&again));
    while world.memory.objects.all().len() == objects {
        assert!(request.as_mut().now_or_never().is_none());
    }
    world.operator.erase(vec![variant]).await.unwrap();
    assert_eq!(request.await, "accepted");
    assert!(world.operator.body(&world.key("kyc", "evt_1")).await.unwrap() == again.body);
}
