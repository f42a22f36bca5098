//! Losses in which each margin meets one label.

use std::ffi::CStr;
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

static SQUARED_ERROR: LazyLock<Loss> =
    LazyLock::new(|| Loss::new(|margin, label| [margin - label, 1.0.into()]));

static LOGISTIC: LazyLock<Loss> = LazyLock::new(|| {
    Loss::new(|margin, label| {
        let p = margin.sigmoid();
        [&p - label, (&p * (1.0 - &p)).max(LEAST_HESSIAN)]
    })
});

/// The gradient and the Hessian, from margin, label, weight and `scale_pos_weight`.
struct Loss {
    /// For when every row weighs one.
    plain: Program<2>,
    weighted: Program<2>,
}

impl Loss {
    fn new(derivatives: impl FnOnce(Expr, &Expr) -> [Expr; 2]) -> Self {
        let [margin, label, weight, scale] = Expr::inputs();
        let plain = derivatives(margin, &label);
        let weight = label.equals(1.0).select(&weight * scale, weight);
        let weighted = plain.clone().map(|derivative| derivative * &weight);
        Self { plain: Program::new(plain), weighted: Program::new(weighted) }
    }
}

/// Every formula, with the name of its GPU kernel.
pub(crate) fn formulas() -> [(&'static CStr, &'static Program<2>); 4] {
    [
        (c"squared_error", &SQUARED_ERROR.plain),
        (c"weighted_squared_error", &SQUARED_ERROR.weighted),
        (c"logistic", &LOGISTIC.plain),
        (c"weighted_logistic", &LOGISTIC.weighted),
    ]
}

/// The one of the [`formulas`] that `objective` calls for.
pub(crate) fn formula(
    objective: Objective,
    params: &Params,
    targets: &Targets<'_>,
) -> (&'static CStr, &'static Program<2>) {
    let is_weighted = targets.weights.is_some() || params.scale_pos_weight != 1.0;
    formulas()[2 * usize::from(objective != Objective::SquaredError) + usize::from(is_weighted)]
}

pub(super) fn gradients(
    objective: Objective,
    cpu: Cpu,
    params: &Params,
    margins: &[f32],
    targets: &Targets<'_>,
    out: &mut [GradientPair],
) -> Result<()> {
    let (_, program) = formula(objective, params, targets);
    let blocks = out.chunks_mut(targets.rows).enumerate().flat_map(|(output, out)| {
        zip((0..).step_by(BLOCK), out.chunks_mut(BLOCK)).map(move |(row, out)| (output, row, out))
    });
    cpu.for_work(margins.len()).for_each(blocks, |(output, row, out)| {
        let start = output * targets.rows + row;
        let inputs = [
            Input::Each(&margins[start..]),
            Input::Each(&targets.labels[start..]),
            targets.weights.map_or(Input::All(1.0), |weights| Input::Each(&weights[row..])),
            Input::All(params.scale_pos_weight),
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
