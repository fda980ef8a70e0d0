//! Small, slow and failing applications, which note every request.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::Result;
use tokio::{net::TcpListener, sync::Semaphore, task::JoinSet, time::sleep};

use crate::wire::Connection;

/// How an application behaves. Each request that it takes lasts the given time.
#[derive(Clone, Copy)]
pub enum Shape {
    /// Takes any number at once.
    Large(Duration),
    /// Takes this many at once, and answers the rest 429.
    Refusing(usize, Duration),
    /// Has this many workers behind a queue.
    Queueing(usize, Duration),
    /// Takes this many in each second, and answers the rest 429 with `Retry-After: 1`.
    Counting(usize),
    /// Answers 503 for this long after its first request.
    Down(Duration),
}

#[derive(Clone, Copy)]
pub struct Visit {
    pub start: Instant,
    /// When it was answered, and with what.
    pub end: Option<(Instant, u16)>,
    /// The requests in flight at its start, itself included.
    pub in_flight: usize,
}

struct State {
    shape: Shape,
    places: Semaphore,
    /// With the number that have no answer yet.
    visits: Mutex<(Vec<Visit>, usize)>,
}

pub struct Application {
    pub address: SocketAddr,
    state: Arc<State>,
    _serving: JoinSet<Result<()>>,
}

impl Application {
    pub async fn start(shape: Shape) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let places = match shape {
            Shape::Refusing(places, _) | Shape::Queueing(places, _) => places,
            Shape::Large(_) | Shape::Counting(_) | Shape::Down(_) => 0,
        };
        let state =
            Arc::new(State { shape, places: Semaphore::new(places), visits: Mutex::default() });
        let (address, served, mut serving) =
            (listener.local_addr()?, state.clone(), JoinSet::new());
        serving.spawn(async move {
            loop {
                tokio::spawn(serve(Connection::new(listener.accept().await?.0)?, served.clone()));
            }
        });
        Ok(Self { address, state, _serving: serving })
    }

    pub fn visits(&self) -> Vec<Visit> {
        self.state.visits.lock().expect("nothing panics").0.clone()
    }
}

async fn serve(mut connection: Connection, state: Arc<State>) -> Result<()> {
    let log = || state.visits.lock().expect("nothing panics");
    loop {
        connection.read().await?;
        let (number, age, this_second) = {
            let (start, (visits, in_flight)) = (Instant::now(), &mut *log());
            *in_flight += 1;
            visits.push(Visit { start, end: None, in_flight: *in_flight });
            let age = |visit: &Visit| visit.start - visits[0].start;
            let now = age(&visits[visits.len() - 1]);
            let is_recent = |visit: &&Visit| age(visit).as_secs() == now.as_secs();
            (visits.len() - 1, now, visits.iter().rev().take_while(is_recent).take(100).count())
        };
        let work = async |latency, _place| {
            sleep(latency).await;
            (200, "")
        };
        let (status, headers) = match state.shape {
            Shape::Large(latency) => work(latency, None).await,
            Shape::Refusing(_, latency) => match state.places.try_acquire() {
                Ok(place) => work(latency, Some(place)).await,
                Err(_) => (429, ""),
            },
            Shape::Queueing(_, latency) => work(latency, Some(state.places.acquire().await?)).await,
            Shape::Counting(most) if this_second > most => (429, "retry-after: 1\r\n"),
            Shape::Down(length) if age < length => (503, ""),
            Shape::Counting(_) | Shape::Down(_) => (200, ""),
        };
        {
            let (visits, in_flight) = &mut *log();
            (visits[number].end, *in_flight) = (Some((Instant::now(), status)), *in_flight - 1);
        }
        connection.answer(status, headers).await?;
    }
}
