//! Picking elements by their positions.

use tensorwood_base::{Result, ensure};

use super::selected::integers;
use crate::kernel::selection::Selection;
use crate::{Dims, Tensor, layout, op};

/// The selection of `gather` and `scatter`.
pub(super) fn along(
    op: &'static str,
    input: &Tensor,
    dim: i64,
    index: &Tensor,
) -> Result<Selection> {
    let dim = input.dim(dim)?;
    let mut sizes = index.shape().iter().zip(input.shape()).enumerate();
    let fits = index.ndim().max(1) == input.ndim().max(1)
        && sizes.all(|(other, (size, limit))| other == dim || size <= limit);
    ensure!(
        fits || index.numel() == 0,
        "{op}: an index of shape {:?} does not fit an input of shape {:?}; it needs as many \
         dimensions, and none but {dim} may be larger",
        index.shape(),
        input.shape()
    );
    Ok(Selection::elements(op, input.shape(), dim, index.shape()))
}

/// The selection of `index_select` and its kin, whose index is a vector or a single number.
pub(super) fn across(
    op: &'static str,
    input: &Tensor,
    dim: i64,
    index: &Tensor,
) -> Result<Selection> {
    let dim = input.dim(dim)?;
    ensure!(
        index.ndim() <= 1,
        Index: "{op}: the index must have one dimension, but its shape is {:?}", index.shape()
    );
    let dims = dim..input.ndim().min(dim + 1);
    Ok(Selection::slices(op, input.shape(), dims, &[index.numel()]))
}

/// Picks along `dim`: with `dim=1`, `out[i][j] = input[i][index[i][j]]`.
#[op(text)]
fn gather(input: &Tensor, dim: i64, index: &Tensor) -> Result<Tensor> {
    along("gather", input, dim, index)?.read(input, &[integers("gather", index)?])
}

/// `sparse_grad` must be false.
#[op("gather")]
fn gather_sparsely(
    input: &Tensor,
    dim: i64,
    index: &Tensor,
    #[keyword] sparse_grad: bool,
) -> Result<Tensor> {
    ensure!(!sparse_grad, "gather: there are no sparse gradients; pass `sparse_grad=False`");
    input.gather(dim, index)
}

/// The slices along `dim` whose positions the vector `index` lists.
#[op(text)]
fn index_select(input: &Tensor, dim: i64, index: &Tensor) -> Result<Tensor> {
    let selection = across("index_select", input, dim, index)?;
    let out = selection.read(input, &[integers("index_select", index)?])?;
    if input.ndim() == 0 { out.reshape_to(&[]) } else { Ok(out) }
}

/// The elements at the row-major positions `index`, in the shape of `index`.
#[op("take", text)]
fn take(input: &Tensor, index: &Tensor) -> Result<Tensor> {
    let selection = Selection::slices("take", input.shape(), 0..input.ndim(), index.shape());
    selection.wrapping().read(input, &[integers("take", index)?])
}

/// As `gather`, but the other dimensions broadcast and negative indices count from the end.
/// Without `dim`, both tensors are flattened.
#[op(text)]
fn take_along_dim(input: &Tensor, indices: &Tensor, dim: Option<i64>) -> Result<Tensor> {
    const OP: &str = "take_along_dim";
    let Some(dim) = dim else { return input.take(&indices.reshape(&[-1])?) };
    ensure!(
        input.ndim() == indices.ndim(),
        "{OP}: the input and the indices need as many dimensions, but their shapes are {:?} and {:?}",
        input.shape(),
        indices.shape()
    );
    let along = input.dim(dim)?;
    let resized = |shape: &[usize], size: Option<&usize>| -> Dims {
        let sizes = shape.iter().enumerate();
        sizes.map(|(dim, own)| *size.filter(|_| dim == along).unwrap_or(own)).collect()
    };
    let wanted = resized(input.shape(), indices.shape().get(along));
    let shape = layout::broadcast(&wanted, indices.shape()).map_err(|error| error.context(OP))?;
    let input = input.expand_to(&resized(&shape, input.shape().get(along)))?;
    Selection::elements(OP, input.shape(), along, &shape)
        .wrapping()
        .read(&input, &[integers(OP, indices)?])
}
