//! A formula's derivatives, and evaluating them without overflow.

use std::collections::HashMap;
use std::iter::zip;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use smallvec::SmallVec;
use tensorwood_base::simd::Level;
use tensorwood_base::{Cpu, Result, dispatch, lock};
use tensorwood_expr::{Expr, Input, Program};

use super::LossInputs;
use super::step::Recipe;
use crate::Targets;
use crate::sum::TILE;

pub(super) type Inputs<'a> = SmallVec<[Input<'a, f32>; 8]>;

/// A loss with the first and second derivative for each margin.
pub(super) struct Formulas {
    pub value: Expr,
    pub derivatives: Vec<[Expr; 2]>,
}

pub(super) struct Derived {
    /// For `f32`, and for the rows that it leaves without a finite result.
    formulas: [Formulas; 2],
    pub value: Evaluator,
    /// The first and second derivative for each margin in turn.
    pub both: Evaluator,
    slopes: Vec<OnceLock<Evaluator>>,
    steps: Mutex<HashMap<Recipe, Arc<Evaluator>>>,
}

impl Derived {
    pub fn new(inputs: &LossInputs, value: &Expr) -> Self {
        let value = value.stabilized(inputs.margins);
        let of = |margin| {
            let slope = Expr::simplified(&[value.tangent(margin)]).remove(0);
            let curvature = slope.tangent(margin);
            [slope, curvature]
        };
        let narrow = Formulas { derivatives: (0..inputs.margins).map(of).collect(), value };
        // Carried backwards, a slope gets past a clamp under a root. A curvature that is not
        // finite, as at the tip of |x|^1.5, says nothing.
        let backwards = narrow.value.gradients(&1.0.into());
        let mend = |(margin, [slope, curvature]): (usize, &[Expr; 2])| {
            [finite_or(slope, backwards.get(&margin).unwrap_or(slope)), finite_or(curvature, 0.0)]
        };
        let derivatives = narrow.derivatives.iter().enumerate().map(mend).collect();
        let wide = Formulas { value: narrow.value.clone(), derivatives };
        let formulas = [narrow, wide];
        Self {
            value: Evaluator::new(formulas.each_ref().map(|of| vec![of.value.clone()])),
            both: Evaluator::new(formulas.each_ref().map(|of| of.derivatives.concat())),
            slopes: (0..inputs.margins).map(|_| OnceLock::new()).collect(),
            steps: Mutex::default(),
            formulas,
        }
    }

    /// The first derivative for one margin.
    pub fn slope(&self, margin: usize) -> &Evaluator {
        let slope = |of: &Formulas| vec![of.derivatives[margin][0].clone()];
        self.slopes[margin].get_or_init(|| Evaluator::new(self.formulas.each_ref().map(slope)))
    }

    /// What `write` makes of the formulas for this recipe, which is kept for later rounds.
    pub fn step(&self, recipe: &Recipe, write: impl Fn(&Formulas) -> Vec<Expr>) -> Arc<Evaluator> {
        const MOST_KEPT: usize = 8;

        let lock = || lock(&self.steps);
        if let Some(known) = lock().get(recipe) {
            return known.clone();
        }
        let made = Arc::new(Evaluator::new(self.formulas.each_ref().map(write)));
        let mut steps = lock();
        if steps.len() == MOST_KEPT {
            steps.clear();
        }
        steps.insert(recipe.clone(), made.clone());
        made
    }
}

pub(super) fn finite_or(value: &Expr, otherwise: impl Into<Expr>) -> Expr {
    value.abs().is_below(f64::INFINITY).select(value, otherwise)
}

/// Formulas that run in `f32`, and again in `f64` for a row that gets a result which is not finite.
pub(crate) struct Evaluator {
    pub narrow: Program,
    wide: Program,
    results: usize,
}

impl Evaluator {
    pub(super) fn new(formulas: [Vec<Expr>; 2]) -> Self {
        let results = formulas[0].len();
        let [narrow, wide] = formulas.map(|formulas| Program::new(Expr::simplified(&formulas)));
        Self { narrow, wide, results }
    }

    /// Fills `out` with a run of the rows for each result.
    pub(super) fn run(&self, level: Level, inputs: &[Input<'_, f32>], out: &mut [f32]) {
        let rows = out.len() / self.results;
        let mut runs: SmallVec<[_; 4]> = out.chunks_mut(rows).collect();
        self.narrow.run(level, inputs, &mut runs).expect("a loss is defined for floats");
        drop(runs);
        let is_finite =
            dispatch!(level, _simd => out.iter().fold(true, |all, value| all & value.is_finite()));
        if !is_finite {
            self.run_wide(level, inputs, out);
        }
    }

    #[cold]
    fn run_wide(&self, level: Level, inputs: &[Input<'_, f32>], out: &mut [f32]) {
        let rows = out.len() / self.results;
        let is_spoilt = |row: &usize| out[*row..].iter().step_by(rows).any(|x| !x.is_finite());
        let spoilt: Vec<_> = (0..rows).filter(is_spoilt).collect();
        let widen = |input: &Input<'_, f32>| -> Vec<f64> {
            match *input {
                Input::Each(values) => spoilt.iter().map(|&row| values[row].into()).collect(),
                Input::All(value) => vec![value.into(); spoilt.len()],
            }
        };
        let inputs: Vec<_> = inputs.iter().map(widen).collect();
        let inputs: Vec<_> = inputs.iter().map(|values| Input::Each(values)).collect();
        let mut wide = vec![0.0; self.results * spoilt.len()];
        let mut runs: Vec<_> = wide.chunks_mut(spoilt.len()).collect();
        self.wide.run(level, &inputs, &mut runs).expect("a loss is defined for floats");
        for (out, wide) in zip(out.chunks_mut(rows), runs) {
            zip(&spoilt, wide).for_each(|(&row, value)| out[row] = *value as f32);
        }
    }

    /// Each result for every row.
    pub(super) fn columns(
        &self,
        cpu: Cpu,
        margins: &[f32],
        targets: &Targets<'_>,
    ) -> Result<Vec<Vec<f32>>> {
        let mut columns =
            Vec::from_iter((0..self.results).map(|_| Vec::with_capacity(targets.rows)));
        let mut tile = vec![0.0; self.results * TILE];
        for start in (0..targets.rows).step_by(TILE) {
            let at = start..targets.rows.min(start + TILE);
            let tile = &mut tile[..self.results * at.len()];
            self.run(cpu.level(), &inputs(Margins::Each(margins), targets, at.clone()), tile);
            zip(&mut columns, tile.chunks(at.len())).for_each(|(all, run)| all.extend(run));
            tensorwood_base::interrupt::poll()?;
        }
        Ok(columns)
    }

    /// The exact weighted sum of the only result.
    pub(super) fn total(&self, cpu: Cpu, margins: Margins, targets: &Targets<'_>) -> Result<f64> {
        crate::sum::weighted_sum(
            cpu,
            targets.group,
            targets.rows,
            targets.weights,
            2,
            |at, terms| {
                let tile = &mut [0.0; TILE][..at.len()];
                self.run(cpu.level(), &inputs(margins, targets, at), tile);
                zip(terms, tile).for_each(|(term, value)| *term = f64::from(*value));
            },
        )
    }
}

#[derive(Clone, Copy)]
pub(super) enum Margins<'a> {
    /// A run of rows for each.
    Each(&'a [f32]),
    /// Those that every row has.
    All(&'a [f32]),
}

/// The margins and the labels of some rows.
pub(super) fn inputs<'a>(
    margins: Margins<'a>,
    targets: &Targets<'a>,
    at: Range<usize>,
) -> Inputs<'a> {
    let part = |run: &'a [f32]| Input::Each(&run[at.clone()]);
    let mut inputs: Inputs = match margins {
        Margins::Each(runs) => runs.chunks(targets.rows).map(part).collect(),
        Margins::All(values) => values.iter().copied().map(Input::All).collect(),
    };
    inputs.extend(targets.runs().map(part));
    inputs
}
