//! The host's answers, kept while one graph is made. Each attempt, and each call of a function, asks
//! the same questions again.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::Hash;
use std::rc::Rc;

use tensorwood_base::Result;

use super::{Callee, Handle, Host, Member, State, Term};
use crate::Type;
use crate::ir::Foreign;

/// A host that asks another each question once.
pub(super) struct Memory {
    host: Rc<dyn Host>,
    answers: RefCell<Answers>,
}

#[derive(Default)]
struct Answers {
    globals: HashMap<(Handle, String), Term>,
    annotations: HashMap<(Handle, String), Option<Type>>,
    attributes: HashMap<(Handle, String), Option<Member>>,
    inherited: HashMap<(Handle, String, Option<Handle>), Option<Member>>,
    callees: HashMap<Handle, Callee>,
}

impl Memory {
    pub fn new(host: Rc<dyn Host>) -> Self {
        Self { host, answers: RefCell::default() }
    }

    fn recall<K: Eq + Hash, V: Clone>(
        &self,
        table: fn(&mut Answers) -> &mut HashMap<K, V>,
        key: K,
        ask: impl FnOnce() -> Result<V>,
        is_kept: impl FnOnce(&V) -> bool,
    ) -> Result<V> {
        if let Some(known) = table(&mut self.answers.borrow_mut()).get(&key) {
            return Ok(known.clone());
        }
        let answer = ask()?;
        if is_kept(&answer) {
            table(&mut self.answers.borrow_mut()).insert(key, answer.clone());
        }
        Ok(answer)
    }
}

/// The checker converts the items of a container that it alone holds.
fn is_shareable(term: &Term) -> bool {
    !matches!(term, Term::Container(_)) && term.parts().iter().all(is_shareable)
}

fn is_shareable_member(member: &Option<Member>) -> bool {
    !matches!(member, Some(Member::Plain(term)) if !is_shareable(term))
}

impl Host for Memory {
    fn global(&self, function: Handle, name: &str) -> Result<Term> {
        let ask = || self.host.global(function, name);
        self.recall(|it| &mut it.globals, (function, name.into()), ask, is_shareable)
    }

    fn annotation(&self, function: Handle, text: &str) -> Result<Option<Type>> {
        let ask = || self.host.annotation(function, text);
        self.recall(|it| &mut it.annotations, (function, text.into()), ask, |_| true)
    }

    fn attribute(&self, owner: Handle, name: &str) -> Result<Option<Member>> {
        let ask = || self.host.attribute(owner, name);
        self.recall(|it| &mut it.attributes, (owner, name.into()), ask, is_shareable_member)
    }

    fn inherited(
        &self,
        class: Handle,
        name: &str,
        after: Option<Handle>,
    ) -> Result<Option<Member>> {
        let ask = || self.host.inherited(class, name, after);
        self.recall(|it| &mut it.inherited, (class, name.into(), after), ask, is_shareable_member)
    }

    fn callee(&self, object: Handle) -> Result<Callee> {
        self.recall(|it| &mut it.callees, object, || self.host.callee(object), |_| true)
    }

    /// A constant that turns out to be state outdates every answer.
    fn variable(&self, owner: Handle, name: &str) -> Result<(State, bool)> {
        let (state, was_constant) = self.host.variable(owner, name)?;
        if was_constant {
            self.answers.take();
        }
        Ok((state, was_constant))
    }

    fn as_type(&self, object: &Term) -> Result<Option<Type>> {
        self.host.as_type(object)
    }

    fn class(&self, name: &str) -> Result<Option<Handle>> {
        self.host.class(name)
    }

    fn foreign(&self, object: Handle, fixed: &[Option<Term>], names: &[String]) -> Result<Foreign> {
        self.host.foreign(object, fixed, names)
    }

    fn evaluate(&self, operation: &str, operands: &[Term]) -> Result<Term> {
        self.host.evaluate(operation, operands)
    }
}
