//! Stored records, through the ledger, the worker, the sweeper and the operator.

#![no_main]

use libfuzzer_sys::fuzz_target;
use pokea_fuzz::{Edit, apply};
use pokea_simulation::damage::{specimens, survive};

fuzz_target!(init: { specimens(); }, |input: (u8, Vec<Edit<'_>>)| {
    let (choice, edits) = input;
    let mut specimen = specimens()[usize::from(choice) % specimens().len()].clone();
    let item = &mut specimen.item;
    let mut parts = [item.data.clone().into_bytes(), item.body.to_vec()];
    apply(&edits, &mut parts);
    let [data, body] = parts;
    (item.data, item.body) = (String::from_utf8_lossy(&data).into_owned(), body.into());
    survive(specimen);
});
