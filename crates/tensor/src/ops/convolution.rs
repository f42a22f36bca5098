//! Convolution in one and two dimensions.
//!
//! `sum(convolution(input, weight) * output)` is linear in each of its three tensors. Its
//! derivative for any one, given the other two, is the convolution or one of its gradients; so
//! those three are each other's derivatives, to any order.

use std::sync::Arc;

use tensorwood_base::{Result, bail, ensure};

use crate::kernel::convolve::Convolution;
use crate::kernel::window::{Axis, Window, per_axis, planes};
use crate::registry::Value;
use crate::{Buffer, Dims, Tensor, layout, op, with_float};

/// Slides filters of shape `[filters, channels / groups, size]` along an input of shape
/// `[batch, channels, length]`. `padding` is a number of zeros, `"valid"` or `"same"`.
#[op("conv1d", "nn.functional.conv1d")]
fn conv1d(
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    #[or(&[1])] stride: &[i64],
    padding: Option<&Value>,
    #[or(&[1])] dilation: &[i64],
    #[or(1)] groups: i64,
) -> Result<Tensor> {
    Settings { op: "conv1d", rank: 1, stride, padding, dilation, groups }
        .convolve(input, weight, bias)
}

/// Slides filters of shape `[filters, channels / groups, height, width]` over an input of shape
/// `[batch, channels, height, width]`. `padding` is a number of zeros, `"valid"` or `"same"`.
#[op("conv2d", "nn.functional.conv2d")]
fn conv2d(
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    #[or(&[1])] stride: &[i64],
    padding: Option<&Value>,
    #[or(&[1])] dilation: &[i64],
    #[or(1)] groups: i64,
) -> Result<Tensor> {
    Settings { op: "conv2d", rank: 2, stride, padding, dilation, groups }
        .convolve(input, weight, bias)
}

struct Settings<'a> {
    op: &'static str,
    rank: usize,
    stride: &'a [i64],
    padding: Option<&'a Value>,
    dilation: &'a [i64],
    groups: i64,
}

impl Settings<'_> {
    fn convolve(&self, input: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        let (op, rank, dtype, shape) = (self.op, self.rank, input.dtype(), weight.shape());
        input.require_float(op)?;
        if let Some(other) = bias.into_iter().chain([weight]).find(|t| t.dtype() != dtype) {
            let other = other.dtype();
            bail!(
                "{op} needs tensors of one dtype, but got {dtype} and {other}; convert one with .to()"
            );
        }
        ensure!(
            shape.len() == rank + 2,
            "{op} needs a weight with {} dimensions, not {shape:?}",
            rank + 2
        );
        let [batch, channels, height, width] = planes(op, input.shape(), rank)?;
        let [filters, per_group, rows, columns] = planes(op, shape, rank)?;
        let groups = usize::try_from(self.groups).unwrap_or(0);
        ensure!(
            groups > 0 && filters > 0 && filters % groups == 0,
            "{op} cannot share {filters} filters among {} groups",
            self.groups
        );
        ensure!(
            per_group * groups == channels,
            "{op} with groups={groups} and a weight of shape {shape:?} needs {} channels, but the \
             input, of shape {:?}, has {channels}",
            per_group * groups,
            input.shape()
        );
        if let Some(given) = bias.map(Tensor::shape) {
            ensure!(given == [filters], "{op} needs a bias of shape [{filters}], not {given:?}");
        }

        let window = self.window([height, width], [rows, columns])?;
        let mut output = window.output_shape(input.shape(), rank);
        output[input.ndim() - rank - 1] = filters;
        let form = Arc::new(Form {
            sizes: Convolution {
                window,
                batch,
                groups,
                channels: per_group,
                filters: filters / groups,
            },
            shapes: [input.shape().into(), shape.into(), output],
        });
        form.derivative(Role::Output, [input, weight], bias)
    }

    fn window(&self, input: [usize; 2], kernel: [usize; 2]) -> Result<Window> {
        let (op, rank) = (self.op, self.rank);
        let stride = per_axis(op, "stride", self.stride, rank, 1)?;
        let dilation = per_axis(op, "dilation", self.dilation, rank, 1)?;
        let both_ends =
            |zeros: &[i64]| per_axis(op, "padding", zeros, rank, 0).map(|x| x.map(|n| [n, n]));
        let padding = match self.padding {
            None => [[0; 2]; 2],
            Some(Value::Int(zeros)) => both_ends(&[*zeros])?,
            Some(Value::Ints(zeros)) => both_ends(zeros)?,
            Some(Value::Str(name)) if name == "valid" => [[0; 2]; 2],
            Some(Value::Str(name)) if name == "same" => {
                ensure!(stride == [1, 1], "{op} with padding=\"same\" needs a stride of 1");
                [0, 1]
                    .map(|i| kernel[i].saturating_sub(1) * dilation[i])
                    .map(|n| [n / 2, n - n / 2])
            }
            Some(_) => bail!("{op} needs padding to be integers, \"valid\" or \"same\""),
        };
        let axis = |i: usize| {
            Axis::new(op, input[i], [kernel[i], stride[i], dilation[i]], padding[i], false)
        };
        Ok(Window::new([axis(0)?, axis(1)?]))
    }
}

/// One of the three tensors of the form.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Input,
    Weight,
    Output,
}

struct Form {
    sizes: Convolution,
    /// By [`Role`].
    shapes: [Dims; 3],
}

impl Form {
    /// The derivative for one tensor, given the other two in order. Only the output takes a bias.
    fn derivative(
        self: &Arc<Self>,
        role: Role,
        given: [&Tensor; 2],
        bias: Option<&Tensor>,
    ) -> Result<Tensor> {
        let ([x, y], shape) = (given, &self.shapes[role as usize]);
        let out = with_float!(x.dtype(), T => {
            let mut out = Buffer::<T>::new(layout::count(shape)?)?;
            let (x, y) = (x.values::<T>()?, y.values::<T>()?);
            let bias = bias.map(Tensor::values::<T>).transpose()?;
            match role {
                _ if out.is_empty() => {}
                Role::Input => self.sizes.input_gradient(&x, &y, &mut out)?,
                Role::Weight => self.sizes.weight_gradient(&x, &y, &mut out)?,
                Role::Output => self.sizes.output(&x, &y, bias.as_deref(), &mut out)?,
            }
            out.into_tensor(shape)
        })
        .to(x.dtype())?;

        let form = self.clone();
        let saved = [y.requires_grad().then_some(x), x.requires_grad().then_some(y)];
        out.record("ConvolutionBackward", [Some(x), Some(y), bias], saved, move |pass| {
            let roles = match role {
                Role::Input => [Role::Weight, Role::Output],
                Role::Weight => [Role::Input, Role::Output],
                Role::Output => [Role::Input, Role::Weight],
            };
            let grad = pass.grad().contiguous()?;
            for i in 0..2 {
                pass.give(i, |pass| {
                    let other = pass.saved(1 - i)?;
                    let grad_first = (role as usize) < roles[1 - i] as usize;
                    form.derivative(
                        roles[i],
                        if grad_first { [&grad, &other] } else { [&other, &grad] },
                        None,
                    )
                })?;
            }
            pass.give(2, |_| {
                let Convolution { batch, groups, filters, ref window, .. } = form.sizes;
                let planes = grad.reshape_to(&[batch, groups * filters, window.outputs()])?;
                planes.sum_over(Some(&[0, 2]), false, None)
            })
        })?;
        Ok(out)
    }
}
