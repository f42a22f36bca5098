//! Finding out, each round, whether Newton's method suits a loss where the margins now are.
//!
//! A row's *reach* is how far its margin can go downhill before its slope is spent. Newton's step
//! is trusted unless it would carry many rows far past that.

use std::iter::zip;

use tensorwood_base::{Cpu, Result};

use super::step::{Method, SPENT, STEEPEST, Step};
use super::{Loss, Sample};
use crate::Targets;

/// A step overshoots if it is so many times the row's reach.
const OVERSHOOT: f32 = 4.0;
/// The share of rows that may. Under a fitted Poisson or logistic model, at most a ninth can.
const MOST_OVERSHOOTING: f64 = 1.0 / 6.0;
/// Steps that are mostly longer than this are in the labels' units, and not log-odds or logarithms.
const LONG_STEP: f32 = 4.0;
/// Hessians that are typically below this leave `min_child_weight` and `lambda` too much say.
const LIGHT: f64 = 0.1;
/// The search for a reach widens by this factor so many times at most, and then halves its range.
const WIDENING: (f32, usize) = (8.0, 14);
const HALVINGS: usize = 4;

/// One margin of the sampled rows.
pub(super) struct Survey<'a> {
    loss: &'a Loss,
    cpu: Cpu,
    margins: &'a [f32],
    targets: Targets<'a>,
    margin: usize,
    slopes: &'a [f32],
    curvatures: &'a [f32],
    /// Each row's weight, or zero if it has no slope.
    weights: Vec<f32>,
    /// The length of each row's step by Newton's method, or zero if it has none.
    steps: Vec<f32>,
}

/// How far a row can go downhill, or infinity, and by how much its slope changes on the way.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    pub distance: f32,
    pub turn: f32,
}

impl Loss {
    /// How to step along each margin, given the derivatives of the sampled rows. If the method is
    /// not Newton's, those rows' reaches come too.
    pub(super) fn survey(
        &self,
        cpu: Cpu,
        sample: &Sample<'_>,
        [slopes, curvatures]: &[Vec<f32>; 2],
        is_of_all_rows: bool,
    ) -> Result<Vec<(Step, Vec<Reach>)>> {
        let (margins, targets) = (&*sample.margins, sample.targets());
        let runs = zip(slopes.chunks(targets.rows), curvatures.chunks(targets.rows)).enumerate();
        let of = |(margin, (slopes, curvatures)): (usize, (_, _))| {
            let weight = |(row, &slope)| if is_sloped(slope) { targets.weight(row) } else { 0.0 };
            let step = |(slope, curvature): (&f32, &f32)| {
                let step = slope.abs() / curvature;
                if (step > 0.0) & (step < f32::INFINITY) { step } else { 0.0 }
            };
            let weights = zip(0.., slopes).map(weight).collect();
            let steps = zip(slopes, curvatures).map(step).collect();
            Survey { loss: self, cpu, margins, targets, margin, slopes, curvatures, weights, steps }
        };
        let surveys: Vec<_> = runs.map(of).collect();
        let trusted = surveys.iter().map(Survey::trusts_newton).collect::<Result<Vec<_>>>()?;
        // One number for all rows has no natural size, and margins that are scaled together stay in step.
        let must_scale = is_of_all_rows || trusted.contains(&false);
        let step = |(survey, is_trusted): (&Survey, bool)| match is_trusted {
            true => Ok((survey.newton(must_scale), Vec::new())),
            false => survey.secant(),
        };
        zip(&surveys, trusted).map(step).collect()
    }
}

impl Survey<'_> {
    /// The weighted mean of `term` over the rows that have a slope and a term.
    fn mean(&self, term: impl Fn(usize) -> Option<f64>) -> Option<f64> {
        let (mut sum, mut total) = (0.0, 0.0);
        for (row, &weight) in self.weights.iter().enumerate().filter(|(_, weight)| **weight > 0.0) {
            if let Some(term) = term(row) {
                (sum, total) = (sum + f64::from(weight) * term, total + f64::from(weight));
            }
        }
        (total > 0.0).then(|| sum / total)
    }

    fn share(&self, test: impl Fn(usize) -> bool) -> f64 {
        self.mean(|row| Some(test(row).into())).unwrap_or(0.0)
    }

    /// The margins, with this one moved downhill by `distance` in each row.
    fn moved(&self, distance: impl Fn(usize) -> f32) -> Vec<f32> {
        let (mut margins, rows) = (self.margins.to_vec(), self.targets.rows);
        for (row, (margin, &slope)) in
            zip(&mut margins[self.margin * rows..], self.slopes).enumerate()
        {
            *margin -= if is_sloped(slope) { distance(row) * 1_f32.copysign(slope) } else { 0.0 };
        }
        margins
    }

    /// Each row's slope after such a move, as a share of the one that it has now.
    fn left_after(&self, distance: impl Fn(usize) -> f32) -> Result<Vec<f32>> {
        let slopes =
            self.loss.slopes(self.cpu, self.margin, &self.moved(distance), &self.targets)?;
        Ok(zip(slopes, self.slopes).map(|(then, now)| then / now).collect())
    }

    fn trusts_newton(&self) -> Result<bool> {
        let left = self.left_after(|row| self.steps[row] / OVERSHOOT)?;
        let overshoots = |row: usize| (self.steps[row] == 0.0) | is_spent(left[row]);
        Ok(self.share(overshoots) <= MOST_OVERSHOOTING)
    }

    fn newton(&self, must_scale: bool) -> Step {
        let is_long = |row: usize| self.steps[row] > LONG_STEP;
        let mut gain = 1.0;
        if must_scale || self.share(is_long) > 0.5 {
            let logarithm = |row: usize| {
                (self.steps[row] > 0.0).then(|| libm::log(self.curvatures[row].into()))
            };
            let typical = self.mean(logarithm).map(libm::exp);
            gain = typical.filter(|&typical| must_scale || typical < LIGHT).map_or(1.0, f64::recip);
        }
        Step::new(Method::Newton, 1.0, gain)
    }

    fn secant(&self) -> Result<(Step, Vec<Reach>)> {
        let reaches = self.reaches()?;
        let found = |row: usize| Some(reaches[row]).filter(|reach| reach.distance.is_finite());
        // As for the built-in quantile loss: the square of the mean root, which outliers sway little.
        let root = self.mean(|row| Some(f64::from(found(row)?.distance).sqrt()));
        let scale = root.map_or(1.0, |root| root * root);
        let (method, turn) =
            if self.loss.is_formula() && self.share(|row| self.curvatures[row] < 0.0) > 0.5 {
                let values = |way: f64| {
                    self.loss.values(self.cpu, &self.moved(|_| (way * scale) as f32), &self.targets)
                };
                let (down, up) = (values(1.0)?, values(-1.0)?);
                let turn = |row: usize| f64::from((up[row] - down[row]).abs()) / scale;
                (Method::Blurred, self.mean(|row| Some(turn(row)).filter(|turn| turn.is_finite())))
            } else {
                (Method::Secant, self.mean(|row| Some(reaches[row].turn.into())))
            };
        let gain = turn.filter(|&turn| turn > 0.0).map_or(1.0, |turn| scale / turn);
        Ok((Step::new(method, scale, gain), reaches))
    }

    /// Searches outwards from a distance of 1, so that it finds a reach of any size, and the nearest.
    fn reaches(&self) -> Result<Vec<Reach>> {
        let rows = self.targets.rows;
        let (mut short, mut long) = (vec![0.0_f32; rows], vec![f32::INFINITY; rows]);
        let (mut beyond, mut halvings) = (vec![0.0; rows], HALVINGS);
        for attempt in 0.. {
            let is_open = |row: usize| {
                is_sloped(self.slopes[row]) && (short[row] == 0.0 || long[row].is_infinite())
            };
            if attempt > WIDENING.1 || !(0..rows).any(is_open) {
                let Some(fewer) = halvings.checked_sub(1) else { break };
                halvings = fewer;
            }
            let next = |(&short, &long): (&f32, &f32)| match (short == 0.0, long.is_infinite()) {
                (true, true) => 1.0,
                (true, false) => long / WIDENING.0,
                (false, true) => short * WIDENING.0,
                (false, false) => short.sqrt() * long.sqrt(),
            };
            let tried: Vec<_> = zip(&short, &long).map(next).collect();
            for (row, left) in self.left_after(|row| tried[row])?.into_iter().enumerate() {
                if is_spent(left) {
                    (long[row], beyond[row]) = (tried[row], left);
                } else {
                    short[row] = tried[row];
                }
            }
        }
        let reach = |row: usize| {
            let uphill = if beyond[row] < 0.0 { STEEPEST.min(-beyond[row]) } else { 0.0 };
            Reach { distance: long[row], turn: self.slopes[row].abs() * (1.0 + uphill) }
        };
        Ok((0..rows).map(reach).collect())
    }
}

fn is_spent(left: f32) -> bool {
    left.is_nan() | (left <= SPENT)
}

fn is_sloped(slope: f32) -> bool {
    slope.is_finite() & (slope != 0.0)
}
