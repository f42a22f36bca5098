//! Losses in which each margin meets one label.

use std::borrow::Cow;
use std::ffi::CString;
use std::iter::{repeat, zip};
use std::sync::LazyLock;

use tensorwood_base::{Cpu, Result, dispatch};
use tensorwood_expr::{Expr, Input, Program};

use super::Objective;
use crate::sum::weighted_sum;
use crate::{GradientPair, Params, Targets};

/// Keeps a saturated row's Hessian positive.
pub(crate) const LEAST_HESSIAN: f32 = 1e-16;

/// The rows that a thread takes at a time, and those whose results stay in its cache.
const BLOCK: usize = 8192;
const TILE: usize = 1024;

/// The width of the quantile loss's rounded corner, in units of the residuals' scale, and the
/// least share of its greatest curvature that a far row keeps. Both are XGBoost's.
pub(super) const CORNER: f32 = 0.04;
const LEAST_CURVATURE: f32 = 3e-4;

static SQUARED_ERROR: LazyLock<Loss> = LazyLock::new(|| {
    Loss::scaling_ones("squared_error", |margin, label| [margin - label, 1.0.into()])
});

static SQUARED_LOG_ERROR: LazyLock<Loss> = LazyLock::new(|| {
    let [margin, label, weight] = Expr::inputs();
    // The label of a row that does not count may be anything.
    let (margin, label) = (margin.max(-1.0 + 1e-6), label.max((-1.0_f32).next_up()));
    let (miss, size) = (margin.ln_1p() - label.ln_1p(), margin + 1.0);
    let hessian = ((1.0 - &miss) / (&size * &size)).max(1e-6);
    Loss::new("squared_log_error", [miss / size, hessian], weight)
});

static PSEUDO_HUBER: LazyLock<Loss> = LazyLock::new(|| {
    let [margin, label, weight, slope] = Expr::inputs();
    let residual = margin - label;
    let damping = damping(&residual, slope);
    Loss::new("pseudo_huber", [residual * &damping, &damping * &damping * damping], weight)
});

/// Pseudo-Huber error whose slope is the residuals' scale. Its Hessian is that of the parabola
/// that touches the loss from above, so a step never overshoots.
static ABSOLUTE_ERROR: LazyLock<Loss> = LazyLock::new(|| {
    let [margin, label, weight, scale] = Expr::inputs();
    let residual = margin - label;
    let damping = damping(&residual, scale.max(f32::MIN_POSITIVE));
    Loss::new("absolute_error", [residual * &damping, damping], weight)
});

/// The pinball loss with its corner rounded, and a Hessian like that of absolute error.
static QUANTILE: LazyLock<Loss> = LazyLock::new(|| {
    let [margin, label, weight, scale, level] = Expr::inputs();
    let x = (margin - label) / (&scale * CORNER).max(f32::MIN_POSITIVE);
    let tanh = x.tanh();
    let ratio = x.select(&tanh / &x, 1.0).max(LEAST_CURVATURE);
    let gradient = scale * (tanh * 0.5 + (0.5 - &level));
    Loss::new("quantile", [gradient, ratio * (0.5 / CORNER)], weight)
});

static EXPECTILE: LazyLock<Loss> = LazyLock::new(|| {
    let [prediction, label, weight, _, level] = Expr::inputs();
    let residual = prediction - label;
    let tilt = residual.is_below(0.0).select(&level, 1.0 - &level);
    Loss::new("expectile", [residual * &tilt, tilt], weight)
});

static HINGE: LazyLock<Loss> = LazyLock::new(|| {
    let [margin, label, weight] = Expr::inputs();
    let away = 1.0 - label * 2.0;
    let is_short = Expr::from(-1.0).is_below(margin * &away);
    Loss::new("hinge", [away * &is_short, is_short.max(LEAST_HESSIAN)], weight)
});

static LOGISTIC: LazyLock<Loss> = LazyLock::new(|| {
    Loss::scaling_ones("logistic", |margin, label| {
        let p = margin.sigmoid();
        [&p - label, (&p * (1.0 - &p)).max(LEAST_HESSIAN)]
    })
});

static GAMMA: LazyLock<Loss> = LazyLock::new(|| {
    Loss::scaling_ones("gamma", |margin, label| {
        let ratio = label / margin.exp();
        [1.0 - &ratio, ratio]
    })
});

static POISSON: LazyLock<Loss> = LazyLock::new(|| {
    let [margin, label, weight, longest_step] = Expr::inputs();
    // The greatest curvature within reach, so that a step does not overshoot.
    let hessian = (&margin + longest_step).exp();
    Loss::new("poisson", [margin.exp() - label, hessian], weight)
});

static TWEEDIE: LazyLock<Loss> = LazyLock::new(|| {
    let [margin, label, weight, power] = Expr::inputs();
    let (low, high) = (1.0 - &power, 2.0 - &power);
    let (seen, expected) = (label * (&low * &margin).exp(), (&high * margin).exp());
    Loss::new("tweedie", [&expected - &seen, high * expected - low * seen], weight)
});

/// 1 / √(1 + (residual / slope)²)
fn damping(residual: &Expr, slope: Expr) -> Expr {
    let ratio = residual / slope;
    1.0 / (&ratio * &ratio + 1.0).sqrt()
}

/// The gradient and the Hessian, from margin, label, weight and the two [`constants`].
pub(crate) struct Formula {
    pub kernel: CString,
    pub program: Program,
}

struct Loss {
    /// For when every row weighs one.
    plain: Formula,
    weighted: Formula,
}

impl Loss {
    fn new(name: &str, derivatives: [Expr; 2], weight: Expr) -> Self {
        let formula = |kind: &str, results| Formula {
            kernel: CString::new(format!("{kind}_{name}")).expect("names hold no NUL"),
            program: Program::new(results),
        };
        let weighted = derivatives.clone().map(|derivative| derivative * &weight);
        Self { plain: formula("plain", derivatives), weighted: formula("weighted", weighted) }
    }

    /// A loss whose parameter is `scale_pos_weight`.
    fn scaling_ones(name: &str, derivatives: impl FnOnce(Expr, &Expr) -> [Expr; 2]) -> Self {
        let [margin, label, weight, scale] = Expr::inputs();
        let derivatives = derivatives(margin, &label);
        Self::new(name, derivatives, label.equals(1.0).select(&weight * scale, weight))
    }
}

pub(crate) fn formulas() -> impl Iterator<Item = &'static Formula> {
    let losses = [
        &SQUARED_ERROR,
        &SQUARED_LOG_ERROR,
        &PSEUDO_HUBER,
        &ABSOLUTE_ERROR,
        &QUANTILE,
        &EXPECTILE,
        &HINGE,
        &LOGISTIC,
        &GAMMA,
        &POISSON,
        &TWEEDIE,
    ];
    losses.into_iter().flat_map(|loss| [&loss.plain, &loss.weighted])
}

/// The one of the [`formulas`] that `objective` calls for, if it has one.
pub(crate) fn formula(
    objective: Objective,
    params: &Params,
    targets: &Targets<'_>,
) -> Option<&'static Formula> {
    use Objective::*;

    let loss: &'static Loss = match objective {
        SquaredError => &SQUARED_ERROR,
        SquaredLogError => &SQUARED_LOG_ERROR,
        PseudoHuber => &PSEUDO_HUBER,
        AbsoluteError => &ABSOLUTE_ERROR,
        Quantile => &QUANTILE,
        Expectile => &EXPECTILE,
        Hinge => &HINGE,
        RegLogistic | BinaryLogistic | BinaryLogitRaw => &LOGISTIC,
        Gamma => &GAMMA,
        Poisson => &POISSON,
        Tweedie => &TWEEDIE,
        Softmax | Softprob | Cox | Aft | RankNdcg | RankMap | RankPairwise | Custom => return None,
    };
    let is_weighted = targets.weights.is_some() || params.positive_weight() != 1.0;
    Some(if is_weighted { &loss.weighted } else { &loss.plain })
}

/// For each output, the last two inputs of its formula: a parameter or the residuals' scale, and
/// a level. `margins` is called only if the scale is needed.
pub(crate) fn constants<'m>(
    objective: Objective,
    cpu: Cpu,
    params: &Params,
    targets: &Targets<'_>,
    margins: impl FnOnce() -> Result<Cow<'m, [f32]>>,
) -> Result<Vec<[f32; 2]>> {
    let parameter = match objective {
        Objective::AbsoluteError | Objective::Quantile => {
            let margins = margins()?;
            let levels = params.quantile_alpha.iter().copied().chain(repeat(0.5));
            let outputs = zip(margins.chunks(targets.rows), targets.runs().cycle());
            let of_output = |((margins, labels), level)| {
                Ok([residual_scale(cpu, margins, labels, targets)?, level])
            };
            return zip(outputs, levels).map(of_output).collect();
        }
        Objective::Expectile => {
            return Ok(params.expectile_alpha.iter().map(|&level| [0.0, level]).collect());
        }
        Objective::PseudoHuber => params.huber_slope,
        Objective::Poisson => params.longest_step(),
        Objective::Tweedie => params.tweedie_variance_power,
        _ => params.positive_weight(),
    };
    Ok(vec![[parameter, 0.0]; targets.runs().len()])
}

/// The square of the mean root of the residuals' sizes, which outliers sway little.
pub(super) fn residual_scale(
    cpu: Cpu,
    margins: &[f32],
    labels: &[f32],
    targets: &Targets<'_>,
) -> Result<f32> {
    let roots = weighted_sum(cpu, targets.group, labels.len(), targets.weights, 1, |at, terms| {
        let rows = zip(&margins[at.clone()], &labels[at]);
        dispatch!(cpu.level(), _simd => for (term, (margin, label)) in zip(terms, rows) {
            *term = (margin - label).abs().sqrt().into();
        });
    })?;
    let mean = roots / targets.total_weight(cpu)?;
    Ok((mean * mean) as f32)
}

pub(super) fn gradients(
    objective: Objective,
    cpu: Cpu,
    params: &Params,
    margins: &[f32],
    targets: &Targets<'_>,
    out: &mut [GradientPair],
) -> Result<()> {
    let Formula { program, .. } = formula(objective, params, targets).expect("it is element-wise");
    let constants = constants(objective, cpu, params, targets, || Ok(margins.into()))?;
    let blocks = out.chunks_mut(targets.rows).enumerate().flat_map(|(output, out)| {
        zip((0..).step_by(BLOCK), out.chunks_mut(BLOCK)).map(move |(row, out)| (output, row, out))
    });
    cpu.for_work(margins.len()).for_each(blocks, |(output, first_row, out)| {
        let (mut gradients, mut hessians) = ([0.0; TILE], [0.0; TILE]);
        for (row, out) in zip((first_row..).step_by(TILE), out.chunks_mut(TILE)) {
            let start = output * targets.rows + row;
            let inputs = [
                Input::Each(&margins[start..]),
                // Levels share one run of labels.
                Input::Each(&targets.labels[start % targets.labels.len()..]),
                targets.weights.map_or(Input::All(1.0), |weights| Input::Each(&weights[row..])),
                Input::All(constants[output][0]),
                Input::All(constants[output][1]),
            ];
            let results = &mut [&mut gradients[..out.len()], &mut hessians[..out.len()]];
            program.run(cpu.level(), &inputs, results).expect("losses are defined for floats");
            dispatch!(cpu.level(), _simd => {
                for (pair, (&gradient, &hessian)) in zip(out, zip(&gradients, &hessians)) {
                    *pair = GradientPair { gradient, hessian };
                }
            });
        }
    })
}
