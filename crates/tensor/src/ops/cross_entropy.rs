//! Losses for choosing among classes.

use tensorwood_base::{Result, bail, dispatch, ensure};

use super::loss::reduce;
use super::softmax::through_log_softmax;
use crate::kernel::softmax::exponentials;
use crate::{Buffer, DType, Dims, Float, Tensor, kernel, op, with_float};

/// The cross-entropy between the softmax of `input` over its classes (dimension 1) and `target`,
/// which holds either classes or, in the input's shape, their probabilities.
///
/// `weight` scales each class, and targets equal to `ignore_index` count for nothing.
/// `label_smoothing` mixes in that share of the uniform distribution.
#[op("nn.functional.cross_entropy")]
fn cross_entropy(
    input: &Tensor,
    target: &Tensor,
    weight: Option<&Tensor>,
    #[keyword]
    #[or(-100)]
    ignore_index: i64,
    #[or("mean")] reduction: &str,
    #[or(0.0)] label_smoothing: f64,
) -> Result<Tensor> {
    const OP: &str = "cross_entropy";
    let dim = class_dim(OP, input, weight)?;
    ensure!(
        (0.0..=1.0).contains(&label_smoothing),
        "cross_entropy needs a label_smoothing from 0 to 1, not {label_smoothing}"
    );
    let logs = input.log_softmax(dim as i64, None)?;
    let uniform = label_smoothing / input.shape()[dim] as f64;
    // The weighted sum over the classes.
    let total = |terms: &Tensor| {
        let mut shape = Dims::from_elem(1, input.ndim() - dim);
        shape[0] = input.shape()[dim];
        let terms =
            weight.map_or(Ok(terms.clone()), |weight| terms.mul(&weight.reshape_to(&shape)?))?;
        terms.sum_over(Some(&[dim as i64]), false, None)
    };
    if input.shape() == target.shape() {
        ensure!(
            target.dtype().is_float(),
            "cross_entropy takes a target of the input's shape as probabilities, so it needs \
             floats, not {}",
            target.dtype()
        );
        ensure!(ignore_index < 0, "cross_entropy cannot use ignore_index with probabilities");
        let smoothed = || target.mul(1.0 - label_smoothing)?.add(uniform);
        let target = if label_smoothing > 0.0 { &smoothed()? } else { target };
        return reduce(total(&logs.mul(target)?)?.neg()?, reduction);
    }
    let (loss, divisor) = pick(OP, &logs, Some(input), target, weight, ignore_index, reduction)?;
    if label_smoothing == 0.0 {
        return Ok(loss);
    }
    let ignored = target.to(DType::I64)?.eq(ignore_index)?;
    let spread = ignored.choose(0.0, &total(&logs)?)?;
    let spread = if reduction == "none" { spread } else { spread.sum()? };
    loss.mul(1.0 - label_smoothing)?.sub(&spread.mul(uniform / divisor)?)
}

/// Minus the log-probability that `input` gives each `target` among its classes (dimension 1).
///
/// `weight` scales each class, and targets equal to `ignore_index` count for nothing. The mean
/// divides by the targets' total weight.
#[op("nn.functional.nll_loss")]
fn nll_loss(
    input: &Tensor,
    target: &Tensor,
    weight: Option<&Tensor>,
    #[keyword]
    #[or(-100)]
    ignore_index: i64,
    #[or("mean")] reduction: &str,
) -> Result<Tensor> {
    class_dim("nll_loss", input, weight)?;
    Ok(pick("nll_loss", input, None, target, weight, ignore_index, reduction)?.0)
}

fn class_dim(op: &str, input: &Tensor, weight: Option<&Tensor>) -> Result<usize> {
    input.require_float(op)?;
    ensure!(input.ndim() > 0, "{op} needs an input of shape [batch, classes, ...] or [classes]");
    let dim = usize::from(input.ndim() > 1);
    super::layer_norm::check_parameter(op, "weight", weight, &input.shape()[dim..=dim], input)?;
    Ok(dim)
}

/// The negative log-likelihood, and what it was divided by. If `input` is the `log_softmax` of
/// `logits`, the gradient can go straight to those.
fn pick(
    op: &str,
    input: &Tensor,
    logits: Option<&Tensor>,
    target: &Tensor,
    weight: Option<&Tensor>,
    ignored: i64,
    reduction: &str,
) -> Result<(Tensor, f64)> {
    let (dim, shape) = (usize::from(input.ndim() > 1), input.shape());
    let mut expected = Dims::from(shape);
    expected.remove(dim);
    ensure!(
        target.shape() == &expected[..] || dim == 0 && target.shape() == [1],
        "{op} of shape {shape:?} needs a target of shape {expected:?}, not {:?}",
        target.shape()
    );
    ensure!(
        !target.dtype().is_float() && target.dtype() != DType::Bool,
        "{op} needs integer classes as its target, not {}; convert it with .long()",
        target.dtype()
    );
    ensure!(
        !crate::autograd::tracks([weight]),
        "{op} has no gradient for its class weights; detach them"
    );
    let (each, mean) = match reduction {
        "none" => (true, false),
        "sum" => (false, false),
        "mean" => (false, true),
        _ => bail!("{op} needs a reduction of \"none\", \"mean\" or \"sum\", not {reduction:?}"),
    };
    let (_, classes, inner) = kernel::lanes(shape, dim);
    let targets = Targets { classes, inner, ignored };
    let (out, divisor) = with_float!(input.dtype(), T => {
        let (losses, [sum, weights]) = targets.losses::<T>(op, input, target, weight)?;
        let divisor = if mean { weights } else { 1.0 };
        (if each { losses.into_tensor(&expected) } else { Tensor::scalar(sum / divisor, input.dtype())? }, divisor)
    });
    let out = out.to(input.dtype())?;
    let logits = logits.filter(|_| inner == 1);
    let saved = [Some(target), weight, logits.and(Some(input))];
    out.record("NllLossBackward", [logits.unwrap_or(input)], saved, move |pass| {
        pass.give(0, |pass| {
            let (target, weight, grad) = (pass.saved(0)?, pass.saved_if_any(1)?, pass.grad());
            let (shape, logs) = (pass.input_shape(0), pass.saved_if_any(2)?);
let spread = |grad: &Tensor, logs| {
                with_float!(grad.dtype(), T => {
                    let out = targets.spread::<T>(&target, weight.as_ref(), logs, grad, divisor);
out.map(|out| out.into_tensor(shape))
                })
            };
            if !pass.builds_graph() {
                return spread(grad, logs.as_ref());
            }
            let slopes = spread(&Tensor::scalar(1.0, grad.dtype())?, None)?;
let slopes = slopes.mul(&if grad.ndim() == 0 { grad.clone() } else { grad.unsqueeze(1)? })?;
match &logs {
    Some(logs) => through_log_softmax(&slopes, logs, dim as i64),
    None => Ok(slopes),
}
        })
    })?;
    Ok((out, divisor))
}

/// Elements of the input in one thread's piece of work.
const PIECE: usize = 1 << 15;

/// How targets choose among scores of shape `[rows, classes, inner]`.
#[derive(Clone, Copy)]
struct Targets {
    classes: usize,
    inner: usize,
    ignored: i64,
}

impl Targets {
    /// Rows in a piece of work.
    fn rows(self) -> usize {
        PIECE.div_ceil((self.classes * self.inner).max(1))
    }

    /// Calls `visit` with the index, the class and the score's index of each target that counts.
    /// Stops at one that is no class, and returns it.
    #[inline(always)]
    fn each(self, targets: &[i64], mut visit: impl FnMut(usize, usize, usize)) -> Option<i64> {
        let (mut row, mut column) = (0, 0);
        for (index, &target) in targets.iter().enumerate() {
            if target != self.ignored {
                let class = target as usize;
                if class >= self.classes {
                    return Some(target);
                }
                visit(index, class, (row * self.classes + class) * self.inner + column);
            }
            (row, column) = if column + 1 == self.inner { (row + 1, 0) } else { (row, column + 1) };
        }
        None
    }

    /// Each target's loss, with the sum of the losses and that of the weights.
    fn losses<T: Float>(
        self,
        op: &str,
        input: &Tensor,
        target: &Tensor,
        weight: Option<&Tensor>,
    ) -> Result<(Buffer<T>, [f64; 2])> {
        let (scores, targets) = (input.values::<T>()?, target.values::<i64>()?);
        let weights = weight.map(Tensor::values::<T>).transpose()?;
        let (scores, weights) = (&*scores, weights.as_deref());
        let mut losses = Buffer::<T>::zeroed(targets.len())?;
        let size = (self.rows() * self.inner).max(1);
        let pieces = targets.chunks(size).zip(losses.chunks_mut(size)).enumerate();
        let parts = kernel::cpu(3 * targets.len())?.map(pieces, |(piece, (targets, losses))| {
            let (scores, mut sums) = (&scores[piece * size * self.classes..], [0.0; 2]);
            let stray = self.each(targets, |index, class, score| {
                let weight = weights.map_or(T::of(1.0), |weights| weights[class]);
                losses[index] = -scores[score] * weight;
                sums = [sums[0] + losses[index].widen(), sums[1] + weight.widen()];
            });
            (sums, stray)
        })?;
        if let Some(stray) = parts.iter().find_map(|(_, stray)| *stray) {
            bail!(
                Index: "{op}: target {stray} is out of bounds for {} classes; number them from 0, \
                or give it as ignore_index",
                self.classes
            );
        }
        Ok((losses, parts.iter().fold([0.0; 2], |[a, b], ([c, d], _)| [a + c, b + d])))
    }

    /// The gradient of the scores, from that of each loss or of their sum over `divisor`. Given
    /// the scores as `logs`, with one target a row, the gradient of the logits behind them.
    fn spread<T: Float>(
        self,
        target: &Tensor,
        weight: Option<&Tensor>,
        logs: Option<&Tensor>,
        grad: &Tensor,
        divisor: f64,
    ) -> Result<Buffer<T>> {
        let (grad, targets) = (grad.values::<T>()?, target.values::<i64>()?);
        let weights = weight.map(Tensor::values::<T>).transpose()?;
        let (grad, weights, scale) = (&*grad, weights.as_deref(), T::of(-1.0 / divisor));
        let logs = logs.map(Tensor::values::<T>).transpose()?;
        let (logs, mut out) = (logs.as_deref(), Buffer::<T>::new(targets.len() * self.classes)?);
        let (size, step) = ((self.rows() * self.inner).max(1), usize::from(grad.len() > 1));
        let cpu = kernel::cpu(out.len() / if logs.is_some() { 2 } else { 8 } + 2 * targets.len())?;
        let pieces = targets.chunks(size).zip(out.chunks_mut(size * self.classes.max(1)));
        cpu.for_each(pieces.enumerate(), |(piece, (targets, out))| {
            let slope = |index: usize, class: usize| {
    let weight = weights.map_or(scale, |weights| weights[class] * scale);
    grad[(piece * size + index) * step] * weight
};
let Some(logs) = logs else {
    out.fill(T::ZERO);
    self.each(targets, |index, class, score| out[score] = slope(index, class));
    return;
};
dispatch!(cpu.level(), _simd => {
                exponentials(&logs[piece * size * self.classes..][..out.len()], T::ZERO, out);
                for (index, (row, &target)) in out.chunks_mut(self.classes).zip(targets).enumerate() {
                    let class = target as usize;
                    if target == self.ignored || class >= row.len() {
                        row.fill(T::ZERO);
                        continue;
                    }
                    let (slope, chosen) = (slope(index, class), row[class]);
                    row.iter_mut().for_each(|share| *share *= -slope);
                    row[class] = slope - chosen * slope;
                }
            });
        })?;
        Ok(out)
    }
}
