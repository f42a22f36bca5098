//! The gradients and Hessians that a round's trees are grown on.

use std::iter::zip;
use std::slice;
use std::sync::Arc;

use tensorwood_base::{Cpu, Result, dispatch};
use tensorwood_expr::{Expr, Input};

pub(crate) use super::derived::Evaluator;
use super::derived::{Formulas, Margins, finite_or, inputs};
use super::sample::take;
use super::{Body, JointLoss, Loss, Sample};
use crate::objective::elementwise::{CORNER, LEAST_HESSIAN};
use crate::objective::softmax::for_each_tile;
use crate::sum::TILE;
use crate::{GradientPair, Targets};

/// A slope is spent once no more than this share of it is left.
pub(super) const SPENT: f32 = 0.1;
/// The far side of a row's minimum counts as at most so many times as steep as the near one.
pub(super) const STEEPEST: f32 = 4096.0;
/// A row's reach is searched for within 2^±6 of twice the scale, and found to within 14%.
const OCTAVES: [f64; 5] = [3.0, 1.5, 0.75, 0.375, 0.1875];

/// Where a margin's Hessians come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Method {
    /// The size of the second derivative.
    Newton,
    /// The parabola whose slope turns as the row's does over its reach.
    Secant,
    /// The same, for the loss's mean over a window of the scale. The slopes of a loss that is mostly
    /// concave are otherwise all in the few rows that it fits already.
    Blurred,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    method: Method,
    /// The rows' typical reach.
    scale: f32,
    /// Multiplies both derivatives.
    gain: f32,
}

impl Step {
    pub fn new(method: Method, scale: f64, gain: f64) -> Self {
        let bounded = |value: f64| value.clamp(1e-30, 1e30) as f32;
        Self { method, scale: bounded(scale), gain: bounded(gain) }
    }
}

/// What a round's formula depends on. It spends no steps on factors that are 1.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Recipe {
    methods: Vec<Method>,
    has_gains: bool,
    has_weights: bool,
}

/// One round's formula. It takes a row's margins, labels and weight, and then the constants; and
/// gives a gradient and a Hessian for each margin.
pub(crate) struct Plan {
    pub formula: Arc<Evaluator>,
    pub constants: Vec<f32>,
}

impl Loss {
    /// The plan for a round in which `sample` stands for the rows. A joint loss has none.
    pub(crate) fn plan(&self, cpu: Cpu, sample: &Sample<'_>) -> Result<Option<Plan>> {
        let Body::Formula(derived) = self.body()? else { return Ok(None) };
        let derivatives = self.derivatives(cpu, &sample.margins, &sample.targets())?;
        let steps = self.survey(cpu, sample, &derivatives, false)?;
        let recipe = Recipe {
            methods: steps.iter().map(|(step, _)| step.method).collect(),
            has_gains: steps.iter().any(|(step, _)| step.gain != 1.0),
            has_weights: sample.is_of_weighted_rows,
        };
        let formula =
            derived.step(&recipe, |formulas| write(formulas, self.inputs().count(), &recipe));
        let constants = steps.iter().flat_map(|(step, _)| [step.scale, step.gain]).collect();
        Ok(Some(Plan { formula, constants }))
    }

    pub(crate) fn gradients(
        &self,
        cpu: Cpu,
        margins: &[f32],
        targets: &Targets<'_>,
        out: &mut [GradientPair],
    ) -> Result<()> {
        let (rows, mut start) = (targets.rows, 0);
        for targets in self.problems(targets) {
            let span = start..start + rows * self.inputs().margins;
            let (margins, out) = (&margins[span.clone()], &mut out[span.clone()]);
            start = span.end;
            if let Body::Joint(joint) = self.body()? {
                self.joint_gradients(cpu, &**joint, margins, &targets, out)?;
                continue;
            }
            let sample = Sample::of(&targets, |chosen| Ok(take(margins, rows, chosen)))?;
            let plan = self.plan(cpu, &sample)?.expect("a formula has a plan");
            plan.run(cpu, margins, &targets, out)?;
        }
        Ok(())
    }

    fn joint_gradients(
        &self,
        cpu: Cpu,
        joint: &dyn JointLoss,
        margins: &[f32],
        targets: &Targets<'_>,
        out: &mut [GradientPair],
    ) -> Result<()> {
        tensorwood_base::ensure!(!targets.group.has_joined(), "{}", super::JOINT_ON_WORKERS);
        let (rows, derivatives) = (targets.rows, self.derivatives(cpu, margins, targets)?);
        let sample = Sample::whole(margins, targets);
        let steps = self.survey(cpu, &sample, &derivatives, joint.is_of_all_rows())?;
        for (at, pair) in out.iter_mut().enumerate() {
            let ((step, reaches), row) = (&steps[at / rows], at % rows);
            let [slope, curvature] = derivatives.each_ref().map(|all| all[at]);
            let curvature = if curvature.is_finite() { curvature.abs() } else { 0.0 };
            let secant = reaches.get(row).map_or(0.0, |reach| {
                reach.turn / (2.0 * reach.distance.clamp(CORNER * step.scale, 128.0 * step.scale))
            });
            let factor = step.gain * targets.weight(row);
            let hessian = curvature.max(secant).max(LEAST_HESSIAN / step.gain) * factor;
            *pair = GradientPair { gradient: slope * factor, hessian };
        }
        Ok(())
    }
}

impl Plan {
    pub fn run(
        &self,
        cpu: Cpu,
        margins: &[f32],
        targets: &Targets<'_>,
        out: &mut [GradientPair],
    ) -> Result<()> {
        let results = 2 * margins.len() / targets.rows;
        for_each_tile(cpu, targets.rows, out, |at, runs| {
            let mut inputs = inputs(Margins::Each(margins), targets, at.clone());
            let weights = targets.weights.map(|weights| Input::Each(&weights[at.clone()]));
            inputs.push(weights.unwrap_or(Input::All(1.0)));
            inputs.extend(self.constants.iter().copied().map(Input::All));
            let (mut near, mut far) = ([0.0; 2 * TILE], Vec::new());
            let tile = near.get_mut(..results * at.len()).unwrap_or_else(|| {
                far.resize(results * at.len(), 0.0);
                &mut far
            });
            self.formula.run(cpu.level(), &inputs, tile);
            for (out, both) in zip(runs, tile.chunks(2 * at.len())) {
                let (gradients, hessians) = both.split_at(at.len());
                dispatch!(cpu.level(), _simd => {
                    for (pair, (&gradient, &hessian)) in zip(out, zip(gradients, hessians)) {
                        *pair = GradientPair { gradient, hessian };
                    }
                });
            }
        })
    }
}

/// The formula of a [`Plan`], for a loss of so many `inputs`.
fn write(formulas: &Formulas, inputs: usize, recipe: &Recipe) -> Vec<Expr> {
    let weight = Expr::input(inputs);
    let of_margin = |(margin, (method, [slope, curvature])): (usize, (&Method, &[Expr; 2]))| {
        let [scale, gain] = [1, 2].map(|at| Expr::input(inputs + 2 * margin + at));
        let at = |formula: &Expr, place: &Expr| {
            let input = |index| if index == margin { place.clone() } else { Expr::input(index) };
            Expr::substitute(slice::from_ref(formula), input).remove(0)
        };
        let mean_slope = |place: &Expr, width: &Expr| {
            let (high, low) = (place + width, place - width);
            (at(&formulas.value, &high) - at(&formulas.value, &low)) / (high - low)
        };
        let here = Expr::input(margin);
        let [gradient, hessian] = match method {
            Method::Newton => [slope.clone(), curvature.abs()],
            Method::Secant => {
                let corner = mean_slope(&here, &(&scale * CORNER));
                secant(&here, &scale, |place| at(slope, place), Some(corner))
            }
            Method::Blurred => {
                let blurred =
                    |place: &Expr| finite_or(&mean_slope(place, &scale), at(slope, place));
                secant(&here, &scale, blurred, None)
            }
        };
        let scaled =
            |derivative: Expr| if recipe.has_gains { derivative * &gain } else { derivative };
        let pair = [scaled(gradient), scaled(hessian).max(LEAST_HESSIAN)];
        if !recipe.has_weights {
            return pair;
        }
        // A row that does not count may have any derivatives.
        pair.map(|derivative| weight.select(derivative * &weight, 0.0))
    };
    zip(&recipe.methods, &formulas.derivatives).enumerate().flat_map(of_margin).collect()
}

/// The gradient and the Hessian by [`Method::Secant`]. For the pinball loss they are those of the
/// built-in one. `corner` is the gradient of a row that is all but at its minimum.
fn secant(
    here: &Expr,
    scale: &Expr,
    slope_at: impl Fn(&Expr) -> Expr,
    corner: Option<Expr>,
) -> [Expr; 2] {
    let slope = slope_at(here);
    let (way, size) = (Expr::from(1.0).copysign(&slope), slope.abs());
    let (mut distance, mut uphill) = (scale * 2.0, Expr::from(0.0));
    for octaves in OCTAVES {
        let left = slope_at(&(here - &way * &distance)) * &way;
        let has_more = left.is_above(&size * SPENT);
        uphill = has_more.select(uphill, left.is_below(0.0).select(-left, 0.0));
        distance = distance * has_more.select(libm::exp2(octaves), libm::exp2(-octaves));
    }
    let (turn, width) = (uphill.min(&size * STEEPEST) + size, scale * CORNER);
    let (above, below) = (slope_at(&(here + &width)), slope_at(&(here - &width)));
    let hessian = (turn / distance.max(&width)).max(finite_or(&((&above - &below) / width), 0.0));
    let gradient = corner.map_or(slope.clone(), |corner| {
        let is_across = below.is_below(0.0) * above.is_above(0.0);
        is_across.select(finite_or(&corner.max(below).min(above), &slope), &slope)
    });
    [gradient, hessian * 0.5]
}
