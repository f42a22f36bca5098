//! A user's own loss.
//!
//! A loss of one row is a formula over its margins, its labels and its other columns, numbered in
//! that order. [`derived`] differentiates it, [`survey`] decides each round what Hessian the trees
//! can trust, and [`step`] writes the formula that gives them.

mod derived;
mod inputs;
mod intercept;
mod joint;
mod predict;
mod sample;
pub(crate) mod step;
mod survey;
mod text;

use std::fmt;
use std::sync::{Arc, OnceLock};

use tensorwood_base::{Cpu, Result, ensure, error};
use tensorwood_expr::Expr;

use self::derived::{Derived, Evaluator};
pub use self::inputs::LossInputs;
pub use self::joint::{JointLoss, JointLossReader};
pub(crate) use self::sample::Sample;
use crate::{Objective, Params, Targets};

const JOINT_ON_WORKERS: &str = "this loss runs as a program over many rows, which workers cannot \
    share; write it as a formula of one row, or train in one process";

/// The most steps in a formula, and in all its derivatives before they are simplified.
const MOST_STEPS: usize = 1 << 13;
const MOST_DERIVED_STEPS: usize = 1 << 16;

/// A loss of your own, and the way from its margins to predictions. Clones share it.
///
/// It is differentiated for you, finds its own intercept, is the default metric, and is saved with
/// the model.
///
/// ```
/// use tensorwood_boost::{Dataset, Learner, Loss, Params, PredictOptions};
/// use tensorwood_table::Table;
///
/// let poisson = Loss::of(|margin, label| margin.exp() - label * margin)?;
/// let poisson = poisson.with_output(|margins| vec![margins[0].exp()])?;
///
/// let table = Table::from_rows(&[1.0, 2.0, 3.0, 4.0], 1)?;
/// let data = Dataset::builder(&table).labels(vec![5.0, 5.0, 9.0, 9.0]).build()?;
/// let mut learner = Learner::new(Params::default().with_loss(poisson))?;
/// for _ in 0..50 {
///     learner.update(&data)?;
/// }
/// let counts = learner.predict_table(&table, &PredictOptions::default())?.values;
/// assert!((counts[3] - 9.0).abs() < 0.01);
/// # Ok::<(), tensorwood_base::Error>(())
/// ```
#[derive(Clone)]
pub struct Loss(Arc<Inner>);

#[derive(Clone)]
enum Definition {
    Formula(Expr),
    Joint(Arc<[u8]>),
}

struct Inner {
    inputs: LossInputs,
    definition: Definition,
    /// Formulas over a row's margins. Without any, it predicts those.
    output: Vec<Expr>,
    text: String,
    /// These are made when they are first needed: a model that only predicts never runs its loss.
    body: OnceLock<Result<Body>>,
    predictor: OnceLock<Evaluator>,
}

enum Body {
    Formula(Box<Derived>),
    Joint(Box<dyn JointLoss>),
}

impl Loss {
    /// The loss of a row that has one margin and one label. It predicts the margin.
    ///
    /// # Errors
    ///
    /// As [`new`](Self::new).
    pub fn of(loss: impl FnOnce(&Expr, &Expr) -> Expr) -> Result<Self> {
        Self::new(LossInputs::default(), |margins, labels, _| loss(&margins[0], &labels[0]))
    }

    /// The loss of a row, from its margins, its labels and its other columns.
    ///
    /// # Errors
    ///
    /// If there are too few or too many inputs, or the formula is too long, works on bits or is flat.
    pub fn new(
        inputs: LossInputs,
        loss: impl FnOnce(&[Expr], &[Expr], &[Expr]) -> Expr,
    ) -> Result<Self> {
        inputs.check()?;
        let all: Vec<_> = (0..inputs.count()).map(Expr::input).collect();
        let (margins, rest) = all.split_at(inputs.margins);
        let value = loss(margins, &rest[..inputs.labels], &rest[inputs.labels..]);
        ensure!(
            value.gradients(&1.0.into()).keys().any(|&input| input < inputs.margins),
            "the loss has no gradient with respect to the margins"
        );
        text::write(&inputs, &Definition::Formula(value), &[])?.parse()
    }

    /// A loss that the [`JointLossReader`] makes of `bytes`.
    ///
    /// # Errors
    ///
    /// If there are too few or too many inputs, or too many bytes.
    pub fn joint(inputs: LossInputs, bytes: &[u8]) -> Result<Self> {
        inputs.check()?;
        text::write(&inputs, &Definition::Joint(bytes.into()), &[])?.parse()
    }

    /// The same loss, whose predictions are what `output` makes of a row's margins.
    ///
    /// # Errors
    ///
    /// If a formula is too long or works on bits.
    pub fn with_output(&self, output: impl FnOnce(&[Expr]) -> Vec<Expr>) -> Result<Self> {
        let Inner { inputs, definition, .. } = &*self.0;
        let margins: Vec<_> = (0..inputs.margins).map(Expr::input).collect();
        text::write(inputs, definition, &output(&margins))?.parse()
    }

    /// What it takes of each row.
    pub fn inputs(&self) -> &LossInputs {
        &self.0.inputs
    }

    /// Whether it is one formula of a row, rather than a [`JointLoss`].
    pub fn is_formula(&self) -> bool {
        matches!(self.0.definition, Definition::Formula(_))
    }

    /// The loss of each row, or one for them all, without weights. `margins` has a run of rows for
    /// each.
    ///
    /// # Errors
    ///
    /// If the margins or the labels are not those that it takes, or a joint loss fails.
    pub fn values(&self, cpu: Cpu, margins: &[f32], targets: &Targets<'_>) -> Result<Vec<f32>> {
        self.check_one(margins, targets)?;
        match self.body()? {
            Body::Formula(derived) => Ok(derived.value.columns(cpu, margins, targets)?.concat()),
            Body::Joint(joint) => joint.values(margins, targets),
        }
    }

    /// The first and second derivatives of those with respect to each margin, as they are before
    /// training makes the second safe.
    ///
    /// # Errors
    ///
    /// As [`values`](Self::values).
    pub fn derivatives(
        &self,
        cpu: Cpu,
        margins: &[f32],
        targets: &Targets<'_>,
    ) -> Result<[Vec<f32>; 2]> {
        self.check_one(margins, targets)?;
        match self.body()? {
            Body::Formula(derived) => {
                let columns = derived.both.columns(cpu, margins, targets)?;
                Ok([0, 1].map(|order| {
                    Vec::from_iter(columns.iter().skip(order).step_by(2).map(Vec::as_slice))
                        .concat()
                }))
            }
            Body::Joint(joint) => {
                Ok(per_weight(joint.derivatives(margins, targets, true)?, targets))
            }
        }
    }

    /// The first derivatives with respect to one margin.
    fn slopes(
        &self,
        cpu: Cpu,
        margin: usize,
        margins: &[f32],
        targets: &Targets<'_>,
    ) -> Result<Vec<f32>> {
        match self.body()? {
            Body::Formula(derived) => {
                Ok(derived.slope(margin).columns(cpu, margins, targets)?.concat())
            }
            Body::Joint(joint) => {
                let [all, _] = per_weight(joint.derivatives(margins, targets, false)?, targets);
                Ok(all[margin * targets.rows..][..targets.rows].to_vec())
            }
        }
    }

    fn body(&self) -> Result<&Body> {
        let Inner { inputs, definition, body, .. } = &*self.0;
        let make = || match definition {
            Definition::Formula(value) => Ok(Body::Formula(Derived::new(inputs, value).into())),
            Definition::Joint(bytes) => {
                let reader = inventory::iter::<JointLossReader>().next().ok_or_else(|| {
                    error!("this loss is a program; use the crate `tensorwood`, which can run one")
                })?;
                reader.0(inputs, bytes).map(Body::Joint).map_err(|error| error.context("the loss"))
            }
        };
        // Made outside the cell's lock, which a `fork` meanwhile would leave held.
        let body = body.get().unwrap_or_else(|| {
            let made = make();
            body.get_or_init(|| made)
        });
        body.as_ref().map_err(Clone::clone)
    }

    /// The margins of a row: the loss's own, for each target if it takes any number of those.
    pub(crate) fn outputs(&self, params: &Params, targets: &Targets<'_>) -> Result<usize> {
        let (inputs, given) = (self.inputs(), targets.runs().len());
        let outputs = match given {
            0 if inputs.is_plain() => params.num_target,
            _ if inputs.is_plain() => given,
            0 => inputs.margins,
            _ => inputs.check_given(given).map(|()| inputs.margins)?,
        };
        ensure!(
            [1, outputs].contains(&params.num_target),
            "`num_target` is {}, but the loss has {outputs} margins here; leave it unset",
            params.num_target
        );
        Ok(outputs)
    }

    /// Whether a model of so many outputs can be one of this loss.
    pub(crate) fn suits(&self, outputs: usize) -> bool {
        self.inputs().is_plain() || outputs == self.inputs().margins
    }

    /// The problems that these targets pose, each with its own run of the margins.
    pub(crate) fn problems<'a>(
        &self,
        targets: &Targets<'a>,
    ) -> impl Iterator<Item = Targets<'a>> + use<'a> {
        let size = targets.rows * (self.inputs().count() - self.inputs().margins);
        let targets = *targets;
        let of = move |at| Targets { labels: &targets.labels[at * size..][..size], ..targets };
        let count = targets.labels.len().checked_div(size).unwrap_or(1);
        (0..count).map(of)
    }

    /// Checks that there are labels, and that they call for this many margins.
    pub(crate) fn check_shape(&self, margins: usize, targets: &Targets<'_>) -> Result<()> {
        let Some(outputs) = margins.checked_div(targets.rows) else { return Ok(()) };
        ensure!(!targets.labels.is_empty(), "the loss needs labels, but the data has none");
        let wanted = self.outputs(&Params::default(), targets)?;
        ensure!(
            wanted == outputs,
            "the model has {outputs} outputs, but the loss has {wanted} margins for these labels; \
             train a new model instead"
        );
        Ok(())
    }

    fn check_one(&self, margins: &[f32], targets: &Targets<'_>) -> Result<()> {
        let (inputs, rows) = (self.inputs(), targets.rows);
        ensure!(
            margins.len() == rows * inputs.margins,
            "the loss takes {} margins a row, but there are {} for {rows} rows",
            inputs.margins,
            margins.len()
        );
        if rows == 0 { Ok(()) } else { inputs.check_given(targets.runs().len()) }
    }
}

/// Takes the rows' weights out of a joint loss's derivatives.
fn per_weight(mut derivatives: [Vec<f32>; 2], targets: &Targets<'_>) -> [Vec<f32>; 2] {
    let weights = targets.weights.unwrap_or_default();
    for order in &mut derivatives {
        for (value, &weight) in order.iter_mut().zip(weights.iter().cycle()) {
            *value = if weight == 0.0 { 0.0 } else { *value / weight };
        }
    }
    derivatives
}

impl Params {
    /// These parameters, with `loss` as the objective.
    #[must_use]
    pub fn with_loss(self, loss: Loss) -> Self {
        Self { objective: Objective::Custom, loss_formula: Some(loss), ..self }
    }

    /// The objective, if it is a loss of the user's own.
    pub fn loss(&self) -> Option<&Loss> {
        self.loss_formula.as_ref().filter(|_| self.objective == Objective::Custom)
    }

    pub(crate) fn own_loss(&self) -> Result<&Loss> {
        self.loss().ok_or_else(|| {
            error!(
                "objective `custom` stands for a model's own loss, and there is none; give a `Loss`"
            )
        })
    }
}

impl PartialEq for Loss {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.text == other.0.text
    }
}

/// The text that [`str::parse`] reads, and that the parameter `objective` takes.
impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.text)
    }
}

impl fmt::Debug for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Loss").field(self.inputs()).finish_non_exhaustive()
    }
}
