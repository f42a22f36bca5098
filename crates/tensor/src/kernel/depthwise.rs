//! Convolution in which each channel has one filter of its own and the stride is 1, for which
//! patches would cost more than the arithmetic.
//!
//! The input is padded, and the output's rows are widened to match. Each tap is then one shift
//! along a whole plane.

use tensorwood_base::{Cpu, Result, dispatch};

use super::convolve::Convolution;
use super::gemm::{self, Factor};
use super::pack::{Axis, pack};
use super::reduce::sum_rows;
use crate::Buffer;

/// The planes of a task, which share their scratch.
const PLANES: usize = 16;

/// A convolution that suits this method.
pub struct Depthwise<'a> {
    sizes: &'a Convolution,
    /// The elements of a padded row, and of a padded plane.
    pitch: usize,
    padded: usize,
    /// The elements from the first of a widened output to the last.
    wide: usize,
    /// Where the input starts in a padded plane.
    corner: usize,
    shifts: Vec<usize>,
}

impl<'a> Depthwise<'a> {
    /// `None` if the convolution is of another kind, or the padded planes would be mostly waste.
    pub fn new(sizes: &'a Convolution) -> Option<Self> {
        let [down, across] = sizes.window.axes;
        if [sizes.channels, sizes.filters, down.stride, across.stride] != [1; 4] {
            return None;
        }
        let [height, pitch] = [down, across].map(|x| x.output + (x.kernel - 1) * x.dilation);
        let shift = |tap| {
            tap / across.kernel * down.dilation * pitch + tap % across.kernel * across.dilation
        };
        (height.saturating_mul(pitch) / 4 <= sizes.window.outputs()).then(|| Self {
            sizes,
            pitch,
            padded: height * pitch,
            wide: (down.output - 1) * pitch + across.output,
            corner: down.before * pitch + across.before,
            shifts: (0..sizes.window.taps()).map(shift).collect(),
        })
    }

    /// As [`Convolution::output`].
    pub fn output<T: Factor>(
        &self,
        input: &[T],
        weight: &[T],
        bias: Option<&[T]>,
        out: &mut [T],
    ) -> Result<()> {
        self.each(out, self.sizes.window.outputs(), 1, |cpu, image, out, [padded, wide]| {
            self.pad(cpu, input, image, padded);
            wide.fill(bias.map_or(T::ZERO, |bias| bias[image % self.sizes.groups]));
            for (weight, shift) in self.taps(weight, image) {
                add_multiple(cpu, wide, weight, &padded[shift..]);
            }
            let [rows, columns] = self.sizes.window.axes.map(|axis| axis.output);
            copy(cpu, [rows, columns], (wide, self.pitch), (out, columns));
        })
    }

    /// As [`Convolution::input_gradient`].
    pub fn input_gradient<T: Factor>(&self, weight: &[T], grad: &[T], out: &mut [T]) -> Result<()> {
        self.each(out, self.sizes.window.inputs(), 1, |cpu, image, out, [padded, wide]| {
            self.widen(cpu, grad, image, wide);
            padded.fill(T::ZERO);
            for (weight, shift) in self.taps(weight, image) {
                add_multiple(cpu, &mut padded[shift..], weight, wide);
            }
            let [rows, columns] = self.sizes.window.axes.map(|axis| axis.input);
            copy(cpu, [rows, columns], (&padded[self.corner..], self.pitch), (out, columns));
        })
    }

    /// As [`Convolution::weight_gradient`].
    pub fn weight_gradient<T: Factor>(&self, input: &[T], grad: &[T], out: &mut [T]) -> Result<()> {
        let Convolution { batch, groups, .. } = *self.sizes;
        self.each(out, self.shifts.len(), batch.max(1), |cpu, group, out, [padded, wide]| {
            out.fill(T::ZERO);
            for image in (group..batch * groups).step_by(groups) {
                self.pad(cpu, input, image, padded);
                self.widen(cpu, grad, image, wide);
                dispatch!(cpu.level(), _simd => for (sum, &shift) in out.iter_mut().zip(&self.shifts) {
                    *sum += T::of(sum_rows([&*wide, &padded[shift..][..self.wide]], |[g, x]| g * x));
                });
            }
        })
    }

    /// Runs `work`, which visits `planes` planes, on each `len` elements of `out`. It is lent a
    /// padded plane and a widened one, which start as zeros.
    fn each<T: Factor>(
        &self,
        out: &mut [T],
        len: usize,
        planes: usize,
        work: impl Fn(Cpu, usize, &mut [T], [&mut [T]; 2]) + Sync,
    ) -> Result<()> {
        let (count, nanoseconds) = (PLANES.div_ceil(planes), self.wide * self.shifts.len() / 16);
        gemm::each(
            out.chunks_mut(count * len).enumerate(),
            count * planes * nanoseconds,
            |cpu, (task, out)| {
                let mut room = Buffer::zeroed(self.padded + self.wide)?;
                for (i, out) in (task * count..).zip(out.chunks_mut(len)) {
                    work(cpu, i, out, room.split_at_mut(self.padded).into());
                }
                Ok(())
            },
        )
    }

    fn taps<T: Factor>(&self, weight: &[T], image: usize) -> impl Iterator<Item = (T, usize)> {
        let filter = &weight[image % self.sizes.groups * self.shifts.len()..];
        filter.iter().copied().zip(self.shifts.iter().copied())
    }

    fn pad<T: Factor>(&self, cpu: Cpu, input: &[T], image: usize, padded: &mut [T]) {
        let [rows, columns] = self.sizes.window.axes.map(|axis| axis.input);
        let plane = &input[image * rows * columns..];
        copy(cpu, [rows, columns], (plane, columns), (&mut padded[self.corner..], self.pitch));
    }

    fn widen<T: Factor>(&self, cpu: Cpu, grad: &[T], image: usize, wide: &mut [T]) {
        let [rows, columns] = self.sizes.window.axes.map(|axis| axis.output);
        copy(cpu, [rows, columns], (&grad[image * rows * columns..], columns), (wide, self.pitch));
    }
}

/// Copies a matrix from one pitch to another.
fn copy<T: Factor>(
    cpu: Cpu,
    [rows, columns]: [usize; 2],
    from: (&[T], usize),
    to: (&mut [T], usize),
) {
    let (rows, columns) = (Axis { len: rows, step: from.1 }, Axis { len: columns, step: 1 });
    pack(cpu.level(), from.0, rows, columns, to.0, to.1);
}

fn add_multiple<T: Factor>(cpu: Cpu, sums: &mut [T], factor: T, terms: &[T]) {
    dispatch!(cpu.level(), _simd => for (sum, &term) in sums.iter_mut().zip(terms) {
        *sum = factor.mul_add(term, *sum);
    });
}
