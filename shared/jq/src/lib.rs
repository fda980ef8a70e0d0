//! Runs jq expressions on an event.
//!
//! The language is [jaq](https://github.com/01mf02/jaq)'s. The values that it works on are this crate's, so that
//! numbers keep their spelling, every operation is metered, and no error can quote a body. An expression reaches
//! nothing but its [`Input`]: no file, environment, network or clock.
//!
//! ```
//! use pokea_jq::{Condition, Event, Input, Transform};
//!
//! let input = Input::new(&Event { id: "evt_1", body: br#"{"total": 19.10}"#, ..Event::default() });
//! assert!(Condition::compile(".total > 19")?.holds(&input)?);
//! assert_eq!(Transform::compile("{$id, total}")?.apply(&input, None)?, r#"{"id":"evt_1","total":19.10}"#);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod compile;
mod error;
mod input;
mod library;
mod lint;
mod meter;
mod patterns;
mod program;
mod value;

use jaq_core::ValT;

use self::{compile::Purpose, program::Program, value::json};
pub use self::{
    error::{Failure, Limit, Mistake},
    input::{Event, Input},
};

/// An expression that decides whether a route takes an event.
pub struct Condition(Program);

impl Condition {
    /// Compiles the expression once, for any number of events and threads.
    pub fn compile(text: &str) -> Result<Self, Mistake> {
        compile::program(text, Purpose::Condition).map(Self)
    }

    /// Whether the expression's single result is neither `false` nor `null`.
    ///
    /// A body that is neither JSON nor a form is a string here, so that a condition can still test headers.
    pub fn holds(&self, input: &Input) -> Result<bool, Failure> {
        let verdict = meter::run(input.size, || {
            let value = self.0.sole_value(input.values()?, value::Value::NULL)?;
            Ok(value.as_bool())
        });
        match verdict {
            Err(Failure::Error(_)) if input.is_opaque => Err(Failure::Unreadable),
            verdict => verdict,
        }
    }
}

/// An expression that builds a new body from an event.
pub struct Transform(Program);

impl Transform {
    /// Compiles the expression once, for any number of events and threads.
    pub fn compile(text: &str) -> Result<Self, Mistake> {
        compile::program(text, Purpose::Transform).map(Self)
    }

    /// Compiles a transform that may also use `$state`.
    pub fn compile_with_state(text: &str) -> Result<Self, Mistake> {
        compile::program(text, Purpose::TransformWithState).map(Self)
    }

    /// The expression's single result, as compact JSON. `state` is the JSON of `$state`.
    pub fn apply(&self, input: &Input, state: Option<&str>) -> Result<String, Failure> {
        // A body that is neither JSON nor a form would be read as a string, and could pass
        // unchanged through a transform that is meant to remove fields.
        if input.is_opaque {
            return Err(Failure::Unreadable);
        }
        meter::run(input.size + state.map_or(0, str::len), || {
            let state = json::read(state.unwrap_or("null").as_bytes());
            let value = self.0.sole_value(input.values()?, state.ok_or(Failure::Unreadable)?)?;
            Ok(json::write(&value, error::MAX_OUTPUT))
        })
    }
}
