//! Every node of a model as a row of one table.

use tensorwood_base::{Result, ensure};

use super::{FeatureMap, Features, Part, Question, Tour, Visit};
use crate::Model;

/// The columns of XGBoost's `trees_to_dataframe`. Rows are in the order of trees, nodes and then
/// targets; a vector leaf has a row for each target.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeTable {
    /// The tree's place in the model.
    pub tree: Vec<usize>,
    /// The output that the node serves, unless it is a branch that serves all.
    pub target: Vec<Option<usize>>,
    /// The node's id in its tree.
    pub node: Vec<u32>,
    /// The tree and the node, as in `0-3`.
    pub id: Vec<String>,
    /// The name of a branch's column, or `Leaf`.
    pub feature: Vec<String>,
    /// The threshold, if there is one.
    pub split: Vec<Option<f32>>,
    /// The `id` of the child for values below the threshold, or among the categories.
    pub yes: Vec<Option<String>>,
    /// The `id` of the child for other values.
    pub no: Vec<Option<String>>,
    /// The `id` of the child for missing values.
    pub missing: Vec<Option<String>>,
    /// A branch's gain, or a leaf's value.
    pub gain: Vec<f32>,
    /// The sum of the Hessians of the node's training rows.
    pub cover: Vec<f32>,
    /// The codes of a categorical split.
    pub category: Vec<Option<Vec<u32>>>,
}

impl Model {
    /// The nodes that rows can reach. `map` replaces the model's own names and types of columns.
    ///
    /// # Errors
    ///
    /// If the booster is linear, or `map` is for another number of columns.
    pub fn node_table(&self, map: Option<&FeatureMap>) -> Result<NodeTable> {
        ensure!(self.linear.is_none(), "a table of nodes is not defined for Booster type gblinear");
        let (features, mut table) = (Features::new(self, map)?, NodeTable::default());
        for (index, tree) in self.trees.iter().enumerate() {
            let mut visits: Vec<_> = Tour::new(tree, features).collect();
            visits.sort_unstable_by_key(|visit| visit.id);
            let output = (!tree.is_vector()).then_some(tree.output);
            for visit in &visits {
                match &visit.part {
                    Part::Branch(branch) => table.push(index, output, visit, branch.split.gain),
                    Part::Leaf(values) => (values.iter().zip(output.unwrap_or(0)..))
                        .for_each(|(&value, target)| table.push(index, Some(target), visit, value)),
                }
            }
        }
        Ok(table)
    }
}

impl NodeTable {
    fn push(&mut self, tree: usize, target: Option<usize>, visit: &Visit, gain: f32) {
        let id = |node: u32| format!("{tree}-{node}");
        let branch = if let Part::Branch(branch) = &visit.part { Some(branch) } else { None };
        let (split, category) = match branch.map(|branch| branch.question) {
            Some(Question::Below(limit) | Question::BelowWhole(limit)) => (Some(limit), None),
            Some(Question::Among(codes)) => (None, Some(codes.to_vec())),
            Some(Question::IsSet) | None => (None, None),
        };
        for (way, column) in
            [&mut self.yes, &mut self.no, &mut self.missing].into_iter().enumerate()
        {
            column.push(branch.map(|branch| id(branch.ways()[way])));
        }
        self.tree.push(tree);
        self.target.push(target);
        self.node.push(visit.id);
        self.id.push(id(visit.id));
        self.feature.push(branch.map_or("Leaf", |branch| &branch.name).into());
        self.split.push(split);
        self.gain.push(gain);
        self.cover.push(visit.cover);
        self.category.push(category);
    }
}
