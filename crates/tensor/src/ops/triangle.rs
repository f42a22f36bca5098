//! The triangles and diagonals of matrices.

use tensorwood_base::{Result, bail, ensure};

use super::NOTHING;
use crate::{Buffer, Dims, Element, Scalar, Tensor, kernel, op, with_bits};

/// Keeps the elements whose column, less their row, is from `lowest` to `highest`.
fn band(op: &'static str, input: &Tensor, lowest: i64, highest: i64) -> Result<Tensor> {
    let &[.., rows, columns] = input.shape() else {
        bail!("{op} needs a matrix or a batch of them, but got shape {:?}", input.shape())
    };
    let source = input.detach().contiguous()?;
    let kept = |row: usize| {
        let column =
            |diagonal: i64| diagonal.saturating_add((row % rows) as i64).clamp(0, columns as i64);
        column(lowest) as usize..column(highest.saturating_add(1)) as usize
    };
    let out = with_bits!(input.dtype(), T => {
        let (source, mut out) = (source.read::<T>(), Buffer::<T>::new(input.numel())?);
        let height = (1usize << 15).div_ceil(columns.max(1));
        let piece = height * columns.max(1);
        let pieces = out.chunks_mut(piece).zip(source.chunks(piece)).enumerate();
        kernel::cpu(input.numel() / 4)?.for_each(pieces, |(piece, (out, source))| {
            let pairs = out.chunks_mut(columns).zip(source.chunks(columns));
            for (kept, (out, source)) in (piece * height..).map(kept).zip(pairs) {
                out[..kept.start].fill(T::ZERO);
                out[kept.end..].fill(T::ZERO);
                out[kept.clone()].copy_from_slice(&source[kept]);
            }
        })?;
        out.into_dtype(input.dtype(), input.shape())
    });
    out.record("TriangleBackward", [input], NOTHING, move |pass| {
        pass.give(0, |pass| band(op, pass.grad(), lowest, highest))
    })?;
    Ok(out)
}

/// Zeroes each matrix above a diagonal: 0 is the main one, and those above it are positive.
#[op]
fn tril(input: &Tensor, #[or(0)] diagonal: i64) -> Result<Tensor> {
    band("tril", input, i64::MIN, diagonal)
}

/// Zeroes each matrix below a diagonal: 0 is the main one, and those above it are positive.
#[op]
fn triu(input: &Tensor, #[or(0)] diagonal: i64) -> Result<Tensor> {
    band("triu", input, diagonal, i64::MAX)
}

/// `tril` in place.
#[op("Tensor.tril_")]
fn tril_(input: &Tensor, #[or(0)] diagonal: i64) -> Result<()> {
    input.copy_(&input.tril(diagonal)?)
}

/// `triu` in place.
#[op("Tensor.triu_")]
fn triu_(input: &Tensor, #[or(0)] diagonal: i64) -> Result<()> {
    input.copy_(&input.triu(diagonal)?)
}

/// The square matrix with a vector on one diagonal, or a copy of one diagonal of a matrix.
#[op]
fn diag(input: &Tensor, #[or(0)] diagonal: i64) -> Result<Tensor> {
    match input.shape() {
        [_] => input.diag_embed(diagonal, -2, -1),
        [_, _] => input.diagonal(diagonal, 0, 1)?.duplicate(),
        shape => bail!("diag needs a vector or a matrix, but got shape {shape:?}"),
    }
}

/// Square matrices in dimensions `dim1` and `dim2`, with the last dimension of `input` on diagonal
/// `offset`.
#[op]
fn diag_embed(
    input: &Tensor,
    #[or(0)] offset: i64,
    #[or(-2)] dim1: i64,
    #[or(-1)] dim2: i64,
) -> Result<Tensor> {
    let [batch @ .., len] = input.shape() else { bail!("diag_embed needs at least one dimension") };
    let mut dims = input.unsqueeze(0)?.dims(&[dim1, dim2])?;
    dims.sort_unstable();
    let mut shape = Dims::from(batch);
    dims.iter()
        .for_each(|&dim| shape.insert(dim, len.saturating_add(offset.unsigned_abs() as usize)));
    let out = Tensor::filled(&shape, 0, input.dtype())?;
    out.diagonal(offset, dim1, dim2)?.copy_(&input.detach())?;
    out.record("DiagEmbedBackward", [input], NOTHING, move |pass| {
        pass.give(0, |pass| pass.grad().diagonal(offset, dim1, dim2))
    })?;
    Ok(out)
}

/// Fills the main diagonal of a matrix.
#[op("Tensor.fill_diagonal_")]
fn fill_diagonal_(input: &Tensor, fill_value: Scalar) -> Result<()> {
    ensure!(input.ndim() == 2, "fill_diagonal_ needs a matrix, but got shape {:?}", input.shape());
    input.diagonal(0, 0, 1)?.fill_(fill_value)
}
