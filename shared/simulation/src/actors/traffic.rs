//! What the senders send. Events come in bursts about one thing, so that they race.

use std::{sync::LazyLock, time::Duration};

use bytes::Bytes;
use fastrand::Rng;
use jiff::{Timestamp, tz::Offset};
use pokea_inbox::{
    Time,
    callbacks::{Callbacks, Secret},
};
use secrecy::ExposeSecret;
use tokio::time::sleep;

use super::{
    event_list::Recorded,
    operator::{self, persist},
    senders::{Sender, Webhook},
};
use crate::{
    audit::{Facts, Tier},
    deployment::DeploymentPlan,
    fleet::Gateway,
    world::World,
};

/// Too random to compress into a record, so a body with all of it becomes an object.
static NOISE: LazyLock<String> = LazyLock::new(|| {
    let mut dice = Rng::with_seed(0);
    (0..6000).map(|_| dice.alphanumeric()).collect()
});

/// Sends a few bursts within `length`, and returns their events.
pub fn first_day(gateway: &Gateway, length: Duration) -> Vec<Webhook> {
    let world = &gateway.world;
    let mut sent = Vec::new();
    if world.deployment_plan != DeploymentPlan::Releases && world.one_in(3) {
        for _ in 0..2 + world.below(4) {
            world.spawn(purchase(gateway.clone(), world.seconds(0..length.as_secs())));
        }
    }
    for _ in 0..2 + world.below(3) {
        let start = world.seconds(0..length.as_secs() * 2 / 3);
        let burst = match world.below(9) {
            0..3 => statuses(world),
            3..5 => envelopes(world),
            5..7 => outbound(world, start),
            7 => batches(world),
            _ => {
                world.spawn(callback(gateway.clone(), start));
                continue;
            }
        };
        let spread = world.pick(&[20, 2000, 40_000]);
        for webhook in burst {
            send(gateway, &webhook, start + world.millis(0..spread));
            sent.push(webhook);
        }
    }
    sent
}

/// Someone presses Resend on some of the events.
pub fn send_again(gateway: &Gateway, sent: &[Webhook], length: Duration) {
    let world = &gateway.world;
    for webhook in sent.iter().filter(|_| world.one_in(3)) {
        send(gateway, webhook, world.seconds(0..length.as_secs()));
    }
}

/// Sends the webhook after the delay, sometimes with a racing copy or a forgery. Sometimes an
/// operator erases or dismisses its event while Pokea works on it.
fn send(gateway: &Gateway, webhook: &Webhook, delay: Duration) {
    let world = &gateway.world;
    if world.one_in(16) {
        let delay = delay + world.millis(0..world.pick(&[150, 3000, 30_000]));
        world.spawn(operator::give_up_on(world.clone(), webhook.body.clone(), delay));
    }
    for _ in 0..world.pick(&[1, 1, 1, 2]) {
        let (gateway, webhook, delay) =
            (gateway.clone(), webhook.clone(), delay + world.millis(0..20));
        world.spawn(async move {
            sleep(delay).await;
            if gateway.world.one_in(6) {
                gateway.forge(&webhook).await;
            }
            gateway.deliver(&webhook).await;
        });
    }
}

/// Myaza's flat status events for one verification, some of them captured and sent under a new id.
/// Some are of another kind, about a document that happens to have the verification's id.
fn statuses(world: &World) -> Vec<Webhook> {
    let entity = format!("ver_{}", world.serial());
    // The previous release ignored kinds in ordering.
    let has_documents = world.deployment_plan != DeploymentPlan::Releases && world.one_in(2);
    let has_digest = world.one_in(3);
    let mut burst = Vec::new();
    for _ in 0..2 + world.below(3) + 2 * usize::from(has_documents) {
        let is_document = has_documents && world.one_in(2);
        let tier = match has_digest && !is_document && !world.one_in(6) {
            true if world.one_in(5) => world.pick(&[Tier::FailsWhen, Tier::FailsTransform]),
            true => Tier::Taken,
            false => Tier::Refused,
        };
        let (event_type, name) = match is_document {
            true => ("document.status_updated", format!("document {entity}")),
            false => ("verification.status_updated", entity.clone()),
        };
        let to: &[_] = match tier {
            _ if is_document => &["app"],
            Tier::Refused => &["app", "status", "tally"],
            _ => &["app", "digest", "status", "tally"],
        };
        let version = Time(1_700_000_000_000 + 250 * world.below(8) as i64);
        let offset = Offset::constant(world.pick(&[0, 3, -5]));
        let changed_at = Timestamp::from(version).display_with_offset(offset);
        let fields = format!(
            r#""verificationId":"{entity}","status":"{}","changedAt":"{changed_at}","tier":{}"#,
            version.0, tier as u8
        );
        let facts = Facts { version: Some((name, version)), tier, ..Facts::to(to) };
        let body = unique_body(world, &fields, facts);
        for _ in 0..world.pick(&[1, 1, 1, 1, 1, 2]) {
            let id = format!("evt_{}", world.serial());
            burst.push(webhook(world, Sender::Myaza, id, event_type, body.clone()));
        }
    }
    burst
}

/// One of Myaza's other events, perhaps with a variant. No route takes one of the types.
fn envelopes(world: &World) -> Vec<Webhook> {
    let id = format!("evt_{}", world.serial());
    let routed = ("verification.completed", &["app", "tally"][..]);
    let (event_type, to) = world.pick(&[routed, routed, routed, ("account.updated", &[])]);
    let fields = format!(r#""id":"{id}","event":"{event_type}""#);
    let version = |_| {
        webhook(
            world,
            Sender::Myaza,
            id.clone(),
            event_type,
            unique_body(world, &fields, Facts::to(to)),
        )
    };
    (0..1 + world.below(2)).map(version).collect()
}

/// Alkax's events about one return. It is authorised before them, between them or never.
fn outbound(world: &World, start: Duration) -> Vec<Webhook> {
    let name = format!("ret_{}", world.serial());
    let authorised =
        world.pick(&[Duration::ZERO, Duration::ZERO, start + world.seconds(0..5), Duration::MAX]);
    world.audit().authorised.insert(name.clone(), world.now() + authorised);
    let mut id = String::new();
    let event = |index| {
        if index == 0 || !world.one_in(4) {
            id = format!("evt_{}", world.serial());
        }
        let fields =
            format!(r#""eventId":"{id}","type":"return.received","data":{{"returnId":"{name}"}}"#);
        let refunds = authorised.is_zero().then(|| name.clone());
        let body = unique_body(world, &fields, Facts { refunds, ..Facts::to(&["refunder"]) });
        webhook(world, Sender::Alkax, id.clone(), "return.received", body)
    };
    (0..2 + world.below(2)).map(event).collect()
}

/// Two batches that overlap. HubSpot's ids are not unique, so some items share one.
fn batches(world: &World) -> Vec<Webhook> {
    let first_id = world.serial() * 10;
    let item = |_| {
        let fields = format!(
            r#""eventId":{},"subscriptionType":"contact.creation""#,
            first_id + world.below(4)
        );
        unique_body(world, &fields, Facts::to(&["app", "archive"]))
    };
    let items: Vec<_> = (0..3 + world.below(2)).map(item).collect();
    let batch = |items: &[Bytes]| {
        let body = Bytes::from([b"[", &*items.join(&b","[..]), b"]"].concat());
        world
            .audit()
            .signed
            .insert(body.clone(), Facts { items: items.to_vec(), ..Facts::default() });
        webhook(world, Sender::HubSpot, String::new(), "", body)
    };
    vec![batch(&items[..2]), batch(&items[1..])]
}

/// An event in Paddle's record. Its webhook comes at once, after the catch-up, or never.
async fn purchase(gateway: Gateway, start: Duration) {
    let world = &gateway.world;
    sleep(start).await;
    let id = format!("evt_{}", world.serial());
    let fields = format!(
        r#""event_id":"{id}","event_type":"transaction.paid","occurred_at":"{}""#,
        world.now()
    );
    let body = unique_body(world, &fields, Facts::to(&["app"]));
    let listed = world.now() + world.seconds(0..world.pick(&[1, 1, 300]));
    world.audit().recorded.push(Recorded { id: id.clone(), body: body.clone(), listed });
    if !world.strikes("fault: sender gives up", 2) {
        let delay = world.seconds(0..world.pick(&[1, 240]));
        send(&gateway, &webhook(world, Sender::Paddle, id, "transaction.paid", body), delay);
    }
}

/// An Alkax callback with a secret of its own, whose attempt may have been replaced.
async fn callback(gateway: Gateway, start: Duration) {
    let world = &gateway.world;
    sleep(start).await;
    let (subject, replaced) = (format!("subject-{}", world.serial()), world.one_in(3));
    let issue = |attempt: &'static str| {
        let subject = subject.clone();
        persist(world, move |process| {
            let (callbacks, subject) =
                (Callbacks::new(process.ledger(), process.keys()), subject.clone());
            async move { callbacks.issue("returns", &subject, attempt, Secret::Generate).await.ok() }
        })
    };
    let Some(issued) = issue("first").await else { return };
    if replaced && issue("second").await.is_none() {
        return;
    }
    let id = format!("evt_{}", world.serial());
    let fields = format!(r#""eventId":"{id}","type":"verification.completed","request":{{}}"#);
    let body = unique_body(world, &fields, Facts { replaced, ..Facts::to(&["app"]) });
    let secret = issued.secret.expect("a generated secret").expose_secret().to_owned();
    let callback = Some((issued.path, secret));
    send(
        &gateway,
        &Webhook { callback, ..webhook(world, Sender::Alkax, id, "", body) },
        Duration::ZERO,
    );
}

fn webhook(
    world: &World,
    sender: Sender,
    id: String,
    event_type: &'static str,
    body: Bytes,
) -> Webhook {
    let trace = world.serial();
    world.audit().traces.insert((body.clone(), id.clone()), trace);
    Webhook { sender, id, event_type, body, trace, callback: None }
}

/// Makes a unique body, of a size to be stored plain, compressed or as an object, and tells the audit.
fn unique_body(world: &World, fields: &str, facts: Facts) -> Bytes {
    let (mark, padding) =
        (world.serial(), &NOISE[..world.pick(&[0, 0, 0, 0, 0, 0, 600, NOISE.len()])]);
    let body = Bytes::from(format!(r#"{{"mark":{mark},{fields},"padding":"{padding}"}}"#));
    world.audit().signed.insert(body.clone(), Facts { mark, ..facts });
    body
}
