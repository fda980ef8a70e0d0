//! jq's comparisons and arithmetic.

use std::{cmp::Ordering, ops, rc::Rc};

use jaq_core::ops::Math;

use super::{Error, Number, Object, Outcome, Text, Value};
use crate::meter;

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        meter::spend(1);
        let rank = |value: &Self| match value {
            Self::Null(_) => 0,
            Self::Bool(false) => 1,
            Self::Bool(true) => 2,
            Self::Number(_) => 3,
            Self::String(_) => 4,
            Self::Array(_) => 5,
            Self::Object(_) => 6,
        };
        match (self, other) {
            (Self::Number(left), Self::Number(right)) => left.compare(right),
            (Self::String(left), Self::String(right)) => left.cmp(right),
            (Self::Array(left), Self::Array(right)) => left.items().cmp(right.items()),
            (Self::Object(left), Self::Object(right)) => compare_objects(left, right),
            _ => rank(self).cmp(&rank(other)),
        }
    }
}

/// Compares objects by their sorted keys, and then by the values in the keys' order.
fn compare_objects(left: &Object, right: &Object) -> Ordering {
    fn sorted(object: &Object) -> (Vec<&Text>, Vec<&Value>) {
        let mut entries: Vec<_> = object.entries().iter().collect();
        entries.sort_unstable_by_key(|&(key, _)| key);
        entries.into_iter().unzip()
    }
    // `. == {}` is a common test, and needs no sorting.
    match (left.entries().len(), right.entries().len()) {
        (left @ 0, right) | (left, right @ 0) => left.cmp(&right),
        _ => sorted(left).cmp(&sorted(right)),
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}

fn calculate(left: Value, operator: Math, right: Value) -> Outcome {
    use Value::{Array, Null, Number, Object, String};
    meter::spend(1);
    Ok(match (left, operator, right) {
        (Number(left), _, Number(right)) => {
            Number(left.calculate(operator, &right).ok_or_else(|| Error::str("division by zero"))?)
        }
        (Null(_), Math::Add, other) | (other, Math::Add, Null(_)) => other,
        (String(left), Math::Add, String(right)) => String(left.append(right.read())),
        (Array(mut left), Math::Add, Array(right)) => {
            let all = Rc::make_mut(&mut left);
            right.items().iter().for_each(|item| all.push(item.clone()));
            Array(left)
        }
        (Object(left), Math::Add | Math::Mul, Object(right)) => {
            merge(left, &right, operator == Math::Mul)
        }
        (Array(left), Math::Sub, Array(right)) => {
            left.items().iter().filter(|item| !right.items().contains(item)).cloned().collect()
        }
        (String(text), Math::Mul, Number(times)) | (Number(times), Math::Mul, String(text)) => {
            repeat(text.read(), &times)
        }
        (String(text), Math::Div, String(separator)) => split(text.read(), separator.read()),
        (left, _, right) => return Err(Error::math(left, operator, right)),
    })
}

fn merge(mut left: Rc<Object>, right: &Object, deeply: bool) -> Value {
    let merged = Rc::make_mut(&mut left);
    for (key, value) in right.entries() {
        let earlier = if deeply { merged.take(key) } else { None };
        let value = match (earlier, value) {
            (Some(Value::Object(earlier)), Value::Object(later)) => merge(earlier, later, true),
            _ => value.clone(),
        };
        merged.insert(key.clone(), value);
    }
    Value::Object(left)
}

fn repeat(text: &str, times: &Number) -> Value {
    if times.to_f64() < 0.0 {
        return Value::NULL;
    }
    let times = times.to_f64() as usize;
    Value::String(Text::of_length(text.len().saturating_mul(times), || text.repeat(times)))
}

fn split(text: &str, separator: &str) -> Value {
    if text.is_empty() || separator.is_empty() {
        text.chars().map(Value::string).collect()
    } else {
        text.split(separator).map(Value::string).collect()
    }
}

macro_rules! operators {
    ($($name:ident :: $method:ident),*) => {$(
        impl ops::$name for Value {
            type Output = Outcome;

            fn $method(self, right: Self) -> Outcome {
                calculate(self, Math::$name, right)
            }
        }
    )*};
}

operators!(Add::add, Sub::sub, Mul::mul, Div::div, Rem::rem);

impl ops::Neg for Value {
    type Output = Outcome;

    fn neg(self) -> Outcome {
        Ok(Self::Number(self.as_number()?.negated()))
    }
}
