//! A probability for each class, whatever the objective itself predicts.

use tensorwood_base::simd::Level;

use crate::{Objective, Prediction};

impl Objective {
    /// Turns a classifier's `margins` into a column for each of its `classes`. A lone margin speaks
    /// for two classes, and the outputs of a model with several targets are independent.
    pub fn probabilities(self, level: Level, margins: Prediction, classes: usize) -> Prediction {
        let Prediction { mut values, mut columns } = margins;
        if classes == 1 {
            return Prediction { values: vec![1.0; values.len() / columns], columns: 1 };
        }
        if self == Self::Hinge {
            // Its margins are not odds, so it has only a verdict.
            self.transform(level, &mut values, columns);
            if columns == 1 {
                (values, columns) = (values.into_iter().flat_map(|x| [1.0 - x, x]).collect(), 2);
            }
            return Prediction { values, columns };
        }
        if columns == 1 {
            // Not 1 − p, which would round a small probability to zero.
            (values, columns) = (values.into_iter().flat_map(|x| [-x, x]).collect(), 2);
        }
        let link = if self.is_multiclass() { Self::Softprob } else { Self::BinaryLogistic };
        link.transform(level, &mut values, columns);
        Prediction { values, columns }
    }
}
