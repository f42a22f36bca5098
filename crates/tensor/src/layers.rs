//! Dense layers in a row, for the JIT.
//!
//! With a few rows, making each layer's tensors takes longer than its arithmetic. Here the same
//! kernels run from one buffer to the next, so the result has the same bits.

use tensorwood_base::Result;
use tensorwood_expr::{Expr, Input, Program};

use crate::kernel::gemm::{Matrices, Product, Start};
use crate::{Buffer, DType, Elementwise, Operand, Tensor, Term, autograd, kernel};

/// With more values than this between two layers, the cost of a tensor no longer shows.
const MOST_VALUES: usize = 4096;

/// An element-wise function of a layer's output.
pub struct Activation(Program);

impl Activation {
    /// What `step` computes, if that is from `float32` to `float32`. It must have one tensor.
    pub fn of(step: Elementwise<'_>) -> Option<Self> {
        let step = step.in_place(false);
        let operands = step.operands().iter().map(|operand| match operand {
            Operand::Tensor(_) => Some(Expr::input(0)),
            Operand::Scalar(number) => match Term::of(*number, DType::F32)? {
                Term::Number(number) => Some(number.into()),
                _ => None,
            },
        });
        let value = step.formula().value().of(&operands.collect::<Option<Vec<_>>>()?);
        let is_single = step.chain_dtype() == Some(DType::F32) && step.dtype() == DType::F32;
        is_single.then(|| Self(Program::new([value])))
    }
}

/// `activation(linear(x, weight, bias))`
pub struct Layer<'a> {
    /// Of the shape `[outputs, inputs]`.
    pub weight: Tensor,
    /// Of the shape `[outputs]`.
    pub bias: Option<Tensor>,
    /// What follows the product.
    pub activation: Option<&'a Activation>,
}

impl Layer<'_> {
    /// What `layers` make of `input`. It is `None` if they must run as separate operations: because
    /// gradients are needed, the input is large, or a dtype or a shape is not the usual one.
    ///
    /// # Errors
    ///
    /// If the call is interrupted, or memory runs out.
    pub fn run_all(layers: &[Self], input: &Tensor) -> Result<Option<Tensor>> {
        let (rows, mut depth) = match *input.shape() {
            [depth] => (1, depth),
            [rows, depth] => (rows, depth),
            _ => return Ok(None),
        };
        let Some(room) = Self::room(layers, input, rows, depth) else { return Ok(None) };
        let (cpu, mut scratch) = (kernel::cpu(usize::MAX)?, Buffer::<f32>::new(2 * room)?);
        let (mut values, mut spare) = scratch.split_at_mut(room);
        for (at, Self { weight, bias, activation }) in layers.iter().enumerate() {
            let (width, strides) = (weight.shape()[0], weight.strides());
            let first = (at == 0).then(|| input.read::<f32>());
            let start = bias.as_ref().map(|bias| (bias.read::<f32>(), [0, bias.strides()[0]]));
            let (len, weights) = (rows * width, weight.read::<f32>());
            let product = Product {
                shape: &[rows, width],
                depth,
                a: Matrices { values: first.as_deref().unwrap_or(values), strides: &[depth, 1] },
                b: Matrices { values: &weights, strides: &[strides[1], strides[0]] },
                start: start.as_ref().map_or(Start::Zero, |(values, strides)| {
                    Start::From(Matrices::new(values, strides))
                }),
            };
            product.write(cpu, &mut spare[..len], &[width, 1])?;
            match activation {
                Some(Activation(program)) => {
                    program.run(cpu.level(), &[Input::Each(spare)], &mut [&mut values[..len]])?;
                }
                None => (values, spare) = (spare, values),
            }
            depth = width;
        }
        Tensor::from_slice(&values[..rows * depth], &[rows, depth][2 - input.ndim()..]).map(Some)
    }

    /// The most values that any layer gives, if all of them can run together.
    #[inline]
    fn room(layers: &[Self], input: &Tensor, rows: usize, mut depth: usize) -> Option<usize> {
        let (mut widest, records) = (0, autograd::is_grad_enabled());
        let is_plain =
            |tensor: &Tensor| tensor.dtype() == DType::F32 && !(records && tensor.requires_grad());
        for Self { weight, bias, .. } in layers {
            let &[width, inputs] = weight.shape() else { return None };
            let suits = |bias: &Tensor| is_plain(bias) && *bias.shape() == [width];
            if inputs != depth || depth == 0 || !is_plain(weight) || !bias.iter().all(suits) {
                return None;
            }
            (depth, widest) = (width, widest.max(width));
        }
        let room = rows.checked_mul(widest).filter(|room| (1..=MOST_VALUES).contains(room));
        room.filter(|_| is_plain(input) && input.is_contiguous())
    }
}
