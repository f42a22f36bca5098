//! Element-wise operations: a [`Formula`], applied to operands that broadcast and promote.
//!
//! An op states only its formula, with [`elementwise!`]. Kernels for every dtype and layout, the
//! in-place form, what backward saves, and derivatives of every order all follow from that.

mod backward;
mod declare;
mod evaluate;
mod formula;
mod fused;
mod gather;
mod rows;
mod sweep;
mod tiling;

use smallvec::SmallVec;
use tensorwood_base::{Result, ensure};

use self::backward::Rule;
pub(crate) use self::declare::{binary, elementwise, unary};
use self::evaluate::Evaluation;
pub use self::formula::{Domain, Formula, Signature};
pub use self::fused::{Fused, Link, Term};
use crate::text::{self, MaybeText};
use crate::{DType, Dims, Operand, Tensor, autograd, layout};

type Operands<'a> = SmallVec<[Operand<'a>; 4]>;

/// A formula with its operands, yet to be computed.
pub struct Elementwise<'a> {
    formula: &'a Formula,
    operands: Operands<'a>,
    /// The dtype of the result, and the one that it is computed in.
    dtype: DType,
    working: DType,
    is_in_place: bool,
}

impl<'a> Elementwise<'a> {
    /// `formula`, with an operand for each of its inputs.
    ///
    /// # Errors
    ///
    /// If it is not defined for their dtypes.
    pub fn new(formula: &'a Formula, operands: &[Operand<'a>]) -> Result<Self> {
        // The usual few are copied in registers, where `from_slice` would call `memcpy`.
        let mut operands = match *operands {
            [a] => Operands::from_buf_and_len([a; 4], 1),
            [a, b] => Operands::from_buf_and_len([a, b, b, b], 2),
            _ => Operands::from_slice(operands),
        };
        let signature = formula.signature();
        let (dtype, working) = match (operands.iter().any(MaybeText::is_text), signature.domain) {
            (false, _) => signature.resolve(&mut operands)?,
            (true, Domain::Comparison) => (DType::Bool, DType::String),
            (true, _) => return Err(text::refusal(signature.name)),
        };
        Ok(Self { formula, operands, dtype, working, is_in_place: false })
    }

    /// Has [`compute`](Self::compute) overwrite the first operand, as `inplace=True` asks.
    #[must_use]
    pub fn in_place(self, is_in_place: bool) -> Self {
        Self { is_in_place, ..self }
    }

    /// Whether [`compute`](Self::compute) overwrites the first operand.
    pub fn is_in_place(&self) -> bool {
        self.is_in_place
    }

    /// What it computes.
    pub fn formula(&self) -> &'a Formula {
        self.formula
    }

    /// The values of the formula's inputs.
    pub fn operands(&self) -> &[Operand<'a>] {
        &self.operands
    }

    /// The result's dtype.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The result.
    ///
    /// # Errors
    ///
    /// If the shapes do not broadcast, an integer is divided by zero, or memory runs out.
    pub fn compute(&self) -> Result<Tensor> {
        if let (true, Operand::Tensor(target)) = (self.is_in_place, self.operands[0]) {
            return self.compute_into(target).map(|()| target.clone());
        }
        if self.working == DType::String {
            let order = text::order(self.formula.signature().name, &self.operands)?;
            return Elementwise::new(self.formula, &[(&order).into(), 0.into()])?.compute();
        }
        let mut broadcast = Dims::new();
        let shape = self.shape(&mut broadcast)?;
        let result = self.evaluation(shape)?.into_new(self.dtype)?;
        if self.dtype.is_float() && autograd::tracks(self.tensors()) {
            let rule = Rule::new(self.formula, &self.operands);
            let saved = rule.saved(&self.operands, &result);
            result.record(self.formula.signature().node, self.tensors(), saved, move |pass| {
                rule.apply(pass)
            })?;
        }
        Ok(result)
    }

    /// Overwrites `target`, which may be one of the operands, with the result.
    ///
    /// # Errors
    ///
    /// As [`compute`](Self::compute), or if `target` cannot take the result or cannot be changed.
    pub fn compute_into(&self, target: &Tensor) -> Result<()> {
        self.working.refuse_text(self.formula.signature().name)?;
        self.check_target(target)?;
        let (node, evaluation) = (self.formula.signature().node, self.evaluation(target.shape())?);
        if !autograd::tracks(self.tensors()) && !autograd::tracks([Some(target), target.base()]) {
            return evaluation.into_existing(target);
        }
        let rule = Rule::new(self.formula, &self.operands);
        let old;
        let mut saved = rule.saved(&self.operands, target);
        // Backward may need the value that is about to be overwritten.
        let is_target = |saved: &Option<&Tensor>| saved.is_some_and(|saved| saved.is(target));
        let operands = self.operands.len();
        old = saved[..operands].iter().any(is_target).then(|| target.duplicate()).transpose()?;
        for saved in saved[..operands].iter_mut().filter(|saved| is_target(saved)) {
            *saved = old.as_ref();
        }
        target.change(
            node,
            self.tensors(),
            saved,
            move |pass| rule.apply(pass),
            || evaluation.into_existing(target),
        )
    }

    #[inline]
    fn tensors(&self) -> impl Iterator<Item = Option<&'a Tensor>> + Clone {
        self.operands.iter().map(|operand| operand.tensor())
    }

    /// The result's shape, which is made in `broadcast` unless it is an operand's.
    #[inline(always)]
    fn shape<'s>(&'s self, broadcast: &'s mut Dims) -> Result<&'s [usize]> {
        let mut shapes =
            self.operands.iter().map(|operand| operand.shape()).filter(|shape| !shape.is_empty());
        let first = shapes.next().unwrap_or_default();
        if shapes.clone().all(|shape| shape.iter().eq(first)) {
            return Ok(first);
        }
        *broadcast = shapes
            .try_fold(first.into(), |shape: Dims, next| layout::broadcast(&shape, next))
            .map_err(|error| error.context(self.formula.signature().name))?;
        Ok(broadcast)
    }

    fn check_target(&self, target: &Tensor) -> Result<()> {
        let (name, dtype, mut broadcast) =
            (self.formula.signature().name, target.dtype(), Dims::new());
        ensure!(
            self.dtype.can_cast_to(dtype),
            "{name} gives {}, which cannot be written into a tensor of {dtype}; convert that \
             tensor first, or use the form that is not in place",
            self.dtype
        );
        let shape = self.shape(&mut broadcast)?;
        ensure!(
            shape.iter().eq(target.shape()),
            "{name} gives shape {shape:?}, which cannot be written into a tensor of shape {:?}; \
             use the form that is not in place",
            target.shape()
        );
        Ok(())
    }

    #[inline(always)]
    fn evaluation<'s>(&'s self, shape: &'s [usize]) -> Result<Evaluation<'s>> {
        let is_quotient = self.formula.signature().domain == Domain::Quotient;
        if is_quotient && !self.working.is_float() && !shape.contains(&0) {
            self.check_divisor()?;
        }
        Evaluation::new(self.formula.program(), self.working, &self.operands, shape)
    }

    fn check_divisor(&self) -> Result<()> {
        let has_zero = match self.operands[1] {
            Operand::Scalar(divisor) => divisor.to_i64() == 0,
            Operand::Tensor(divisor) => divisor.all()?.item()?.to_i64() == 0,
        };
        let name = self.formula.signature().name;
        ensure!(
            !has_zero,
            "ZeroDivisionError: {name} cannot divide an integer by zero; floats give infinity or NaN"
        );
        Ok(())
    }
}
