//! What can be looped over and unpacked.

use super::loops::MAX_UNROLLED;
use super::{Arguments, Checked, Checker, Term, refuse};
use crate::Type;
use crate::ir::Operator;

impl Term {
    /// Whether it has items that only unrolling can reach.
    pub(super) fn has_known_items(&self) -> bool {
        match self {
            Self::Zip(parts) => parts.iter().any(Self::has_known_items),
            _ => self.is_sequence(),
        }
    }
}

impl Checker {
    /// `term` as a tuple, a list, a str, a range or a zip of those.
    pub(super) fn iterable(&mut self, term: Term) -> Checked {
        if term.is_sequence() || matches!(term, Term::Range(_) | Term::Zip(_)) {
            return Ok(term);
        }
        match (self.type_of(&term), &term) {
            (_, Term::Object(_)) => Ok(self.host.evaluate("tuple", &[term])?),
            (_, Term::Container(_)) | (Some(Type::Dict(_)), _) => {
                self.call_method(term, "keys", Arguments::default())
            }
            (Some(Type::Tensor(_)), _) => self.call_method(term, "unbind", Arguments::default()),
            (Some(Type::Tuple(_)), _) => {
                let tuple = self.copy(&term, None)?;
                let items = self.emit().node(Operator::Unpack, &[tuple], &[], &[])?;
                Ok(Term::Tuple(items.into_iter().map(Term::Value).collect()))
            }
            (Some(Type::List(_) | Type::Str), _) => Ok(term),
            _ => refuse!(
                "{} has no items to loop over{}",
                self.describe(&term),
                self.advice(&[term])
            ),
        }
    }

    /// The length of what [`iterable`](Self::iterable) gave.
    pub(super) fn length(&mut self, items: &Term) -> Checked {
        match items {
            Term::Tuple(_) | Term::Container(_) => Ok(Term::of(items.parts().len())),
            Term::Range(parts) => self.apply("range_len", parts.to_vec()),
            Term::Zip(parts) => {
                let mut shortest = None;
                for part in parts.iter().filter(|part| !is_endless(part)) {
                    let length = self.length(part)?;
                    shortest = Some(match shortest {
                        Some(other) => self.apply("min", vec![other, length])?,
                        None => length,
                    });
                }
                Ok(shortest.unwrap_or(Term::of(0)))
            }
            _ => self.apply("len", vec![items.clone()]),
        }
    }

    /// The item at a position that is in range.
    pub(super) fn nth(&mut self, items: &Term, position: Term) -> Checked {
        match items {
            Term::Range(parts) => {
                let [start, _, step] = (**parts).clone();
                let mut item = position;
                for (name, by, neutral) in [("mul", step, 1), ("add", start, 0)] {
                    if by.as_int() != Some(neutral) {
                        item = self.emit_builtin(name, vec![item, by])?;
                    }
                }
                Ok(item)
            }
            Term::Zip(parts) => {
                let items = parts.iter().map(|part| self.nth(part, position.clone()));
                items.collect::<Checked<_>>().map(Term::Tuple)
            }
            _ => self.item(items.clone(), position),
        }
    }

    /// The items of what [`iterable`](Self::iterable) gave, if their number is known.
    pub(super) fn known_items(&mut self, items: &Term) -> Checked<Option<Vec<Term>>> {
        if items.is_sequence() {
            return Ok(Some(items.parts()));
        }
        let length = self.length(items)?;
        let count = match length.as_int() {
            Some(count) if count <= MAX_UNROLLED || items.has_known_items() => count,
            None if items.has_known_items() => {
                let count = shortest_known(items).unwrap_or(0) as i64;
                let is_short = self.apply("lt", vec![length, Term::of(count)])?;
                let why = "`zip` of a list with modules or a tuple needs the list to be as long";
                self.raise_if(is_short, "ValueError", why)?;
                count
            }
            _ => return Ok(None),
        };
        (0..count).map(|at| self.nth(items, Term::of(at))).collect::<Checked<_>>().map(Some)
    }

    /// The items of `term`, which `user` needs to know the number of.
    pub(super) fn require_items(&mut self, term: Term, user: &str) -> Checked<Vec<Term>> {
        let items = self.iterable(term)?;
        match self.known_items(&items)? {
            Some(items) => Ok(items),
            None => refuse!(
                "{user} needs to know the length of this {}; use a tuple, or index it",
                self.describe(&items)
            ),
        }
    }

    /// One term for each of `count` targets, of which the one at `starred` takes a list of the rest.
    pub(super) fn unpack(
        &mut self,
        term: Term,
        count: usize,
        starred: Option<usize>,
    ) -> Checked<Vec<Term>> {
        let source = self.iterable(term)?;
        let fixed = count - usize::from(starred.is_some());
        if let Some(mut items) = self.known_items(&source)? {
            if items.len() < fixed || starred.is_none() && items.len() > fixed {
                refuse!("{} values cannot be unpacked into {count} variables", items.len());
            }
            if let Some(at) = starred {
                let rest = items.drain(at..at + items.len() - fixed).collect();
                items.insert(at, self.container(rest, false)?);
            }
            return Ok(items);
        }
        let list = self.collect(source)?;
        let Some(starred) = starred else {
            let list = self.lend(list, None)?;
            let types = vec![self.graph[list].ty.contained()[0].clone(); count];
            let items = self.emit().node(Operator::Unpack, &[list], &[], &types)?;
            return Ok(items.into_iter().map(Term::Value).collect());
        };
        let length = self.length(&list)?;
        let is_short = self.apply("lt", vec![length, Term::of(fixed)])?;
        self.raise_if(is_short, "ValueError", "not enough values to unpack")?;
        let from_end = |at: usize| Term::of(at as i64 - count as i64);
        let end = if starred + 1 == count { Term::NONE } else { from_end(starred + 1) };
        let keys = (0..count).map(|at| match at.cmp(&starred) {
            std::cmp::Ordering::Less => Term::of(at),
            std::cmp::Ordering::Equal => {
                Term::Slice([Term::of(at), end.clone(), Term::NONE].into())
            }
            std::cmp::Ordering::Greater => from_end(at),
        });
        keys.map(|key| self.item(list.clone(), key)).collect()
    }

    /// `term` if it is a list, or else a new list of its items.
    pub(super) fn collect(&mut self, term: Term) -> Checked {
        let items = self.iterable(term)?;
        if matches!(items, Term::Container(_))
            || matches!(self.type_of(&items), Some(Type::List(_)))
        {
            return Ok(items);
        }
        self.mapped(items, &mut |_, item| Ok(item))
    }

    /// A new list of what `change` makes of each of `items`.
    pub(super) fn mapped(
        &mut self,
        items: Term,
        change: &mut dyn FnMut(&mut Self, Term) -> Checked,
    ) -> Checked {
        let list = self.container(Vec::new(), false)?;
        let mut items = self.iterable(items)?;
        if self.length(&items)?.as_int().is_some() {
            items = self.known_items(&items)?.map_or(items, Term::Tuple);
        }
        self.each(items, &Default::default(), &mut |this, item| {
            let item = change(this, item)?;
            this.change("append", vec![list.clone(), item]).map(drop)
        })?;
        Ok(list)
    }
}

/// The numbers of `enumerate`.
pub(super) fn count_from(start: Term) -> Term {
    Term::Range([start, Term::of(i64::MAX), Term::of(1)].into())
}

fn is_endless(items: &Term) -> bool {
    matches!(items, Term::Range(parts) if parts[1].as_int() == Some(i64::MAX))
}

fn shortest_known(items: &Term) -> Option<usize> {
    match items {
        Term::Zip(parts) => parts.iter().filter_map(shortest_known).min(),
        _ => items.is_sequence().then(|| items.parts().len()),
    }
}
