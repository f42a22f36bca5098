//! Every operation by name, for callers whose types are known only at run time.
//!
//! ```
//! use tensorwood_tensor::{Tensor, Value, registry};
//!
//! let x = Tensor::from_slice(&[1, 2, 3, 4], &[4])?;
//! let view = registry::method("view").unwrap();
//! let (Value::Tensor(y), _) = view.call(&mut [x.into(), 2.into(), (-1).into()], &mut [])? else {
//!     unreachable!()
//! };
//! assert_eq!(y.shape(), [2, 2]);
//! # Ok::<(), tensorwood_base::Error>(())
//! ```

mod factory;
mod object;
mod overloads;
mod value;

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::LazyLock;

pub use factory::{FACTORY_PARAMS, apply_factory_params};
pub use object::{Class, Object, Restorer, classes, restore};
pub use overloads::{Function, Source};
use tensorwood_base::Result;
pub use value::{Argument, Index, Kind, Outcome, Value};

use crate::Elementwise;

/// One signature of an operation, as `#[op]` declares it.
#[derive(Debug)]
pub struct Op {
    /// The first of `names`.
    pub name: &'static str,
    /// Such as `add`, which is a function and a method, `Tensor.view` or `linalg.norm`.
    pub names: &'static [&'static str],
    /// Its doc comment.
    pub doc: &'static str,
    /// Its parameters.
    pub params: &'static [Param],
    /// What it returns.
    pub result: Kind,
    /// The names of several results, if they have any.
    pub fields: &'static [&'static str],
    /// Whether the result may share memory with the first argument.
    pub is_view: bool,
    /// Whether it draws random numbers.
    pub is_random: bool,
    /// Whether it changes an argument.
    pub mutates: bool,
    /// The file and line of its source, which order overloads.
    pub place: (&'static str, u32),
    /// Computes it from one value for each parameter.
    pub run: fn(&[Value]) -> Result<Value>,
    /// For an element-wise operation, what it would compute.
    pub lower: Option<Lowering>,
}

/// Gives an element-wise operation's formula and operands, from one value for each parameter.
pub type Lowering = for<'a> fn(&'a [Value]) -> Result<Elementwise<'a>>;

inventory::collect!(Op);

/// A parameter of an [`Op`].
#[derive(Clone, Copy, Debug)]
pub struct Param {
    /// Its name as a keyword.
    pub name: &'static str,
    /// What it takes.
    pub kind: Kind,
    /// Whether it also takes `None`.
    pub optional: bool,
    /// Its value when it is left out, unless it is required.
    pub default: Option<fn() -> Value>,
    /// Whether it must be passed by name.
    pub keyword: bool,
    /// Whether its items may be passed as separate arguments.
    pub spread: bool,
}

impl Op {
    /// Runs it on one value for each parameter.
    ///
    /// # Errors
    ///
    /// If the operation fails.
    ///
    /// # Panics
    ///
    /// If there are too few values.
    #[inline]
    pub fn call(&'static self, values: &[Value]) -> Result<Value> {
        (self.run)(values)
    }
}

impl Display for Op {
    /// Its parameters, as Python would show them.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        for (at, param) in self.params.iter().enumerate() {
            if param.keyword && !self.params[..at].iter().any(|earlier| earlier.keyword) {
                parts.push("*".to_owned());
            }
            let default = if param.default.is_some() { " = ..." } else { "" };
            parts.push(format!("{}: {}{default}", param.name, param.kind.name()));
        }
        write!(f, "({})", parts.join(", "))
    }
}

/// Every name, in alphabetical order.
pub fn functions() -> &'static [Function] {
    static FUNCTIONS: LazyLock<Vec<Function>> = LazyLock::new(|| {
        let mut ops: Vec<&Op> = inventory::iter::<Op>().collect();
        ops.sort_by_key(|op| op.place);
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for op in ops {
            op.names.iter().for_each(|&name| by_name.entry(name).or_default().push(op));
        }
        by_name.into_iter().map(|(name, overloads)| Function { name, overloads }).collect()
    });
    &FUNCTIONS
}

/// The function with this full name, such as `nn.functional.relu`.
pub fn function(name: &str) -> Option<&'static Function> {
    let all = functions();
    all.binary_search_by_key(&name, |function| function.name).ok().map(|at| &all[at])
}

/// What `tensor.name(...)` calls.
pub fn method(name: &str) -> Option<&'static Function> {
    let takes_a_tensor = |op: &&Op| {
        op.params.first().is_some_and(|first| matches!(first.kind, Kind::Tensor | Kind::Operand))
    };
    let is_method = |function: &&Function| {
        !function.name.contains('.') && function.overloads.iter().any(takes_a_tensor)
    };
    function(&format!("Tensor.{name}")).or_else(|| function(name).filter(is_method))
}
