//! A user's loss for boosting, from programs over tensors.
//!
//! A program that treats each row alone is [lowered](lower) to one formula. Any other is kept
//! whole, and [differentiated by autograd](joint).

mod joint;
mod lower;
mod operations;
mod standard;

use tensorwood_base::Result;
use tensorwood_boost::{Loss, LossInputs};
use tensorwood_tensor::Tensor;

use crate::Program;

/// Two numbers of rows on which a program is tried. What depends on the number shows as a difference.
const TRIALS: [usize; 2] = [3, 4];

impl Program {
    /// The loss that `forward` computes from the margins, the labels and each other column. Those
    /// are vectors, or matrices where a row has several. It gives a loss for each row, several that
    /// add up to that, or one for all rows.
    ///
    /// # Errors
    ///
    /// If it fails on the [examples](loss_examples), gives something else, or has no derivative.
    pub fn to_loss(&self, inputs: &LossInputs) -> Result<Loss> {
        inputs.check()?;
        let formula = lower::loss(self, inputs);
        // One that is too long for a formula still runs as a program.
        match formula.and_then(|value| Loss::new(inputs.clone(), |_, _, _| value)) {
            Ok(loss) => Ok(loss),
            Err(_) => joint::loss(self, inputs),
        }
    }

    /// `loss`, with what `forward` makes of the margins as its predictions.
    ///
    /// # Errors
    ///
    /// If that is no formula of one row.
    pub fn to_output_of(&self, loss: &Loss) -> Result<Loss> {
        let output = lower::output(self, loss.inputs().margins).map_err(|error| {
            error.context("a loss's `output` must be arithmetic on each row's own margins")
        })?;
        loss.with_output(|_| output)
    }
}

/// Arguments on which to trace a loss: margins and other columns from 0 to 1, and labels of 0 and 1.
///
/// # Errors
///
/// If there are too few or too many inputs.
pub fn loss_examples(inputs: &LossInputs) -> Result<Vec<Tensor>> {
    inputs.check()?;
    examples(inputs, TRIALS[0])
}

/// The numbers of a row in each argument.
fn widths(inputs: &LossInputs) -> impl Iterator<Item = usize> {
    [inputs.margins, inputs.labels].into_iter().chain(inputs.columns.iter().map(|_| 1))
}

fn shape(rows: usize, width: usize) -> Vec<usize> {
    if width == 1 { vec![rows] } else { vec![rows, width] }
}

fn examples(inputs: &LossInputs, rows: usize) -> Result<Vec<Tensor>> {
    let example = |(argument, width): (usize, usize)| {
        let value = |at: usize| match argument {
            1 => ((at / width + at % width + rows) % 2) as f32,
            _ => 0.1 + ((at + 7 * argument + 3 * rows) * 37 % 101) as f32 / 128.0,
        };
        Tensor::from_slice(&Vec::from_iter((0..rows * width).map(value)), &shape(rows, width))
    };
    widths(inputs).enumerate().map(example).collect()
}
