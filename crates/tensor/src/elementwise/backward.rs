//! The backward pass of any formula.
//!
//! A gradient is a formula too. Its inputs are the operands, then the result, then the result's
//! gradient. What it reads of the first two is all that the forward pass saves.

use std::iter::zip;

use smallvec::SmallVec;
use tensorwood_base::Result;
use tensorwood_expr::{Expr, Program};

use super::evaluate::Evaluation;
use super::{Domain, Elementwise, Formula, Signature};
use crate::autograd::Pass;
use crate::{Operand, Scalar, Tensor};

/// What stands for an input that a formula does not read.
const UNREAD: Scalar = Scalar::Bool(false);

/// The gradients of some of a formula's operands.
pub(super) struct Gradients {
    /// The operands that get the result's gradient as it is, and those that get zeros.
    passed: Vec<usize>,
    flat: Vec<usize>,
    /// The rest, each with its own formula for a pass that builds a graph.
    computed: Vec<(usize, Formula)>,
    /// Those formulas together, for any other pass.
    program: Program,
    /// Whether they read each operand, and then the result.
    reads: Vec<bool>,
}

impl Gradients {
    pub(super) fn new(formula: &Formula, arity: usize, wanted: &[usize]) -> Self {
        let (value, signature) = (formula.value(), formula.signature());
        let (result, seed) = (Expr::input(arity), arity + 1);
        let mut gradients = value.gradients(&Expr::input(seed));
        let (mut passed, mut flat, mut computed) = (Vec::new(), Vec::new(), Vec::new());
        for &operand in wanted {
            match gradients.remove(&operand) {
                None => flat.push(operand),
                Some(gradient) if gradient.as_input() == Some(seed) => passed.push(operand),
                Some(gradient) => {
                    let gradient = if signature.keeps_output {
                        gradient.replace(value, &result)
                    } else {
                        gradient
                    };
                    let (domain, promoted) = (Domain::Float, seed..seed + 1);
                    let signature =
                        Signature { domain, promoted, keeps_output: false, ..*signature };
                    computed.push((operand, Formula::new(signature, gradient)));
                }
            }
        }
        let program = Program::new(computed.iter().map(|(_, formula)| formula.value().clone()));
        let reads = (0..seed).map(|input| program.reads(input)).collect();
        Self { passed, flat, computed, program, reads }
    }

    #[inline]
    pub(super) fn arity(&self) -> usize {
        self.reads.len() - 1
    }
}

/// What a node remembers besides its saved tensors.
pub(super) struct Rule {
    formula: Formula,
    /// For each operand, itself if it is a number.
    numbers: SmallVec<[Scalar; 3]>,
}

impl Rule {
    #[inline]
    pub(super) fn new(formula: &Formula, operands: &[Operand<'_>]) -> Self {
        let number = |operand: &Operand<'_>| {
            if let Operand::Scalar(number) = *operand { number } else { UNREAD }
        };
        Self { formula: formula.clone(), numbers: operands.iter().map(number).collect() }
    }

    /// Each operand and then the result, where [`apply`](Self::apply) will need it.
    #[inline]
    pub(super) fn saved<'a>(
        &self,
        operands: &[Operand<'a>],
        result: &'a Tensor,
    ) -> SmallVec<[Option<&'a Tensor>; 4]> {
        let is_wanted = |&at: &usize| operands[at].tensor().is_some_and(Tensor::requires_grad);
        let wanted: SmallVec<[usize; 4]> = (0..operands.len()).filter(is_wanted).collect();
        let tensors = operands.iter().map(|operand| operand.tensor()).chain([Some(result)]);
        let reads = &self.formula.gradients(operands.len(), &wanted).reads;
        zip(tensors, reads).map(|(tensor, &is_read)| tensor.filter(|_| is_read)).collect()
    }

    pub(super) fn apply(&self, pass: &mut Pass<'_>) -> Result<()> {
        let (arity, grad) = (self.numbers.len(), pass.take_grad());
        let mut wanted = SmallVec::<[usize; 4]>::new();
        (0..arity).filter(|&at| pass.needs(at)).for_each(|at| wanted.push(at));
        // Only the first can take over the memory of `grad`, so it should be of that size.
        if wanted.len() > 1
            && let Some(whole) = wanted.iter().position(|&at| pass.input_shape(at) == grad.shape())
        {
            wanted.swap(0, whole);
        }
        let gradients = self.formula.gradients(arity, &wanted);
        for &operand in &gradients.passed {
            pass.set(operand, grad.clone());
        }
        for &operand in &gradients.flat {
            pass.set(operand, Tensor::filled(pass.input_shape(operand), 0, grad.dtype())?);
        }
        if gradients.computed.is_empty() {
            return Ok(());
        }

        let mut saved = SmallVec::<[Option<Tensor>; 4]>::new();
        for (at, &is_read) in gradients.reads.iter().enumerate() {
            saved.push(if is_read { pass.saved_if_any(at)? } else { None });
        }
        let number = |at: usize| Operand::Scalar(self.numbers.get(at).copied().unwrap_or(UNREAD));
        let mut operands = SmallVec::<[Operand<'_>; 6]>::new();
        for (at, tensor) in saved.iter().enumerate() {
            operands.push(tensor.as_ref().map_or_else(|| number(at), Operand::Tensor));
        }
        operands.push(Operand::Tensor(&grad));

        if pass.builds_graph() {
            for (operand, formula) in &gradients.computed {
                let mut own = operands.clone();
                for at in (0..=arity).filter(|&at| !formula.program().reads(at)) {
                    own[at] = UNREAD.into();
                }
                pass.set(*operand, Elementwise::new(formula, &own)?.compute()?);
            }
            return Ok(());
        }
        let shapes: SmallVec<[_; 4]> =
            gradients.computed.iter().map(|&(at, _)| pass.input_shape(at)).collect();
        let evaluation =
            Evaluation::new(&gradients.program, grad.dtype().working(), &operands, grad.shape())?;
        let results = evaluation.into_gradients(&grad, &shapes)?;
        drop(shapes);
        zip(&gradients.computed, results)
            .for_each(|(&(operand, _), result)| pass.set(operand, result));
        Ok(())
    }
}
