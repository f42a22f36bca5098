//! Normalising channels: over a batch, or in groups within each sample.

use smallvec::{SmallVec, smallvec};
use tensorwood_base::{Result, bail, ensure};

use super::layer_norm::{Parameter, affine, check_parameter, standardized};
use crate::kernel::channels::Channels;
use crate::{Buffer, Dims, Element, Float, Tensor, op, with_element, with_float};

/// Gives each channel (dimension 1) mean 0 and variance 1, then multiplies by `weight` and adds
/// `bias`. In `training` it uses the batch's statistics, and moves the running ones towards them by
/// `momentum`; otherwise it uses the running ones.
#[op("nn.functional.batch_norm", mutates)]
#[expect(clippy::too_many_arguments, reason = "this is PyTorch's signature")]
fn batch_norm(
    input: &Tensor,
    #[required] running_mean: Option<&Tensor>,
    #[required] running_var: Option<&Tensor>,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    #[or(false)] training: bool,
    #[or(0.1)] momentum: f64,
    #[or(1e-5)] eps: f64,
) -> Result<Tensor> {
    const OP: &str = "batch_norm";
    let layout = channels(OP, input, weight, bias)?;
    for (name, running) in [("running_mean", running_mean), ("running_var", running_var)] {
        check_parameter(OP, name, running, &[layout.count], input)?;
        ensure!(
            !running.is_some_and(Tensor::requires_grad),
            "batch_norm has no gradient for {name}; detach it, or register it as a buffer"
        );
    }
    ensure!(
        eps > 0.0 || eps == 0.0 && !training,
        "batch_norm needs an eps above 0, which may be 0 outside training, not {eps}"
    );
    ensure!(
        !training || layout.outer * layout.inner != 1,
        "Expected more than 1 value per channel when training, but batch_norm got shape {:?}; use \
         a larger batch, drop the last one, or call .eval()",
        input.shape()
    );
    let statistics = match (running_mean, running_var) {
        (Some(mean), Some(variance)) if training => {
            Statistics::Tracked { mean, variance, momentum }
        }
        (Some(mean), Some(variance)) => Statistics::Fixed { mean, variance },
        (None, None) if training => Statistics::Own,
        _ => bail!("batch_norm needs both running_mean and running_var, or in training neither"),
    };
    Norm { layout, groups: None, eps }.apply(input, weight, bias, statistics)
}

/// Splits the channels (dimension 1) into `num_groups`, gives each group of each sample mean 0 and
/// variance 1, then multiplies each channel by `weight` and adds `bias`.
#[op("group_norm", "nn.functional.group_norm")]
fn group_norm(
    input: &Tensor,
    num_groups: i64,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    #[or(1e-5)] eps: f64,
) -> Result<Tensor> {
    let Channels { outer, count, inner } = channels("group_norm", input, weight, bias)?;
    ensure!(
        num_groups > 0 && count.is_multiple_of(num_groups as usize),
        "group_norm needs a num_groups that divides the {count} channels, not {num_groups}"
    );
    let layout = Channels { outer: 1, count: outer * count, inner };
    Norm { layout, groups: Some(num_groups as usize), eps }.apply(
        input,
        weight,
        bias,
        Statistics::Own,
    )
}

fn channels(
    op: &str,
    input: &Tensor,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
) -> Result<Channels> {
    input.require_float(op)?;
    ensure!(
        input.ndim() >= 2,
        "{op} needs an input of shape [batch, channels, ...], not {:?}",
        input.shape()
    );
    let (outer, count, inner) = crate::kernel::lanes(input.shape(), 1);
    check_parameter(op, "weight", weight, &[count], input)?;
    check_parameter(op, "bias", bias, &[count], input)?;
    Ok(Channels { outer, count, inner })
}

/// Where the means and variances come from.
#[derive(Clone, Copy)]
enum Statistics<'a> {
    Own,
    /// The input's own, which also update running ones.
    Tracked {
        mean: &'a Tensor,
        variance: &'a Tensor,
        momentum: f64,
    },
    Fixed {
        mean: &'a Tensor,
        variance: &'a Tensor,
    },
}

/// A normalisation of cells, which are the channels of `layout`. For a batch these are the input's
/// channels. With `groups`, each sample has its own, and neighbours pool their statistics.
#[derive(Clone, Copy)]
struct Norm {
    layout: Channels,
    groups: Option<usize>,
    eps: f64,
}

/// A number for each cell.
type Cells<T> = SmallVec<[T; 64]>;

impl Norm {
    fn apply(
        self,
        input: &Tensor,
        weight: Option<&Tensor>,
        bias: Option<&Tensor>,
        source: Statistics,
    ) -> Result<Tensor> {
        if input.numel() == 0 {
            return affine(input.duplicate()?, weight, bias, channel_shape(input))?
                .to(input.dtype());
        }
        let (out, statistics) =
            with_float!(input.dtype(), T => self.forward::<T>(input, weight, bias, source)?);
        let (out, fixed) = (out.to(input.dtype())?, matches!(source, Statistics::Fixed { .. }));
        let name = if self.groups.is_some() { "GroupNormBackward" } else { "BatchNormBackward" };
        let saved = [Some(input), weight, bias, Some(&statistics)];
        out.record(name, [Some(input), weight, bias], saved, move |pass| {
            let (input, weight, statistics) = (pass.saved(0)?, pass.saved_if_any(1)?, pass.saved(3)?);
            if pass.builds_graph() {
                return pass.differentiate(&[Some(input), weight, pass.saved_if_any(2)?], |inputs| {
                    let input = inputs[0].as_ref().expect("the input is always there");
                    let normal = self.composed(input, fixed.then_some(&statistics))?;
                    affine(normal, inputs[1].as_ref(), inputs[2].as_ref(), channel_shape(input))?.to(input.dtype())
                });
            }
            let grads = with_float!(input.dtype(), T => {
                self.backward::<T>(&input, weight.as_ref(), &statistics, fixed, pass.grad(), pass.needs(0))?
            });
            for (i, grad) in grads.into_iter().enumerate() {
                grad.map_or(Ok(()), |grad| pass.give(i, |_| Ok(grad)))?;
            }
            Ok(())
        })?;
        Ok(out)
    }

    /// The normalised input, from ops that have derivatives of every order.
    fn composed(self, input: &Tensor, fixed: Option<&Tensor>) -> Result<Tensor> {
        let Channels { outer, count, inner } = self.layout;
        let normal = if let Some(statistics) = fixed {
            let part = |index| statistics.select(0, index)?.unsqueeze(1);
            input.reshape_to(&[outer, count, inner])?.sub(&part(0)?)?.mul(&part(1)?)?
        } else {
            let pooled = self.pooled(input);
            let cells = input.reshape_to(&[outer, count / pooled, pooled * inner])?;
            standardized(&cells, &[0, 2], true, self.eps)?
        };
        normal.reshape_to(input.shape())
    }

    /// How many cells share their statistics.
    fn pooled(self, input: &Tensor) -> usize {
        self.groups.map_or(1, |groups| input.shape()[1] / groups)
    }

    /// Turns the pairs of sums of each cell into means over its pool.
    fn average(self, sums: &mut [f64], pooled: usize) {
        let share = 1.0 / (self.layout.outer * pooled * self.layout.inner) as f64;
        sums.iter_mut().for_each(|sum| *sum *= share);
        if pooled > 1 {
            for pool in sums.as_chunks_mut::<2>().0.chunks_mut(pooled) {
                pool.fill(pool.iter().fold([0.0; 2], |[a, b], [c, d]| [a + c, b + d]));
            }
        }
    }

    /// Each cell's mean and variance.
    fn moments<T: Float>(self, values: &[T], pooled: usize) -> Result<[Cells<f64>; 2]> {
        let about = |centres: &[T]| {
            let deviations = |[x]: [T; 1], centre| [x - centre, (x - centre) * (x - centre)];
            let mut sums = self.layout.sums([values], centres, deviations)?;
            self.average(&mut sums, pooled);
            let sums = sums.as_chunks::<2>().0.iter();
            let means = sums.clone().zip(centres).map(|([rest, _], centre)| centre.widen() + rest);
            let variances = sums.map(|[rest, square]| (square - rest * rest).abs());
            Result::<[Cells<f64>; 2]>::Ok([means.collect(), variances.collect()])
        };
        let [means, variances] = about(&Cells::from_elem(T::ZERO, self.layout.count))?;
        // Squares about zero lose no more than two bits if zero lies among the values.
        let is_near =
            |(mean, &variance): (&f64, &f64)| mean * mean <= 3.0 * variance && variance.is_finite();
        if means.iter().zip(&variances).all(is_near) {
            return Ok([means, variances]);
        }
        about(&means.iter().map(|&mean| T::of(mean)).collect::<Cells<T>>())
    }

    /// The result, and a matrix of the cells' means above the reciprocals of their deviations.
    fn forward<T: Float>(
        self,
        input: &Tensor,
        weight: Option<&Tensor>,
        bias: Option<&Tensor>,
        source: Statistics,
    ) -> Result<(Tensor, Tensor)> {
        let (cells, channels) = (self.layout.count, input.shape()[1]);
        let values = input.values::<T>()?;
        let [means, variances] = if let Statistics::Fixed { mean, variance } = source {
            [mean.values::<f64>()?[..].into(), variance.values::<f64>()?[..].into()]
        } else {
            self.moments(&values, self.pooled(input))?
        };
        let mut statistics = Buffer::<T>::new(2 * cells)?;
        let (centres, scales) = statistics.split_at_mut(cells);
        centres.iter_mut().zip(&means).for_each(|(centre, &mean)| *centre = T::of(mean));
        for (scale, variance) in scales.iter_mut().zip(&variances) {
            *scale = T::of(1.0) / T::of(variance + self.eps).sqrt();
        }
        let out = {
            let (weight, bias) = (Parameter::<T>::read(weight)?, Parameter::<T>::read(bias)?);
            let (weight, mut bias) = (weight.or(1.0, channels), bias.or(0.0, channels));
            if cells > channels {
                bias = bias.repeat(cells / channels).into();
            }
            let slopes: Cells<T> =
                scales.iter().zip(weight.iter().cycle()).map(|(&s, &w)| s * w).collect();
            let line =
                |[x]: [T; 1], [centre, slope, bias]: [T; 3]| (x - centre).mul_add(slope, bias);
            self.layout.map([&values], [centres, &slopes, &bias], line)?
        };
        drop(values);
        if let Statistics::Tracked { mean, variance, momentum } = source {
            let count = (self.layout.outer * self.layout.inner) as f64;
            track(mean, &means, 1.0 - momentum, momentum)?;
            track(variance, &variances, 1.0 - momentum, momentum * count / (count - 1.0))?;
        }
        Ok((out.into_tensor(input.shape()), statistics.into_tensor(&[2, cells])))
    }

    /// The gradients of the input (if `wanted`), the weight and the bias.
    fn backward<T: Float>(
        self,
        input: &Tensor,
        weight: Option<&Tensor>,
        statistics: &Tensor,
        fixed: bool,
        grad: &Tensor,
        wanted: bool,
    ) -> Result<[Option<Tensor>; 3]> {
        let (cells, channels) = (self.layout.count, input.shape()[1]);
        let (values, grad, statistics) =
            (input.values::<T>()?, grad.values::<T>()?, statistics.read::<T>());
        let (centres, scales) = statistics.split_at(cells);
        let mut sums =
            self.layout.sums([&values, &grad], centres, |[x, g], centre| [g, g * (x - centre)])?;
        let weight = Parameter::<T>::read(weight)?;
        let weight = weight.or(1.0, channels);

        let mut totals: Cells<[f64; 2]> = smallvec![[0.0; 2]; channels];
        let samples = sums.as_chunks_mut::<2>().0.chunks_mut(channels).zip(scales.chunks(channels));
        for (sums, scales) in samples {
            for (((sums, scale), weight), totals) in
                sums.iter_mut().zip(scales).zip(&*weight).zip(&mut totals)
            {
                let [level, slope] = [sums[0], sums[1] * scale.widen()];
                *totals = [totals[0] + level, totals[1] + slope];
                *sums = [level * weight.widen(), slope * weight.widen()];
            }
        }
        let parameter = |index: usize| {
            let mut grad = Buffer::<T>::new(channels)?;
            grad.iter_mut().zip(&totals).for_each(|(grad, totals)| *grad = T::of(totals[index]));
            Result::<_>::Ok(Some(grad.into_tensor(&[channels])))
        };
        if !wanted {
            return Ok([None, parameter(1)?, parameter(0)?]);
        }

        let gains: Cells<T> =
            scales.iter().zip(weight.iter().cycle()).map(|(&s, &w)| s * w).collect();
        let out = if fixed {
            self.layout.map([&grad], [&gains], |[g], [gain]| g * gain)?
        } else {
            // The statistics absorb the part of the gradient that is linear in the input.
            self.average(&mut sums, self.pooled(input));
            let trends = sums.as_chunks::<2>().0.iter().zip(scales);
            let levels: Cells<T> =
                trends.clone().map(|(&[level, _], &s)| T::of(level) * s).collect();
            let slopes: Cells<T> = trends.map(|(&[_, slope], &s)| T::of(slope) * s * s).collect();
            let residual = |[x, g]: [T; 2], [centre, gain, level, slope]: [T; 4]| {
                g * gain - (x - centre).mul_add(slope, level)
            };
            self.layout.map([&values, &grad], [centres, &gains, &levels, &slopes], residual)?
        };
        Ok([Some(out.into_tensor(input.shape())), parameter(1)?, parameter(0)?])
    }
}

/// The shape in which a number for each channel broadcasts against `input`.
fn channel_shape(input: &Tensor) -> Dims {
    let mut shape: Dims = smallvec![1; input.ndim() - 1];
    shape[0] = input.shape()[1];
    shape
}

/// Sets `running` to `running * keep + latest * take`.
fn track(running: &Tensor, latest: &[f64], keep: f64, take: f64) -> Result<()> {
    let step = running.strides()[0].max(1);
    with_element!(running.dtype(), T => {
        for (value, latest) in running.write::<T>(&[])?.iter_mut().step_by(step).zip(latest) {
            *value = T::from_f64(value.to_f64() * keep + latest * take);
        }
    });
    Ok(())
}
