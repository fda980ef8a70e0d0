//! The functions that an expression can call: jaq's own, and those that each value type must
//! supply.

mod collections;
mod conversions;
mod paths;
mod regex;

use jaq_core::{
    Cv, RunPtr, ValXs,
    load::{self, parse::Def},
    native::{self, Fun, bome},
};

use crate::{
    program::Metered,
    value::{Outcome, Value},
};

/// The definitions taken from jaq's standard library. The others need a clock, a log, or floats
/// that JSON lacks.
const FROM_JAQ_STD: &str = "\
    isboolean abs values nulls booleans numbers strings arrays \
    objects iterables scalars add min_by max_by min max keys flatten \
    capture_of_match test scan_ match capture split splits sub gsub scan todate fromdate @sh @text";

/// A function's name, how many values it takes, and its code.
type Native = (&'static str, usize, RunPtr<Metered>);

/// The functions that are written in jq. A later definition replaces an earlier one of that name.
pub fn definitions() -> impl Iterator<Item = Def<&'static str>> {
    let is_wanted = |it: &Def<&str>| FROM_JAQ_STD.split(' ').any(|name| name == it.name);
    let own = load::parse(include_str!("prelude.jq"), |parser| parser.defs());
    jaq_core::defs().chain(jaq_std::defs().filter(is_wanted)).chain(own.expect("it is valid jq"))
}

/// The functions that are written in Rust.
pub fn natives() -> impl Iterator<Item = Fun<Metered>> {
    let standard = jaq_std::base_funs().filter_map(|(name, arguments, code)| match name {
        // The error of jaq's `implode` quotes its input.
        "halt" | "implode" => None,
        "sort_by" => Some(("_sort_by", arguments, code)),
        "group_by" => Some(("_group_by", arguments, code)),
        _ => Some((name, arguments, code)),
    });
    let own = [collections::NATIVES, conversions::NATIVES, regex::NATIVES].into_iter().flatten();
    let own =
        own.map(|&(name, arity, code)| native::run::<Metered>((name, native::v(arity), code)));
    jaq_core::funs().chain(standard).chain(own).chain(paths::natives())
}

pub fn names() -> impl Iterator<Item = &'static str> {
    definitions().map(|it| it.name).chain(natives().map(|(name, ..)| name))
}

/// Adapts a Rust function for jaq. The function takes the input and `N` arguments, and returns one
/// value.
fn call<'a, const N: usize>(
    (mut context, input): Cv<'a, Metered>,
    function: impl FnOnce(Value, [Value; N]) -> Outcome,
) -> ValXs<'a, Value> {
    let mut arguments = std::array::from_fn(|_| context.pop_var());
    arguments.reverse();
    bome(function(input, arguments))
}
