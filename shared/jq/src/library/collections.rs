//! Functions that look into arrays, objects and strings.

use std::collections::BTreeMap;

use jaq_core::ValT;

use super::{Native, call};
use crate::{
    Limit,
    meter::{self, MAX_DEPTH},
    value::{Array, Error, Number, Object, Outcome, Text, Value, position, slice_bounds},
};

pub const NATIVES: &[Native] = &[
    ("null", 0, |it| call(it, |_, []| Ok(Value::Null))),
    ("type", 0, |it| call(it, |value, []| Ok(value.type_name().to_owned().into()))),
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
    ("_short_path", 0, |it| call(it, |path, []| steps(&path).map(|_| path.clone()))),
    ("_delpaths", 1, |it| {
        call(it, |value, [paths]| {
            let paths = paths.as_items()?.iter().map(steps).collect::<Outcome<Vec<_>>>()?;
            Ok(without(&value, &paths)?.unwrap_or_default())
        })
    }),
];

fn length(value: &Value) -> Outcome {
    Ok(match value {
        Value::Null => 0_usize.into(),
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
        (Value::Null, _) => Ok(false),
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
        (Value::Null, _) => Value::Null,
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
            Value::Null => joined,
            item @ (Value::Array(_) | Value::Object(_)) => return Err(item.is_not("text to join")),
            scalar => joined.append(scalar.into_string().as_str()?),
        };
    }
    Ok(Value::String(joined))
}

fn steps(path: &Value) -> Outcome<&[Value]> {
    let steps = path.as_items()?;
    if steps.len() > MAX_DEPTH {
        meter::stop(Limit::Depth);
    }
    meter::spend(1 + steps.len());
    Ok(steps)
}

/// Removes all the paths at once, so that removing one item does not move another. `None` if nothing is left.
fn without(value: &Value, paths: &[&[Value]]) -> Outcome<Option<Value>> {
    meter::spend(1);
    let Some(paths) = paths.iter().map(|path| path.split_first()).collect::<Option<Vec<_>>>()
    else {
        return Ok(None);
    };
    let misfit = |step: &Value| Error::index(value.clone(), step.clone());
    match (value, paths.first()) {
        (Value::Null, _) | (_, None) => Ok(Some(value.clone())),
        (Value::Object(object), _) => {
            let mut below = BTreeMap::<_, Vec<_>>::new();
            for (step, rest) in paths {
                let Value::String(key) = step else { return Err(misfit(step)) };
                below.entry(object.entries().get_index_of(key)).or_default().push(rest);
            }
            let mut kept = Object::new();
            for (index, (key, value)) in object.entries().iter().enumerate() {
                if let Some(value) =
                    without(value, &below.remove(&Some(index)).unwrap_or_default())?
                {
                    kept.insert(key.clone(), value);
                }
            }
            Ok(Some(kept.into()))
        }
        (Value::Array(array), _) => {
            let (mut below, length) = (BTreeMap::<_, Vec<_>>::new(), array.items().len());
            for (step, rest) in paths {
                let indexes = match step {
                    Value::Number(index) => {
                        position(index, length).map_or(0..0, |at| at..at.saturating_add(1))
                    }
                    Value::Object(slice) if rest.is_empty() => slice_bounds(slice, length)?,
                    _ => return Err(misfit(step)),
                };
                meter::spend(indexes.len() * 8);
                indexes.for_each(|index| below.entry(index).or_default().push(rest));
            }
            let mut kept = Array::new();
            for (index, item) in array.items().iter().enumerate() {
                if let Some(item) = without(item, &below.remove(&index).unwrap_or_default())? {
                    kept.push(item);
                }
            }
            Ok(Some(kept.into()))
        }
        (_, Some((step, _))) => Err(misfit(step)),
    }
}
