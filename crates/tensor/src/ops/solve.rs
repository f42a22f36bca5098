//! Linear systems, inverses and determinants.

use tensorwood_base::{Result, bail, ensure};

use super::product::{Side, product};
use crate::autograd::Pass;
use crate::kernel::{gemm, lu};
use crate::{Buffer, DType, Dims, Element, Tensor, layout, op, with_float};

/// The `X` for which `A @ X` is `B`, or with `left=False` for which `X @ A` is. `A` is a square
/// matrix or a batch of them, and `B` has a matrix or a vector for each.
#[op("linalg.solve")]
fn solve(
    #[named("A")] a: &Tensor,
    #[named("B")] b: &Tensor,
    #[keyword]
    #[or(true)]
    left: bool,
) -> Result<Tensor> {
    let factors = Factors::new("linalg.solve", a)?;
    let (shape, other) = (a.shape(), b.shape());
    ensure!(
        a.dtype() == b.dtype(),
        "linalg.solve needs tensors of one dtype, but got {} and {}; convert one with .to()",
        a.dtype(),
        b.dtype()
    );
    let vectors = other.len() == 1 || other == &shape[..shape.len() - 1];
    let shared = other.iter().rev().nth(usize::from(left && !vectors));
    ensure!(
        shared == shape.last() && (left || !vectors),
        "linalg.solve with left={left} cannot match A of shape {shape:?} with B of shape {other:?}"
    );
    match (left, vectors) {
        (true, true) => factors.solve(&b.unsqueeze(-1)?, false)?.squeeze_dims(&[-1]),
        (true, false) => factors.solve(b, false),
        (false, _) => factors.solve(&b.transpose(-1, -2)?, true)?.transpose(-1, -2),
    }
}

/// The inverse of a square matrix, or of each in a batch.
#[op("inverse", "linalg.inv")]
fn inverse(input: &Tensor) -> Result<Tensor> {
    Factors::new("linalg.inv", input)?.inverse(false)
}

/// The determinant of a square matrix, or of each in a batch. Its gradient needs an inverse.
#[op("det", "linalg.det")]
fn det(input: &Tensor) -> Result<Tensor> {
    let factors = Factors::new("linalg.det", input)?;
    let det = factors.fold(1.0, |det, pivot| det * pivot)?;
    det.record("DetBackward", [input], [input, &factors.lu, &factors.swaps, &det], |pass| {
        pass.give(0, |pass| {
            Factors::saved(pass)?.scaled_inverse(&pass.grad().mul(&pass.saved(3)?)?)
        })
    })?;
    Ok(det)
}

/// The sign of the determinant and the logarithm of its size, which does not overflow.
#[op("slogdet", "linalg.slogdet", returns(sign, logabsdet))]
fn slogdet(input: &Tensor) -> Result<(Tensor, Tensor)> {
    let factors = Factors::new("linalg.slogdet", input)?;
    let sign = factors.fold(1.0, |sign, x| if x == 0.0 { 0.0 } else { sign * x.signum() })?;
    let log = factors.fold(0.0, |sum, pivot| sum + libm::log(pivot.abs()))?;
    log.record("SlogdetBackward", [input], [input, &factors.lu, &factors.swaps], |pass| {
        pass.give(0, |pass| Factors::saved(pass)?.scaled_inverse(pass.grad()))
    })?;
    Ok((sign, log))
}

/// A batch of matrices with their LU factors, which derivatives reuse.
struct Factors {
    op: &'static str,
    matrices: Tensor,
    lu: Tensor,
    swaps: Tensor,
}

impl Factors {
    fn new(op: &'static str, matrices: &Tensor) -> Result<Self> {
        let (shape, dtype) = (matrices.shape(), matrices.dtype());
        ensure!(
            matches!(dtype, DType::F32 | DType::F64),
            "{op} needs float32 or float64, not {dtype}"
        );
        let n = match *shape {
            [.., rows, columns] if rows == columns => rows.max(1),
            _ => bail!("{op} needs a square matrix or a batch of them, but got shape {shape:?}"),
        };
        let mut swaps = Buffer::<i64>::new(matrices.numel() / n)?;
        let lu = with_float!(dtype, T => {
            let mut lu = Buffer::<T>::new(matrices.numel())?;
            lu.copy_from_slice(&matrices.values::<T>()?);
            let items = lu.chunks_mut(n * n).zip(swaps.chunks_mut(n));
            gemm::each(items, n * n * (n + 100) / 50, |cpu, (a, swaps)| lu::factor(cpu, a, swaps))?;
            lu.into_tensor(shape)
        });
        Ok(Self {
            op,
            matrices: matrices.clone(),
            lu,
            swaps: swaps.into_tensor(&shape[..shape.len() - 1]),
        })
    }

    fn saved(pass: &Pass) -> Result<Self> {
        let (matrices, lu, swaps) = (pass.saved(0)?, pass.saved(1)?, pass.saved(2)?);
        Ok(Self { op: "a derivative of a determinant", matrices, lu, swaps })
    }

    fn batch_and_size(&self) -> (&[usize], usize) {
        let (&n, batch) = self.swaps.shape().split_last().expect("matrices have rows");
        (batch, n)
    }

    /// Folds each matrix's pivots, negated where rows were swapped.
    fn fold(&self, start: f64, step: impl Fn(f64, f64) -> f64) -> Result<Tensor> {
        let (batch, n) = self.batch_and_size();
        let mut out = Buffer::<f64>::new(layout::count(batch)?)?;
        let pivots = self.lu.diagonal(0, -2, -1)?.to_vec::<f64>()?;
        let swaps = self.swaps.read::<i64>();
        for (i, out) in out.iter_mut().enumerate() {
            let sign = |j: usize| if swaps[i * n + j] == j as i64 { 1.0 } else { -1.0 };
            *out = (0..n).map(|j| sign(j) * pivots[i * n + j]).fold(start, &step);
        }
        out.into_tensor(batch).to(self.lu.dtype())
    }

    fn solve(&self, b: &Tensor, transposed: bool) -> Result<Tensor> {
        let (op, (own, n)) = (self.op, self.batch_and_size());
        let (other, width) = (&b.shape()[..b.ndim() - 2], b.shape()[b.ndim() - 1]);
        let batch = layout::broadcast(own, other).map_err(|error| error.context(op))?;
        let shape: Dims = batch.iter().copied().chain([n, width]).collect();
        let which = Tensor::range(layout::count(own)?)?.reshape_to(own)?.expand_to(&batch)?;
        let x = with_float!(b.dtype(), T => {
            let mut x = Buffer::<T>::new(layout::count(&shape)?)?;
            x.copy_from_slice(&b.detach().expand_to(&shape)?.values::<T>()?);
            let (which, lu, swaps) = (which.values::<i64>()?, self.lu.read::<T>(), self.swaps.read::<i64>());
            let is_singular = |lu: &[T]| lu.iter().step_by(n + 1).any(|&pivot| pivot == T::ZERO);
            if let Some(i) = lu.chunks((n * n).max(1)).position(is_singular) {
                let place = if own.is_empty() { String::new() } else { format!(" {i}") };
                bail!("{op}: matrix{place} is singular, so it has no inverse; add a small multiple of eye({n})");
            }
            let items = x.chunks_mut((n * width).max(1)).zip(which.iter().map(|&i| i as usize));
            gemm::each(items, n * n * (width + 30) / 20, |cpu, (x, i)| {
                lu::solve(cpu, &lu[i * n * n..][..n * n], &swaps[i * n..][..n], transposed, x)
            })?;
            x.into_tensor(&shape)
        });
        let saved = [&self.matrices, &self.lu, &self.swaps, &x];
        x.record("SolveBackward", [&self.matrices, b], saved, move |pass| {
            let grad = Self::saved(pass)?.solve(pass.grad(), !transposed)?;
            pass.give(0, |pass| {
                let (x, grad) = (pass.saved(3)?, grad.neg()?);
                let (left, right) = if transposed { (&x, &grad) } else { (&grad, &x) };
                product(op, left, Side::new(right, true), None)
            })?;
            pass.give(1, |_| Ok(grad))
        })?;
        Ok(x)
    }

    fn inverse(&self, transposed: bool) -> Result<Tensor> {
        let n = self.batch_and_size().1;
        let identity = Tensor::filled(&[n, n], 0, self.lu.dtype())?;
        identity.diagonal(0, 0, 1)?.fill_(1)?;
        self.solve(&identity, transposed)
    }

    /// The transposed inverses, each times one of `scales`.
    fn scaled_inverse(&self, scales: &Tensor) -> Result<Tensor> {
        self.inverse(true)?.mul(&scales.unsqueeze(-1)?.unsqueeze(-1)?)
    }
}
