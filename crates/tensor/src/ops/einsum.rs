//! Sums of products over named dimensions, as a series of matrix products.

use tensorwood_base::{Result, bail, ensure};

use super::product::product;
use crate::registry::Value;
use crate::text::MaybeText;
use crate::{Dims, Tensor, layout, op, result_type};

/// The label of the last dimension that an ellipsis stands for, and, counting up, of those before
/// it. Letters are labelled by their codes.
const ELLIPSIS: usize = 128;

/// A tensor with a label for each dimension.
struct Term {
    tensor: Tensor,
    labels: Dims,
}

/// Multiplies tensors and sums over dimensions, as `equation` says in Einstein's notation:
/// `"bij,bjk->bik"` is a batch of matrix products.
///
/// A letter repeated in one operand takes a diagonal, and `...` stands for dimensions that
/// broadcast. Without `->`, the result has the letters that occur once, in alphabetical order.
#[op(view)]
fn einsum(equation: &str, #[spread] operands: &[Tensor]) -> Result<Tensor> {
    operands.refuse_text("einsum")?;
    let (terms, output) =
        parse(equation, operands).map_err(|error| error.context(format!("einsum {equation:?}")))?;
    evaluate("einsum", terms, &output)
}

/// Sums products over the last `dims` dimensions of `a` and the first of `b`; or, if `dims` is a
/// pair of lists, over the dimensions that they name.
#[op]
fn tensordot(a: &Tensor, b: &Tensor, dims: Option<&Value>) -> Result<Tensor> {
    let last_and_first = |count: i64| {
        let most = a.ndim().min(b.ndim()) as i64;
        ensure!((0..=most).contains(&count), "tensordot needs dims from 0 to {most}, not {count}");
        Ok([(-count..0).collect(), (0..count).collect()])
    };
    let [left, right]: [Vec<i64>; 2] = match dims {
        None => last_and_first(2)?,
        Some(Value::Int(count)) => last_and_first(*count)?,
        Some(Value::Tuple(pair)) if let [Value::Ints(left), Value::Ints(right)] = &pair[..] => {
            [left.to_vec(), right.to_vec()]
        }
        Some(_) => bail!(Type: "tensordot needs dims to be an integer or a pair of lists of them"),
    };
    ensure!(left.len() == right.len(), "tensordot cannot pair the dims {left:?} with {right:?}");
    let (left, right) = (a.dims(&left)?, b.dims(&right)?);
    let pair = |dim| right.iter().position(|&other| other == dim).map(|at| left[at]);
    let labels: [Dims; 2] =
        [(0..a.ndim()).collect(), (0..b.ndim()).map(|d| pair(d).unwrap_or(a.ndim() + d)).collect()];
    let output: Dims = labels.iter().flatten().copied().filter(|x| !left.contains(x)).collect();
    let terms =
        [a, b].into_iter().zip(labels).map(|(t, labels)| Term { tensor: t.clone(), labels });
    evaluate("tensordot", terms.collect(), &output)
}

/// Sums products over the last dimensions of both tensors, or multiplies them if one has none.
#[op]
fn inner(input: &Tensor, other: &Tensor) -> Result<Tensor> {
    let (Some(left), Some(right)) = (input.shape().last(), other.shape().last()) else {
        return input.mul(other);
    };
    ensure!(left == right, "inner needs last dimensions of one size, but got {left} and {right}");
    let last = || Value::Ints([-1].into_iter().collect());
    input.tensordot(other, Some(&Value::Tuple(vec![last(), last()])))
}

/// The labelled operands, and the labels of the result.
fn parse(equation: &str, operands: &[Tensor]) -> Result<(Vec<Term>, Dims)> {
    let equation = equation.replace(' ', "");
    let (inputs, output) =
        equation.split_once("->").map_or((&*equation, None), |(i, o)| (i, Some(o)));
    let (written, given) = (inputs.split(',').count(), operands.len());
    ensure!(written == given, "the equation has {written} operands, but {given} were given");

    let mut terms = Vec::new();
    for (text, tensor) in inputs.split(',').zip(operands) {
        let letters = text.bytes().filter(u8::is_ascii_alphabetic).count();
        let labels = labels(text, tensor.ndim().saturating_sub(letters))?;
        let shape = tensor.shape();
        ensure!(labels.len() == shape.len(), "{text:?} does not fit an operand of shape {shape:?}");
        terms.push(Term { tensor: tensor.clone(), labels });
    }
    let mut all: Vec<usize> = terms.iter().flat_map(|term| term.labels.clone()).collect();
    all.sort_unstable();
    let unnamed = all.last().map_or(0, |last| (last + 1).saturating_sub(ELLIPSIS));
    let mut result = labels(output.unwrap_or("..."), unnamed)?;
    if output.is_none() {
        let once = all.chunk_by(usize::eq).filter(|run| run.len() == 1 && run[0] < ELLIPSIS);
        result.extend(once.map(|run| run[0]));
    }
    for (i, label) in result.iter().enumerate() {
        let letter = char::from(*label as u8);
        ensure!(all.contains(label), "the output has {letter:?}, which no operand has");
        ensure!(!result[..i].contains(label), "the output has {letter:?} twice");
    }
    Ok((terms, result))
}

/// The labels of one operand, whose ellipsis, if it has one, stands for `unnamed` dimensions.
fn labels(text: &str, unnamed: usize) -> Result<Dims> {
    let (before, unnamed, after) =
        text.split_once("...").map_or((text, 0, ""), |(before, after)| (before, unnamed, after));
    if let Some(bad) = before.chars().chain(after.chars()).find(|c| !c.is_ascii_alphabetic()) {
        bail!("{text:?} has {bad:?}, but may have only letters and one \"...\"");
    }
    let (before, after) = (before.bytes().map(usize::from), after.bytes().map(usize::from));
    Ok(before.chain((ELLIPSIS..ELLIPSIS + unnamed).rev()).chain(after).collect())
}

fn evaluate(op: &str, terms: Vec<Term>, output: &[usize]) -> Result<Tensor> {
    let dtype = result_type(&terms.iter().map(|term| (&term.tensor).into()).collect::<Vec<_>>())?;
    let mut terms: Vec<Term> =
        terms.into_iter().map(|term| term.simplified(op)).collect::<Result<_>>()?;
    let dimensions: Vec<_> = terms.iter().flat_map(Term::dimensions).collect();
    let size = |label: usize| dimensions.iter().find(|d| d.0 == label).map_or(1, |d| d.1);
    if let Some(&(label, other)) = dimensions.iter().find(|&&(label, n)| n != size(label)) {
        bail!("{op} cannot match dimensions of sizes {} and {other}", size(label));
    }

    loop {
        let needed_beyond = |terms: &[Term], except: [usize; 2], label: &usize| {
            let mut others = terms.iter().enumerate().filter(|(i, _)| !except.contains(i));
            output.contains(label) || others.any(|(_, term)| term.labels.contains(label))
        };
        for i in 0..terms.len() {
            terms[i] = terms[i].summed(|label| needed_beyond(&terms, [i, i], label))?;
        }
        // The pair whose product is smallest goes first.
        let kept = |terms: &[Term], [i, j]: [usize; 2]| -> Dims {
            let (a, b) = (&terms[i].labels, &terms[j].labels);
            let either = a.iter().chain(b.iter().filter(|label| !a.contains(label)));
            either.copied().filter(|label| needed_beyond(terms, [i, j], label)).collect()
        };
        let numel = |labels: Dims| labels.into_iter().map(size).fold(1, usize::saturating_mul);
        let pairs = (0..terms.len()).flat_map(|j| (0..j).map(move |i| [i, j]));
        let Some([i, j]) = pairs.min_by_key(|&pair| numel(kept(&terms, pair))) else { break };
        let kept = kept(&terms, [i, j]);
        let right = terms.remove(j);
        terms[i] = terms[i].times(op, &right, &kept)?;
    }
    let shape: Dims = output.iter().copied().map(size).collect();
    terms[0].arranged(output, &shape)?.to(dtype)
}

impl Term {
    fn dimensions(&self) -> impl Iterator<Item = (usize, usize)> {
        self.labels.iter().copied().zip(self.tensor.shape().iter().copied())
    }

    /// Takes the diagonals of repeated labels, and drops dimensions of size 1, which broadcast.
    fn simplified(mut self, op: &str) -> Result<Self> {
        let repeat = |labels: &Dims| {
            let earlier = |j: usize| labels[..j].iter().position(|&label| label == labels[j]);
            (0..labels.len()).find_map(|j| Some((earlier(j)?, j)))
        };
        while let Some((i, j)) = repeat(&self.labels) {
            let (rows, columns) = (self.tensor.shape()[i], self.tensor.shape()[j]);
            ensure!(rows == columns, "{op} cannot take a diagonal of sizes {rows} and {columns}");
            self.tensor = self.tensor.diagonal(0, i as i64, j as i64)?;
            self.labels.remove(j);
            let label = self.labels.remove(i);
            self.labels.push(label);
        }
        let (labels, shape): (Dims, Dims) = self.dimensions().filter(|d| d.1 != 1).unzip();
        Ok(Self { tensor: self.tensor.reshape_to(&shape)?, labels })
    }

    /// Sums over the dimensions that are not `needed`.
    fn summed(&self, needed: impl Fn(&usize) -> bool) -> Result<Self> {
        let unneeded = (0..).zip(&self.labels).filter(|(_, label)| !needed(label));
        let dims: Vec<i64> = unneeded.map(|(dim, _)| dim).collect();
        let tensor = match dims[..] {
            [] => self.tensor.clone(),
            _ => self.tensor.sum_over(Some(&dims), false, Some(self.tensor.dtype()))?,
        };
        Ok(Self { tensor, labels: self.labels.iter().copied().filter(needed).collect() })
    }

    /// The tensor with its dimensions in the order that they have in `labels`, reshaped.
    fn arranged(&self, labels: &[usize], shape: &[usize]) -> Result<Tensor> {
        let place = |label| self.labels.iter().position(|own| own == label);
        self.tensor
            .permute_to(&labels.iter().filter_map(place).collect::<Dims>())?
            .reshape_to(shape)
    }

    /// The product, summed over the shared labels that are not `kept`.
    fn times(&self, op: &str, other: &Self, kept: &[usize]) -> Result<Self> {
        let select = |term: &Self, peer: &Self, shared: bool, keep: bool| -> (Dims, Dims) {
            let role = |label| (peer.labels.contains(&label), kept.contains(&label));
            term.dimensions().filter(|d| role(d.0) == (shared, keep)).unzip()
        };
        let (batch, depth) = (select(self, other, true, true), select(self, other, true, false));
        let (rows, columns) = (select(self, other, false, true), select(other, self, false, true));
        if depth.0.is_empty() {
            let spread = |term: &Self| {
                let size =
                    |label: &usize| term.dimensions().find(|d| d.0 == *label).map_or(1, |d| d.1);
                term.arranged(kept, &kept.iter().map(size).collect::<Dims>())
            };
            return Ok(Self { tensor: spread(self)?.mul(&spread(other)?)?, labels: kept.into() });
        }
        let matrices = |term: &Self, down: &(Dims, Dims), across: &(Dims, Dims)| {
            let shape = [&batch.1[..], &[layout::count(&down.1)?, layout::count(&across.1)?]];
            term.arranged(&[&batch.0[..], &down.0, &across.0].concat(), &shape.concat())
        };
        let (a, b) = (matrices(self, &rows, &depth)?, matrices(other, &depth, &columns)?);
        let shape = [&batch.1[..], &rows.1, &columns.1].concat();
        Ok(Self {
            tensor: product(op, &a, &b, None)?.reshape_to(&shape)?,
            labels: [&batch.0[..], &rows.0, &columns.0].concat().into(),
        })
    }
}
