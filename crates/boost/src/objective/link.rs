//! The way between margins and predictions.

use std::borrow::Cow;
use std::iter::zip;

use tensorwood_base::dispatch;
use tensorwood_base::simd::Level;
use tensorwood_expr::math;

/// Keeps a row's expectiles apart.
const LEAST_GAP: f32 = 1e-6;

/// What a row's margins are to its predictions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Link {
    Identity,
    Logit,
    Log,
    /// A positive margin predicts 1, and any other 0.
    Sign,
    /// They are the predictions in any order. Those ascend.
    Sorted,
    /// The first is its prediction. Each later one is the inverse softplus of the step up to its own.
    Gaps,
}

impl Link {
    /// Whether a prediction depends on the row's other margins.
    pub fn joins(self, outputs: usize) -> bool {
        outputs > 1 && matches!(self, Self::Sorted | Self::Gaps)
    }

    /// Turns row-major margins into predictions.
    pub fn invert(self, level: Level, values: &mut [f32], outputs: usize) {
        match self {
            Self::Logit => dispatch!(level, _simd => for value in values {
                *value = math::sigmoid(*value);
            }),
            Self::Log => dispatch!(level, _simd => for value in values {
                *value = math::exp(*value);
            }),
            Self::Sign => values.iter_mut().for_each(|value| *value = f32::from(*value > 0.0)),
            Self::Sorted if outputs > 1 => {
                let crossed = values.chunks_exact_mut(outputs).filter(|row| !row.is_sorted());
                crossed.for_each(|row| row.sort_unstable_by(f32::total_cmp));
            }
            Self::Gaps if outputs > 1 => {
                let mut gaps = Vec::new();
                for tile in values.chunks_mut(64 * outputs) {
                    gaps.resize(tile.len(), 0.0);
                    dispatch!(level, _simd => for (step, &margin) in zip(&mut gaps, &*tile) {
                        *step = gap(margin);
                    });
                    for (row, gaps) in zip(tile.chunks_mut(outputs), gaps.chunks(outputs)) {
                        (1..outputs).for_each(|at| row[at] = row[at - 1] + gaps[at]);
                    }
                }
            }
            Self::Identity | Self::Sorted | Self::Gaps => {}
        }
    }

    /// The predictions of margins that have a run of `rows` for each output, in the same layout.
    pub fn predictions(self, level: Level, margins: &[f32], rows: usize) -> Cow<'_, [f32]> {
        let outputs = margins.len() / rows;
        if matches!(self, Self::Identity | Self::Sorted | Self::Gaps) && !self.joins(outputs) {
            return margins.into();
        }
        let mut values = margins.to_vec();
        match self {
            Self::Sorted => {
                // An insertion sort of every row at once.
                for output in (1..outputs).flat_map(|last| (1..=last).rev()) {
                    let (low, high) = values[(output - 1) * rows..].split_at_mut(rows);
                    dispatch!(level, _simd => for (low, high) in zip(low, high) {
                        (*low, *high) = if *high < *low { (*high, *low) } else { (*low, *high) };
                    });
                }
            }
            Self::Gaps => {
                for output in 1..outputs {
                    let (low, high) = values[(output - 1) * rows..].split_at_mut(rows);
                    dispatch!(level, _simd => for (low, high) in zip(low, high) {
                        *high = *low + gap(*high);
                    });
                }
            }
            _ => self.invert(level, &mut values, 1),
        }
        values.into()
    }
}

#[inline(always)]
fn gap(margin: f32) -> f32 {
    LEAST_GAP + math::softplus(margin)
}

/// The margin that stands for a step up from one expectile to the next.
pub(super) fn margin_of_gap(gap: f32) -> f32 {
    let softplus = f64::from(math::max(gap - LEAST_GAP, LEAST_GAP));
    (softplus + libm::log(-libm::expm1(-softplus))) as f32
}
