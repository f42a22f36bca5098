//! What can be looped over and unpacked.

use super::lazy::{Lazy, Part};
use super::loops::MAX_UNROLLED;
use super::{Arguments, Checked, Checker, Term, refuse};
use crate::Type;
use crate::ir::Operator;

impl Term {
    /// Whether it has items that only unrolling can reach.
    pub(super) fn has_known_items(&self) -> bool {
        match self {
            Self::Lazy(lazy) => lazy.sources().iter().any(Self::has_known_items),
            _ => matches!(self, Self::Tuple(_) | Self::Container(_)),
        }
    }
}

impl Checker {
    /// `term` as what has items by position: a tuple, a list, a str, a range, or a lazy form of those.
    pub(super) fn iterable(&mut self, term: Term) -> Checked {
        if term.is_sequence() {
            return Ok(term);
        }
        match (self.type_of(&term), &term) {
            _ if term.is_stream() => {
                refuse!("a script cannot use a generator or a `map` here; wrap it in `list(...)`")
            }
            (_, Term::Lazy(lazy)) if let Lazy::Members(items) = &**lazy => Ok(items.clone()),
            (_, Term::Range(_) | Term::Lazy(_)) => Ok(term),
            (_, Term::Object(_)) => Ok(self.host.evaluate("tuple", &[term])?),
            (_, Term::Container(_)) | (Some(Type::Dict(_)), _) => self.view(Part::Keys, term),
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

    /// As [`iterable`](Self::iterable), for what takes all the items before it does anything else.
    pub(super) fn drained(&mut self, term: Term) -> Checked {
        if term.is_stream() { self.listed(term) } else { self.iterable(term) }
    }

    /// The length of what [`iterable`](Self::iterable) gave.
    pub(super) fn length(&mut self, items: &Term) -> Checked {
        match items {
            Term::Tuple(_) | Term::Container(_) => Ok(Term::of(items.parts().len())),
            Term::Range(parts) => self.apply("range_len", parts.to_vec()),
            Term::Lazy(lazy) if let Lazy::Reversed(_, count) | Lazy::View(.., count) = &**lazy => {
                Ok(count.clone())
            }
            Term::Lazy(zip) => {
                let mut shortest = None;
                for part in zip.sources().iter().filter(|part| !is_endless(part)) {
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

    /// Whether `items`, whose lists and dicts may have changed, has one at `position`.
    pub(super) fn reaches(&mut self, items: &Term, position: Term) -> Checked {
        let (mut tests, length) = (Vec::new(), self.length(items)?);
        match items.as_lazy() {
            Some(Lazy::Reversed(inner, count)) => {
                let mirrored = self.mirrored(count, position.clone())?;
                tests.push(self.reaches(inner, mirrored)?);
            }
            Some(Lazy::View(_, dict, count)) => {
                let now = self.length(dict)?;
                let differs = self.apply("ne", vec![now, count.clone()])?;
                self.raise_if(differs, "RuntimeError", "dictionary changed size during iteration")?;
            }
            // The length of a zip is already that of its lists now.
            Some(zip) => {
                for part in zip.sources().iter().filter(|part| part.as_lazy().is_some()) {
                    tests.push(self.reaches(part, position.clone())?);
                }
            }
            None => {}
        }
        let first = self.apply("lt", vec![position, length])?;
        tests.into_iter().try_fold(first, |all, test| self.apply("and", vec![all, test]))
    }

    /// `position` among `count` items, counted from the other end.
    fn mirrored(&mut self, count: &Term, position: Term) -> Checked {
        let last = self.computed("sub", vec![count.clone(), Term::of(1)])?;
        self.computed("sub", vec![last, position])
    }

    /// The item at a position that is in range.
    pub(super) fn nth(&mut self, items: &Term, position: Term) -> Checked {
        match items {
            Term::Range(parts) => {
                let [start, _, step] = (**parts).clone();
                let mut item = position;
                for (name, by, neutral) in [("mul", step, 1), ("add", start, 0)] {
                    if by.as_int() != Some(neutral) {
                        item = self.computed(name, vec![item, by])?;
                    }
                }
                Ok(item)
            }
            Term::Lazy(lazy) => match &**lazy {
                Lazy::Reversed(items, count) => {
                    self.mirrored(count, position).and_then(|at| self.nth(items, at))
                }
                Lazy::View(part, dict, _) => {
                    let mut entry = match (dict, position.as_int()) {
                        (Term::Container(_), Some(_)) => self.nth(dict, position)?.parts(),
                        _ => {
                            let entry = self.apply("entry", vec![dict.clone(), position])?;
                            self.iterable(entry)?.parts()
                        }
                    };
                    Ok(match part {
                        Part::Keys => entry.remove(0),
                        Part::Values => entry.remove(1),
                        Part::Items => Term::Tuple(entry),
                    })
                }
                zip => {
                    let items = zip.sources().iter().map(|part| self.nth(part, position.clone()));
                    items.collect::<Checked<_>>().map(Term::Tuple)
                }
            },
            Term::Tuple(items) if let Some(at) = position.as_int() => {
                self.read_now(items[at as usize].clone())
            }
            Term::Container(list) if let Some(at) = position.as_int() => {
                let item = list.items.borrow()[at as usize].clone();
                self.read_now(item)
            }
            _ => self.item(items.clone(), position),
        }
    }

    /// The number of items of what [`iterable`](Self::iterable) gave, if it is known.
    pub(super) fn known_count(&mut self, items: &Term) -> Checked<Option<usize>> {
        let length = self.length(items)?;
        Ok(match (length.as_int(), shortest_known(items)) {
            (Some(count), known) if count <= MAX_UNROLLED || known.is_some() => {
                Some(count as usize)
            }
            (None, Some(count)) => {
                let is_short = self.apply("lt", vec![length, Term::of(count)])?;
                let why = "`zip` of a list with modules or a tuple needs the list to be as long";
                self.raise_if(is_short, "ValueError", why)?;
                Some(count)
            }
            _ => None,
        })
    }

    /// Those items.
    pub(super) fn known_items(&mut self, items: &Term) -> Checked<Option<Vec<Term>>> {
        if items.is_sequence() {
            return Ok(Some(items.parts()));
        }
        let Some(count) = self.known_count(items)? else { return Ok(None) };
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
        let source = self.drained(term)?;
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
        let items = self.drained(term)?;
        match items.as_lazy() {
            Some(Lazy::View(part, dict @ Term::Value(_), _)) => {
                self.apply(part.name(), vec![dict.clone()])
            }
            Some(Lazy::Reversed(list @ Term::Value(_), _)) if self.is_list(list) => {
                self.apply("reversed", vec![list.clone()])
            }
            _ if self.is_list(&items) => Ok(items),
            _ if self.length(&items)?.as_int().is_some()
                && let Some(known) = self.known_items(&items)? =>
            {
                self.container(known, false)
            }
            _ => self.listed(items),
        }
    }

    /// A new list, to which a loop adds each of `items`.
    fn listed(&mut self, items: Term) -> Checked {
        let list = self.container(Vec::new(), false)?;
        self.each(items, &Default::default(), &mut |this, item| {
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

pub(super) fn shortest_known(items: &Term) -> Option<usize> {
    match items {
        Term::Lazy(lazy) => lazy.sources().iter().filter_map(shortest_known).min(),
        _ => items.has_known_items().then(|| items.parts().len()),
    }
}
