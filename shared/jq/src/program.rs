//! Runs a compiled expression in jaq's interpreter.

use jaq_core::{Ctx, DataT, Exn, Filter, Lut, Vars, data::HasLut};

use crate::{
    Failure,
    input::Values,
    meter::{self, Memory},
    patterns::Patterns,
    value::Value,
};

/// About what jaq keeps alive for each computation that it has suspended.
const SUSPENDED_BYTES: usize = 256;

pub struct Program {
    pub filter: Filter<Metered>,
    pub patterns: Patterns,
    pub has_state: bool,
}

impl Program {
    pub fn sole_value(&self, input: &Values, state: Value) -> Result<Value, Failure> {
        let variables = input.variables.iter().cloned().chain(self.has_state.then_some(state));
        let running = Running { program: self, _memory: Memory::reserve(SUSPENDED_BYTES) };
        let context = Ctx::<Metered>::new(running, Vars::new(variables));
        let mut values = self.filter.id.run((context, input.body.clone()));
        let value = values.next().ok_or(Failure::NoValue)?.map_err(failure)?;
        match values.next() {
            None => Ok(value),
            Some(Ok(_)) => Err(Failure::SeveralValues),
            Some(Err(exception)) => Err(failure(exception)),
        }
    }
}

fn failure(exception: Exn<'_, Value>) -> Failure {
    let message = match exception.get_err().map(|error| error.into_val()) {
        Ok(Value::String(message)) => message.as_literal().map(str::to_owned),
        _ => None,
    };
    Failure::Error(message.unwrap_or_else(|| "it called `error`".to_owned()))
}

/// Tells jaq which types to run with.
pub struct Metered;

impl DataT for Metered {
    type V<'a> = Value;
    type Data<'a> = Running<'a>;
}

/// jaq clones this into every suspended computation, and calls `lut` for every term that it
/// evaluates. The meter uses both to track the interpreter's own memory, steps and stack.
#[derive(Clone)]
pub struct Running<'a> {
    pub program: &'a Program,
    _memory: Memory,
}

impl<'a> HasLut<'a, Metered> for Running<'a> {
    fn lut(&self) -> &'a Lut<Metered> {
        meter::enter();
        &self.program.filter.lut
    }
}
