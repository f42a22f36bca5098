//! Models as text for people and for other programs, in XGBoost's formats.

mod dot;
mod features;
mod json;
mod linear;
mod nodes;
mod spell;
mod text;

use std::borrow::Cow;
use std::str::FromStr;

pub use dot::GraphStyle;
pub use features::FeatureMap;
pub(crate) use features::Features;
use features::Type;
pub use nodes::NodeTable;
use tensorwood_base::{Cpu, Error, Result, bail, memory};

use crate::{Condition, Model, Split, Tree};

/// About how many nanoseconds it takes to describe one node.
const NODE_COST: usize = 300;

/// How a dump is written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DumpFormat {
    /// A line for each node, indented by its depth.
    Text,
    /// An object for each node, with its children inside.
    Json,
    /// A graph for Graphviz.
    Dot(GraphStyle),
}

impl FromStr for DumpFormat {
    type Err = Error;

    /// Reads `text`, `json`, `dot`, or `dot:` and then a [`GraphStyle`].
    fn from_str(name: &str) -> Result<Self> {
        Ok(match (name, name.strip_prefix("dot:")) {
            ("text", _) => Self::Text,
            ("json", _) => Self::Json,
            ("dot" | "dot:", _) => Self::Dot(GraphStyle::default()),
            (_, Some(style)) => Self::Dot(style.parse()?),
            _ => bail!("a dump's format is text, json or dot, not `{}`", name.escape_debug()),
        })
    }
}

impl Model {
    /// Describes each tree, or the linear booster's weights. `map` replaces the model's own names
    /// and types of columns, and `with_stats` adds each node's gain and cover.
    ///
    /// # Errors
    ///
    /// If `map` is for another number of columns, a linear booster is to be drawn as a graph, or
    /// the call is interrupted.
    pub fn dump(
        &self,
        format: &DumpFormat,
        map: Option<&FeatureMap>,
        with_stats: bool,
    ) -> Result<Vec<String>> {
        let features = Features::new(self, map)?;
        if let Some(weights) = &self.linear {
            return Ok(vec![linear::dump(weights, self.outputs, format)?]);
        }
        let nodes: usize = self.trees.iter().map(|tree| tree.nodes.len()).sum();
        // Each line is indented by its depth, which only a large tree has much of.
        let large = self.trees.iter().filter(|tree| tree.nodes.len() > 1 << 12);
        let indents: usize = large.map(|tree| 2 * tree.nodes.len() * tree.depth()).sum();
        memory::check(32 * nodes + indents, 1, format_args!("a dump of {nodes} nodes"))?;
        Cpu::new(self.params.nthread)?.for_work(nodes * NODE_COST).map(&self.trees, |tree| {
            let (tour, mut out) = (Tour::new(tree, features), String::new());
            let written = match format {
                DumpFormat::Text => text::write(tour, with_stats, &mut out),
                DumpFormat::Json => json::write(tour, with_stats, &mut out),
                DumpFormat::Dot(style) => dot::write(tour, with_stats, style, &mut out),
            };
            written.expect("a string takes any text");
            out
        })
    }
}

/// A node as every format sees it.
struct Visit<'a> {
    id: u32,
    depth: usize,
    cover: f32,
    part: Part<'a>,
}

enum Part<'a> {
    /// With a value for each output that it adds to.
    Leaf(&'a [f32]),
    Branch(Branch<'a>),
}

struct Branch<'a> {
    name: Cow<'a, str>,
    question: Question<'a>,
    split: &'a Split,
}

/// A split, as its column's type has it put.
#[derive(Clone, Copy)]
enum Question<'a> {
    Below(f32),
    /// Of whole numbers, which are below a threshold if they are below its ceiling.
    BelowWhole(f32),
    Among(&'a [u32]),
    /// Of an indicator, which is set or else missing.
    IsSet,
}

impl Branch<'_> {
    /// The children for yes, for no and for a missing value.
    fn ways(&self) -> [u32; 3] {
        let [left, right] = self.split.children;
        let (missing, other) = if self.split.default_left { (left, right) } else { (right, left) };
        match self.question {
            Question::Below(_) | Question::BelowWhole(_) => [left, right, missing],
            Question::Among(_) => [right, left, missing],
            Question::IsSet => [other, missing, missing],
        }
    }
}

/// The nodes that rows can reach: each branch, then all that is left of it, then the rest.
struct Tour<'a> {
    tree: &'a Tree,
    features: Features<'a>,
    pending: Vec<(u32, usize)>,
}

impl<'a> Tour<'a> {
    fn new(tree: &'a Tree, features: Features<'a>) -> Self {
        Self { tree, features, pending: vec![(0, 0)] }
    }
}

impl<'a> Iterator for Tour<'a> {
    type Item = Visit<'a>;

    fn next(&mut self) -> Option<Visit<'a>> {
        let (id, depth) = self.pending.pop()?;
        let node = &self.tree.nodes[id as usize];
        let Some(split) = &node.split else {
            let part = Part::Leaf(self.tree.values(id as usize));
            return Some(Visit { id, depth, cover: node.cover, part });
        };
        self.pending.extend(split.children.iter().rev().map(|&child| (child, depth + 1)));
        let question = match (&split.condition, self.features.type_of(split.feature)) {
            (Condition::Among(codes), _) => Question::Among(codes),
            (Condition::Below(_), Type::Indicator) => Question::IsSet,
            (Condition::Below(threshold), Type::Integer) if threshold.is_finite() => {
                // Adding zero turns −0 into 0.
                Question::BelowWhole(threshold.ceil() + 0.0)
            }
            (Condition::Below(threshold), _) => Question::Below(*threshold),
        };
        let part =
            Part::Branch(Branch { name: self.features.name(split.feature), question, split });
        Some(Visit { id, depth, cover: node.cover, part })
    }
}
