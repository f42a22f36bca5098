//! The maximum or the mean of each place of a sliding window.

use std::sync::Arc;

use tensorwood_base::{Cpu, Result, dispatch, ensure};
use tensorwood_expr::math;

use crate::kernel::gemm::Factor;
use crate::kernel::window::{Axis, Window, per_axis, planes};
use crate::registry::Value;
use crate::{Buffer, Dims, Element, Tensor, kernel, layout, op, with_float};

/// The maximum of each window along an input of shape `[batch, channels, length]`, and with
/// `return_indices` its position. `stride` is `kernel_size` unless given.
#[op("nn.functional.max_pool1d")]
fn max_pool1d(
    input: &Tensor,
    kernel_size: &[i64],
    stride: Option<&[i64]>,
    #[or(&[0])] padding: &[i64],
    #[or(&[1])] dilation: &[i64],
    #[or(false)] ceil_mode: bool,
    #[or(false)] return_indices: bool,
) -> Result<Value> {
    Pool::new("max_pool1d", 1, input, stride, [kernel_size, padding, dilation], ceil_mode)?
        .max(input, return_indices)
}

/// The maximum of each window over an input of shape `[batch, channels, height, width]`, and with
/// `return_indices` its position in the flattened plane. `stride` is `kernel_size` unless given.
#[op("nn.functional.max_pool2d")]
fn max_pool2d(
    input: &Tensor,
    kernel_size: &[i64],
    stride: Option<&[i64]>,
    #[or(&[0])] padding: &[i64],
    #[or(&[1])] dilation: &[i64],
    #[or(false)] ceil_mode: bool,
    #[or(false)] return_indices: bool,
) -> Result<Value> {
    Pool::new("max_pool2d", 2, input, stride, [kernel_size, padding, dilation], ceil_mode)?
        .max(input, return_indices)
}

/// The mean of each window along an input of shape `[batch, channels, length]`. `stride` is
/// `kernel_size` unless given.
#[op("nn.functional.avg_pool1d")]
fn avg_pool1d(
    input: &Tensor,
    kernel_size: &[i64],
    stride: Option<&[i64]>,
    #[or(&[0])] padding: &[i64],
    #[or(false)] ceil_mode: bool,
    #[or(true)] count_include_pad: bool,
) -> Result<Tensor> {
    Pool::new("avg_pool1d", 1, input, stride, [kernel_size, padding, &[1]], ceil_mode)?.mean(
        input,
        count_include_pad,
        None,
    )
}

/// The mean of each window over an input of shape `[batch, channels, height, width]`, or its sum
/// divided by `divisor_override`. `stride` is `kernel_size` unless given.
#[op("nn.functional.avg_pool2d")]
fn avg_pool2d(
    input: &Tensor,
    kernel_size: &[i64],
    stride: Option<&[i64]>,
    #[or(&[0])] padding: &[i64],
    #[or(false)] ceil_mode: bool,
    #[or(true)] count_include_pad: bool,
    divisor_override: Option<i64>,
) -> Result<Tensor> {
    Pool::new("avg_pool2d", 2, input, stride, [kernel_size, padding, &[1]], ceil_mode)?.mean(
        input,
        count_include_pad,
        divisor_override,
    )
}

/// The elements that one task reads, at least.
const PIECE: usize = 16_384;

struct Pool {
    op: &'static str,
    window: Window,
    planes: usize,
    input_shape: Dims,
    output_shape: Dims,
}

impl Pool {
    fn new(
        op: &'static str,
        rank: usize,
        input: &Tensor,
        stride: Option<&[i64]>,
        [kernel, padding, dilation]: [&[i64]; 3],
        ceil_mode: bool,
    ) -> Result<Arc<Self>> {
        let [batch, channels, height, width] = planes(op, input.shape(), rank)?;
        let stride = stride.filter(|stride| !stride.is_empty()).unwrap_or(kernel);
        let kernel = per_axis(op, "kernel_size", kernel, rank, 1)?;
        let stride = per_axis(op, "stride", stride, rank, 1)?;
        let padding = per_axis(op, "padding", padding, rank, 0)?;
        let dilation = per_axis(op, "dilation", dilation, rank, 1)?;
        let axis = |i: usize| {
            let (size, zeros) = (kernel[i], padding[i]);
            ensure!(
                zeros <= size / 2,
                "{op} can pad by half the kernel size, {size}, but not by {zeros}"
            );
            Axis::new(op, [height, width][i], [size, stride[i], dilation[i]], [zeros; 2], ceil_mode)
        };
        let window = Window::new([axis(0)?, axis(1)?]);
        let (input_shape, output_shape) =
            (input.shape().into(), window.output_shape(input.shape(), rank));
        Ok(Arc::new(Self { op, window, planes: batch * channels, input_shape, output_shape }))
    }

    /// The threads, and the planes of a task.
    fn share(&self) -> Result<(Cpu, usize)> {
        let reads = self.window.outputs().saturating_mul(self.window.taps());
        Ok((kernel::cpu(reads.saturating_mul(self.planes) / 2)?, PIECE.div_ceil(reads)))
    }

    fn max(self: Arc<Self>, input: &Tensor, return_indices: bool) -> Result<Value> {
        let (values, indices) = match input.dtype() {
            dtype if dtype.is_float() => {
                with_float!(dtype, T => self.maxima(input, T::NEG_INFINITY))
            }
            _ => self.maxima(input, i64::MIN),
        }?;
        let values = values.to(input.dtype())?;
        values.record("MaxPoolBackward", [input], [&indices], move |pass| {
            pass.give(0, |pass| {
                let flat = |t: &Tensor| t.reshape_to(&[self.planes, self.window.outputs()]);
                let zeros = Tensor::scalar(0, pass.grad().dtype())?
                    .expand_to(&[self.planes, self.window.inputs()])?;
                let sums = zeros.scatter_add(1, &flat(&pass.saved(0)?)?, &flat(pass.grad())?)?;
                sums.reshape_to(&self.input_shape)
            })
        })?;
        Ok(if return_indices { (values, indices).into() } else { Value::Tensor(values) })
    }

    /// The maxima and their positions. The first of equals wins, and the last NaN.
    fn maxima<T: Element>(&self, input: &Tensor, least: T) -> Result<(Tensor, Tensor)> {
        let (window, len) = (&self.window, layout::count(&self.output_shape)?);
        let (mut values, mut indices) = (Buffer::<T>::new(len)?, Buffer::<i64>::new(len)?);
        let ((cpu, planes), input) = (self.share()?, input.values::<T>()?);
        // Where the maximum is if nothing exceeds `least`.
        let mut firsts = Buffer::<i64>::new(window.outputs())?;
        firsts.fill(i64::MAX);
        window.runs(|run, stride| {
            let places = firsts[run.outputs].iter_mut().zip(run.inputs.step_by(stride));
            places.for_each(|(first, at)| *first = (at as i64).min(*first));
        });
        ensure!(
            !firsts.contains(&i64::MAX),
            "{}: a window holds only padding; use less dilation",
            self.op
        );

        let size = planes * window.outputs();
        let tasks = values.chunks_mut(size).zip(indices.chunks_mut(size));
        cpu.for_each(tasks.zip(input.chunks(planes * window.inputs())), |((values, indices), input)| {
            values.fill(least);
            let outputs = values.chunks_mut(window.outputs()).zip(indices.chunks_mut(window.outputs()));
            for ((values, indices), plane) in outputs.zip(input.chunks(window.inputs())) {
                indices.copy_from_slice(&firsts);
                dispatch!(cpu.level(), _simd => window.runs(#[inline(always)] |run, stride| {
                    let (first, from) = (run.inputs.start, &plane[run.inputs]);
                    let places = values[run.outputs.clone()].iter_mut().zip(&mut indices[run.outputs]);
                    for (i, (best, index)) in places.enumerate() {
                        let value = from[i * stride];
                        let (is_nan, at) = (value.partial_cmp(&value).is_none(), first + i * stride);
                        // The mask and the new NaN keep the compiler from masked stores, which are
                        // very slow on AMD's CPUs.
                        *index = if (value > *best) | is_nan { at as i64 } else { *index & i64::MAX };
                        *best = if is_nan { T::from_f64(f64::NAN) } else { math::max(*best, value) };
                    }
                }));
            }
        })?;
        Ok((values.into_tensor(&self.output_shape), indices.into_tensor(&self.output_shape)))
    }

    fn mean(
        self: Arc<Self>,
        input: &Tensor,
        count_padding: bool,
        divisor: Option<i64>,
    ) -> Result<Tensor> {
        input.require_float(self.op)?;
        ensure!(divisor != Some(0), "{} cannot divide by a divisor_override of 0", self.op);
        let counted = |axis: Axis, place: usize| {
            let (start, end) = (place * axis.stride, axis.before + axis.input);
            let (low, high) =
                if count_padding { (0, end + axis.before) } else { (axis.before, end) };
            (high.min(start + axis.kernel) - low.max(start)) as f64
        };
        let [down, across] = self.window.axes;
        let mut divisors = Buffer::<f64>::new(self.window.outputs())?;
        for (row, divisors) in divisors.chunks_mut(across.output).enumerate() {
            for (column, slot) in divisors.iter_mut().enumerate() {
                *slot = divisor.map_or(counted(down, row) * counted(across, column), |n| n as f64);
            }
        }
        let divisors = divisors.into_tensor(&[self.window.outputs()]);
        self.average(input, &divisors, false)
    }

    /// The means of windows; or with `adjoint`, each output shared among its window's inputs.
    fn average(
        self: &Arc<Self>,
        from: &Tensor,
        divisors: &Tensor,
        adjoint: bool,
    ) -> Result<Tensor> {
        let out = with_float!(from.dtype(), T => self.sums::<T>(from, divisors, adjoint))?
            .to(from.dtype())?;
        let pool = self.clone();
        out.record("AvgPoolBackward", [from], [divisors], move |pass| {
            pass.give(0, |pass| pool.average(pass.grad(), &pass.saved(0)?, !adjoint))
        })?;
        Ok(out)
    }

    fn sums<T: Factor>(&self, from: &Tensor, divisors: &Tensor, adjoint: bool) -> Result<Tensor> {
        let (window, (cpu, planes)) = (&self.window, self.share()?);
        let (shape, read, written) = match adjoint {
            false => (&self.output_shape, window.inputs(), window.outputs()),
            true => (&self.input_shape, window.outputs(), window.inputs()),
        };
        let mut out = Buffer::<T>::new(layout::count(shape)?)?;
        let (from, divisors) = (from.values::<T>()?, divisors.values::<T>()?);
        cpu.for_each(out.chunks_mut(planes * written).zip(from.chunks(planes * read)), |(out, from)| {
            out.fill(T::ZERO);
            dispatch!(cpu.level(), _simd => for (out, from) in out.chunks_mut(written).zip(from.chunks(read)) {
                if adjoint {
                    window.runs(#[inline(always)] |run, stride| {
                        let to = &mut out[run.inputs];
                        let shares = from[run.outputs.clone()].iter().zip(&divisors[run.outputs]);
                        shares.enumerate().for_each(|(i, (&x, &n))| to[i * stride] += x / n);
                    });
                } else {
                    window.runs(#[inline(always)] |run, stride| {
                        let from = &from[run.inputs];
                        out[run.outputs].iter_mut().enumerate().for_each(|(i, sum)| *sum += from[i * stride]);
                    });
                    out.iter_mut().zip(&*divisors).for_each(|(sum, &n)| *sum /= n);
                }
            });
        })?;
        Ok(out.into_tensor(shape))
    }
}
