//! Everything that prediction needs, and that a model file holds.

use std::collections::BTreeMap;
use std::sync::Arc;

use tensorwood_base::{Result, ensure, memory};
use tensorwood_table::{MAX_CATEGORIES, Schema};

use crate::format::extras::ATTRIBUTE;
use crate::params::MOST_OUTPUTS;
use crate::tree::{ascends, in_tree};
use crate::{Booster, Condition, Params, PositionBias, Tree};

/// The most columns that a model may have.
const MOST_COLUMNS: usize = 1 << 28;
/// The most nodes that a tree may have: their ids are predicted as `f32`.
pub(crate) const MOST_NODES: usize = 1 << 24;

/// Boosted trees or linear weights, with the way to read a table for them.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// The columns that it was trained on.
    pub schema: Schema,
    /// How it was trained, objective included.
    pub params: Params,
    /// The number of margins that a row gets.
    pub outputs: usize,
    /// Each output's prediction before the first tree. See [`Objective::base_margins`](crate::Objective::base_margins).
    pub base_score: Vec<f32>,
    /// The trees, in the order in which their leaves are added.
    pub trees: Vec<Tree>,
    /// A linear model's weights, which it has in place of trees: for each column and then for the
    /// bias, one for every output.
    pub linear: Option<Vec<f32>>,
    /// The number of trees after each round.
    pub round_ends: Vec<usize>,
    /// What unbiased ranking has learnt of the effect of position.
    pub position_bias: PositionBias,
    /// Notes that are saved with it, such as `best_iteration`.
    pub attributes: BTreeMap<String, String>,
    /// The name of the column that it predicts.
    pub label: Option<String>,
    /// What labels 0, 1, … stand for.
    pub classes: Option<Classes>,
    /// XGBoost's word for each column's type (`int`, `float`, `i`, `q`, `c`), or nothing. They are
    /// only kept for XGBoost: `schema` decides which columns are categorical.
    pub feature_types: Arc<[String]>,
    /// Whether its files hold only what XGBoost's do, without the attribute `tensorwood`.
    pub omits_extras: bool,
}

/// The values that a classifier's labels stand for.
#[derive(Clone, Debug, PartialEq)]
pub enum Classes {
    /// Truth values.
    Bool(Vec<bool>),
    /// Whole numbers.
    Integer(Vec<i64>),
    /// Other numbers.
    Float(Vec<f64>),
    /// Names.
    Text(Vec<String>),
}

impl Classes {
    fn len(&self) -> usize {
        match self {
            Self::Bool(values) => values.len(),
            Self::Integer(values) => values.len(),
            Self::Float(values) => values.len(),
            Self::Text(values) => values.len(),
        }
    }
}

impl Model {
    /// A model with no trees yet, and an output for each `base_score`.
    pub fn new(schema: Schema, params: Params, base_score: Vec<f32>) -> Self {
        Self {
            schema,
            params,
            outputs: base_score.len(),
            base_score,
            trees: Vec::new(),
            linear: None,
            round_ends: Vec::new(),
            position_bias: PositionBias::default(),
            attributes: BTreeMap::new(),
            label: None,
            classes: None,
            feature_types: Arc::default(),
            omits_extras: false,
        }
    }

    /// The trees of each round.
    pub fn rounds(&self) -> impl Iterator<Item = &[Tree]> {
        let starts = std::iter::once(&0).chain(&self.round_ends);
        starts.zip(&self.round_ends).map(|(&start, &end)| &self.trees[start..end])
    }

    /// Checks all that prediction takes on trust: every length and index is in range, every leaf
    /// is finite, and each tree's root leads to each node at most once.
    ///
    /// # Errors
    ///
    /// Naming the first fault.
    pub fn validate(&self) -> Result<()> {
        self.validate_all_but_trees()?;
        (self.trees.iter().enumerate())
            .try_for_each(|(index, tree)| self.validate_tree(tree).map_err(in_tree(index)))
    }

    pub(crate) fn validate_all_but_trees(&self) -> Result<()> {
        let (columns, outputs, objective) =
            (self.schema.columns, self.outputs, self.params.objective);
        self.params.validate()?;
        ensure!(
            !self.attributes.contains_key(ATTRIBUTE),
            "the attribute `{ATTRIBUTE}` is reserved; choose another name"
        );
        check_columns(columns)?;
        ensure!(
            (1..=MOST_OUTPUTS).contains(&outputs),
            "the model has {outputs} outputs, but needs from 1 to {MOST_OUTPUTS}"
        );
        ensure!(
            !objective.is_multiclass() || self.params.num_class == outputs,
            "the model has {outputs} outputs, but `num_class` is {}",
            self.params.num_class
        );
        let loss = self.params.loss();
        ensure!(
            loss.is_none_or(|loss| loss.suits(outputs)),
            "the model has {outputs} outputs, which are not the margins of its loss"
        );
        let told_apart = loss.map_or(outputs, |loss| loss.predictions(outputs)).max(2);
        let classes = self.classes.as_ref().map_or(told_apart, Classes::len);
        ensure!(
            classes == told_apart || (classes, told_apart) == (1, 2),
            "the model has {outputs} outputs, but names {classes} classes"
        );
        let scores = self.base_score.len();
        ensure!(scores == outputs, "the model has {outputs} outputs, but {scores} base scores");
        objective.base_margins(&self.base_score)?;
        for (what, count) in [
            ("names", self.schema.names.as_deref().map(<[_]>::len)),
            ("kinds", Some(self.schema.kinds.len()).filter(|&count| count > 0)),
            ("types", Some(self.feature_types.len()).filter(|&count| count > 0)),
        ] {
            let count = count.unwrap_or(columns);
            ensure!(count == columns, "the model has {columns} columns, but {count} column {what}");
        }
        ensure!(
            self.round_ends.is_sorted()
                && self.round_ends.last().unwrap_or(&0) == &self.trees.len(),
            "the model's rounds do not divide up its {} trees",
            self.trees.len()
        );
        ensure!(
            self.linear.is_some() == (self.params.booster == Booster::Linear),
            "a model has linear weights if, and only if, its `booster` is `gblinear`"
        );
        if let Some(weights) = &self.linear {
            ensure!(self.trees.is_empty(), "the model has both trees and linear weights");
            ensure!(
                weights.len() == (columns + 1) * outputs,
                "the model has {} weights, but {columns} columns and {outputs} outputs",
                weights.len()
            );
            ensure!(
                weights.iter().all(|weight| weight.is_finite()),
                "a linear weight is not finite"
            );
        }
        Ok(())
    }

    pub(crate) fn validate_tree(&self, tree: &Tree) -> Result<()> {
        let (columns, outputs, nodes) = (self.schema.columns, self.outputs, tree.nodes.len());
        ensure!(
            tree.output < outputs,
            "it adds to output {}, but the model has {outputs}",
            tree.output
        );
        ensure!(
            (1..=MOST_NODES).contains(&nodes),
            "it has {nodes} nodes; the limit is {MOST_NODES}"
        );
        ensure!(
            !tree.is_vector() || (tree.output, tree.vectors.len()) == (0, nodes * outputs),
            "its leaves do not have a value for each of the model's {outputs} outputs"
        );
        tree.validate_leaves()?;
        // If no node has two parents and the root has none, no path from the root can loop.
        let mut is_reached = vec![false; nodes];
        is_reached[0] = true;
        for (id, split) in tree.branches() {
            let feature = split.feature as usize;
            ensure!(
                feature < columns,
                "node {id} reads column {feature}, but the model has {columns}"
            );
            match &split.condition {
                Condition::Below(threshold) => {
                    ensure!(!threshold.is_nan(), "node {id} compares with NaN")
                }
                Condition::Among(codes) => ensure!(
                    ascends(codes)
                        && codes.last().is_none_or(|&code| (code as usize) < MAX_CATEGORIES),
                    "the categories of node {id} do not ascend from 0 to below {MAX_CATEGORIES}"
                ),
            }
            for child in split.children.map(|child| child as usize) {
                ensure!(
                    child < nodes,
                    "node {id} leads to node {child}, but there are {nodes} nodes"
                );
                ensure!(
                    !is_reached[child],
                    "node {id} leads to node {child}, which is reached already"
                );
                is_reached[child] = true;
            }
        }
        Ok(())
    }
}

pub(crate) fn check_columns(columns: usize) -> Result<()> {
    ensure!(columns <= MOST_COLUMNS, "{columns} columns are too many; the limit is {MOST_COLUMNS}");
    Ok(())
}

/// The linear weights that a model of `booster` starts with.
pub(crate) fn first_weights(
    booster: Booster,
    columns: usize,
    outputs: usize,
) -> Result<Option<Vec<f32>>> {
    if booster != Booster::Linear {
        return Ok(None);
    }
    // A round holds three copies.
    let (count, size) = ((columns + 1) * outputs, 3 * size_of::<f32>());
    memory::check(
        count,
        size,
        format_args!("the weights of {columns} columns and {outputs} outputs"),
    )?;
    Ok(Some(vec![0.0; count]))
}
