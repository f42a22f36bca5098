//! Monotone and interaction constraints, as they narrow from a node to its children.

use tensorwood_base::{Result, bail, ensure};
use tensorwood_table::Schema;

use super::{FeatureSet, PerOutput, Regulariser};
use crate::Params;

/// What the splits above a node allow it.
#[derive(Clone, Debug)]
pub(super) struct Limits {
    /// Each output's regulariser, with the node's bounds on weights.
    pub regularisers: PerOutput<Regulariser>,
    /// The columns split on above it; kept only under interaction constraints.
    path: Vec<u32>,
}

impl Limits {
    pub fn at_root(regulariser: Regulariser, outputs: usize) -> Self {
        Self { regularisers: PerOutput::from_elem(regulariser, outputs), path: Vec::new() }
    }

    /// The limits of the children of a split on `feature`, which have these weights.
    pub fn below(&self, params: &Params, feature: u32, weights: &[[f64; 2]]) -> [Self; 2] {
        let direction = params.monotone_constraints.get(feature as usize).copied().unwrap_or(0);
        [-direction, direction].map(|side| {
            let mut limits = self.clone();
            limits.path.extend((!params.interaction_constraints.is_empty()).then_some(feature));
            for (regulariser, [left, right]) in limits.regularisers.iter_mut().zip(weights) {
                match side {
                    -1 => regulariser.most = (left + right) / 2.0,
                    1 => regulariser.least = (left + right) / 2.0,
                    _ => {}
                }
            }
            limits
        })
    }

    /// Those of `features` that are on the path, or in a group with all that are.
    pub fn narrow(&self, params: &Params, features: FeatureSet) -> FeatureSet {
        if self.path.is_empty() {
            return features;
        }
        let groups = params.interaction_constraints.iter();
        let groups = groups.filter(|group| self.path.iter().all(|feature| group.contains(feature)));
        features.among(groups.flatten().chain(&self.path).copied())
    }
}

/// Checks that the constraints in `params` suit the columns of `schema`.
pub(crate) fn check_constraints(params: &Params, schema: &Schema) -> Result<()> {
    let (directions, columns) = (&params.monotone_constraints, schema.columns);
    ensure!(
        directions.len() <= columns,
        "`monotone_constraints` has {} directions, but the data has {columns} columns",
        directions.len()
    );
    if let Some(column) =
        (0..directions.len()).find(|&f| directions[f] != 0 && schema.kind(f).is_categorical())
    {
        bail!(
            "`monotone_constraints` gives column {column} a direction, but its categories have no order; use 0 there"
        );
    }
    if let Some(column) =
        params.interaction_constraints.iter().flatten().find(|&&f| f as usize >= columns)
    {
        bail!(
            "`interaction_constraints` names column {column}, but the data has {columns} columns"
        );
    }
    Ok(())
}
