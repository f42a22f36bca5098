//! Losses in which each margin meets one label.

use std::ffi::CString;
use std::iter::zip;
use std::sync::LazyLock;

use tensorwood_base::{Cpu, Result};
use tensorwood_expr::{Expr, Input, Program};

use super::Objective;
use crate::{GradientPair, Params, Targets};

/// Keeps a saturated row's Hessian positive.
pub(crate) const LEAST_HESSIAN: f32 = 1e-16;

/// The rows that a thread takes at a time.
const BLOCK: usize = 8192;

static SQUARED_ERROR: LazyLock<Loss> = LazyLock::new(|| {
    Loss::scaling_ones("squared_error", |margin, label| [margin - label, 1.0.into()])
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

/// The gradient and the Hessian, from margin, label, weight and one parameter.
pub(crate) struct Formula {
    pub kernel: CString,
    pub program: Program<2>,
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
    let losses: [&'static Loss; 5] = [&SQUARED_ERROR, &LOGISTIC, &GAMMA, &POISSON, &TWEEDIE];
    losses.into_iter().flat_map(|loss| [&loss.plain, &loss.weighted])
}

/// The one of the [`formulas`] that `objective` calls for, and its parameter.
pub(crate) fn formula(
    objective: Objective,
    params: &Params,
    targets: &Targets<'_>,
) -> (&'static Formula, f32) {
    let (loss, parameter): (&'static Loss, _) = match objective {
        Objective::SquaredError => (&SQUARED_ERROR, params.scale_pos_weight),
        Objective::RegLogistic | Objective::BinaryLogistic | Objective::BinaryLogitRaw => {
            (&LOGISTIC, params.scale_pos_weight)
        }
        Objective::Gamma => (&GAMMA, params.scale_pos_weight),
        Objective::Poisson => (&POISSON, params.longest_step()),
        Objective::Tweedie => (&TWEEDIE, params.tweedie_variance_power),
        Objective::Softmax | Objective::Softprob => unreachable!("softmax reads whole rows"),
    };
    let is_weighted = targets.weights.is_some() || params.scale_pos_weight != 1.0;
    (if is_weighted { &loss.weighted } else { &loss.plain }, parameter)
}

pub(super) fn gradients(
    objective: Objective,
    cpu: Cpu,
    params: &Params,
    margins: &[f32],
    targets: &Targets<'_>,
    out: &mut [GradientPair],
) -> Result<()> {
    let (Formula { program, .. }, parameter) = formula(objective, params, targets);
    let blocks = out.chunks_mut(targets.rows).enumerate().flat_map(|(output, out)| {
        zip((0..).step_by(BLOCK), out.chunks_mut(BLOCK)).map(move |(row, out)| (output, row, out))
    });
    cpu.for_work(margins.len()).for_each(blocks, |(output, row, out)| {
        let start = output * targets.rows + row;
        let inputs = [
            Input::Each(&margins[start..]),
            Input::Each(&targets.labels[start..]),
            targets.weights.map_or(Input::All(1.0), |weights| Input::Each(&weights[row..])),
            Input::All(parameter),
        ];
        program.run(
            cpu.level(),
            &inputs,
            out.len(),
            #[inline(always)]
            |at, [gradients, hessians]| {
                for (pair, (&gradient, &hessian)) in zip(&mut out[at], zip(gradients, hessians)) {
                    *pair = GradientPair { gradient, hessian };
                }
            },
        );
    })
}
