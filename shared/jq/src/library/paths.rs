//! Functions that take paths.

use std::collections::BTreeMap;

use jaq_core::{
    Bind,
    box_iter::box_once,
    native::{self, Fun},
};

use super::call;
use crate::{
    Limit,
    error::MAX_DEPTH,
    meter::{self, Memory},
    program::Metered,
    value::{Error, Object, Outcome, Value, position, slice_bounds},
};

/// The approximate memory that a `BTreeMap` takes for each entry.
const REMOVAL_BYTES: usize = 192;

pub fn natives() -> [Fun<Metered>; 2] {
    [
        native::run::<Metered>(("_short_path", native::v(0), |it| {
            call(it, |path, []| steps(&path).map(|_| path.clone()))
        })),
        // `_delete` takes the paths one by one, since a list of all paths can be far larger than
        // the value.
        native::run::<Metered>(("_delete", [Bind::Fun(())].into(), |(mut context, value)| {
            let (paths, context) = context.pop_fun();
            let (mut removals, mut memory) = (Removals::default(), Memory::reserve(0));
            let found = paths
                .run((context, value.clone()))
                .try_for_each(|path| Ok(removals.add(&value, steps(&path?)?, &mut memory)?));
            box_once(found.map(|()| removals.apply(&value).unwrap_or_default()))
        })),
    ]
}

fn steps(path: &Value) -> Outcome<&[Value]> {
    let steps = path.as_items()?;
    if steps.len() > MAX_DEPTH {
        meter::stop(Limit::Depth);
    }
    Ok(steps)
}

/// The parts of a value to delete. They are deleted all at once, so that removing one item does not move another.
#[derive(Default)]
struct Removals {
    is_whole: bool,
    /// By the child's position.
    below: BTreeMap<usize, Self>,
}

impl Removals {
    /// A path that leads to nothing is no error, and takes no memory.
    fn add(&mut self, value: &Value, path: &[Value], memory: &mut Memory) -> Outcome<()> {
        meter::spend(1);
        let Some((step, rest)) = path.split_first() else {
            self.is_whole = true;
            return Ok(());
        };
        let mut descend = |(index, child): (usize, &Value)| {
            let mut removals = self.below.remove(&index).unwrap_or_default();
            let was_empty = removals.is_empty();
            removals.add(child, rest, memory)?;
            if !removals.is_empty() {
                memory.grow(if was_empty { REMOVAL_BYTES } else { 0 });
                self.below.insert(index, removals);
            }
            Ok(())
        };
        match (value, step) {
            (Value::Null(_), _) => Ok(()),
            (Value::Object(object), Value::String(key)) => object
                .entries()
                .get_full(key)
                .map_or(Ok(()), |(index, _, child)| descend((index, child))),
            (Value::Array(array), Value::Number(index)) => {
                let index = position(index, array.items().len());
                index
                    .and_then(|index| Some((index, array.items().get(index)?)))
                    .map_or(Ok(()), descend)
            }
            (Value::Array(array), Value::Object(slice)) if rest.is_empty() => {
                slice_bounds(slice, array.items().len())?
                    .try_for_each(|index| descend((index, &array.items()[index])))
            }
            _ => Err(Error::index(value.clone(), step.clone())),
        }
    }

    fn is_empty(&self) -> bool {
        !self.is_whole && self.below.is_empty()
    }

    /// The value without the removed parts; `None` if the whole value is removed.
    fn apply(&self, value: &Value) -> Option<Value> {
        let kept = |index, child: &Value| {
            self.below.get(&index).map_or_else(|| Some(child.clone()), |it| it.apply(child))
        };
        match value {
            _ if self.is_whole => None,
            Value::Array(array) => Some(
                array
                    .items()
                    .iter()
                    .enumerate()
                    .filter_map(|(index, item)| kept(index, item))
                    .collect(),
            ),
            Value::Object(object) => {
                let mut rest = Object::new();
                for (index, (key, child)) in object.entries().iter().enumerate() {
                    if let Some(child) = kept(index, child) {
                        rest.insert(key.clone(), child);
                    }
                }
                Some(rest.into())
            }
            _ => Some(value.clone()),
        }
    }
}
