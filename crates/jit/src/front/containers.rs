//! Lists and dicts, which exist at run time only if they must, and `owner[key]`.

use std::cell::Cell;
use std::rc::Rc;

use super::lazy::Part;
use super::term::Container;
use super::values::container_of;
use super::{Arguments, Checked, Checker, Halt, Term, refuse};
use crate::builtins::{Builtin, Effect};
use crate::{Datum, Type};

impl Checker {
    /// A new list, or a dict whose `items` are tuples of a key and a value.
    pub(super) fn container(&mut self, items: Vec<Term>, is_dict: bool) -> Checked {
        let (site, is_empty) = (self.site(), items.is_empty());
        let keys: Vec<_> =
            items.iter().filter(|_| is_dict).map(|entry| entry.parts().remove(0)).collect();
        let is_plain = |(at, key): (usize, &Term)| {
            matches!(key, Term::Constant(_)) && position(&items[..at], key).is_none()
        };
        let has_known_keys = keys.iter().enumerate().all(is_plain);
        let origin = Some((site, Cell::new(self.graph.current_block())));
        let term = Term::Container(Rc::new(Container { items: items.into(), is_dict, origin }));
        let ty = match self.lessons.containers.get(&site) {
            None if has_known_keys => return Ok(term),
            learnt => learnt.cloned().flatten().filter(|ty| self.fits(&term, ty)),
        };
        let value = self.store(term, ty.as_ref())?;
        self.guesses.insert(value, (site, is_empty && ty.is_none()));
        Ok(Term::Value(value))
    }

    /// `items` as a tuple or as a list, whichever `model` is.
    pub(super) fn sequence_like(&mut self, model: &Term, items: Vec<Term>) -> Checked {
        if let Term::Tuple(_) = model {
            Ok(Term::Tuple(items))
        } else {
            self.container(items, false)
        }
    }

    pub(super) fn is_shape(&self, term: &Term) -> bool {
        matches!(term, Term::Value(value) if self.shapes.contains_key(value))
    }

    /// Whether it is a list, with a length that is known or not.
    pub(super) fn is_list(&self, term: &Term) -> bool {
        matches!(term, Term::Container(list) if !list.is_dict)
            || matches!(self.type_of(term), Some(Type::List(_)))
    }

    /// Whether it is a dict, with keys that are known or not.
    pub(super) fn is_any_dict(&self, term: &Term) -> bool {
        term.is_dict() || matches!(self.type_of(term), Some(Type::Dict(_)))
    }

    /// A method of a list, a dict, a tuple or a string, which is the first argument.
    pub(super) fn container_method(&mut self, name: &str, mut arguments: Arguments) -> Checked {
        let reverse = if name == "sort" { arguments.take("reverse") } else { None };
        let mut operands = arguments.plain(name)?;
        operands.extend(reverse);
        let (owner, entries) = (&operands[0], operands[0].parts());
        let is_dict = self.is_any_dict(owner);
        match (name, &operands[1..]) {
            (_, [])
                if is_dict && let Some(part) = Part::ALL.iter().find(|it| it.name() == name) =>
            {
                return self.view(*part, owner.clone());
            }
            ("get", [key @ Term::Constant(_), default @ ..])
                if owner.is_dict() && default.len() < 2 =>
            {
                let found = position(&entries, key).map(|at| entries[at].parts().remove(1));
                return self.read_now(found.or(default.first().cloned()).unwrap_or(Term::NONE));
            }
            ("numel", []) if self.is_shape(owner) => {
                return self.intrinsic("math.prod", Arguments::of(operands));
            }
            ("join", [parts]) => operands[1] = self.as_list(parts.clone(), Some(Type::Str))?,
            _ => {}
        }
        if Builtin::all().any(|builtin| builtin.name == name && builtin.effect == Effect::Writes) {
            return self.change(name, operands);
        }
        self.apply(name, operands)
    }

    /// The items of `term` as a list that is only read. If it has none, they are of type `element`.
    pub(super) fn as_list(&mut self, term: Term, element: Option<Type>) -> Checked {
        let items = self.drained(term)?;
        match element {
            Some(ty) if items.is_sequence() && items.parts().is_empty() => {
                self.copy(&items, Some(&Type::list(ty)?)).map(Term::Value)
            }
            _ if items.is_sequence() => Ok(Term::captured(items.parts(), false)),
            _ => self.collect(items),
        }
    }

    /// The built-in operation `name`, which changes its first operand.
    pub(super) fn change(&mut self, name: &str, mut operands: Vec<Term>) -> Checked {
        if name == "extend" && operands.len() == 2 {
            let more = operands.remove(1);
            // An iterator may read the list as it grows.
            if more.as_lazy().is_some() {
                self.each(more, &Default::default(), &mut |this, item| {
                    this.change("append", vec![operands[0].clone(), item]).map(drop)
                })?;
                return Ok(Term::NONE);
            }
            operands.push(self.as_list(more, None)?);
        }
        // What it adds, in the form of `Container::items`.
        let is_dict = self.is_any_dict(&operands[0]);
        let added = match (name, &operands[1..]) {
            ("setitem" | "setdefault", [_, _]) if is_dict => {
                vec![Term::Tuple(operands[1..].to_vec())]
            }
            ("append", [item]) | ("insert" | "setitem", [_, item]) => vec![item.clone()],
            ("extend" | "update", [more]) => more.parts(),
            _ => Vec::new(),
        };
        match &operands[0] {
            Term::Container(container) => {
                return self.change_now(container, name, &operands[1..], added);
            }
            owner if self.is_shape(owner) => {
                refuse!("a shape cannot be changed; copy it with `list(...)`")
            }
            _ => {}
        }
        let Some(ty @ (Type::List(_) | Type::Dict(_))) = self.type_of(&operands[0]) else {
            return self.emit_builtin(name, operands);
        };
        let last = operands.last().filter(|_| name == "extend" && added.is_empty());
        let more = last.filter(|more| !more.is_sequence()).cloned();
        let more = more.unwrap_or_else(|| Term::captured(added, is_dict));
        let wanted =
            if matches!(name, "extend" | "update") { Some(&ty) } else { ty.contained().last() };
        let adds =
            matches!(name, "extend" | "update" | "append" | "insert" | "setitem" | "setdefault");
        if let Some(wanted) = wanted.filter(|_| adds && operands.len() > 1) {
            if !self.fits(&more, &ty) {
                self.widen(&operands[0], &ty, &more)?;
            }
            drop(more);
            let item = operands.pop().expect("there are several");
            let item = self.declare(item, wanted, &format!("an item of this {ty}"))?;
            operands.push(Term::Value(self.store(item, Some(wanted))?));
        }
        self.emit_builtin(name, operands)
    }

    /// Starts again if the type of `owner` was a guess, and another would hold the items of `more`.
    fn widen(&mut self, owner: &Term, ty: &Type, more: &Term) -> Checked<()> {
        let entry = |ty: &Type| match ty {
            Type::List(list) => Some(list.element().clone()),
            _ => Type::tuple(ty.contained().to_vec()).ok(),
        };
        if let Term::Value(value) = owner
            && let Some(&(site, was_empty)) = self.guesses.get(value)
            && let Some(new) = self.type_of(more).as_ref().and_then(entry)
            && let Some(item) =
                if was_empty { Some(new) } else { entry(ty).and_then(|old| old.unify(&new)) }
            && let Some(wider) =
                container_of(item, matches!(ty, Type::Dict(_))).filter(|wider| wider != ty)
        {
            self.lessons.containers.insert(site, Some(wider));
            return Err(Halt::Retry);
        }
        Ok(())
    }

    fn change_now(
        &mut self,
        container: &Container,
        name: &str,
        rest: &[Term],
        added: Vec<Term>,
    ) -> Checked {
        let Some((_, block)) = &container.origin else {
            refuse!(
                "a script cannot change a list or a dict from outside it; change a copy, or pass it as an argument"
            );
        };
        let old = container.items.borrow().clone();
        let holds_itself = added
            .iter()
            .any(|item| matches!(item, Term::Container(list) if std::ptr::eq(&**list, container)));
        let replaced = match (name, rest) {
            _ if block.get() != self.graph.current_block() || holds_itself => None,
            ("append", [_]) if !container.is_dict => Some(old.len()..old.len()),
            ("extend", [more]) if !container.is_dict && more.is_sequence() => {
                Some(old.len()..old.len())
            }
            ("setitem", [key @ Term::Constant(_), _]) if container.is_dict => {
                Some(position(&old, key).map_or(old.len()..old.len(), |at| at..at + 1))
            }
            ("setitem", [key, _]) if !container.is_dict => {
                wrapped(key, old.len()).map(|at| at..at + 1)
            }
            _ => None,
        };
        if let Some(replaced) = replaced {
            container.items.borrow_mut().splice(replaced, added);
            return Ok(Term::NONE);
        }
        let all = Term::captured([old, added].concat(), container.is_dict);
        let Some(ty) = self.type_of(&all) else {
            refuse!(
                "a container that changes at run time has one type of item, but this would be {}; \
                 convert the items, or annotate it",
                self.describe(&all)
            );
        };
        Err(self.needs_to_exist(container, Some(ty).filter(|_| !all.parts().is_empty())))
    }

    pub(super) fn set_item(&mut self, owner: Term, key: Term, value: Term) -> Checked<()> {
        if self.is_tensor(&owner) {
            let index = self.index(key)?;
            self.tensor_operation("__setitem__", Arguments::of([owner, index, value]))?;
        } else if let Term::Slice(_) = key {
            refuse!("a script cannot assign to a slice of a list; join slices with `+`");
        } else if let operands = vec![owner, key, value]
            && self.special("setitem", &operands)?.is_none()
        {
            self.change("setitem", operands)?;
        }
        Ok(())
    }

    /// `owner[key]`
    pub(super) fn item(&mut self, mut owner: Term, key: Term) -> Checked {
        if self.is_tensor(&owner) {
            let index = self.index(key)?;
            return self.tensor_operation("__getitem__", Arguments::of([owner, index]));
        } else if let Some(item) = self.special("getitem", &[owner.clone(), key.clone()])? {
            return Ok(item);
        }
        match (&owner, &key) {
            (Term::Object(_), _) if key.is_known() => {
                let item = self.host.evaluate("getitem", &[owner, key])?;
                return self.read_now(item);
            }
            (Term::Object(_), _) => owner = self.host.evaluate("contents", &[owner])?,
            (Term::Value(shape), _)
                if self.fits(&key, &Type::Int)
                    && let Some(&tensor) = self.shapes.get(shape) =>
            {
                return self.apply("size", vec![Term::Value(tensor), key]);
            }
            (Term::Value(_), _) if matches!(self.type_of(&owner), Some(Type::Tuple(_))) => {
                owner = self.iterable(owner)?
            }
            (Term::Range(_), _) => owner = self.collect(owner)?,
            _ => {}
        }
        let items = owner.parts();
        match &key {
            Term::Slice(bounds) if owner.is_sequence() && key.is_known() => {
                let positions = Term::captured((0..items.len()).map(Term::of).collect(), false);
                let picked = self
                    .host
                    .evaluate("getitem", &[positions, Term::Slice(bounds.clone())])?
                    .parts();
                let picked =
                    picked.iter().filter_map(|at| items.get(at.as_int()? as usize).cloned());
                self.sequence_like(&owner, picked.collect())
            }
            Term::Slice(bounds) => {
                let owner = if owner.is_sequence() { Term::captured(items, false) } else { owner };
                self.apply("slice", [&[owner], &bounds[..]].concat())
            }
            Term::Constant(_) if owner.is_dict() => match position(&items, &key) {
                Some(at) => self.read_now(items[at].parts().remove(1)),
                None => self.text("repr", key).and_then(|text| self.raise("KeyError", &text)),
            },
            Term::Constant(Datum::Int(at)) if owner.is_sequence() => {
                match wrapped(&key, items.len()) {
                    Some(at) => self.read_now(items[at].clone()),
                    None if let Term::Tuple(_) = owner => {
                        refuse!("index {at} is out of range for a tuple of {}", items.len())
                    }
                    None => self.raise("IndexError", &Term::of("list index out of range")),
                }
            }
            _ if owner.is_sequence() || owner.is_dict() => self.chosen_item(&owner, key),
            _ => {
                let key = if self.is_tensor(&key)
                    && !matches!(self.type_of(&owner), Some(Type::Dict(_)))
                {
                    self.apply("int", vec![key])?
                } else {
                    key
                };
                self.apply("getitem", vec![owner, key])
            }
        }
    }

    /// An item of a known container, by a key that is not known.
    fn chosen_item(&mut self, owner: &Term, mut key: Term) -> Checked {
        let (items, is_dict) = (owner.parts(), owner.is_dict());
        if self.is_tensor(&key) {
            key = self.apply("int", vec![key])?;
        }
        let whole = Term::captured(items.clone(), is_dict);
        let exists = self.type_of(&whole).is_some();
        // A constant is worth more than a loop: it may pick a module or a dimension in turn.
        if let Some(&site) =
            self.loops.iter().flatten().last().filter(|_| !exists || items.len() <= 16)
        {
            return Err(self.needs_unrolling(site));
        } else if exists {
            return self.apply("getitem", vec![whole, key]);
        }
        // Looking the key up wraps a negative one, and raises as Python does.
        let (mut positions, mut options) = (Vec::new(), Vec::new());
        for (at, item) in items.into_iter().enumerate() {
            let (at, parts) = (Term::of(at), item.parts());
            positions.push(if is_dict {
                Term::Tuple(vec![parts[0].clone(), at.clone()])
            } else {
                at.clone()
            });
            options.push(Term::Tuple(vec![at, if is_dict { parts[1].clone() } else { item }]));
        }
        let position = self.apply("getitem", vec![Term::captured(positions, is_dict), key])?;
        Ok(Term::Choice(self.copy(&position, None)?, options))
    }
}

/// Where the entry with a constant `key` is.
fn position(entries: &[Term], key: &Term) -> Option<usize> {
    let key = key.datum()?;
    let has_key = |entry: &Term| {
        entry.parts()[0].datum().is_some_and(|own| own.equals(&key).unwrap_or(false))
    };
    entries.iter().position(has_key)
}

/// A constant position that is in range, counted from the start.
fn wrapped(key: &Term, length: usize) -> Option<usize> {
    let at = key.as_int()?;
    usize::try_from(if at < 0 { at + length as i64 } else { at }).ok().filter(|&at| at < length)
}
