//! Convolution and its two adjoints, as matrix products with each image's patches.
//!
//! All tensors are contiguous. An image is the channels of one group of one sample.

use tensorwood_base::{Cpu, Result, dispatch};

use super::depthwise::Depthwise;
use super::gemm::{self, Factor, Matrices, Product, Start};
use super::window::Window;
use crate::{Buffer, kernel, layout};

/// The weight gradient is summed in this many shares of the batch at most.
const SHARES: usize = 8;

const LANES: usize = 8;

/// Covers `0..len` with starts and lengths: whole vectors if it can, the last overlapping, and else
/// single elements. Rows of images are too short for the loops that the compiler would make.
#[inline(always)]
fn in_vectors(len: usize, mut visit: impl FnMut(usize, usize)) {
    if len < LANES {
        return (0..len).for_each(|at| visit(at, 1));
    }
    for vector in 0..len.div_ceil(LANES) {
        visit((vector * LANES).min(len - LANES), LANES);
    }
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

    /// A matrix with a row for each weight of a filter, of the inputs that it meets at each place.
    fn patches<T: Factor>(&self, cpu: Cpu, input: &[T], image: usize) -> Result<Buffer<T>> {
        let ([_, weights, places], window) = (self.sizes(), &self.window);
        let mut patches = Buffer::<T>::new(layout::count(&[weights, places])?)?;
        let planes = input[image * self.channels * window.inputs()..].chunks(window.inputs());
        for (patches, plane) in patches.chunks_mut(window.taps() * places).zip(planes) {
            if window.is_padded() {
                patches.fill(T::ZERO);
            }
            dispatch!(cpu.level(), _simd => window.runs(#[inline(always)] |run, stride| {
                let (to, from) = (&mut patches[run.tap * places..][run.outputs], &plane[run.inputs]);
                in_vectors(to.len(), #[inline(always)] |at, len| {
                    let from = &from[at * stride..][..=(len - 1) * stride];
                    let values: [T; LANES] = std::array::from_fn(|i| from[i.min(len - 1) * stride]);
                    to[at..][..len].copy_from_slice(&values[..len]);
                });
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
                Product {
                    shape: &[filters, places],
                    depth: weights,
                    a: Matrices::new(&weight[first * weights..], &[weights, 1]),
                    b: Matrices::new(&self.patches(cpu, input, image)?, &[places, 1]),
                    start: bias.map_or(Start::Zero, |bias| {
                        Start::From(Matrices::new(&bias[first..], &[1, 0]))
                    }),
                }
                .write(cpu, out, &[places, 1])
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
                let mut patches = Buffer::<T>::new(layout::count(&[weights, places])?)?;
                Product {
                    shape: &[weights, places],
                    depth: filters,
                    a: Matrices::new(
                        &weight[image % self.groups * filters * weights..],
                        &[1, weights],
                    ),
                    b: Matrices::new(&grad[image * filters * places..], &[places, 1]),
                    start: Start::Zero,
                }
                .write(cpu, &mut patches, &[places, 1])?;
                for (plane, patches) in
                    out.chunks_mut(window.inputs()).zip(patches.chunks(window.taps() * places))
                {
                    plane.fill(T::ZERO);
                    dispatch!(cpu.level(), _simd => window.runs(#[inline(always)] |run, stride| {
                        let (to, from) = (&mut plane[run.inputs], &patches[run.tap * places..][run.outputs]);
                        from.iter().enumerate().for_each(|(i, &from)| to[i * stride] += from);
                    }));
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
                    Product {
                        shape: &[filters, weights],
                        depth: places,
                        a: Matrices::new(&grad[image * filters * places..], &[places, 1]),
                        b: Matrices::new(&self.patches(cpu, input, image)?, &[1, places]),
                        start: Start::Output,
                    }
                    .write(cpu, sums, &[weights, 1])
                })
            },
        )?;
        gemm::add_parts(kernel::cpu(usize::MAX)?, &partial, out)
    }
}
