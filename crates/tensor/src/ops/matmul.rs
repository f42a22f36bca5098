//! Products of vectors and matrices.

use tensorwood_base::{Result, ensure};

use super::product::{Side, product};
use crate::{DType, Scalar, Tensor, op};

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

/// The matrix of the products of each element of one vector with each of another.
#[op]
fn outer(input: &Tensor, vec2: &Tensor) -> Result<Tensor> {
    require_ranks("outer", input, vec2, [1, 1])?;
    input.unsqueeze(1)?.mul(vec2)
}

/// `beta * input + alpha * (mat1 @ mat2)`. If `beta` is 0, NaNs in `input` are ignored.
#[op]
fn addmm(
    input: &Tensor,
    mat1: &Tensor,
    mat2: &Tensor,
    #[keyword]
    #[or(1)]
    beta: Scalar,
    #[or(1)] alpha: Scalar,
) -> Result<Tensor> {
    require_ranks("addmm", mat1, mat2, [2, 2])?;
    add_scaled("addmm", input, beta, [mat1, mat2], alpha)
}

/// `beta * input + alpha * (mat @ vec)`. If `beta` is 0, NaNs in `input` are ignored.
#[op]
fn addmv(
    input: &Tensor,
    mat: &Tensor,
    vec: &Tensor,
    #[keyword]
    #[or(1)]
    beta: Scalar,
    #[or(1)] alpha: Scalar,
) -> Result<Tensor> {
    require_ranks("addmv", mat, vec, [2, 1])?;
    add_scaled("addmv", input, beta, [mat, vec], alpha)
}

/// `beta * input + alpha * bmm(batch1, batch2)`. If `beta` is 0, NaNs in `input` are ignored.
#[op]
fn baddbmm(
    input: &Tensor,
    batch1: &Tensor,
    batch2: &Tensor,
    #[keyword]
    #[or(1)]
    beta: Scalar,
    #[or(1)] alpha: Scalar,
) -> Result<Tensor> {
    require_ranks("baddbmm", batch1, batch2, [3, 3])?;
    add_scaled("baddbmm", input, beta, [batch1, batch2], alpha)
}

fn add_scaled(
    op: &str,
    input: &Tensor,
    beta: Scalar,
    [a, b]: [&Tensor; 2],
    alpha: Scalar,
) -> Result<Tensor> {
    let scaled = |tensor: &Tensor, by: Scalar| {
        let value = by.to_f64();
        if value == 1.0 {
            Ok(tensor.clone())
        } else if value == 0.0 {
            tensor.masked_fill(&Tensor::scalar(true, DType::Bool)?, 0)
        } else if tensor.dtype().is_float() {
            tensor.mul(value)
        } else {
            ensure!(
                value.fract() == 0.0,
                "{op} cannot scale integers by {value}; convert them with .float()"
            );
            tensor.mul(by.to_i64())
        }
    };
    multiply(op, &scaled(a, alpha)?, b, false, Some(&scaled(input, beta)?))
}
