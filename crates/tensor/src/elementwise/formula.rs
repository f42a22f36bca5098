//! What an element-wise op computes, and for which dtypes.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use tensorwood_base::{Result, bail};
use tensorwood_expr::{Expr, Program};

use super::backward::Gradients;
use crate::{DType, Element, Operand, Scalar, result_type, with_element};

/// The dtypes that a formula takes, once they are promoted to one, and the dtype that it gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    /// Any, which it gives too.
    Any,
    /// Any but bool.
    Number,
    /// As `Number`, and the second operand divides, so an integer there must not be zero.
    Quotient,
    /// Integers and bool.
    Bits,
    /// Any, but integers and bool become the default float.
    Float,
    /// Floats alone.
    OnlyFloat,
    /// Any, and it gives bool: the formula must give one or zero.
    Comparison,
    /// As `Comparison`, but integers and bool become `f64`.
    FloatTest,
    /// Any, as bool. The formula must take any byte but zero as true, and may give such a byte.
    Logic,
}

/// How a [`Formula`] meets tensors.
#[derive(Clone, Debug)]
pub struct Signature {
    /// The op, for errors.
    pub name: &'static str,
    /// Its node in an autograd graph.
    pub node: &'static str,
    /// The dtypes that it takes and gives.
    pub domain: Domain,
    /// The operands that decide the dtype. The rest are converted to it.
    pub promoted: Range<usize>,
    /// Whether backward may use the result, which must then not be changed in place.
    pub keeps_output: bool,
}

impl Signature {
    /// `LeakyReluBackward0` for `leaky_relu`.
    pub(crate) fn node_of(name: &str) -> String {
        let capitalised = name.split('_').map(|word| word[..1].to_uppercase() + &word[1..]);
        capitalised.chain(["Backward0".into()]).collect()
    }

    /// The dtype of the result, and the one that it is computed in.
    #[inline(always)]
    pub(super) fn resolve(&self, operands: &mut [Operand<'_>]) -> Result<(DType, DType)> {
        use Domain::*;

        // Most often the tensors are of one float type, which no number changes.
        let mut dtypes = operands[self.promoted.clone()]
            .iter()
            .filter_map(|operand| Some(operand.tensor()?.dtype()));
        match (self.domain, dtypes.next()) {
            (
                Any | Number | Quotient | Float | OnlyFloat,
                Some(first @ (DType::F32 | DType::F64)),
            ) if dtypes.all(|dtype| dtype == first) => Ok((first, first)),
            (Logic, _) => Ok((DType::Bool, DType::Bool)),
            _ => self.promote(operands),
        }
    }

    #[inline(never)]
    fn promote(&self, operands: &mut [Operand<'_>]) -> Result<(DType, DType)> {
        use DType::*;
        use Domain::*;

        let common = result_type(&operands[self.promoted.clone()])?;
        let name = self.name;
        let common = match (self.domain, common) {
            (Number | Quotient, Bool) => {
                bail!(
                    "{name} is not defined for bool; use `~`, `&`, `|` and `^`, or convert with `.long()`"
                )
            }
            (Bits, _) if common.is_float() => bail!("{name} needs integers or bool, not {common}"),
            (OnlyFloat, _) if !common.is_float() => {
                bail!("{name} needs floats, not {common}; convert with `.float()`")
            }
            (Float, _) => common.or_default_float(),
            (FloatTest, _) if !common.is_float() => F64,
            _ => common,
        };
        if common == Bool || self.domain == Comparison && common != common.working() {
            // So that a half equals the number that it was made from, and 256 is true.
            for operand in operands.iter_mut() {
                if let Operand::Scalar(number) = operand {
                    *number = with_element!(common, T => T::from_scalar(*number).to_scalar());
                }
            }
        }
        // A number that would wrap first, as in `bytes < 300`, would give a wrong answer.
        let wraps = |operand: &Operand<'_>| match *operand {
            Operand::Scalar(number @ Scalar::Int(_)) => {
                with_element!(common, T => T::from_scalar(number).to_scalar()) != number
            }
            Operand::Scalar(_) => false,
            Operand::Tensor(tensor) => {
                tensor.dtype().is_integer() && tensor.dtype() != common && tensor.ndim() == 0
            }
        };
        let working = match common {
            U8 | I8 | I16 | U16 | I32 if operands.iter().any(wraps) => I64,
            Bool => U8,
            I8 | I16 | U16 => I32,
            U32 => I64,
            _ => common.working(),
        };
        Ok((if matches!(self.domain, Comparison | FloatTest) { Bool } else { common }, working))
    }
}

/// An element-wise function of tensors. Clones share it, and what has been derived from it.
#[derive(Clone)]
pub struct Formula(Arc<Inner>);

struct Inner {
    signature: Signature,
    value: Expr,
    program: Program,
    derived: OnceLock<Box<Derived>>,
}

/// A link in a list that only grows, so that reading it takes no lock.
struct Derived {
    wanted: Vec<usize>,
    gradients: Gradients,
    next: OnceLock<Box<Derived>>,
}

impl Formula {
    /// The function that gives each element `value`.
    pub fn new(signature: Signature, value: Expr) -> Self {
        let program = Program::new([value.clone()]);
        Self(Arc::new(Inner { signature, value, program, derived: OnceLock::new() }))
    }

    /// How it meets tensors.
    #[inline]
    pub fn signature(&self) -> &Signature {
        &self.0.signature
    }

    /// What it gives each element.
    pub fn value(&self) -> &Expr {
        &self.0.value
    }

    #[inline]
    pub(super) fn program(&self) -> &Program {
        &self.0.program
    }

    /// The gradients of the `wanted` ones among its `arity` operands, derived at first need.
    #[inline]
    pub(super) fn gradients(&self, arity: usize, wanted: &[usize]) -> &Gradients {
        let mut link = &self.0.derived;
        loop {
            let derived = link.get_or_init(|| {
                let gradients = Gradients::new(self, arity, wanted);
                Box::new(Derived { wanted: wanted.into(), gradients, next: OnceLock::new() })
            });
            if derived.gradients.arity() == arity && derived.wanted.iter().eq(wanted) {
                return &derived.gradients;
            }
            link = &derived.next;
        }
    }
}
