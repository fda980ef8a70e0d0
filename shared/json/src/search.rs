//! Looks for several pointers in one pass.

use super::{Pointer, Span, cursor::Cursor, scalar};

/// A subset of the search's pointers, with one bit for each.
pub(super) type Set = u64;

pub(super) struct Search<'a> {
    cursor: Cursor<'a>,
    pointers: &'a [Pointer],
    /// Each pointer's first value.
    pub found: Vec<Option<Span>>,
    /// The values that repeated keys lead to, if the search is exhaustive.
    pub repeats: Vec<Span>,
    /// A key on the way is repeated or in another case, if the search is exhaustive.
    pub ambiguous: bool,
    pending: Set,
    exhaustive: bool,
}

impl<'a> Search<'a> {
    pub fn run(document: &'a [u8], pointers: &'a [Pointer], exhaustive: bool) -> Self {
        let all = (0..pointers.len()).fold(0, |set, bit| set | 1 << bit);
        let mut search = Self {
            cursor: Cursor::new(document),
            pointers,
            found: vec![None; pointers.len()],
            repeats: Vec::new(),
            ambiguous: false,
            pending: all,
            exhaustive,
        };
        if all != 0 {
            search.visit(0, all);
        }
        search
    }

    fn select(&self, set: Set, test: impl Fn(&[String]) -> bool) -> Set {
        bits(set).filter(|&bit| test(self.pointers[bit].steps())).fold(0, |set, bit| set | 1 << bit)
    }

    /// Reads one value, which the first `depth` steps of the `live` pointers lead to. `None` ends the search.
    fn visit(&mut self, depth: usize, live: Set) -> Option<()> {
        let here = self.select(live, |steps| steps.len() == depth);
        let opening = self.cursor.peek()?;
        let start = self.cursor.at;
        match opening {
            b'{' | b'[' if live != here => self.visit_members(opening, depth, live & !here)?,
            _ => _ = self.cursor.value()?,
        }
        for bit in bits(here) {
            match &mut self.found[bit] {
                Some(_) => self.repeats.push(start..self.cursor.at),
                first => *first = Some(start..self.cursor.at),
            }
        }
        self.pending &= !live;
        (self.pending != 0 || self.exhaustive).then_some(())
    }

    fn visit_members(&mut self, opening: u8, depth: usize, live: Set) -> Option<()> {
        let closing = if opening == b'{' { b'}' } else { b']' };
        let (mut seen, mut index) = (0, 0_usize);
        self.cursor.eat(opening)?;
        while self.cursor.eat(closing).is_none() {
            let matching = if opening == b'{' {
                let key = scalar(&self.cursor.bytes[self.cursor.value()?])?;
                self.cursor.eat(b':')?;
                let equal = self.select(live, |steps| steps[depth].as_bytes() == &*key);
                if self.exhaustive {
                    let key = String::from_utf8_lossy(&key);
                    let alike = self.select(live, |steps| folded(&steps[depth]).eq(folded(&key)));
                    self.ambiguous |= alike != equal || equal & seen != 0;
                }
                equal
            } else {
                self.select(live, |steps| steps[depth].parse() == Ok(index))
            };
            self.visit(depth + 1, if self.exhaustive { matching } else { matching & !seen })?;
            self.cursor.eat(b',');
            seen |= matching;
            index += 1;
        }
        Some(())
    }
}

/// A key as a parser that ignores case sees it. Go's takes `ſ` for `s`, so ASCII is not enough.
fn folded(key: &str) -> impl Iterator<Item = char> {
    key.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase)
}

fn bits(set: Set) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(set), |rest| Some(rest & rest.wrapping_sub(1)))
        .take_while(|&rest| rest != 0)
        .map(|rest| rest.trailing_zeros() as usize)
}
