//! Loops, which are unrolled if their items must be known, and are otherwise nodes.

use std::collections::BTreeSet;
use std::iter::zip;
use std::rc::Rc;

use super::branches::Test;
use super::sequences::shortest_known;
use super::statements::{RESULT, RETURNED, SKIPS, STOPS};
use super::syntax::{Clause, Expr, ExprKind, Stmt, assigned, breaks};
use super::term::Container;
use super::{Checked, Checker, Halt, Site, Term};
use crate::Type;
use crate::ir::{BlockId, Operator, ValueId};

/// The longest range that may be unrolled.
pub(super) const MAX_UNROLLED: i64 = 4096;

/// How the name of a variable starts if the loops that change it end once it is true.
pub(super) const FOUND: &str = "$found";

/// What a loop does with one item.
pub(super) type Body<'a> = &'a mut dyn FnMut(&mut Checker, Term) -> Checked<()>;

/// How a run-time loop is controlled.
struct Control<'a> {
    most_trips: Term,
    /// Whether the trip of this number happens.
    goes_on: &'a mut dyn FnMut(&mut Checker, Term) -> Checked,
    can_unroll: bool,
}

struct Carried {
    name: String,
    ty: Type,
    start: ValueId,
}

impl Checker {
    /// Runs `body`, which may assign the variables `changed`, on each of `items`.
    pub(super) fn each(
        &mut self,
        items: Term,
        changed: &BTreeSet<&str>,
        body: Body<'_>,
    ) -> Checked<()> {
        if let Some(lazy) = items.as_lazy().filter(|_| items.is_stream()) {
            return self.stream(lazy, changed, body);
        }
        let body = &mut |this: &mut Self, item| {
            body(this, item)?;
            if let Some(found) = changed.iter().find(|name| name.starts_with(FOUND)) {
                let found = this.get(found);
                this.set(STOPS, found);
            }
            Ok(())
        };
        let (items, site) = (self.iterable(items)?, self.loop_site());
        if let Some(most) = self.most_items(&items) {
            return self.unroll(&items, most, true, body);
        }
        if (items.has_known_items() || self.lessons.unrolled.contains(&site))
            && let Some(count) = self.known_count(&items)?
        {
            return self.unroll(&items, count, false, body);
        }
        let (length, may_change) = (self.length(&items)?, self.may_change(&items));
        let control = Control {
            can_unroll: length.as_int().is_some_and(|length| length <= MAX_UNROLLED),
            most_trips: if may_change { Term::of(i64::MAX) } else { length },
            goes_on: &mut |this, trip| {
                if may_change { this.reaches(&items, trip) } else { Ok(Term::of(true)) }
            },
        };
        self.repeat(control, changed, &mut |this, trip| {
            let item = this.nth(&items, trip)?;
            body(this, item)
        })
    }

    pub(super) fn for_loop(&mut self, target: &Expr, items: &Expr, body: &[Stmt]) -> Checked<()> {
        let (items, mut changed) = (self.source(items)?.looped()?, assigned(body));
        target.bind_names(&mut changed);
        self.each(items, &changed, &mut |this, item| {
            this.assign(target, item)?;
            this.body(body)
        })
    }

    /// Whether a list or a dict that `items` reads may grow or shrink during a loop.
    fn may_change(&self, items: &Term) -> bool {
        match items.as_lazy() {
            Some(lazy) => lazy.sources().iter().any(|source| self.may_change(source)),
            None => matches!(self.type_of(items), Some(Type::List(_) | Type::Dict(_))),
        }
    }

    /// The length at which `items` ends, if it zips a known list of values with one that may end first.
    pub(super) fn most_items(&self, items: &Term) -> Option<usize> {
        shortest_known(items).filter(|_| self.may_change(items) && reads_known_values(items))
    }

    /// If `source` `may_end` before `count`, that is tested before each item.
    fn unroll(
        &mut self,
        source: &Term,
        count: usize,
        may_end: bool,
        body: Body<'_>,
    ) -> Checked<()> {
        let lists = known_lists(source);
        for at in 0..count {
            if may_end {
                self.unless(STOPS, &mut |this| {
                    let goes_on = this.reaches(source, Term::of(at))?;
                    this.apply("not", vec![goes_on]).map(|has_ended| this.set(STOPS, has_ended))
                })?;
            }
            self.unless(STOPS, &mut |this| {
                let item = this.nth(source, Term::of(at))?;
                body(this, item)
            })?;
            let stops = self.get(STOPS);
            self.set(SKIPS, stops);
            if let Some((list, _)) = lists.iter().find(|(list, n)| list.items.borrow().len() != *n)
            {
                return Err(self.needs_to_exist(list, None));
            }
        }
        self.leave_loop();
        Ok(())
    }

    fn leave_loop(&mut self) {
        let returned = self.get(RETURNED);
        self.set_all(&[SKIPS, STOPS], &returned);
    }

    pub(super) fn while_loop(&mut self, test: &Expr, body: &[Stmt]) -> Checked<()> {
        let mut is_endless = !breaks(body);
        let control = Control {
            most_trips: Term::of(i64::MAX),
            can_unroll: false,
            goes_on: &mut |this, _| {
                let holds = this.test(test)?.value;
                is_endless &= holds.as_bool() == Some(true);
                Ok(holds)
            },
        };
        self.repeat(control, &assigned(body), &mut |this, _| {
            let facts = this.facts_of(test)?;
            this.refine(&facts[1])?;
            this.body(body)
        })?;
        if is_endless && test.is_constant() {
            if matches!(self.get(RESULT), Term::Unset) {
                return Err(Halt::Raised);
            }
            self.set_all(&[SKIPS, STOPS, RETURNED], &Term::of(true));
        } else if !breaks(body) && self.get(RETURNED).as_bool() == Some(false) {
            let facts = self.facts_of(test)?;
            self.refine(&facts[0])?;
        }
        Ok(())
    }

    /// What `test` would tell, without running it.
    fn facts_of(&mut self, test: &Expr) -> Checked<[Vec<(String, Type)>; 2]> {
        let (unused, variables) = (self.graph.new_block(), self.frame().variables.clone());
        let facts = match self.within(unused, |this| this.test(test)) {
            Err(Halt::Raised) => Default::default(),
            test => test?.facts,
        };
        self.frame().variables = variables;
        Ok(facts)
    }

    /// Runs `body` for each combination that a comprehension's `clauses` give. The items of the
    /// `first` may have been evaluated, and `body` may assign the checker's own variables `changed`.
    pub(super) fn comprehend(
        &mut self,
        clauses: &[Clause],
        first: Option<Term>,
        changed: &BTreeSet<&str>,
        body: &mut dyn FnMut(&mut Self) -> Checked<()>,
    ) -> Checked<()> {
        match clauses {
            [] => body(self),
            [Clause::If(test), rest @ ..] => {
                let test = self.test(test)?;
                let outcome = self.fork(&test, &mut |this, holds| {
                    if holds {
                        this.comprehend(rest, None, changed, body)?;
                    }
                    Ok(Term::NONE)
                });
                outcome.map(drop)
            }
            [Clause::For(target, items), rest @ ..] => self.at(items.span, |this| {
                let items = first.map_or_else(|| this.source(items), Ok)?.looped()?;
                let mut own = BTreeSet::new();
                target.bind_names(&mut own);
                let frame = this.frame();
                let hide =
                    |&name| (name, frame.variables.remove(name), frame.declared.remove(name));
                let hidden: Vec<(&str, _, _)> = own.iter().map(hide).collect();
                this.each(items, changed, &mut |this, item| {
                    this.assign(target, item)?;
                    this.comprehend(rest, None, changed, body)?;
                    this.frame().variables.retain(|name, _| !own.contains(&**name));
                    Ok(())
                })?;
                for (name, term, ty) in hidden {
                    this.frame().variables.extend(term.map(|term| (name.to_owned(), term)));
                    this.frame().declared.extend(ty.map(|ty| (name.to_owned(), ty)));
                }
                Ok(())
            }),
        }
    }

    fn repeat(
        &mut self,
        control: Control<'_>,
        changed: &BTreeSet<&str>,
        body: Body<'_>,
    ) -> Checked<()> {
        let site = control.can_unroll.then(|| self.loop_site());
        self.loops.push(site);
        let outcome = self.loop_node(control, changed, body);
        self.loops.pop();
        match (outcome, site) {
            // Each trip may be right by itself, with its own types and its own constants.
            (Err(Halt::Error(_)), Some(site)) => Err(self.needs_unrolling(site)),
            (outcome, _) => outcome,
        }
    }

    pub(super) fn needs_unrolling(&mut self, site: Site) -> Halt {
        self.lessons.unrolled.insert(site);
        Halt::Retry
    }

    fn loop_node(
        &mut self,
        control: Control<'_>,
        changed: &BTreeSet<&str>,
        body: Body<'_>,
    ) -> Checked<()> {
        let first = (control.goes_on)(self, Term::of(0))?;
        if first.as_bool() == Some(false) || control.most_trips.as_int().is_some_and(|n| n <= 0) {
            return Ok(());
        }
        let mut inputs = vec![self.copy(&control.most_trips, None)?, self.copy(&first, None)?];
        let mut carried = self.carried(changed, control.can_unroll)?;
        let before = self.frame().variables.clone();

        let block = self.graph.new_block();
        let trip = Term::Value(self.graph.block_param(block, Type::Int));
        for Carried { name, ty, .. } in &carried {
            let value = self.graph.block_param(block, ty.clone());
            self.graph.name(value, name);
            self.set(name, Term::Value(value));
        }
        let goes_on = self.within(block, |this| {
            body(this, trip.clone())?;
            let (stops, after) = (Test::of(this.get(STOPS)), this.frame().variables.clone());
            let goes_on = this.fork(&stops, &mut |this, stops| {
                if stops {
                    return Ok(Term::of(false));
                }
                let next = this.apply("add", vec![trip.clone(), Term::of(1)])?;
                (control.goes_on)(this, next)
            })?;
            this.frame().variables = after;
            Ok(goes_on)
        });
        let goes_on = match goes_on {
            Err(Halt::Raised) => {
                self.carry_on();
                carried.iter().for_each(|carried| self.set(&carried.name, Term::Unset));
                Term::of(false)
            }
            goes_on => goes_on?,
        };
        self.check_carried(&carried)?;
        self.carry_result(block, &mut carried)?;

        let results = self.within(block, |this| {
            let mut results = vec![this.copy(&goes_on, None)?];
            for Carried { name, ty, .. } in &carried {
                let term = this.frame().variables.remove(name).unwrap_or(Term::Unset);
                results.push(this.store_or_skip(term, ty)?);
            }
            Checked::Ok(results)
        })?;
        self.graph.set_results(block, results);
        inputs.extend(carried.iter().map(|carried| carried.start));
        let types: Vec<_> = carried.iter().map(|carried| carried.ty.clone()).collect();
        let outputs = self.emit().node(Operator::Loop, &inputs, &[block], &types)?;
        self.frame().variables = before;
        for (Carried { name, .. }, value) in zip(carried, outputs) {
            self.graph.name(value, name.trim_start_matches('$'));
            self.set(&name, Term::Value(value));
        }
        self.leave_loop();
        Ok(())
    }

    /// The variables that the loop carries from trip to trip. The rest of `changed` become invalid.
    fn carried(&mut self, changed: &BTreeSet<&str>, can_unroll: bool) -> Checked<Vec<Carried>> {
        let (site, mut carried) = (self.site(), Vec::new());
        let fields = self.frame().variables.keys().filter(|name| name.starts_with('.')).cloned();
        let names: Vec<_> = fields.chain(changed.iter().map(|&name| name.to_owned())).collect();
        for name in names {
            let term = self.frame().variables.remove(&name).unwrap_or(Term::Unset);
            let declared = self.frame().declared.get(&name).cloned();
            let learnt = self.lessons.carried.get(&(site, name.clone())).cloned();
            let ty = match (
                learnt,
                self.type_of(&term).or(declared.filter(|ty| self.fits(&term, ty))),
            ) {
                (Some(Err(why)), _) => Err(why),
                (Some(Ok(ty)), _) if self.fits(&term, &ty) => Ok(ty),
                (_, Some(ty)) => Ok(ty),
                _ => Err(format!(
                    "`{name}` is set only within a loop, which may not run; give it a value of the \
                     same type before the loop"
                )
                .into()),
            };
            match ty {
                Ok(ty) => carried.push(Carried { start: self.store(term, Some(&ty))?, name, ty }),
                Err(why) => {
                    self.set(&name, Term::Invalid(why, can_unroll.then(|| self.loop_site())));
                }
            }
        }
        Ok(carried)
    }

    /// Starts again if a trip has given a variable a type that it did not have before.
    fn check_carried(&mut self, carried: &[Carried]) -> Checked<()> {
        let (site, mut outcome) = (self.site(), Ok(()));
        for Carried { name, ty, start } in carried {
            let term = self.get(name);
            if matches!(term, Term::Unset) || self.fits(&term, ty) {
                continue;
            }
            let declared = self.frame().type_for(name);
            let unused = self.graph.new_block();
            let old = Term::Value(self.graph.block_param(unused, ty.clone()));
            let wider = self.common_type(&old, &term, declared).or_else(|| {
                // An empty list takes the type that the loop gives it.
                let node = &self.graph[self.graph[*start].node?];
                let is_empty =
                    matches!(node.operator, Operator::ListConstruct) && node.inputs.is_empty();
                let is_first_try = !self.lessons.carried.contains_key(&(site, name.clone()));
                self.type_of(&term)
                    .filter(|new| is_empty && is_first_try && matches!(new, Type::List(_)))
            });
            let lesson = wider.ok_or_else(|| -> Rc<str> {
                if let Term::Invalid(why, _) = &term {
                    return why.clone();
                }
                format!(
                    "`{name}` is {ty} before a loop, and {} within it; a loop cannot change a \
                     variable's type, so give it that type before the loop",
                    self.describe(&term)
                )
                .into()
            });
            self.lessons.carried.insert((site, name.clone()), lesson);
            outcome = Err(Halt::Retry);
        }
        outcome
    }

    /// Carries the result out of a loop whose body may return.
    fn carry_result(&mut self, block: BlockId, carried: &mut Vec<Carried>) -> Checked<()> {
        let result = self.get(RESULT);
        if matches!(result, Term::Unset) {
            return Ok(());
        }
        let declared = self.frame().declared.get(RESULT).cloned();
        let ty = self.common_type(&result, &result, declared).unwrap_or(Type::Any);
        for (name, ty, start) in
            [(RETURNED, Type::Bool, Term::of(false)), (RESULT, ty, Term::Unset)]
        {
            self.graph.block_param(block, ty.clone());
            carried.push(Carried { name: name.into(), start: self.store_or_skip(start, &ty)?, ty });
        }
        Ok(())
    }
}

/// The lists and dicts of known length that `items` reads, each with that length.
fn known_lists(items: &Term) -> Vec<(&Container, usize)> {
    match items {
        Term::Container(list) => vec![(list, list.items.borrow().len())],
        Term::Lazy(lazy) => lazy.sources().iter().flat_map(known_lists).collect(),
        _ => Vec::new(),
    }
}

/// Whether `items` reads a known list, and not one of the host's objects such as modules.
fn reads_known_values(items: &Term) -> bool {
    let is_value = |item: &Term| !matches!(item, Term::Object(_));
    known_lists(items).iter().any(|(list, _)| list.items.borrow().iter().all(is_value))
}

impl Expr {
    fn is_constant(&self) -> bool {
        matches!(self.kind, ExprKind::Bool(_) | ExprKind::Int(_))
    }
}
