//! Cox's partial likelihood, with Breslow's treatment of ties.

use std::iter::zip;

use tensorwood_base::{Cpu, Result};

use crate::sum::TILE;
use crate::targets::risk::hazards;
use crate::{GradientPair, Targets};

/// The rows that a thread takes at a time.
const BLOCK: usize = 8 * TILE;

pub(super) fn gradients(
    cpu: Cpu,
    margins: &[f32],
    targets: &Targets<'_>,
    out: &mut [GradientPair],
) -> Result<()> {
    let sets = targets.risk_sets()?;
    let at_risk = sets.at_risk(cpu.level(), margins, targets);
    // The sums over events so far of 1 / (the hazard at risk), and of its square.
    let mut sums = [0.0; 2];
    let add = |(&events, at_risk): (&f64, f64)| {
        let inverse = 1.0 / at_risk;
        sums = [sums[0] + events * inverse, sums[1] + events * inverse * inverse];
        sums
    };
    let exposures: Vec<_> = zip(&sets.events, at_risk).map(add).collect();

    cpu.for_work(3 * out.len()).for_each(out.chunks_mut(BLOCK).enumerate(), |(block, out)| {
        for (start, out) in zip((block * BLOCK..).step_by(TILE), out.chunks_mut(TILE)) {
            let at = start..start + out.len();
            let weights = targets.tile_weights(at.clone());
            let hazards = hazards(cpu.level(), &margins[at.clone()], weights);
            let rows =
                zip(zip(&sets.stages[at.clone()], &hazards), zip(&targets.labels[at], weights));
            for (pair, ((&stage, hazard), (&label, &weight))) in zip(out, rows) {
                let [first, second] = exposures[stage as usize];
                let (expected, seen) = (hazard * first, f32::from(label > 0.0) * weight);
                pair.gradient = (expected - f64::from(seen)) as f32;
                pair.hessian = ((expected - hazard * hazard * second) as f32).max(0.0);
            }
        }
    })
}
