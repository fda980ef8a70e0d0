//! Runs the routes' `when` and `transform` on an event.

use std::cell::OnceCell;

use bytes::Bytes;
use pokea_inbox::{
    Content,
    config::{ExpressionKey, Route},
    header_texts,
    record::{Event, FailureClass},
};
use pokea_jq::{Condition, Failure, Input, Mistake, Transform};

/// An event and its content, which is parsed when the first expression needs it, and only then.
pub struct Subject<'a> {
    pub(super) event: &'a Event,
    content: Option<&'a Content>,
    input: OnceCell<Input>,
}

impl<'a> Subject<'a> {
    /// Without content, each expression fails as `body_missing`.
    pub fn new(event: &'a Event, content: Option<&'a Content>) -> Self {
        Self { event, content, input: OnceCell::new() }
    }

    /// The event.
    pub fn event(&self) -> &'a Event {
        self.event
    }

    /// What an expression sees of the event.
    pub fn input(&self) -> Result<&Input, ExpressionFailure> {
        let Content { body, context } = self.content.ok_or_else(|| ExpressionFailure {
            class: FailureClass::BodyMissing,
            reason: "the event's body is gone".to_owned(),
        })?;
        Ok(self.input.get_or_init(|| {
            let headers = context.headers();
            let headers = header_texts(&headers);
            Input::new(&pokea_jq::Event {
                source: &self.event.source,
                id: &self.event.id,
                event_type: &self.event.event_type,
                content_type: self.event.content_type.as_deref(),
                body,
                headers: headers.iter().map(|(name, value)| (*name, value.as_str())).collect(),
                query: context.query(),
            })
        }))
    }
}

/// Why an expression has no result for an event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExpressionFailure {
    /// What the delivery records.
    pub class: FailureClass,
    /// For a person. It holds no text of the event.
    pub reason: String,
}

impl ExpressionFailure {
    fn new(key: ExpressionKey, failure: Failure) -> Self {
        use FailureClass::*;
        let (when, transform) = match failure {
            Failure::Unreadable | Failure::Error(_) => (WhenError, TransformError),
            Failure::NoValue => (WhenNoValue, TransformNoValue),
            Failure::SeveralValues => (WhenSeveralValues, TransformSeveralValues),
            Failure::Limit(_) => (WhenLimit, TransformLimit),
        };
        let class = if key == ExpressionKey::When { when } else { transform };
        Self { class, reason: failure.to_string() }
    }
}

/// One route's expressions. An expression with a mistake fails on every event, and stops no other route.
pub(super) struct Expressions {
    when: Option<Result<Condition, Mistake>>,
    transform: Option<Result<Transform, Mistake>>,
}

impl Expressions {
    pub fn compile(route: &Route) -> Self {
        let transform = match route.reconcile {
            Some(_) => Transform::compile_with_state,
            None => Transform::compile,
        };
        Self {
            when: route.when.as_deref().map(Condition::compile),
            transform: route.transform.as_deref().map(transform),
        }
    }

    pub fn mistakes(&self) -> impl Iterator<Item = (ExpressionKey, &Mistake)> {
        let when =
            self.when.iter().filter_map(|it| Some((ExpressionKey::When, it.as_ref().err()?)));
        let transform = self.transform.iter().filter_map(|it| it.as_ref().err());
        when.chain(transform.map(|mistake| (ExpressionKey::Transform, mistake)))
    }

    pub fn holds(&self, subject: &Subject<'_>) -> Result<bool, ExpressionFailure> {
        let Some(when) = &self.when else { return Ok(true) };
        run(ExpressionKey::When, when, subject, Condition::holds)
    }

    /// `None` if there is no transform.
    pub fn transform(
        &self,
        subject: &Subject<'_>,
        state: Option<&str>,
    ) -> Option<Result<Bytes, ExpressionFailure>> {
        let apply = |it: &Transform, input: &Input| it.apply(input, state).map(Bytes::from);
        Some(run(ExpressionKey::Transform, self.transform.as_ref()?, subject, apply))
    }
}

fn run<E, T>(
    key: ExpressionKey,
    compiled: &Result<E, Mistake>,
    subject: &Subject<'_>,
    run: impl FnOnce(&E, &Input) -> Result<T, Failure>,
) -> Result<T, ExpressionFailure> {
    let result = match compiled {
        Ok(expression) => run(expression, subject.input()?),
        Err(mistake) => Err(Failure::Error(mistake.message.clone())),
    };
    result.map_err(|failure| ExpressionFailure::new(key, failure))
}
