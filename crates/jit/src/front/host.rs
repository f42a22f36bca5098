//! What the checker asks of the program that the source came from.

use std::collections::HashMap;
use std::sync::Arc;

use tensorwood_base::Result;
use tensorwood_tensor::registry;

use super::Term;
use super::syntax::Function;
use crate::Type;
use crate::ir::{Foreign, Graph};

/// One of the host's objects. Two are equal if they are the same object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle(pub usize);

/// An attribute of the program, which is read when it runs.
#[derive(Clone, Debug)]
pub struct State {
    /// Such as `layers.0.weight`.
    pub name: Arc<str>,
    /// What it holds.
    pub ty: Type,
}

/// What looking up an attribute finds.
#[derive(Clone)]
pub enum Member {
    /// Its value.
    Plain(Term),
    /// A function that takes the owner first.
    Method(Handle),
    /// A function that gives the value, from the owner.
    Property(Handle),
}

/// A field of a `NamedTuple` or a dataclass.
#[derive(Clone)]
pub struct Field {
    /// Its name.
    pub name: String,
    /// Its annotation.
    pub ty: Option<Type>,
    /// Its value when it is left out.
    pub default: Option<Term>,
}

/// What calling one of the host's objects means.
#[derive(Clone)]
pub enum Callee {
    /// A tensor operation.
    Operation(&'static registry::Function),
    /// Something that the checker knows by name, such as `len`, `math.sqrt` or `no_grad`.
    Intrinsic(String),
    /// Source to inline, with its parameters' defaults.
    Source(Arc<Function>, HashMap<String, Term>),
    /// Calling something else, as a module's `forward`.
    Delegate(Term),
    /// Calling something else, in a grad mode.
    InMode(Term, bool),
    /// The host can make the call now, if it knows the arguments. The result is an iterator or a
    /// view, which it gives as a tuple, or is not.
    Pure(bool),
    /// Making an instance of the class of this name, with this `__init__`.
    Class(String, Handle),
    /// Making a value of the class of this name, which is a tuple or not, from its fields.
    Fields(String, bool, Vec<Field>),
    /// The host makes the call at run time, and gives a value of this type.
    Foreign(Handle, Type),
    /// As `Foreign`, for the custom autograd function of this name. Its `forward`, which takes a
    /// context or not, stands in its place in a file.
    Custom(String, Term, bool),
    /// A graph to copy, with the attribute that stands for each of its own.
    Graph(Arc<Graph>, HashMap<String, State>),
    /// Making an exception of this name.
    Exception(String),
    /// Raising `RuntimeError` with this message.
    Unused(String),
}

/// The program that the source came from. An error from any method is shown at the line at fault.
#[expect(clippy::missing_errors_doc, reason = "said once, above")]
pub trait Host {
    /// What a name that `function` does not assign stands for.
    fn global(&self, function: Handle, name: &str) -> Result<Term>;

    /// The type that an annotation in `function` names, unless it is none of a script's.
    fn annotation(&self, function: Handle, text: &str) -> Result<Option<Type>>;

    /// The type that `object` names, unless it is none of a script's.
    fn as_type(&self, object: &Term) -> Result<Option<Type>>;

    /// An attribute of `owner`.
    fn attribute(&self, owner: Handle, name: &str) -> Result<Option<Member>>;

    /// An attribute that `class` gives its instances, looked up from the base class `after` on.
    fn inherited(&self, class: Handle, name: &str, after: Option<Handle>)
    -> Result<Option<Member>>;

    /// The class that a type of this name came from.
    fn class(&self, name: &str) -> Result<Option<Handle>>;

    /// The state that assigning to an attribute changes, and whether it was a constant until now.
    fn variable(&self, owner: Handle, name: &str) -> Result<(State, bool)>;

    /// What calling `object` means.
    fn callee(&self, object: Handle) -> Result<Callee>;

    /// A function that calls `object` at run time. It takes the arguments that are not `fixed`. The
    /// last arguments of the call are these keywords.
    fn foreign(
        &self,
        object: Handle,
        fixed: &[Option<Term>],
        keywords: &[String],
    ) -> Result<Foreign>;

    /// Applies an operation to terms that are known now: one of Python's `operator`, or `call`,
    /// `contents` (as a list or a dict), `describe`, `dtype`, `fields` (of a format string),
    /// `isinstance`, `len`, `repr`, `str`, `suggest`
    /// (a better name for an attribute), `tuple` or `type`.
    fn evaluate(&self, operation: &str, operands: &[Term]) -> Result<Term>;
}
