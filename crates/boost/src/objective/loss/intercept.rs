//! The constant margins that suit a loss best. Every sum is exact, so no order of rows changes them.

use tensorwood_base::{Cpu, Result, bail};

use super::derived::Margins;
use super::{Body, JOINT_ON_WORKERS, Loss};
use crate::Targets;
use crate::sum::sum_of;

/// The most times that each margin is settled in turn, and the share of its size by which one must
/// still move for that to go on.
const SWEEPS: (usize, f32) = (12, 1e-4);
/// A search widens by this factor, so many times at most.
const WIDENING: (f32, usize) = (4.0, 32);
const MOST_NARROWINGS: usize = 64;
/// A loss that is lower by less than this share may differ only by rounding.
const NOISE: f64 = 1e-4;

impl Loss {
    /// The margins of every output.
    pub(crate) fn intercept(&self, cpu: Cpu, targets: &Targets<'_>) -> Result<Vec<f32>> {
        let mut all = Vec::new();
        for targets in self.problems(targets) {
            let (plainest, mut margins) = self.starts(cpu, &targets)?;
            for _ in 0..if margins.len() == 1 { 1 } else { SWEEPS.0 } {
                let before = margins.clone();
                for margin in 0..margins.len() {
                    let slope_at = |value| {
                        let mut tried = margins.clone();
                        tried[margin] = value;
                        self.total_slope(cpu, margin, &tried, &targets)
                    };
                    margins[margin] = descend(margins[margin], slope_at)?.unwrap_or(plainest);
                }
                let is_settled =
                    |(old, new): (&f32, &f32)| (old - new).abs() <= SWEEPS.1 * new.abs();
                if before.iter().zip(&margins).all(is_settled) {
                    break;
                }
            }
            all.extend(margins);
        }
        Ok(all)
    }

    /// Of 0, 1 and the labels' mean: the first at which the loss is finite, and the best as margins.
    fn starts(&self, cpu: Cpu, targets: &Targets<'_>) -> Result<(f32, Vec<f32>)> {
        let mean = targets.mean_of(cpu, &targets.labels[..targets.rows], f64::from)? as f32;
        let (mut finite, count) = (Vec::new(), self.inputs().margins);
        for start in [0.0, 1.0, mean] {
            let loss = self.mean_at(cpu, Margins::All(&vec![start; count]), targets)?;
            finite.extend(loss.is_finite().then_some((start, loss)));
        }
        let (plainest, usual) = finite.first().copied().unwrap_or_default();
        finite.retain(|&(start, loss)| start == plainest || loss < usual - NOISE * usual.abs());
        finite.sort_by(|a, b| a.1.total_cmp(&b.1));
        for (start, _) in finite {
            let margins = vec![start; count];
            let slopes = (0..count).map(|margin| self.total_slope(cpu, margin, &margins, targets));
            if start == plainest || slopes.sum::<Result<f64>>()?.is_finite() {
                return Ok((plainest, margins));
            }
        }
        // The first round then says which row has no gradient.
        Ok((plainest, vec![plainest; count]))
    }

    /// The weighted mean of the rows' losses, or the one loss of them all.
    pub(super) fn mean_at(&self, cpu: Cpu, margins: Margins, targets: &Targets<'_>) -> Result<f64> {
        let total = match self.body()? {
            Body::Formula(derived) => derived.value.total(cpu, margins, targets)?,
            Body::Joint(_) if targets.group.has_joined() => bail!("{JOINT_ON_WORKERS}"),
            Body::Joint(joint) => match joint.values(&spread(margins, targets.rows), targets)? {
                values if joint.is_of_all_rows() => return Ok(values[0].into()),
                values => sum_of(cpu, targets.group, &values, targets.weights)?,
            },
        };
        Ok(total / targets.total_weight(cpu)?)
    }

    fn total_slope(
        &self,
        cpu: Cpu,
        margin: usize,
        margins: &[f32],
        targets: &Targets<'_>,
    ) -> Result<f64> {
        let margins = Margins::All(margins);
        if let Body::Formula(derived) = self.body()? {
            return derived.slope(margin).total(cpu, margins, targets);
        }
        let slopes = self.slopes(cpu, margin, &spread(margins, targets.rows), targets)?;
        let sizes: Vec<_> = slopes.iter().map(|slope| slope.abs()).collect();
        let [total, size] =
            [slopes, sizes].map(|terms| sum_of(cpu, targets.group, &terms, targets.weights));
        // Where moving all rows together changes nothing, as in ranking, what is left is rounding.
        total.and_then(|total| Ok(if total.abs() <= 1e-5 * size? { 0.0 } else { total }))
    }
}

fn spread(margins: Margins<'_>, rows: usize) -> Vec<f32> {
    match margins {
        Margins::Each(all) => all.to_vec(),
        Margins::All(values) => values.iter().flat_map(|&value| vec![value; rows]).collect(),
    }
}

/// The nearest minimum downhill from `start`, unless the loss falls for ever.
fn descend(start: f32, mut slope_at: impl FnMut(f32) -> Result<f64>) -> Result<Option<f32>> {
    let first = slope_at(start)?;
    if first == 0.0 || first.is_nan() {
        return Ok(Some(start));
    }
    // Positive while the way is still down. Where it is not finite, the loss is out of its range.
    let mut pull_at = |place: f32| slope_at(place).map(|slope| slope * first.signum());
    let unit = if start == 0.0 { 1.0 } else { start.abs() };
    let (mut near, mut flat) = ((start, first.abs()), 0);
    let mut far = None;
    for widening in 0..WIDENING.1 {
        let place = start - unit * WIDENING.0.powi(widening as i32) * first.signum() as f32;
        match pull_at(place)? {
            // A flat stretch may be the minimum, or a slope that has only underflowed.
            0.0 if flat == 2 => break,
            0.0 => flat += 1,
            pull if pull > 0.0 && pull.is_finite() => near = (place, pull),
            pull => {
                far = Some((place, pull));
                break;
            }
        }
    }
    let Some(mut far) = far else { return Ok(None) };
    // False position, with a halving whenever that has not halved the range itself.
    let mut must_halve = false;
    for _ in 0..MOST_NARROWINGS {
        let range = far.0 - near.0;
        let share = near.1 / (near.1 - far.1);
        let share = if must_halve || !(share > 0.0 && share < 1.0) { 0.5 } else { share };
        let place = near.0 + range * share as f32;
        if place == near.0 || place == far.0 {
            if share == 0.5 || (far.1.is_finite() && near.1.min(-far.1) <= 1e-6 * first.abs()) {
                break;
            }
            must_halve = true;
            continue;
        }
        match pull_at(place)? {
            0.0 => return Ok(Some(place)),
            pull if pull > 0.0 && pull.is_finite() => near = (place, pull),
            pull => far = (place, pull),
        }
        must_halve = !must_halve && (far.0 - near.0).abs() > range.abs() / 2.0;
    }
    if !far.1.is_finite() {
        // It falls until it is undefined or overflows.
        return Ok(None);
    }
    Ok(Some(if -far.1 < near.1 { far.0 } else { near.0 }))
}
