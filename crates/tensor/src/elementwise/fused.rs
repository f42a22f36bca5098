//! Chains of element-wise operations that are computed in one pass, for the JIT.
//!
//! Every step rounds as it would alone, so the results are those of the separate operations. Each
//! result is recorded as one formula of the inputs and of earlier results: gradients then flow
//! through a result that a later one uses, as they would have.

use std::collections::BTreeMap;
use std::iter::zip;

use smallvec::SmallVec;
use tensorwood_base::Result;
use tensorwood_expr::{Expr, Program};

use super::backward::Rule;
use super::evaluate::Evaluation;
use super::sweep::Sweep;
use super::{Domain, Elementwise, Formula, Signature};
use crate::{DType, Dims, Operand, Scalar, Tensor, autograd, kernel, layout};

/// The bytes that are computed at a time on the way to a sum. They stay in one core's L2 cache.
const BLOCK_BYTES: usize = 1 << 18;

/// One operand of a [`Link`].
#[derive(Clone, Copy, Debug)]
pub enum Term {
    /// The chain's input at this position.
    Input(usize),
    /// The value of the earlier link at this position.
    Link(usize),
    /// A number that never changes.
    Number(f64),
}

/// One operation in a chain.
pub struct Link {
    /// What it computes.
    pub formula: Formula,
    /// A term for each of the formula's inputs.
    pub terms: Vec<Term>,
    /// The dtype that it gives: the chain's, or bool.
    pub dtype: DType,
    /// Whether its value is one of the chain's results.
    pub is_result: bool,
}

/// A chain of operations that all have one shape, and are all computed in one dtype.
pub struct Fused {
    working: DType,
    program: Program,
    dtypes: Vec<DType>,
    histories: Vec<History>,
}

/// How one result is recorded.
struct History {
    formula: Formula,
    /// The same, for when the result is not there to be saved.
    alone: Formula,
    /// The formula's operands, as positions among the inputs and then the results, and whether a
    /// gradient reaches each.
    operands: Vec<(usize, bool)>,
}

impl Elementwise<'_> {
    /// The dtype of the chains that it can be a link of, if of any.
    ///
    /// Narrower dtypes are rounded after each step, and integers are checked before they divide.
    pub fn chain_dtype(&self) -> Option<DType> {
        let divides = self.formula.signature().domain == Domain::Quotient;
        let is_exact = matches!(self.working, DType::F32 | DType::F64)
            || self.working == DType::I64 && !divides;
        let is_kept = self.dtype == self.working || self.dtype == DType::Bool;
        (is_exact && is_kept && !self.is_in_place).then_some(self.working)
    }
}

impl Term {
    /// `number` as part of a formula that is computed in `working`, if that rounds it alike.
    pub fn of(number: Scalar, working: DType) -> Option<Self> {
        let is_exact = match number {
            Scalar::Float(_) => working.is_float(),
            _ => number.to_i64().unsigned_abs() < 1 << f64::MANTISSA_DIGITS,
        };
        is_exact.then(|| Self::Number(number.to_f64()))
    }
}

impl Fused {
    /// A chain over so many `inputs`, whose links all have the [`chain_dtype`] `working`.
    ///
    /// [`chain_dtype`]: Elementwise::chain_dtype
    pub fn new(working: DType, inputs: usize, links: &[Link]) -> Self {
        let (mut values, mut results) = (Vec::new(), Vec::new());
        // Each link's value again, with earlier results as inputs, and what it reads.
        let (mut cut, mut reads) = (Vec::new(), Vec::<BTreeMap<usize, bool>>::new());
        let (mut dtypes, mut histories) = (Vec::new(), Vec::new());
        for link in links {
            values.push(link.apply(&values));
            let (mut value, mut read) = (link.apply(&cut), BTreeMap::new());
            for term in &link.terms {
                let mut note = |at, is_reached| {
                    *read.entry(at).or_default() |= is_reached && link.dtype.is_float()
                };
                match *term {
                    Term::Input(at) => note(at, true),
                    Term::Link(at) => {
                        reads[at].iter().for_each(|(&at, &is_reached)| note(at, is_reached))
                    }
                    Term::Number(_) => {}
                }
            }
            if link.is_result {
                let position = inputs + results.len();
                histories.push(History::new(link, &value, read, position));
                (value, read) = (Expr::input(position), BTreeMap::from([(position, true)]));
                results.extend(values.last().cloned());
                dtypes.push(link.dtype);
            }
            cut.push(value);
            reads.push(read);
        }
        Self { working, program: Program::new(results), dtypes, histories }
    }

    /// The results, or `None` if the operations must run one by one: because the shapes do not
    /// broadcast, the inputs' layouts would give the results different ones, a packer is to see what
    /// each of them saves, or an input cannot be saved.
    ///
    /// # Errors
    ///
    /// If memory runs out.
    pub fn compute(&self, inputs: &[Operand<'_>]) -> Result<Option<SmallVec<[Tensor; 2]>>> {
        let Some(shape) = common_shape(inputs) else { return Ok(None) };
        let results =
            Evaluation::new(&self.program, self.working, inputs, &shape)?.into_all(&self.dtypes)?;
        if autograd::tracks(inputs.iter().map(|input| input.tensor())) {
            for (history, result) in zip(&self.histories, &results) {
                history.record(&history.formula, result, inputs, &results)?;
            }
        }
        Ok(Some(results))
    }

    /// The sum or the mean of the only result over `dims`, without ever holding all of that result.
    /// It is `None` where that would gain nothing, or as for [`compute`](Self::compute).
    ///
    /// # Errors
    ///
    /// If `dims` are out of range, or memory runs out.
    pub fn reduce(
        &self,
        inputs: &[Operand<'_>],
        dims: Option<&[i64]>,
        keepdim: bool,
        is_mean: bool,
    ) -> Result<Option<Tensor>> {
        let room = BLOCK_BYTES / self.working.size();
        let Some(shape) = common_shape(inputs) else { return Ok(None) };
        let count = layout::count(&shape)?;
        let is_worthwhile = count >= 8 * room && count / shape[0] <= room;
        if !is_worthwhile || self.dtypes != [self.working] || !self.working.is_float() {
            return Ok(None);
        }
        let rows = room / (count / shape[0]);
        let sum = |&start: &usize| {
            let part = self.compute_rows(inputs, &shape, start, rows.min(shape[0] - start))?;
            part.sum_over(dims, true, None)
        };
        let starts: Vec<_> = (0..shape[0]).step_by(rows).collect();
        let nanoseconds =
            Evaluation::new(&self.program, self.working, inputs, &shape)?.nanoseconds(count);
        let cpu = kernel::cpu(nanoseconds)?;
        let pieces = starts.chunks(Sweep::piece(cpu, starts.len(), nanoseconds));
        let sums = cpu.map(pieces, |starts| Vec::from_iter(starts.iter().map(sum)))?;
        let sums = sums.into_iter().flatten().collect::<Result<Vec<_>>>()?;
        let mut kept = Dims::from_slice(sums[0].shape());
        let mut total = Tensor::cat(&sums, 0)?.sum_over(dims, keepdim, None)?;
        kept[0] = total.numel() / kept[1..].iter().product::<usize>();
        let divisor = if is_mean { (count / total.numel()) as f64 } else { 1.0 };
        if is_mean {
            total = total.div(divisor)?;
        }
        if autograd::tracks(inputs.iter().map(|input| input.tensor())) {
            // It stands in the graph for the result, which backward never reads.
            let whole = Tensor::scalar(0, self.working)?.restride(&shape, &vec![0; shape.len()], 0);
            self.histories[0].record(&self.histories[0].alone, &whole, inputs, &[])?;
            total.record("FusedSumBackward", [&whole], crate::ops::NOTHING, move |pass| {
                pass.give(0, |pass| pass.grad().div(divisor)?.reshape_to(&kept)?.expand_to(&shape))
            })?;
        }
        Ok(Some(total))
    }

    fn compute_rows(
        &self,
        inputs: &[Operand<'_>],
        shape: &[usize],
        start: usize,
        rows: usize,
    ) -> Result<Tensor> {
        let with_rows = |shape: &[usize]| [&[rows], &shape[1..]].concat();
        let narrowed = |input: &Operand<'_>| {
            let tensor = input
                .tensor()
                .filter(|tensor| tensor.ndim() == shape.len() && tensor.shape()[0] > 1)?;
            Some(tensor.restride(
                &with_rows(tensor.shape()),
                tensor.strides(),
                start * tensor.strides()[0],
            ))
        };
        let parts: Vec<_> = inputs.iter().map(narrowed).collect();
        let operands: Vec<_> = zip(&parts, inputs)
            .map(|(part, &whole)| part.as_ref().map_or(whole, Operand::Tensor))
            .collect();
        Evaluation::new(&self.program, self.working, &operands, &with_rows(shape))?
            .into_new(self.working)
    }
}

impl Link {
    /// Its value, given those of the links before it.
    fn apply(&self, earlier: &[Expr]) -> Expr {
        let operands = self.terms.iter().map(|term| match *term {
            Term::Input(at) => Expr::input(at),
            Term::Link(at) => earlier[at].clone(),
            Term::Number(number) => number.into(),
        });
        let value = self.formula.value().of(&operands.collect::<Vec<_>>());
        if self.dtype == DType::Bool { value.detach() } else { value }
    }
}

impl History {
    /// `value` is a formula over `count` positions, of which it has `read` some.
    fn new(link: &Link, value: &Expr, read: BTreeMap<usize, bool>, count: usize) -> Self {
        let renumbered: Vec<_> =
            (0..count).map(|at| Expr::input(read.range(..at).count())).collect();
        let signature = Signature {
            name: "fused",
            node: "FusedBackward",
            domain: Domain::Any,
            promoted: 0..read.len(),
            keeps_output: link.formula.signature().keeps_output,
        };
        let value = value.of(&renumbered);
        let alone =
            Formula::new(Signature { keeps_output: false, ..signature.clone() }, value.clone());
        Self {
            formula: Formula::new(signature, value),
            alone,
            operands: read.into_iter().collect(),
        }
    }

    /// Records `result` as `formula`, which is one of its two.
    fn record(
        &self,
        formula: &Formula,
        result: &Tensor,
        inputs: &[Operand<'_>],
        results: &[Tensor],
    ) -> Result<()> {
        let operand = |at: usize| {
            inputs.get(at).copied().unwrap_or_else(|| (&results[at - inputs.len()]).into())
        };
        let detached = self.operands.iter().map(|&(at, is_reached)| {
            operand(at)
                .tensor()
                .filter(|tensor| !is_reached && tensor.requires_grad())
                .map(Tensor::detach)
        });
        let detached: SmallVec<[_; 8]> = detached.collect();
        let operands = zip(&detached, &self.operands)
            .map(|(detached, &(at, _))| detached.as_ref().map_or(operand(at), Operand::Tensor));
        let operands: SmallVec<[_; 8]> = operands.collect();
        let tensors = operands.iter().map(|operand| operand.tensor());
        if !autograd::tracks(tensors.clone()) {
            return Ok(());
        }
        let rule = Rule::new(formula, &operands);
        let saved = rule.saved(&operands, result);
        result.record(formula.signature().node, tensors, saved, move |pass| rule.apply(pass))?;
        // The separate operations might have saved an intermediate, and let the inputs change.
        result.edge().inspect(|edge| edge.node.outlast_changes());
        Ok(())
    }
}

/// The shape that `inputs` broadcast to, if the chain can run as one.
#[inline]
fn common_shape(inputs: &[Operand<'_>]) -> Option<Dims> {
    let tensors = inputs.iter().filter_map(|input| input.tensor());
    let can_save = || autograd::packer().is_none() && !tensors.clone().any(Tensor::is_inference);
    if autograd::tracks(tensors.clone()) && !can_save() {
        return None;
    }
    let mut shape = Dims::from_slice(tensors.clone().next()?.shape());
    for tensor in tensors.clone() {
        if !tensor.shape().iter().eq(&shape) {
            shape = layout::broadcast(&shape, tensor.shape()).ok()?;
        }
    }
    if tensors.clone().all(Tensor::is_contiguous) {
        return Some(shape);
    }
    let order =
        |tensor: &Tensor| layout::dense_strides_like(&shape, &[&tensor.strides_for(&shape)]);
    let mut orders = tensors.filter(|tensor| tensor.numel() > 1).map(order);
    let first = orders.next();
    orders.all(|order| Some(order) == first).then_some(shape)
}
