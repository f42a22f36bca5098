//! The differentiable product of matrices, which every op that multiplies them stands on.

use tensorwood_base::{Result, bail, ensure};

use crate::kernel::gemm::{self, Matrices, Product, Start};
use crate::{Buffer, DType, Dims, Element, Tensor, autograd, kernel, layout, with_float};

/// A factor with two or more dimensions. Transposing it here saves making a view.
#[derive(Clone, Copy)]
pub(crate) struct Side<'a> {
    tensor: &'a Tensor,
    transposed: bool,
}

impl<'a> From<&'a Tensor> for Side<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self { tensor, transposed: false }
    }
}

impl<'a> Side<'a> {
    pub fn new(tensor: &'a Tensor, transposed: bool) -> Self {
        Self { tensor, transposed }
    }

    fn t(self) -> Self {
        Self { transposed: !self.transposed, ..self }
    }

    fn batch(self) -> &'a [usize] {
        &self.tensor.shape()[..self.tensor.ndim() - 2]
    }

    /// The last two of the tensor's sizes or strides, as those of rows and columns.
    fn matrix(self, of: &[usize]) -> [usize; 2] {
        let (rows, columns) = (of[of.len() - 2], of[of.len() - 1]);
        if self.transposed { [columns, rows] } else { [rows, columns] }
    }

    fn sizes(self) -> [usize; 2] {
        self.matrix(self.tensor.shape())
    }

    /// The strides for a result of `rank` dimensions.
    fn strides(self, rank: usize) -> Dims {
        let mut strides = Dims::from_elem(0, rank - self.tensor.ndim());
        let batch = self.batch().iter().zip(self.tensor.strides());
        strides.extend(batch.map(|(&size, &stride)| if size == 1 { 0 } else { stride }));
        strides.extend(self.matrix(self.tensor.strides()));
        strides
    }
}

/// `start + a @ b`. Batches broadcast with each other, and `start` to the result.
pub(crate) fn product<'a>(
    op: &str,
    a: impl Into<Side<'a>>,
    b: impl Into<Side<'a>>,
    start: Option<&Tensor>,
) -> Result<Tensor> {
    product_like(op, a.into(), b.into(), start, None)
}

/// As [`product`], laid out in memory as a tensor with the strides `like` is, if it can be.
fn product_like(
    op: &str,
    a: Side,
    b: Side,
    start: Option<&Tensor>,
    like: Option<&[usize]>,
) -> Result<Tensor> {
    let shape = result_shape(op, a, b, start)?;
    let dtype = a.tensor.dtype();
    let working = if dtype.is_float() { dtype.working() } else { DType::I64 };
    if working != dtype {
        let (left, right) = (a.tensor.to(working)?, b.tensor.to(working)?);
        let start = start.map(|start| start.to(working)).transpose()?;
        let (a, b) = (Side { tensor: &left, ..a }, Side { tensor: &right, ..b });
        return product_like(op, a, b, start.as_ref(), like)?.to(dtype);
    }
    if dtype == DType::I64 {
        let rows = if b.transposed { b.tensor.transpose(-1, -2)? } else { b.tensor.clone() };
        let (rows, strides) = (rows.contiguous()?, layout::contiguous_strides(&shape));
        return compute(a, (&rows).into(), start, &shape, &strides, |product, out, _| {
            gemm::multiply_integers(kernel::cpu(usize::MAX)?, product, out)
        });
    }

    let strides = like
        .filter(|like| like.len() == shape.len())
        .map(|like| layout::dense_strides_like(&shape, &[like]))
        .filter(|strides| gemm::can_write(&shape, strides))
        .unwrap_or_else(|| layout::contiguous_strides(&shape));
    // Short matrices that share a right factor are worth a copy, which stacks them into one.
    let stack = b.batch().is_empty() && !a.batch().is_empty() && !a.transposed;
    let stacked = (stack && a.sizes()[0] < 64 && b.sizes()[1] >= 32 && !a.tensor.is_contiguous())
        .then(|| a.tensor.detach().contiguous())
        .transpose()?;
    let left = stacked.as_ref().map_or(a, Side::from);
    let out = with_float!(dtype, T => {
        compute::<T>(left, b, start, &shape, &strides, |product, out, strides| {
            product.write(kernel::cpu(usize::MAX)?, out, strides)
        })
    })?;
    record(&out, a, b, start)?;
    Ok(out)
}

fn result_shape(op: &str, a: Side, b: Side, start: Option<&Tensor>) -> Result<Dims> {
    let dtype = a.tensor.dtype();
    if let Some(other) = [Some(b.tensor), start].iter().flatten().find(|t| t.dtype() != dtype) {
        let other = other.dtype();
        bail!(
            "{op} needs tensors of one dtype, but got {dtype} and {other}; convert one with .to()"
        );
    }
    ensure!(
        !matches!(dtype, DType::Bool | DType::U16 | DType::U32 | DType::U64),
        "{op} cannot multiply {dtype} tensors; convert them with .float() or .long()"
    );
    let ([m, k], [depth, n]) = (a.sizes(), b.sizes());
    ensure!(
        k == depth,
        "{op}: shapes cannot be multiplied ({m}x{k} and {depth}x{n}); the first factor's {k} \
         columns must match the second's {depth} rows"
    );
    let mut shape = layout::broadcast(a.batch(), b.batch())
        .map_err(|error| error.context(format_args!("{op}, in the batch dimensions")))?;
    shape.extend([m, n]);
    layout::count(&shape)?;
    if let Some(added) = start.map(Tensor::shape) {
        let fits = added.iter().rev().zip(shape.iter().rev()).all(|(&x, &y)| x == y || x == 1);
        ensure!(
            fits && added.len() <= shape.len(),
            "{op} cannot add a tensor of shape {added:?} to a product of shape {shape:?}"
        );
    }
    Ok(shape)
}

fn compute<T: Element>(
    a: Side,
    b: Side,
    start: Option<&Tensor>,
    shape: &[usize],
    strides: &[usize],
    kernel: impl FnOnce(&Product<T>, &mut [T], &[usize]) -> Result<()>,
) -> Result<Tensor> {
    let mut out = Buffer::<T>::new(layout::count(shape)?)?;
    let (rank, mut folded) = (shape.len(), Dims::from_slice(shape));
    let added = start.map_or_else(|| Dims::from_elem(0, rank), |start| start.strides_for(shape));
    let mut steps = [b.strides(rank), a.strides(rank), added, Dims::from_slice(strides)];
    fold_batch(&mut folded, &mut steps);
    {
        let (left, right) = (a.tensor.read::<T>(), b.tensor.read::<T>());
        let start = start.map(Tensor::read::<T>);
        let product = Product {
            shape: &folded,
            depth: a.sizes()[1],
            a: Matrices::new(&left, &steps[1]),
            b: Matrices::new(&right, &steps[0]),
            start: start.as_ref().map_or(Start::Zero, |x| Start::From(Matrices::new(x, &steps[2]))),
        };
        kernel(&product, &mut out, &steps[3])?;
    }
    Ok(out.into_strided(T::DTYPE, shape, strides))
}

/// Makes more rows of the batch dimensions that share a right factor, where the strides allow it.
/// That factor's strides come first.
fn fold_batch(shape: &mut Dims, strides: &mut [Dims; 4]) {
    while let [.., count, rows, _] = shape[..] {
        let (at, [shared, others @ ..]) = (shape.len() - 3, &mut *strides);
        let follows = |strides: &Dims| strides[at] == rows * strides[at + 1];
        if count > 1 && !(shared[at] == 0 && (rows == 1 || others.iter().all(follows))) {
            return;
        }
        shared.remove(at);
        for strides in others {
            strides.remove(if rows == 1 { at + 1 } else { at });
        }
        shape.remove(at);
        shape[at] *= count;
    }
}

fn record(out: &Tensor, a: Side, b: Side, start: Option<&Tensor>) -> Result<()> {
    let inputs = [Some(a.tensor), Some(b.tensor), start];
    if !autograd::tracks(inputs) {
        return Ok(());
    }
    let name = match (start, out.ndim()) {
        (Some(_), _) => "AddmmBackward",
        (None, 2) => "MmBackward",
        (None, _) => "BmmBackward",
    };
    let saved = [(a, b), (b, a)].map(|(x, other)| other.tensor.requires_grad().then_some(x.tensor));
    // A gradient is laid out as its factor is, so neither the engine nor the views that the factor
    // came through need copy it.
    let like = [a, b].map(|side| Dims::from_slice(side.tensor.strides()));
    let (a_transposed, b_transposed) = (a.transposed, b.transposed);
    out.record(name, inputs, saved, move |pass| {
        let times = |left: Side, right: Side, transposed: bool, like: &[usize]| {
            let (left, right) = if transposed { (right.t(), left.t()) } else { (left, right) };
            product_like(name, left, right, None, Some(like))
        };
        // A gradient that was expanded, as a sum's is, would be packed slowly, and twice.
        let expanded = pass.grad().strides().iter().rev().take(2).all(|&stride| stride != 1);
        let grad = if expanded { pass.grad().contiguous()? } else { pass.grad().clone() };
        pass.give(2, |_| Ok(grad.clone()))?;
        pass.give(1, |pass| {
            let a = pass.saved(0)?;
            if like[1].len() == 2 && a.ndim() > 2 && !a_transposed {
                // One deep product sums over the batch.
                let (a, grad) = (stack_rows(&a)?, stack_rows(&grad)?);
                return times(Side::new(&a, true), (&grad).into(), b_transposed, &like[1]);
            }
            times(Side::new(&a, !a_transposed), (&grad).into(), b_transposed, &like[1])
        })?;
        pass.give(0, |pass| {
            let b = pass.saved(1)?;
            times((&grad).into(), Side::new(&b, !b_transposed), a_transposed, &like[0])
        })
    })
}

fn stack_rows(matrices: &Tensor) -> Result<Tensor> {
    let (&columns, rows) = matrices.shape().split_last().expect("matrices have dimensions");
    matrices.reshape_to(&[layout::count(rows)?, columns])
}
