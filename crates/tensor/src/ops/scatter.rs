//! Writing and adding to elements by their positions.

use std::slice;

use tensorwood_base::{Result, bail, ensure};

use super::gather::{across, along};
use super::selected::integers;
use crate::kernel::positions::positions;
use crate::kernel::put::Combine;
use crate::kernel::selection::Selection;
use crate::{DType, Operand, Scalar, Tensor, autograd, op};

/// A copy of `input` after `change`: the twin of an in-place op.
pub(super) fn changed(
    input: &Tensor,
    change: impl FnOnce(&Tensor) -> Result<()>,
) -> Result<Tensor> {
    let out = input.duplicate()?;
    change(&out)?;
    Ok(out)
}

/// `value` as a tensor that can be written to `target`. A tensor keeps its dtype.
pub(super) fn written(value: Operand, target: &Tensor) -> Result<Tensor> {
    match value {
        Operand::Tensor(tensor) => Ok(tensor.clone()),
        Operand::Scalar(number) => {
            number.check_fits(target.dtype())?;
            Tensor::scalar(number, target.dtype())
        }
    }
}

/// The corner of `src` that `index` covers.
pub(super) fn covered(op: &str, src: &Tensor, index: &Tensor) -> Result<Tensor> {
    if index.numel() == 0 {
        return src.reshape(&[-1])?.narrow(0, 0, 0)?.reshape_to(index.shape());
    }
    let src = if src.ndim() == 0 { src.unsqueeze(0)? } else { src.clone() };
    let shape = if index.ndim() == 0 { &[1] } else { index.shape() };
    ensure!(
        src.ndim() == shape.len() && src.shape().iter().zip(shape).all(|(has, needs)| has >= needs),
        "{op}: a source of shape {:?} does not cover an index of shape {:?}",
        src.shape(),
        index.shape()
    );
    let corner = shape.iter().enumerate().try_fold(src, |src, (dim, &size)| {
        if src.shape()[dim] == size { Ok(src) } else { src.narrow(dim as i64, 0, size as i64) }
    })?;
    if index.ndim() == 0 { corner.reshape_to(&[]) } else { Ok(corner) }
}

/// Writes `src` along `dim`: with `dim=1`, `input[i][index[i][j]] = src[i][j]`. Of several writes
/// to one place, the last stays.
#[op("Tensor.scatter_")]
fn scatter_(input: &Tensor, dim: i64, index: &Tensor, src: &Tensor) -> Result<()> {
    let (selection, src) = (along("scatter", input, dim, index)?, covered("scatter", src, index)?);
    selection.write(input, &[integers("scatter", index)?], &src, Combine::Replace)
}

/// With one number for every place.
#[op("Tensor.scatter_")]
fn scatter_value_(input: &Tensor, dim: i64, index: &Tensor, value: Scalar) -> Result<()> {
    let (selection, value) = (along("scatter", input, dim, index)?, Operand::Scalar(value));
    selection.write(
        input,
        &[integers("scatter", index)?],
        &written(value, input)?,
        Combine::Replace,
    )
}

/// A copy of `input` after `scatter_`.
#[op]
fn scatter(input: &Tensor, dim: i64, index: &Tensor, src: &Tensor) -> Result<Tensor> {
    let (selection, src) = (along("scatter", input, dim, index)?, covered("scatter", src, index)?);
    selection.write_copy(input, &[integers("scatter", index)?], &src, Combine::Replace)
}

/// With one number for every place.
#[op("scatter")]
fn scatter_value(input: &Tensor, dim: i64, index: &Tensor, value: Scalar) -> Result<Tensor> {
    changed(input, |out| out.scatter_value_(dim, index, value))
}

/// With `reduce`, "add" or "multiply", which combines `src` with what is there.
#[op("scatter")]
fn scatter_combining(
    input: &Tensor,
    dim: i64,
    index: &Tensor,
    src: Operand<'_>,
    #[keyword] reduce: &str,
) -> Result<Tensor> {
    let reduce = match reduce {
        "add" => "sum",
        "multiply" => "prod",
        other => bail!("scatter: `reduce` must be \"add\" or \"multiply\", not {other:?}"),
    };
    let src = match src {
        Operand::Tensor(src) => src.clone(),
        number => written(number, input)?.expand_to(index.shape())?,
    };
    input.scatter_reduce(dim, index, &src, reduce, true)
}

/// With `reduce`, "add" or "multiply", which combines `src` with what is there.
#[op("Tensor.scatter_")]
fn scatter_combining_(
    input: &Tensor,
    dim: i64,
    index: &Tensor,
    src: Operand<'_>,
    #[keyword] reduce: &str,
) -> Result<()> {
    input.copy_(&input.scatter_combining(dim, index, src, reduce)?)
}

/// Adds `src` along `dim`: with `dim=1`, `input[i][index[i][j]] += src[i][j]`, in row-major order.
#[op("Tensor.scatter_add_")]
fn scatter_add_(input: &Tensor, dim: i64, index: &Tensor, src: &Tensor) -> Result<()> {
    const OP: &str = "scatter_add";
    let (selection, src) = (along(OP, input, dim, index)?, covered(OP, src, index)?);
    selection.write(input, &[integers(OP, index)?], &src, Combine::Add)
}

/// A copy of `input` after `scatter_add_`.
#[op]
fn scatter_add(input: &Tensor, dim: i64, index: &Tensor, src: &Tensor) -> Result<Tensor> {
    const OP: &str = "scatter_add";
    let (selection, src) = (along(OP, input, dim, index)?, covered(OP, src, index)?);
    selection.write_copy(input, &[integers(OP, index)?], &src, Combine::Add)
}

/// Refuses a `source` that does not hold exactly one slice for each index.
pub(super) fn check_slices(selection: &Selection, source: &Tensor) -> Result<()> {
    let shape = if source.ndim() == 0 { &[1] } else { source.shape() };
    ensure!(
        shape == &selection.shape[..],
        "{}: the source needs shape {:?}, one slice for each index, but it has {:?}",
        selection.op,
        selection.shape,
        source.shape()
    );
    Ok(())
}

/// Adds slice `i` of `source` to slice `index[i]` along `dim`.
#[op("Tensor.index_add_")]
fn index_add_(input: &Tensor, dim: i64, index: &Tensor, source: &Tensor) -> Result<()> {
    let selection = across("index_add", input, dim, index)?;
    check_slices(&selection, source)?;
    selection.write(input, &[integers("index_add", index)?], source, Combine::Add)
}

/// With `source` times `alpha`.
#[op("Tensor.index_add_")]
fn index_add_scaled_(
    input: &Tensor,
    dim: i64,
    index: &Tensor,
    source: &Tensor,
    #[keyword] alpha: Scalar,
) -> Result<()> {
    input.index_add_(dim, index, &source.mul(&written(Operand::Scalar(alpha), source)?)?)
}

/// A copy of `input` after `index_add_`.
#[op]
fn index_add(input: &Tensor, dim: i64, index: &Tensor, source: &Tensor) -> Result<Tensor> {
    changed(input, |out| out.index_add_(dim, index, source))
}

/// With `source` times `alpha`.
#[op("index_add")]
fn index_add_scaled(
    input: &Tensor,
    dim: i64,
    index: &Tensor,
    source: &Tensor,
    #[keyword] alpha: Scalar,
) -> Result<Tensor> {
    changed(input, |out| out.index_add_scaled_(dim, index, source, alpha))
}

/// Writes slice `i` of `source` to slice `index[i]` along `dim`.
#[op("Tensor.index_copy_")]
fn index_copy_(input: &Tensor, dim: i64, index: &Tensor, source: &Tensor) -> Result<()> {
    let selection = across("index_copy", input, dim, index)?;
    check_slices(&selection, source)?;
    selection.write(input, &[integers("index_copy", index)?], source, Combine::Replace)
}

/// A copy of `input` after `index_copy_`.
#[op]
fn index_copy(input: &Tensor, dim: i64, index: &Tensor, source: &Tensor) -> Result<Tensor> {
    changed(input, |out| out.index_copy_(dim, index, source))
}

/// Fills the slices along `dim` whose positions `index` lists.
#[op("Tensor.index_fill_")]
fn index_fill_(input: &Tensor, dim: i64, index: &Tensor, value: Operand<'_>) -> Result<()> {
    const OP: &str = "index_fill";
    let index = integers(OP, index)?;
    let selection = across(OP, input, dim, &index)?.wrapping();
    let value = written(value, input)?.to(input.dtype())?;
    if let shape @ [_, ..] = value.shape() {
        bail!("{OP}: the value must be a single number, but its shape is {shape:?}");
    }
    if !autograd::tracks([&value]) || input.ndim() == 0 {
        return selection.write(input, &[index], &value, Combine::Replace);
    }
    // A slice that is named twice holds the value once, and so adds to its gradient once.
    selection.check(input.shape(), slice::from_ref(&index))?;
    let index = positions(
        &Tensor::filled(&[input.shape()[input.dim(dim)?]], false, DType::Bool)?
            .index_fill(0, &index, true)?,
    )?;
    across(OP, input, dim, &index)?.write(input, &[index], &value, Combine::Replace)
}

/// A copy of `input` after `index_fill_`.
#[op]
fn index_fill(input: &Tensor, dim: i64, index: &Tensor, value: Operand<'_>) -> Result<Tensor> {
    changed(input, |out| out.index_fill_(dim, index, value))
}
