//! Compiles an expression, and turns jaq's errors into mistakes with a position and a fix.

use std::{panic::resume_unwind, thread};

use jaq_core::{
    Compiler,
    compile::Undefined,
    load::{
        Arena, File, Lexer, Loader, Parser,
        lex::{self, StrPart, Tok, Token},
        parse::{self, Term},
    },
};

use crate::{Mistake, input::VARIABLES, library, lint, program::Program};

const MAX_LENGTH: usize = 8 * 1024;
const MAX_TOKENS: usize = 2_000;
/// jaq's lexer may recurse for each byte, and its parser for each token.
const PARSER_STACK: usize = 64 << 20;
const SHORTEN: &str = "move such work to a handler";
const SEE_THE_DOCS: &str = "docs/expressions.md lists what an expression can use";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Condition,
    Transform,
    TransformWithState,
}

pub fn program(text: &str, purpose: Purpose) -> Result<Program, Mistake> {
    if text.len() > MAX_LENGTH {
        let message = format!("this expression is longer than {} KiB", MAX_LENGTH / 1024);
        return Err(Mistake::at(text, &text[..0], message, SHORTEN));
    }
    thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(PARSER_STACK);
        let compiling = thread.spawn_scoped(scope, || compile(text, purpose));
        compiling.expect("a thread can be started").join().unwrap_or_else(|it| resume_unwind(it))
    })
}

fn compile(text: &str, purpose: Purpose) -> Result<Program, Mistake> {
    let term = parse(text)?;
    let patterns = lint::any_expression(text, &term)?;
    if purpose == Purpose::Condition {
        lint::condition(text, &term)?;
    }

    let has_state = purpose == Purpose::TransformWithState;
    let arena = Arena::default();
    let modules =
        Loader::new(library::definitions())
            .load(&arena, File { code: text, path: () })
            .map_err(|_| Mistake::at(text, text, "this is not one jq expression", SEE_THE_DOCS))?;
    let filter = Compiler::default()
        .with_funs(library::natives())
        .with_global_vars(VARIABLES.into_iter().chain(has_state.then_some("$state")))
        .compile(modules)
        .map_err(|errors| {
            let (name, kind) = &errors[0].1[0];
            undefined(text, name, kind)
        })?;
    Ok(Program { filter, patterns, has_state })
}

fn parse(text: &str) -> Result<Term<&str>, Mistake> {
    let tokens = Lexer::new(text).lex().map_err(|errors| unreadable(text, &errors[0]))?;
    match tokens.first() {
        None => {
            let help = "write one, or remove the key";
            return Err(Mistake::at(text, text, "this expression is empty", help));
        }
        Some(Token(word @ ("import" | "include" | "module"), _)) => {
            let message = format!("`{word}` is not available");
            return Err(Mistake::at(text, word, message, "an expression reads no file"));
        }
        Some(_) if tokens.iter().map(size).sum::<usize>() > MAX_TOKENS => {
            let message = format!("this expression has more than {MAX_TOKENS} words and symbols");
            return Err(Mistake::at(text, &text[..0], message, SHORTEN));
        }
        Some(_) => {}
    }
    Parser::new(&tokens).parse(|parser| parser.term()).map_err(|errors| {
        let (expected, found) = &errors[0];
        ungrammatical(text, expected, Token::opt_as_str(*found, text.trim_end()))
    })
}

/// Counts a token and the tokens nested inside it.
fn size(token: &Token<&str>) -> usize {
    let of_part =
        |part: &StrPart<_, _>| if let StrPart::Term(term) = part { size(term) } else { 1 };
    1 + match &token.1 {
        Tok::Block(inner) => inner.iter().map(size).sum(),
        Tok::Str(parts) => parts.iter().map(of_part).sum(),
        Tok::Word | Tok::Var | Tok::Fmt | Tok::Num | Tok::Sym => 0,
    }
}

fn unreadable(text: &str, (expected, rest): &lex::Error<&str>) -> Mistake {
    let next = &rest[..rest.ceil_char_boundary(rest.len().min(1))];
    let (part, message, help) = match (expected, next) {
        (_, "'" | "“" | "”" | "‘" | "’") => (
            next,
            "jq's strings have straight double quotes".to_owned(),
            r#"put the whole expression in single quotes: '.status == "paid"'"#,
        ),
        (_, "&") => (next, "jq has no `&&`".to_owned(), "write `and`"),
        (lex::Expect::Delim(opening), "") => {
            (*opening, format!("this `{opening}` is never closed"), "close it, or remove it")
        }
        (lex::Expect::Token, _) => (
            next,
            "this character does not belong here".to_owned(),
            r#"remove it; a field with an unusual name is written .["its name"]"#,
        ),
        (lex::Expect::Escape, _) => (
            next,
            "jq's strings have no such escape".to_owned(),
            r#"double the backslash, as in test("\\d+")"#,
        ),
        (other, _) => {
            (next, format!("expected {} here", with_article(other.as_str())), SEE_THE_DOCS)
        }
    };
    Mistake::at(text, part, message, help)
}

fn ungrammatical(text: &str, expected: &parse::Expect<&str>, found: &str) -> Mistake {
    let message = match expected {
        parse::Expect::Nothing => "expected an operator, or the end of the expression".to_owned(),
        parse::Expect::Term => "expected a value here".to_owned(),
        parse::Expect::Just(word) => format!("expected `{word}` here"),
        parse::Expect::ElseOrEnd => "expected `else` or `end` here".to_owned(),
        parse::Expect::AssocOp => "comparisons cannot be chained".to_owned(),
        other => format!("expected {} here", with_article(other.as_str())),
    };
    let help = match found {
        "||" | "OR" => "write `or`",
        "AND" => "write `and`",
        "===" => "write `==`",
        "!==" | "<>" => "write `!=`",
        "!" => "write `| not` after the value",
        _ => r#"expressions are jq, such as .data.total > 1000 and .status == "paid""#,
    };
    Mistake::at(text, found, message, help)
}

fn with_article(noun: &str) -> String {
    format!("{} {noun}", if noun.starts_with(['a', 'e', 'i', 'o']) { "an" } else { "a" })
}

fn undefined(text: &str, name: &str, kind: &Undefined) -> Mistake {
    let unavailable = |why: &str| (format!("`{name}` is not available"), why.to_owned());
    let (message, help) = match (kind, name) {
        (_, "$state") => unavailable("only the transform of a route with `reconcile` has it"),
        (_, "env" | "$ENV") => unavailable("an expression sees the event, and no environment"),
        (_, "now" | "localtime" | "strflocaltime") => {
            unavailable("every retry must give the same result, so use a time from the event")
        }
        (_, "input" | "inputs" | "input_filename" | "input_line_number") => {
            unavailable("the event's body, which is `.`, is the only input")
        }
        (_, "debug" | "stderr" | "halt" | "halt_error") => {
            unavailable("no part of a body may reach a log; try `pokea routes test --example`")
        }
        (Undefined::Var, _) => {
            (format!("unknown variable `{name}`"), format!("there are {}", VARIABLES.join(", ")))
        }
        (Undefined::Filter(_), _) if library::names().any(|known| known == name) => (
            format!("`{name}` takes another number of arguments"),
            "arguments are separated by `;`, and the input comes before a `|`".to_owned(),
        ),
        (Undefined::Filter(_), _) => {
            let is_close = |known: &&str| strsim::osa_distance(known, name) <= name.len() / 4;
            let help = match library::names().find(is_close) {
                Some(known) => format!("did you mean `{known}`?"),
                None => format!("a field starts with a dot and text has quotes; {SEE_THE_DOCS}"),
            };
            ("no function of this name is available".to_owned(), help)
        }
        (other, _) => (format!("unknown {}", other.as_str()), SEE_THE_DOCS.to_owned()),
    };
    Mistake::at(text, name, message, help)
}
