//! A route's `when` and `transform`, on bodies of several sizes.

use anyhow::{Result, ensure};
use pokea_jq::{Condition, Event, Input, Transform};

use crate::{
    report::{heading, median, row, time, timed},
    workload::lines,
};

const FILTER: &str = ".livemode and .data.object.amount_due > 100000";
const MESSAGE: &str = r#"{text: "Large invoice: \(.data.object.id)"}"#;
const STRIP: &str = "del(.data.object | .customer_email, .customer_name)";
const STRIP_EVERYWHERE: &str = "del(.. | .customer_email?)";

const SIZES: [(&str, usize); 4] =
    [("1 KB", 1_000), ("2 KB", 2_000), ("100 KB", 100_000), ("3 MB", 3_000_000)];

/// A name, and work that says whether it went as it should.
type Case<'a> = (&'a str, &'a dyn Fn(&Input) -> bool);

/// Each time in the table includes parsing the body and freeing it.
pub fn measure() -> Result<()> {
    let filter = Condition::compile(FILTER)?;
    let [message, strip, everywhere] = [MESSAGE, STRIP, STRIP_EVERYWHERE].map(Transform::compile);
    let (message, strip, everywhere) = (message?, strip?, everywhere?);
    let takes = |input: &Input| filter.holds(input) == Ok(true);
    let cases: [Case<'_>; 6] = [
        ("Parsing alone", &|_| true),
        ("A filter", &takes),
        ("Ten routes' filters", &|input| (0..10).all(|_| takes(input))),
        ("A short message", &|input| message.apply(input, None).is_ok()),
        ("Removing two fields", &|input| strip.apply(input, None).is_ok()),
        ("Removing a field at any depth", &|input| everywhere.apply(input, None).is_ok()),
    ];

    heading(&[&["Expression"][..], &SIZES.map(|(name, _)| name)].concat());
    for (name, case) in cases {
        let [a, b, c, d] = SIZES.map(|(_, size)| {
            let body = invoice(size);
            let event = Event { body: body.as_bytes(), ..Event::default() };
            ensure!(case(&Input::new(&event)), "{name} fails on {size} bytes");
            let rounds = (30_000_000 / size).clamp(21, 2_001);
            let samples = (0..rounds).map(|_| timed(|| case(&Input::new(&event))));
            Ok(time(median(&mut Vec::from_iter(samples))))
        });
        row!(name, a?, b?, c?, d?);
    }
    let mut samples = Vec::from_iter((0..101).map(|_| timed(|| Condition::compile(FILTER))));
    println!("\nCompiling the filter takes {}.", time(median(&mut samples)));
    Ok(())
}

fn invoice(size: usize) -> String {
    format!(
        r#"{{"id":"evt_1","type":"invoice.paid","data":{{"object":{{"id":"in_1","lines":{},"amount_due":250000,"customer_email":"ann@example.com","customer_name":"Ann"}}}},"livemode":true}}"#,
        lines(size - 170, 7)
    )
}
