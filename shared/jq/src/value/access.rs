//! How jaq reads and updates the parts of a value.

use std::{ops, rc::Rc};

use jaq_core::{
    ValT, ValX,
    box_iter::{BoxIter, box_once},
    path::Opt,
    val::Range,
};

use super::{Array, Error, Number, Object, Outcome, Presence, Text, Value, json};
use crate::meter;

const ITERABLE: &str = "an array or an object";

impl ValT for Value {
    fn from_num(literal: &str) -> Outcome {
        Number::parse(literal).map(Self::Number).ok_or_else(|| Error::str("invalid number"))
    }

    fn from_map<I: IntoIterator<Item = (Self, Self)>>(entries: I) -> Outcome {
        let mut object = Object::new();
        for (key, value) in entries {
            let Self::String(key) = key else { return Err(key.is_not("an object's key")) };
            object.insert(key, value);
        }
        Ok(object.into())
    }

    fn key_values(self) -> BoxIter<'static, Outcome<(Self, Self)>> {
        match self {
            Self::Array(array) => Box::new((0..array.items().len()).map(move |index| {
                meter::spend(1);
                Ok((index.into(), array.items()[index].clone()))
            })),
            Self::Object(object) => Box::new((0..object.entries().len()).map(move |index| {
                meter::spend(1);
                let (key, value) = object.entries().get_index(index).expect("it is in range");
                Ok((Self::String(key.clone()), value.clone()))
            })),
            other => box_once(Err(other.is_not(ITERABLE))),
        }
    }

    fn values(self) -> Box<dyn Iterator<Item = Outcome>> {
        Box::new(self.key_values().map(|entry| Ok(entry?.1)))
    }

    fn index(self, index: &Self) -> Outcome {
        meter::spend(1);
        let found = match (&self, index) {
            (
                Self::Null(_),
                Self::Null(_) | Self::Number(_) | Self::String(_) | Self::Object(_),
            ) => None,
            (Self::Object(object), Self::String(key)) => object.entries().get(key),
            (Self::Array(array), Self::Number(index)) => {
                position(index, array.items().len()).and_then(|index| array.items().get(index))
            }
            (Self::Array(_) | Self::String(_), Self::Object(slice)) => {
                return self.range(as_range(slice));
            }
            _ => return Err(Error::index(self, index.clone())),
        };
        Ok(found.cloned().unwrap_or_default())
    }

    fn range(self, range: Range<&Self>) -> Outcome {
        meter::spend(1);
        match &self {
            Self::Null(_) => Ok(Self::NULL),
            Self::Array(array) => {
                Ok(array.items()[bounds(range, array.items().len())?].iter().cloned().collect())
            }
            Self::String(text) => {
                let characters = text.read().chars();
                let wanted = bounds(range, characters.clone().count())?;
                meter::spend(wanted.len() / 8);
                Ok(Self::string(characters.take(wanted.end).skip(wanted.start).collect::<String>()))
            }
            other => Err(other.is_not("an array or a string")),
        }
    }

    fn map_values<'a, I: Iterator<Item = ValX<'a, Self>>>(
        self,
        optional: Opt,
        update: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        meter::enter();
        match self {
            Self::Array(array) => array.items().iter().cloned().flat_map(update).collect(),
            Self::Object(object) => {
                let mut updated = Object::new();
                for (key, value) in object.entries() {
                    if let Some(value) = update(value.clone()).next() {
                        updated.insert(key.clone(), value?);
                    }
                }
                Ok(updated.into())
            }
            other => optional.fail(other, |other| other.is_not(ITERABLE).into()),
        }
    }

    fn map_index<'a, I: Iterator<Item = ValX<'a, Self>>>(
        self,
        index: &Self,
        optional: Opt,
        update: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        meter::enter();
        let updated = |old| update(old).next().transpose();
        match (self, index) {
            (null @ Self::Null(_), Self::String(key)) => Ok(match created(updated)? {
                Some(value) => Self::from_map([(Self::String(key.clone()), value)])?,
                None => null,
            }),
            (Self::Object(mut shared), Self::String(key)) => {
                let object = Rc::make_mut(&mut shared);
                match object.take(key).map_or_else(|| created(updated), updated)? {
                    Some(value) => object.insert(key.clone(), value),
                    None if object.entries().contains_key(key) => object.remove(key),
                    None => {}
                }
                Ok(Self::Object(shared))
            }
            (null @ Self::Null(_), Self::Number(index)) => {
                let array = map_item(Rc::new(Array::new()), index, updated)?;
                Ok(if array.as_items()?.is_empty() { null } else { array })
            }
            (Self::Array(array), Self::Number(index)) => map_item(array, index, updated),
            (array @ Self::Array(_), Self::Object(slice)) => {
                array.map_range(as_range(slice), optional, update)
            }
            (other, _) => optional.fail(other, |other| Error::index(other, index.clone()).into()),
        }
    }

    fn map_range<'a, I: Iterator<Item = ValX<'a, Self>>>(
        self,
        range: Range<&Self>,
        optional: Opt,
        update: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        meter::enter();
        let items = match self.as_items() {
            Ok(items) => items,
            Err(error) => return optional.fail(self, |_| error.into()),
        };
        let wanted = bounds(range, items.len())?;
        let middle = update(items[wanted.clone()].iter().cloned().collect()).next().transpose()?;
        let middle = middle.as_ref().map_or(Ok(&[][..]), Self::as_items)?;
        let pieces = [&items[..wanted.start], middle, &items[wanted.end..]];
        Ok(pieces.into_iter().flatten().cloned().collect())
    }

    fn as_bool(&self) -> bool {
        !matches!(self, Self::Null(_) | Self::Bool(false))
    }

    fn into_string(self) -> Self {
        match self {
            Self::String(_) => self,
            other => Self::string(json::write(&other, usize::MAX)),
        }
    }
}

/// The result of updating a missing field or item; `None` if the update leaves it missing.
fn created<'a>(
    updated: impl Fn(Value) -> ValX<'a, Option<Value>, Value>,
) -> ValX<'a, Option<Value>, Value> {
    let value = updated(Value::Null(Presence::Absent))?;
    Ok(value.filter(|value| !matches!(value, Value::Null(Presence::Absent))))
}

/// As in jq, setting an item past the end fills the gap with `null`.
fn map_item<'a>(
    mut shared: Rc<Array>,
    index: &Number,
    updated: impl Fn(Value) -> ValX<'a, Option<Value>, Value>,
) -> ValX<'a, Value> {
    let array = Rc::make_mut(&mut shared);
    let length = array.items().len();
    let index = position(index, length).ok_or_else(|| Error::str("index out of range"))?;
    if index < length {
        match updated(array.take(index))? {
            Some(item) => array.set(index, item),
            None => array.remove(index),
        }
    } else if let Some(item) = created(updated)? {
        (length..index).for_each(|_| array.push(Value::NULL));
        array.push(item);
    }
    Ok(Value::Array(shared))
}

/// A negative index counts from the end. The result may be past the end, but not before the start.
pub fn position(index: &Number, length: usize) -> Option<usize> {
    let index = index.to_f64().floor() as isize;
    usize::try_from(index).ok().or_else(|| length.checked_add_signed(index))
}

/// The items that a path's `{start, end}` step selects.
pub fn slice_bounds(slice: &Object, length: usize) -> Outcome<ops::Range<usize>> {
    bounds(as_range(slice), length)
}

fn as_range(slice: &Object) -> Range<&Value> {
    slice.entries().get(&Text::new("start"))..slice.entries().get(&Text::new("end"))
}

fn bounds(range: Range<&Value>, length: usize) -> Outcome<ops::Range<usize>> {
    let bound = |bound: Option<&Value>, default| match bound {
        None | Some(Value::Null(_)) => Ok(default),
        Some(index) => index.as_number().map(|it| position(it, length).unwrap_or(0).min(length)),
    };
    let start = bound(range.start, 0)?;
    Ok(start..bound(range.end, length)?.max(start))
}
