//! The geometry of a window that slides over a plane, for convolution and pooling.

use std::ops::Range;

use tensorwood_base::{Result, bail, ensure};

use crate::{Dims, Element};

/// How a window slides along one dimension.
#[derive(Clone, Copy)]
pub struct Axis {
    /// The size of the input.
    pub input: usize,
    /// The places that the window stops at.
    pub output: usize,
    /// The taps of the window.
    pub kernel: usize,
    /// The step from one place to the next.
    pub stride: usize,
    /// The step from one tap to the next.
    pub dilation: usize,
    /// The padding before the input.
    pub before: usize,
}

/// The places at which one tap of a window is over the input rather than the padding.
#[derive(Clone)]
pub struct Span {
    /// Which tap.
    pub tap: usize,
    /// The places, of which there is at least one.
    pub places: Range<usize>,
    /// Where in the input the tap is at the first of them.
    pub first: usize,
}

/// Reads an argument with one value, or one for each of the last `rank` dimensions of a plane.
/// Where `rank` is 1, the plane has one row, along which the argument is `least`.
pub fn per_axis(
    op: &str,
    name: &str,
    values: &[i64],
    rank: usize,
    least: i64,
) -> Result<[usize; 2]> {
    ensure!(
        values.iter().all(|value| (least..=i32::MAX.into()).contains(value)),
        "{op} needs {name} from {least} to {}, but got {values:?}",
        i32::MAX
    );
    let pair = match (values, rank) {
        (&[across], 1) => [least, across],
        (&[both], 2) => [both, both],
        (&[down, across], 2) => [down, across],
        _ => {
            bail!("{op} needs one {name}, or one for each of {rank} dimensions, but got {values:?}")
        }
    };
    Ok(pair.map(|value| value as usize))
}

/// The shape of `input` as a batch of planes in channels.
pub fn planes(op: &str, shape: &[usize], rank: usize) -> Result<[usize; 4]> {
    Ok(match (shape, rank) {
        (&[channels, width], 1) => [1, channels, 1, width],
        (&[batch, channels, width], 1) => [batch, channels, 1, width],
        (&[channels, height, width], 2) => [1, channels, height, width],
        (&[batch, channels, height, width], 2) => [batch, channels, height, width],
        _ => {
            let plane = if rank == 1 { "length" } else { "height, width" };
            bail!(
                "{op} needs an input of shape [batch, channels, {plane}] or [channels, {plane}], \
                 not {shape:?}"
            )
        }
    })
}

impl Axis {
    /// With `overhang`, a last window that starts in the input may pass the end of the padding.
    ///
    /// # Errors
    ///
    /// If the window does not fit.
    pub fn new(
        op: &str,
        input: usize,
        [kernel, stride, dilation]: [usize; 3],
        [before, after]: [usize; 2],
        overhang: bool,
    ) -> Result<Self> {
        ensure!(
            input > 0 && kernel > 0,
            "{op} cannot slide a window of size {kernel} over an input of size {input}"
        );
        let (padded, extent) =
            (before + input + after, (kernel - 1).saturating_mul(dilation).saturating_add(1));
        let Some(slack) = (padded + if overhang { stride - 1 } else { 0 }).checked_sub(extent)
        else {
            bail!(
                "{op}: the window spans {extent} elements, but the padded input has only {padded}; \
                 use a smaller kernel or more padding"
            );
        };
        let last = slack / stride;
        let output = last + usize::from(!overhang || last * stride < before + input);
        Ok(Self { input, output, kernel, stride, dilation, before })
    }

    /// The spans of the taps that ever meet the input, in order.
    pub fn spans(self) -> Vec<Span> {
        let Self { input, output, kernel, stride, dilation, before } = self;
        let earliest = before.saturating_sub((output - 1) * stride) / dilation;
        let span = |tap: usize| {
            let start = before.saturating_sub(tap * dilation).div_ceil(stride);
            let end = (before + input - tap * dilation).div_ceil(stride).min(output);
            let first = start * stride + tap * dilation - before;
            (start < end).then_some(Span { tap, places: start..end, first })
        };
        (earliest..kernel.min((before + input).div_ceil(dilation))).filter_map(span).collect()
    }
}

/// A window over a plane.
pub struct Window {
    /// Down and across.
    pub axes: [Axis; 2],
    spans: [Vec<Span>; 2],
}

/// A stretch of one row of outputs, and the inputs that one tap puts under it.
pub struct Run {
    /// The tap, in row-major order.
    pub tap: usize,
    /// Positions in the output plane.
    pub outputs: Range<usize>,
    /// Positions in the input plane, of which those a stride apart count.
    pub inputs: Range<usize>,
}

/// The places in a run of [`Window::shifts`] where its tap is over the padding between two rows.
pub struct Wrapped {
    /// The places of a row that are over the input, and all of them.
    kept: usize,
    width: usize,
}

impl Wrapped {
    /// Sets them to zero.
    #[inline(always)]
    pub fn clear<T: Element>(&self, run: &mut [T]) {
        for column in self.kept..self.width {
            run.iter_mut().skip(column).step_by(self.width).for_each(|value| *value = T::ZERO);
        }
    }
}

impl Window {
    /// The window with these axes.
    pub fn new(axes: [Axis; 2]) -> Self {
        Self { axes, spans: axes.map(Axis::spans) }
    }

    /// The elements of an input plane.
    pub fn inputs(&self) -> usize {
        self.axes[0].input * self.axes[1].input
    }

    /// The elements of an output plane.
    pub fn outputs(&self) -> usize {
        self.axes[0].output * self.axes[1].output
    }

    /// The elements of the window.
    pub fn taps(&self) -> usize {
        self.axes[0].kernel * self.axes[1].kernel
    }

    /// Whether any tap is ever over the padding.
    pub fn is_padded(&self) -> bool {
        let places = |spans: &Vec<Span>| spans.iter().map(|span| span.places.len()).sum::<usize>();
        self.axes
            .iter()
            .zip(&self.spans)
            .any(|(axis, spans)| places(spans) < axis.kernel * axis.output)
    }

    /// `shape`, with its last `rank` sizes changed to the output's.
    pub fn output_shape(&self, shape: &[usize], rank: usize) -> Dims {
        let sizes = self.axes[2 - rank..].iter().map(|axis| axis.output);
        shape[..shape.len() - rank].iter().copied().chain(sizes).collect()
    }

    /// Visits every pair of an output and an input under its window, tap by tap, with the stride
    /// across. The commonest strides are constants, for which loops vectorise.
    #[inline(always)]
    pub fn runs(&self, visit: impl FnMut(Run, usize)) {
        self.runs_in(0..self.axes[0].output, visit);
    }

    /// Whether each tap only shifts the plane, as a stride of one and padding that keeps the width do.
    pub fn only_shifts(&self) -> bool {
        let [down, across] = self.axes;
        down.stride == 1 && across.stride == 1 && across.input == across.output
    }

    /// As [`runs_in`](Self::runs_in) for a window that [`only_shifts`](Self::only_shifts), with one
    /// run for each tap, which goes on from row to row.
    #[inline(always)]
    pub fn shifts(&self, band: Range<usize>, mut visit: impl FnMut(Run, Wrapped)) {
        let Axis { kernel, input: width, .. } = self.axes[1];
        for rows in &self.spans[0] {
            let (top, bottom) = (rows.places.start.max(band.start), rows.places.end.min(band.end));
            for columns in self.spans[1].iter().filter(|_| top < bottom) {
                let (tap, kept) = (rows.tap * kernel + columns.tap, columns.places.len());
                let output = (top - band.start) * width + columns.places.start;
                let input = (rows.first + top - rows.places.start) * width + columns.first;
                let len = (bottom - top - 1) * width + kept;
                visit(
                    Run { tap, outputs: output..output + len, inputs: input..input + len },
                    Wrapped { kept, width },
                );
            }
        }
    }

    /// The [`runs`](Self::runs) in a band of the output's rows, whose start counts as position 0.
    #[inline(always)]
    pub fn runs_in(&self, band: Range<usize>, mut visit: impl FnMut(Run, usize)) {
        let [down, across] = self.axes;
        for rows in &self.spans[0] {
            for columns in &self.spans[1] {
                let (tap, len) = (rows.tap * across.kernel + columns.tap, columns.places.len());
                for row in rows.places.start.max(band.start)..rows.places.end.min(band.end) {
                    let output = (row - band.start) * across.output + columns.places.start;
                    let input_row = rows.first + (row - rows.places.start) * down.stride;
                    let input = input_row * across.input + columns.first;
                    let inputs = input..input + (len - 1) * across.stride + 1;
                    let run = Run { tap, outputs: output..output + len, inputs };
                    match across.stride {
                        1 => visit(run, 1),
                        2 => visit(run, 2),
                        stride => visit(run, stride),
                    }
                }
            }
        }
    }
}
