//! Convolution and its two adjoints, as matrix products with each image's patches.
//!
//! All tensors are contiguous. An image is the channels of one group of one sample.

use std::ops::Range;

use tensorwood_base::{Cpu, Result, dispatch};

use super::depthwise::Depthwise;
use super::gemm::{self, Factor, Matrices, Product, Start};
use super::pack::{Axis, pack};
use super::window::Window;
use crate::{Buffer, kernel, layout};

/// The weight gradient is summed in this many shares of the batch at most.
const SHARES: usize = 8;

/// The patches that are made at once take about this many bytes, so that they stay in cache.
const BAND_BYTES: usize = 256 << 10;

/// Fills `to` with every `stride`th of `from`, if it has `N` elements or more: `N` at a time, the last
/// overlapping. Rows of images are too short for the loops that the compiler would make.
#[inline(always)]
fn copy_strided<T: Copy, const N: usize>(to: &mut [T], from: &[T], stride: usize) -> bool {
    let Some(last) = to.len().checked_sub(N) else { return false };
    for at in (0..to.len().div_ceil(N)).map(|vector| (vector * N).min(last)) {
        let from = &from[at * stride..][..=(N - 1) * stride];
        let values: [T; N] = std::array::from_fn(|i| from[i * stride]);
        to[at..][..N].copy_from_slice(&values);
    }
    true
}

/// Adds `from` to every `stride`th of `to`, in vectors that suit a short row.
#[inline(always)]
fn add_strided<T: Factor>(to: &mut [T], from: &[T], stride: usize) {
    #[inline(always)]
    fn by<T: Factor, const N: usize>(
        to: &mut [T],
        from: &[T],
        stride: usize,
        mut at: usize,
    ) -> usize {
        for terms in from[at..].as_chunks::<N>().0 {
            let sums = &mut to[at * stride..][..=(N - 1) * stride];
            let values: [T; N] = std::array::from_fn(|i| sums[i * stride] + terms[i]);
            (0..N).for_each(|i| sums[i * stride] = values[i]);
            at += N;
        }
        at
    }

    let done = by::<T, 16>(to, from, stride, 0);
    let done = by::<T, 4>(to, from, stride, done);
    by::<T, 1>(to, from, stride, done);
}

/// Some rows of an output plane, and their places in it.
struct Band {
    rows: Range<usize>,
    places: Range<usize>,
}

/// The sizes of a convolution.
pub struct Convolution {
    /// How the filters slide.
    pub window: Window,
    /// The samples.
    pub batch: usize,
    /// The groups of channels, which do not mix.
    pub groups: usize,
    /// The input channels of a group.
    pub channels: usize,
    /// The output channels of a group.
    pub filters: usize,
}

impl Convolution {
    /// The filters of a group, the weights of a filter, and the places of the window.
    fn sizes(&self) -> [usize; 3] {
        [self.filters, self.channels * self.window.taps(), self.window.outputs()]
    }

    /// Roughly how long an image takes.
    fn nanoseconds(&self) -> usize {
        let [filters, weights, places] = self.sizes();
        ((filters + 8) * weights).saturating_mul(places) / 40
    }

    fn bands<T>(&self) -> impl Iterator<Item = Band> {
        let ([_, weights, _], [height, width]) =
            (self.sizes(), self.window.axes.map(|axis| axis.output));
        let fitting = BAND_BYTES / size_of::<T>() / weights.saturating_mul(width).max(1);
        // Whole tiles of the product, where the width is a power of two.
        let step = (fitting + 1).next_power_of_two().max(64_usize.div_ceil(width));
        (0..height).step_by(step).map(move |first| {
            let end = height.min(first + step);
            Band { rows: first..end, places: first * width..end * width }
        })
    }

    /// A matrix with a row for each weight of a filter, of the inputs that it meets at each place.
    fn patches<T: Factor>(
        &self,
        cpu: Cpu,
        input: &[T],
        image: usize,
        band: &Band,
    ) -> Result<Buffer<T>> {
        let ([_, weights, _], window, places) = (self.sizes(), &self.window, band.places.len());
        let mut patches = Buffer::<T>::new(layout::count(&[weights, places])?)?;
        let planes = input[image * self.channels * window.inputs()..].chunks(window.inputs());
        for (patches, plane) in patches.chunks_mut(window.taps() * places).zip(planes) {
            if window.is_padded() {
                patches.fill(T::ZERO);
            }
            if window.only_shifts() {
                window.shifts(band.rows.clone(), |run, wrapped| {
                    let to = &mut patches[run.tap * places..][run.outputs];
                    to.copy_from_slice(&plane[run.inputs]);
                    wrapped.clear(to);
                });
                continue;
            }
            dispatch!(cpu.level(), _simd => window.runs_in(band.rows.clone(), #[inline(always)] |run, stride| {
                let (to, from) = (&mut patches[run.tap * places..][run.outputs], &plane[run.inputs]);
                let _ = copy_strided::<T, 16>(to, from, stride)
                    || copy_strided::<T, 4>(to, from, stride)
                    || copy_strided::<T, 1>(to, from, stride);
            }));
        }
        Ok(patches)
    }

    /// Writes the output, which must not be empty.
    pub fn output<T: Factor>(
        &self,
        input: &[T],
        weight: &[T],
        bias: Option<&[T]>,
        out: &mut [T],
    ) -> Result<()> {
        if let Some(depthwise) = Depthwise::new(self) {
            return depthwise.output(input, weight, bias, out);
        }
        let [filters, weights, places] = self.sizes();
        gemm::each(
            out.chunks_mut(filters * places).enumerate(),
            self.nanoseconds(),
            |cpu, (image, out)| {
                let first = image % self.groups * filters;
                self.bands::<T>().try_for_each(|band| {
                    let width = band.places.len();
                    Product {
                        shape: &[filters, width],
                        depth: weights,
                        a: Matrices::new(&weight[first * weights..], &[weights, 1]),
                        b: Matrices::new(&self.patches(cpu, input, image, &band)?, &[width, 1]),
                        start: bias.map_or(Start::Zero, |bias| {
                            Start::From(Matrices::new(&bias[first..], &[1, 0]))
                        }),
                    }
                    .write(cpu, &mut out[band.places.start..], &[places, 1])
                })
            },
        )
    }

    /// Writes the gradient of the input, which must not be empty.
    pub fn input_gradient<T: Factor>(&self, weight: &[T], grad: &[T], out: &mut [T]) -> Result<()> {
        if let Some(depthwise) = Depthwise::new(self) {
            return depthwise.input_gradient(weight, grad, out);
        }
        let ([filters, weights, places], window) = (self.sizes(), &self.window);
        gemm::each(
            out.chunks_mut(self.channels * window.inputs()).enumerate(),
            self.nanoseconds(),
            |cpu, (image, out)| {
                let (weight, grad) = (
                    &weight[image % self.groups * filters * weights..],
                    &grad[image * filters * places..],
                );
                out.fill(T::ZERO);
                for band in self.bands::<T>() {
                    let width = band.places.len();
                    let mut patches = Buffer::<T>::new(layout::count(&[weights, width])?)?;
                    Product {
                        shape: &[weights, width],
                        depth: filters,
                        a: Matrices::new(weight, &[1, weights]),
                        b: Matrices::new(
                            grad.get(band.places.start..).unwrap_or_default(),
                            &[places, 1],
                        ),
                        start: Start::Zero,
                    }
                    .write(cpu, &mut patches, &[width, 1])?;
                    for (plane, patches) in out
                        .chunks_mut(window.inputs())
                        .zip(patches.chunks_mut(window.taps() * width))
                    {
                        if window.only_shifts() {
                            dispatch!(cpu.level(), _simd => window.shifts(band.rows.clone(), #[inline(always)] |run, wrapped| {
                                let from = &mut patches[run.tap * width..][run.outputs];
                                wrapped.clear(from);
                                add_strided(&mut plane[run.inputs], from, 1);
                            }));
                            continue;
                        }
                        dispatch!(cpu.level(), _simd => window.runs_in(band.rows.clone(), #[inline(always)] |run, stride| {
                            let (to, from) = (&mut plane[run.inputs], &patches[run.tap * width..][run.outputs]);
                            add_strided(to, from, stride);
                        }));
                    }
                }
                Ok(())
            },
        )
    }

    /// Writes the gradient of the weight, which must not be empty.
    pub fn weight_gradient<T: Factor>(&self, input: &[T], grad: &[T], out: &mut [T]) -> Result<()> {
        if let Some(depthwise) = Depthwise::new(self) {
            return depthwise.weight_gradient(input, grad, out);
        }
        let [filters, weights, places] = self.sizes();
        let shares = self.batch.clamp(1, SHARES);
        let mut partial = Buffer::<T>::zeroed(layout::count(&[shares, out.len()])?)?;
        gemm::each(
            partial.chunks_mut(filters * weights).enumerate(),
            self.nanoseconds().saturating_mul(self.batch / shares),
            |cpu, (i, sums)| {
                let (share, group) = (i / self.groups, i % self.groups);
                (share..self.batch).step_by(shares).try_for_each(|sample| {
                    let image = sample * self.groups + group;
                    self.bands::<T>().try_for_each(|band| {
                        let (first, depth) =
                            (image * filters * places + band.places.start, band.places.len());
                        // Transposed, so that the patches are read where they lie.
                        Product {
                            shape: &[weights, filters],
                            depth,
                            a: Matrices::new(&self.patches(cpu, input, image, &band)?, &[depth, 1]),
                            b: Matrices::new(&grad[first..], &[1, places]),
                            start: Start::Output,
                        }
                        .write(cpu, sums, &[filters, 1])
                    })
                })
            },
        )?;
        let (cpu, mut totals) = (kernel::cpu(usize::MAX)?, Buffer::<T>::new(out.len())?);
        gemm::add_parts(cpu, &partial, &mut totals)?;
        let (down, across) = (Axis { len: filters, step: 1 }, Axis { len: weights, step: filters });
        for (out, totals) in out.chunks_mut(filters * weights).zip(totals.chunks(filters * weights))
        {
            pack(cpu.level(), totals, down, across, out, weights);
        }
        Ok(())
    }
}
