//! Products of vectors and matrices.

use tensorwood_base::{Result, ensure};

use super::product::{Side, product};
use crate::{Tensor, op};

/// The matrix product. A vector counts as one row on the left, or one column on the right, and that
/// dimension is then dropped. Dimensions before the last two are a batch, and broadcast.
#[op("matmul", "linalg.matmul")]
fn matmul(input: &Tensor, other: &Tensor) -> Result<Tensor> {
    multiply("matmul", input, other, false, None)
}

/// `input @ weight.T + bias`, for a `weight` of shape `[outputs, inputs]`.
#[op("nn.functional.linear")]
fn linear(input: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    let shape = weight.shape();
    ensure!(shape.len() <= 2, "linear needs a weight of shape [outputs, inputs], not {shape:?}");
    multiply("linear", input, weight, true, bias)
}

/// `start + a @ b`, or with `b` transposed, where either factor may be a vector.
fn multiply(
    op: &str,
    a: &Tensor,
    b: &Tensor,
    transposed: bool,
    start: Option<&Tensor>,
) -> Result<Tensor> {
    ensure!(
        a.ndim() > 0 && b.ndim() > 0,
        "{op} needs tensors with at least one dimension, but got shapes {:?} and {:?}; use * to \
         multiply by a number",
        a.shape(),
        b.shape()
    );
    if b.ndim() == 1 {
        let start = start.map(|start| start.unsqueeze(-1)).transpose()?;
        return multiply(op, a, &b.unsqueeze(1)?, false, start.as_ref())?.squeeze_dims(&[-1]);
    }
    if a.ndim() == 1 {
        return multiply(op, &a.unsqueeze(0)?, b, transposed, start)?.squeeze_dims(&[-2]);
    }
    product(op, a, Side::new(b, transposed), start)
}

fn require_ranks(op: &str, a: &Tensor, b: &Tensor, ranks: [usize; 2]) -> Result<()> {
    let (a, b) = (a.shape(), b.shape());
    ensure!(
        [a.len(), b.len()] == ranks,
        "{op} needs factors with {} and {} dimensions, but got shapes {a:?} and {b:?}; matmul \
         takes any",
        ranks[0],
        ranks[1]
    );
    ensure!(
        ranks != [3, 3] || a[0] == b[0],
        "{op} needs batches of one size, but got shapes {a:?} and {b:?}; matmul broadcasts them"
    );
    Ok(())
}

/// The product of two matrices.
#[op]
fn mm(input: &Tensor, mat2: &Tensor) -> Result<Tensor> {
    require_ranks("mm", input, mat2, [2, 2])?;
    product("mm", input, mat2, None)
}

/// The products of two equally long batches of matrices.
#[op]
fn bmm(input: &Tensor, mat2: &Tensor) -> Result<Tensor> {
    require_ranks("bmm", input, mat2, [3, 3])?;
    product("bmm", input, mat2, None)
}

/// The product of a matrix and a vector.
#[op]
fn mv(input: &Tensor, vec: &Tensor) -> Result<Tensor> {
    require_ranks("mv", input, vec, [2, 1])?;
    multiply("mv", input, vec, false, None)
}

/// The sum of the products of two vectors' elements.
#[op]
fn dot(input: &Tensor, tensor: &Tensor) -> Result<Tensor> {
    require_ranks("dot", input, tensor, [1, 1])?;
    multiply("dot", input, tensor, false, None)
}
