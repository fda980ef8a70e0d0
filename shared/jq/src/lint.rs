//! Refuses valid jq that the meter could not bound, or that cannot be what its author meant.

use jaq_core::{
    load::{
        lex::StrPart,
        parse::{BinaryOp, Pattern},
    },
    path::Part,
};

use crate::{Mistake, patterns::Patterns};

type Term<'a> = jaq_core::load::parse::Term<&'a str>;

/// jaq's compiler and interpreter recurse for each level, and each item of a list adds a level.
const MAX_LEVELS: usize = 500;

/// Checks a whole expression, and compiles its regular expressions.
pub fn any_expression(text: &str, term: &Term<'_>) -> Result<Patterns, Mistake> {
    let mut lint = Lint { text, ..Lint::default() };
    lint.visit(term, 0, false)?;
    Ok(lint.patterns)
}

/// Refuses the two usual ways to write a condition that is never false.
pub fn condition(text: &str, term: &Term<'_>) -> Result<(), Mistake> {
    match term {
        Term::BinOp(_, BinaryOp::Pipe(_), last) | Term::Def(_, last) => condition(text, last),
        Term::BinOp(left, BinaryOp::And | BinaryOp::Or, right) => {
            condition(text, left).and_then(|()| condition(text, right))
        }
        Term::BinOp(_, BinaryOp::Assign, _) => {
            let message = "`=` sets a field, so this condition would take every event";
            Err(Mistake::at(text, text.trim(), message, "compare with `==`"))
        }
        Term::Call(name @ "select", _) => {
            let message = "`select` gives no value where a condition must give `false`";
            Err(Mistake::at(text, name, message, "keep only what is inside it, or use `any`"))
        }
        _ => Ok(()),
    }
}

#[derive(Default)]
struct Lint<'a> {
    text: &'a str,
    patterns: Patterns,
    /// The expression's own functions and their parameters, with the number of arguments of each.
    in_scope: Vec<(&'a str, usize)>,
    /// The functions whose bodies are being visited.
    open: Vec<(&'a str, usize)>,
}

impl<'a> Lint<'a> {
    /// `in_path` says that jaq would record the term's path. jaq frees a path by recursion, which the meter cannot see.
    fn visit(&mut self, term: &Term<'a>, level: usize, mut in_path: bool) -> Result<(), Mistake> {
        if level > MAX_LEVELS {
            let message = format!("this expression has more than {MAX_LEVELS} levels or items");
            return self.refuse(&self.text[..0], message, "split it over several routes");
        }
        let outer_scope = self.in_scope.len();
        match term {
            Term::Def(definitions, _) => {
                for definition in definitions {
                    let function = (definition.name, definition.args.len());
                    self.in_scope.push(function);
                    let without_parameters = self.in_scope.len();
                    self.in_scope.extend(definition.args.iter().map(|&name| (name, 0)));
                    self.open.push(function);
                    self.visit(&definition.body, level + 1, false)?;
                    self.open.pop();
                    self.in_scope.truncate(without_parameters);
                }
            }
            Term::Fold(name, ..) if in_path => return self.refuse_in_path(name),
            Term::Call(name, arguments) => {
                self.call(name, arguments, in_path)?;
                in_path |= matches!(*name, "path" | "path_value" | "del" | "pick");
            }
            _ => {}
        }
        children(term).into_iter().try_for_each(|child| self.visit(child, level + 1, in_path))?;
        self.in_scope.truncate(outer_scope);
        Ok(())
    }

    fn call(
        &mut self,
        name: &'a str,
        arguments: &[Term<'a>],
        in_path: bool,
    ) -> Result<(), Mistake> {
        const BOUNDED: &str = "`..`, `walk`, `reduce` and `range` always end";
        let function = (name, arguments.len());
        if self.open.contains(&function) {
            return self.refuse(
                name,
                format!("`{name}` calls itself, so might never end"),
                BOUNDED,
            );
        }
        if self.in_scope.contains(&function) {
            return if in_path { self.refuse_in_path(name) } else { Ok(()) };
        }
        match function {
            ("repeat" | "while" | "until" | "recurse" | "combinations", 1..) => {
                self.refuse(name, format!("`{name}` might never end"), BOUNDED)
            }
            ("test" | "match" | "capture" | "scan" | "splits", 1 | 2) | ("split", 2) => {
                self.pattern(name, &arguments[0], arguments.get(1))
            }
            ("sub" | "gsub", 2 | 3) => self.pattern(name, &arguments[0], arguments.get(2)),
            _ => Ok(()),
        }
    }

    /// Compiles a pattern. It must be a literal, so that a sender's text never becomes a pattern.
    fn pattern(
        &mut self,
        name: &str,
        pattern: &Term<'_>,
        flags: Option<&Term<'_>>,
    ) -> Result<(), Mistake> {
        let flags = flags.filter(|flags| !matches!(flags, Term::Call("null", _)));
        let (Some(pattern), Some(flags)) =
            (literal(pattern), flags.map_or(Some(String::new()), literal))
        else {
            let message = format!("`{name}` needs its pattern and flags written out, in quotes");
            let help = "to look for other text, use `contains`, `startswith` or `split`";
            return self.refuse(name, message, help);
        };
        self.patterns.add(pattern, &flags).or_else(|why| {
            let message = format!("the regular expression of this `{name}` is refused: {why}");
            self.refuse(name, message, "there is no look-around, back-reference or \\p")
        })
    }

    fn refuse_in_path(&self, name: &str) -> Result<(), Mistake> {
        let message = format!("`{name}` cannot be used inside `del`, `pick` or `path`");
        self.refuse(name, message, "write the fields out, or use `delpaths`")
    }

    fn refuse(&self, part: &str, message: String, help: &str) -> Result<(), Mistake> {
        Err(Mistake::at(self.text, part, message, help))
    }
}

fn literal(term: &Term<'_>) -> Option<String> {
    let Term::Str(None, parts) = term else { return None };
    let pieces = parts.iter().map(|part| match part {
        StrPart::Str(text) => Some((*text).to_owned()),
        StrPart::Char(character) => Some(character.to_string()),
        StrPart::Term(_) => None,
    });
    pieces.collect()
}

/// The terms directly inside a term, except the bodies of definitions.
fn children<'t, 'a>(term: &'t Term<'a>) -> Vec<&'t Term<'a>> {
    match term {
        Term::Id | Term::Recurse | Term::Num(_) | Term::Break(_) | Term::Var(_) => Vec::new(),
        Term::Neg(inner) | Term::Label(_, inner) | Term::Def(_, inner) => vec![inner],
        Term::Arr(items) => items.as_deref().into_iter().collect(),
        Term::Call(_, arguments) => arguments.iter().collect(),
        Term::Str(_, parts) => {
            let terms = parts.iter().filter_map(|part| match part {
                StrPart::Term(term) => Some(term),
                StrPart::Str(_) | StrPart::Char(_) => None,
            });
            terms.collect()
        }
        Term::Obj(entries) => {
            entries.iter().flat_map(|(key, value)| [key].into_iter().chain(value)).collect()
        }
        Term::BinOp(left, BinaryOp::Pipe(Some(pattern)), right) => {
            [vec![&**left, right], keys(pattern)].concat()
        }
        Term::BinOp(left, _, right) => vec![left, right],
        Term::Fold(_, items, pattern, arguments) => {
            [&**items].into_iter().chain(keys(pattern)).chain(arguments).collect()
        }
        Term::TryCatch(body, handler) => [&**body].into_iter().chain(handler.as_deref()).collect(),
        Term::IfThenElse(branches, otherwise) => {
            let branches = branches.iter().flat_map(|(condition, then)| [condition, then]);
            branches.chain(otherwise.as_deref()).collect()
        }
        Term::Path(start, path) => {
            let indexes = path.0.iter().flat_map(|(part, _)| match part {
                Part::Index(index) => [Some(index), None],
                Part::Range(from, to) => [from.as_ref(), to.as_ref()],
            });
            [&**start].into_iter().chain(indexes.flatten()).collect()
        }
    }
}

fn keys<'t, 'a>(pattern: &'t Pattern<&'a str>) -> Vec<&'t Term<'a>> {
    match pattern {
        Pattern::Var(_) => Vec::new(),
        Pattern::Arr(items) => items.iter().flat_map(keys).collect(),
        Pattern::Obj(entries) => {
            entries.iter().flat_map(|(key, inner)| [key].into_iter().chain(keys(inner))).collect()
        }
    }
}
