//! `owner.name`

use super::{Arguments, Checked, Checker, Halt, Handle, Member, Term, refuse};
use crate::Type;
use crate::builtins::Builtin;
use crate::ir::Operator;

impl Checker {
    /// `term`, read here if it is state, which may change later.
    pub(super) fn read_now(&mut self, term: Term) -> Checked {
        if let Term::State(_) = term { self.copy(&term, None).map(Term::Value) } else { Ok(term) }
    }

    pub(super) fn attribute(&mut self, owner: Term, name: &str) -> Checked {
        match self.find_attribute(owner.clone(), name)? {
            Some(found) => Ok(found),
            None if let Term::Object(_) = owner => {
                let hint = self.host.evaluate("suggest", &[owner.clone(), Term::of(name)])?;
                let hint = hint.as_str().unwrap_or_default();
                refuse!("{} has no attribute `{name}`{hint}", self.describe(&owner))
            }
            None => {
                let advice = Some(self.advice(std::slice::from_ref(&owner)));
                let advice = advice.filter(|advice| advice.contains("first")).unwrap_or_default();
                refuse!("{} has no attribute `{name}` in a script{advice}", self.describe(&owner))
            }
        }
    }

    pub(super) fn find_attribute(&mut self, owner: Term, name: &str) -> Checked<Option<Term>> {
        let member = match &owner {
            Term::Object(object) => self.host.attribute(*object, name)?,
            Term::Super(base, owner) => {
                let class = self.class_of(owner)?.unwrap_or(*base);
                let member = self.host.inherited(class, name, Some(*base))?;
                return member.map(|member| self.bound(member, (**owner).clone())).transpose();
            }
            Term::Unfinished(depth, class) => {
                if let Some(field) = self.frames[*depth].variables.get(&format!(".{name}")).cloned()
                {
                    return self.valid(field).map(Some);
                }
                match class {
                    Some(class) => self.host.inherited(*class, name, None)?,
                    None => return Ok(Some(Term::Builtin(name.into(), owner.into()))),
                }
            }
            _ if self.is_tensor(&owner) => return self.tensor_attribute(owner, name),
            // Devices are their names.
            Term::Constant(_) if name == "type" && owner.as_str() == Some("cpu") => {
                return Ok(Some(owner));
            }
            _ => {
                let ty = self.type_of(&owner);
                if let (Some(Type::DType), "is_floating_point")
                | (Some(Type::Complex), "real" | "imag") = (&ty, name)
                {
                    return self.apply(name, vec![owner]).map(Some);
                }
                let field = match &ty {
                    Some(Type::Class(class)) => class.field(name),
                    Some(Type::Tuple(tuple)) => tuple.field(name),
                    _ => None,
                };
                if let Some(at) = field {
                    let owner = self.copy(&owner, None)?;
                    return Ok(Some(Term::Value(
                        self.emit().value(Operator::GetField(at), &[owner])?,
                    )));
                }
                match self.class_of(&owner)? {
                    Some(class) => self.host.inherited(class, name, None)?,
                    None => {
                        let exists = match &ty {
                            Some(Type::Opaque(class)) => Self::opaque_method(class, name).is_some(),
                            None
                            | Some(Type::Str | Type::List(_) | Type::Tuple(_) | Type::Dict(_)) => {
                                name == "format"
                                    || Builtin::all().any(|builtin| builtin.name == name)
                            }
                            _ => false,
                        };
                        return Ok(exists.then(|| Term::Builtin(name.into(), owner.into())));
                    }
                }
            }
        };
        member.map(|member| self.bound(member, owner)).transpose()
    }

    fn bound(&mut self, member: Member, owner: Term) -> Checked {
        match member {
            Member::Plain(term) => self.read_now(term),
            Member::Method(function) => Ok(Term::Method(function, owner.into())),
            Member::Property(function) => self.call(Term::Object(function), Arguments::of([owner])),
        }
    }

    /// The host's class for `owner`, if it has one.
    pub(super) fn class_of(&mut self, owner: &Term) -> Checked<Option<Handle>> {
        Ok(match (owner, &self.type_of(owner)) {
            (Term::Unfinished(_, class), _) => *class,
            (Term::Object(_), _) => {
                match self.host.evaluate("type", std::slice::from_ref(owner))? {
                    Term::Object(class) => Some(class),
                    _ => None,
                }
            }
            (_, Some(Type::Class(class))) => self.host.class(class.name())?,
            (_, Some(Type::Tuple(tuple))) if let Some(name) = tuple.name() => {
                self.host.class(name)?
            }
            _ => None,
        })
    }

    /// Calls the method for an operator, such as `__len__`, if the first operand's class defines it.
    pub(super) fn special(&mut self, name: &str, operands: &[Term]) -> Checked<Option<Term>> {
        let (name, arguments) = (format!("__{name}__"), Arguments::of(operands.to_vec()));
        if let Some(Type::Opaque(class)) = self.type_of(&operands[0]) {
            let function = Self::opaque_method(&class, &name);
            return function.map(|function| self.operation(function, arguments)).transpose();
        }
        let Some(class) = self.class_of(&operands[0])? else { return Ok(None) };
        match self.host.inherited(class, &name, None)? {
            Some(Member::Method(function)) => {
                self.call(Term::Object(function), arguments).map(Some)
            }
            _ => Ok(None),
        }
    }

    pub(super) fn set_attribute(&mut self, owner: &Term, name: &str, value: Term) -> Checked<()> {
        let what = format!("the attribute `{name}`");
        match (owner, self.type_of(owner)) {
            (Term::Unfinished(depth, _), _) => {
                let (here, callees) = (self.graph.current_block(), &self.frames[depth + 1..]);
                if callees.first().is_some_and(|callee| callee.block != here) {
                    refuse!("set `{name}` in `__init__` itself, or outside this condition or loop");
                }
                self.frames[*depth].variables.insert(format!(".{name}"), value);
            }
            (Term::Object(object), _) => {
                let (state, was_constant) = self.host.variable(*object, name)?;
                if was_constant {
                    return Err(Halt::Retry);
                }
                let value = self.declare(value, &state.ty, &what)?;
                let value = self.store(value, Some(&state.ty))?;
                self.emit().effect(Operator::SetAttr(state.name), &[value])?;
            }
            (_, Some(Type::Class(class))) => {
                let Some(at) = class.field(name) else {
                    refuse!(
                        "{} has no attribute `{name}`; set it in `__init__` first",
                        class.name()
                    );
                };
                let value = self.declare(value, &class.fields()[at], &what)?;
                let inputs =
                    [self.copy(owner, None)?, self.store(value, Some(&class.fields()[at]))?];
                self.emit().effect(Operator::SetField(at), &inputs)?;
            }
            _ => refuse!("a script cannot set `{name}` on {}", self.describe(owner)),
        }
        Ok(())
    }
}
