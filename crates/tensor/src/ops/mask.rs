//! Finding, reading and writing the elements where a mask is set.

use tensorwood_base::{Result, ensure};

use super::scatter::changed;
use crate::kernel::positions::positions;
use crate::kernel::put::Combine;
use crate::kernel::selection::Selection;
use crate::{Buffer, DType, Dims, Tensor, Value, kernel, layout, op};

/// The coordinates of the elements that are not zero, one row for each, in row-major order.
#[op]
fn argwhere(input: &Tensor) -> Result<Tensor> {
    const ROWS: usize = 1 << 13;
    let (found, shape) = (positions(input)?, input.shape());
    let out_shape = [found.numel(), shape.len()];
    let [leading @ .., width] = shape else { return Tensor::filled(&out_shape, 0, DType::I64) };
    if leading.is_empty() {
        return found.reshape_to(&out_shape);
    }
    let (found, mut out) = (found.read::<i64>(), Buffer::<i64>::new(layout::count(&out_shape)?)?);
    let pieces = out.chunks_mut(ROWS * shape.len()).zip(found.chunks(ROWS));
    kernel::cpu(2 * found.len())?.for_each(pieces, |(out, found)| {
        // Positions rise, so division is needed only where a new row of the input starts.
        let (mut row, mut row_end) = (Dims::from(leading), 0);
        let row = &mut row[..];
        for (out, &position) in out.chunks_exact_mut(shape.len()).zip(found) {
            let position = position as usize;
            if position >= row_end {
                let mut rest = position / width;
                row_end = (rest + 1) * width;
                for (coordinate, size) in row.iter_mut().zip(leading).rev() {
                    (*coordinate, rest) = (rest % size, rest / size);
                }
            }
            let column = position + width - row_end;
            for (dim, out) in out.iter_mut().enumerate() {
                *out = row.get(dim).map_or(column, |&coordinate| coordinate) as i64;
            }
        }
    })?;
    Ok(out.into_tensor(&out_shape))
}

/// As `argwhere`; with `as_tuple`, one vector of coordinates for each dimension.
#[op]
fn nonzero(
    input: &Tensor,
    #[keyword]
    #[or(false)]
    as_tuple: bool,
) -> Result<Value> {
    Ok(if as_tuple {
        Value::Tensors(input.coordinates()?)
    } else {
        Value::Tensor(input.argwhere()?)
    })
}

/// With a condition alone, where it holds: one vector of coordinates for each dimension.
#[op("where")]
fn coordinates(condition: &Tensor) -> Result<Vec<Tensor>> {
    if condition.ndim() <= 1 {
        Ok(vec![positions(condition)?])
    } else {
        condition.argwhere()?.unbind(1)
    }
}

/// The elements of a tensor of `shape` where `mask`, broadcast to it, is set.
fn masked(op: &'static str, shape: &[usize], mask: &Tensor) -> Result<(Selection, Tensor)> {
    let dtype = mask.dtype();
    ensure!(dtype == DType::Bool, "{op}: the mask must be bool, but it is {dtype}");
    let found = positions(&mask.expand_to(shape).map_err(|error| error.context(op))?)?;
    Ok((Selection::slices(op, shape, 0..shape.len(), found.shape()), found))
}

/// A vector of the elements where `mask` is set. The two tensors broadcast.
#[op(text)]
fn masked_select(input: &Tensor, mask: &Tensor) -> Result<Tensor> {
    let shape = layout::broadcast(input.shape(), mask.shape())?;
    let (selection, found) = masked("masked_select", &shape, mask)?;
    selection.read(&input.expand_to(&shape)?, &[found])
}

/// Writes the first elements of `source`, in row-major order, where `mask` is set.
#[op("Tensor.masked_scatter_")]
fn masked_scatter_(input: &Tensor, mask: &Tensor, source: &Tensor) -> Result<()> {
    let (selection, found) = masked("masked_scatter", input.shape(), mask)?;
    let (needs, has) = (found.numel(), source.numel());
    ensure!(
        has >= needs,
        "masked_scatter: the mask sets {needs} elements, but the source has {has}"
    );
    let source = source.reshape_to(&[has])?.narrow(0, 0, needs as i64)?;
    selection.write(input, &[found], &source, Combine::Replace)
}

/// A copy of `input`, broadcast with `mask`, after `masked_scatter_`.
#[op]
fn masked_scatter(input: &Tensor, mask: &Tensor, source: &Tensor) -> Result<Tensor> {
    let input = input.expand_to(&layout::broadcast(input.shape(), mask.shape())?)?;
    changed(&input, |out| out.masked_scatter_(mask, source))
}
