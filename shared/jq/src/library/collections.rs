//! Functions that look into arrays, objects and strings.

use jaq_core::ValT;

use super::{Native, call};
use crate::{
    meter,
    value::{Error, Number, Outcome, Text, Value},
};

pub const NATIVES: &[Native] = &[
    ("null", 0, |it| call(it, |_, []| Ok(Value::NULL))),
    ("type", 0, |it| call(it, |value, []| Ok(value.type_name().to_owned().into()))),
    ("isobject", 0, |it| call(it, |value, []| Ok(matches!(value, Value::Object(_)).into()))),
    ("isarray", 0, |it| call(it, |value, []| Ok(matches!(value, Value::Array(_)).into()))),
    ("isstring", 0, |it| call(it, |value, []| Ok(matches!(value, Value::String(_)).into()))),
    ("isnumber", 0, |it| call(it, |value, []| Ok(matches!(value, Value::Number(_)).into()))),
    ("length", 0, |it| call(it, |value, []| length(&value))),
    ("has", 1, |it| call(it, |value, [key]| has(value, key).map(Value::Bool))),
    ("contains", 1, |it| {
        call(it, |whole, [part]| match whole.type_name() == part.type_name() {
            true => Ok(contains(&whole, &part).into()),
            false => Err(whole.is_not("a value that could contain the argument of `contains`")),
        })
    }),
    ("indices", 1, |it| call(it, |whole, [part]| indices(&whole, &part))),
    ("_join", 1, |it| call(it, |items, [separator]| join(items, &separator))),
];

fn length(value: &Value) -> Outcome {
    Ok(match value {
        Value::Null(_) => 0_usize.into(),
        Value::Bool(_) => return Err(value.is_not("a value with a length")),
        Value::Number(number) if number.compare(&Number::Integer(0)).is_lt() => {
            Value::Number(number.negated())
        }
        Value::Number(_) => value.clone(),
        Value::String(text) => text.read().chars().count().into(),
        Value::Array(array) => array.items().len().into(),
        Value::Object(object) => object.entries().len().into(),
    })
}

fn has(value: Value, key: Value) -> Outcome<bool> {
    match (&value, &key) {
        (Value::Null(_), _) => Ok(false),
        (Value::Object(object), Value::String(key)) => Ok(object.entries().contains_key(key)),
        (Value::Array(array), Value::Number(index)) => {
            Ok((0.0..array.items().len() as f64).contains(&index.to_f64()))
        }
        _ => Err(Error::index(value, key)),
    }
}

fn contains(whole: &Value, part: &Value) -> bool {
    meter::spend(1);
    match (whole, part) {
        (Value::String(whole), Value::String(part)) => whole.read().contains(part.read()),
        (Value::Array(whole), Value::Array(parts)) => {
            parts.items().iter().all(|part| whole.items().iter().any(|item| contains(item, part)))
        }
        (Value::Object(whole), Value::Object(parts)) => parts
            .entries()
            .iter()
            .all(|(key, part)| whole.entries().get(key).is_some_and(|value| contains(value, part))),
        _ => whole == part,
    }
}

fn indices(whole: &Value, part: &Value) -> Outcome {
    fn starts<T: PartialEq>(whole: &[T], part: &[T], steps_each: usize) -> Value {
        let windows = whole.windows(part.len().max(1)).enumerate();
        let found = windows.filter(|(_, window)| {
            meter::spend(steps_each);
            *window == part
        });
        found.map(|(index, _)| Value::from(index)).collect()
    }
    Ok(match (whole, part) {
        (Value::Null(_), _) => Value::NULL,
        (Value::String(whole), Value::String(part)) => {
            let [whole, part] = [whole, part].map(|text| Vec::from_iter(text.read().chars()));
            starts(&whole, &part, 1 + part.len() / 32)
        }
        (Value::Array(whole), Value::Array(part)) => starts(whole.items(), part.items(), 1),
        (Value::Array(whole), item) => starts(whole.items(), std::slice::from_ref(item), 1),
        _ => return Err(Error::index(whole.clone(), part.clone())),
    })
}

fn join(items: Value, separator: &Value) -> Outcome {
    let mut joined = Text::new("");
    for (index, item) in items.values().enumerate() {
        if index > 0 {
            joined = joined.append(separator.as_str()?);
        }
        joined = match item? {
            Value::Null(_) => joined,
            item @ (Value::Array(_) | Value::Object(_)) => return Err(item.is_not("text to join")),
            scalar => joined.append(scalar.into_string().as_str()?),
        };
    }
    Ok(Value::String(joined))
}
