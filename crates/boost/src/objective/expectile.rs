//! Several expectiles, which cannot cross because each is a step up from the last.

use std::iter::zip;

use tensorwood_base::{Cpu, Result, dispatch};
use tensorwood_expr::math;

use super::link::Link;
use super::{Objective, elementwise, softmax};
use crate::{GradientPair, Params, Targets};

/// A margin moves its own prediction and all later ones, so it gathers their derivatives. The
/// Hessian is Gauss-Newton's.
pub(super) fn gradients(
    cpu: Cpu,
    params: &Params,
    margins: &[f32],
    targets: &Targets<'_>,
    out: &mut [GradientPair],
) -> Result<()> {
    let rows = targets.rows;
    let predictions = Link::Gaps.predictions(cpu.level(), margins, rows);
    elementwise::gradients(Objective::Expectile, cpu, params, &predictions, targets, out)?;
    if margins.len() == rows {
        return Ok(());
    }
    softmax::for_each_tile(cpu, rows, out, |at, outputs| {
        let mut outputs: Vec<_> = outputs.collect();
        dispatch!(cpu.level(), _simd => for output in (1..outputs.len()).rev() {
            let (earlier, own) = outputs.split_at_mut(output);
            let margins = &margins[output * rows..][at.clone()];
            for ((earlier, own), &margin) in zip(zip(&mut *earlier[output - 1], &mut *own[0]), margins) {
                earlier.gradient += own.gradient;
                earlier.hessian += own.hessian;
                let slope = math::sigmoid(margin);
                own.gradient *= slope;
                own.hessian *= slope * slope;
            }
        });
    })
}
