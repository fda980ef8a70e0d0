//! Keys, and their rotation while requests are in flight.

use std::{
    ops::RangeInclusive,
    sync::{Arc, Mutex},
    time::Duration,
};

use pokea_inbox::keys::SEALING;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::base64;
use crate::{lock, world::World};

/// The generation that expired before the run began, but is still in the vault.
pub const EXPIRED: u32 = 0;
/// Before a receiver answers 401, it has read its keys within this time.
const NOTICE: Duration = Duration::from_secs(2);

/// The generations that senders and destinations use.
pub struct Keys(Mutex<RangeInclusive<u32>>);

impl Default for Keys {
    fn default() -> Self {
        Self(Mutex::new(1..=1))
    }
}

impl Keys {
    pub fn in_use(&self) -> RangeInclusive<u32> {
        lock(&self.0).clone()
    }
}

/// The key of a source or a destination.
pub fn key(name: &str, generation: u32) -> String {
    format!("{name}-{generation}-0123456789abcdef01234567")
}

pub fn install(world: &Arc<World>) {
    publish_sources(world, 1..=1, false);
    if !world.strikes("fault: destination without a key", 8) {
        publish_destinations(world, 1..=1);
    }
}

pub async fn rotate(world: Arc<World>, within: Duration) {
    let old = *world.keys.in_use().end();
    let new = old + 1;
    sleep(world.seconds(0..within.as_secs() / 2)).await;
    if !world.strikes("fault: key rotation", 2) {
        return publish_destinations(&world, old..=old);
    }
    // Some senders show a new key only once they have begun to use it.
    let unannounced = world.one_in(3);
    publish_sources(&world, old..=if unannounced { old } else { new }, unannounced);
    publish_destinations(&world, old..=new);
    sleep(NOTICE).await;
    *lock(&world.keys.0) = old..=new;
    sleep(world.seconds(0..30)).await;
    publish_sources(&world, old..=new, false);
    *lock(&world.keys.0) = new..=new;
    sleep(world.seconds(15..30)).await;
    publish_sources(&world, new..=new, false);
    publish_destinations(&world, new..=new);
}

fn publish_sources(world: &World, live: RangeInclusive<u32>, expecting: bool) {
    let keys = |name| {
        let expired = json!({ "key": key(name, EXPIRED), "expires": "2020-01-01T00:00:00Z" });
        let expected = expecting.then(|| json!({ "expect_until": "2100-01-01T00:00:00Z" }));
        let live = live.clone().rev().map(|generation| key(name, generation).into());
        live.chain([expired]).chain(expected).collect::<Value>()
    };
    let ring = json!({ "kyc": keys("kyc"), "returns": keys("returns"), "crm": keys("crm"), "shop": keys("shop"), SEALING: "5e".repeat(32) });
    world.memory.source_keys.set(&ring.to_string());
}

fn publish_destinations(world: &World, live: RangeInclusive<u32>) {
    let keys = |name| {
        let text = |generation| format!("whsec_{}", base64(key(name, generation)));
        (name, live.clone().rev().map(text).collect::<Value>())
    };
    let mut ring = Value::from_iter(super::destinations::HTTP.map(keys));
    ring["api"] = "the key of Paddle's API".into();
    world.memory.destination_keys.set(&ring.to_string());
}
