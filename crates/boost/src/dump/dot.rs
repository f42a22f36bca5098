//! A tree as a graph for Graphviz.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Write};
use std::str::FromStr;

use tensorwood_base::warning::warn;
use tensorwood_base::{Error, Result, error};

use super::spell::{abridged, escaped, is_unprintable, joined, listed, number};
use super::{Part, Question, Tour, Visit};
use crate::Condition;
use crate::format::read_sections;

/// How a tree is drawn. Its maps hold Graphviz's attributes, by name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GraphStyle {
    /// The colour of the edges that missing values take, as XGBoost uses this name.
    pub yes_color: String,
    /// The colour of the other edges.
    pub no_color: String,
    /// For the whole graph, such as `rankdir`.
    pub graph: BTreeMap<String, String>,
    /// For each branch.
    pub branches: BTreeMap<String, String>,
    /// For each leaf.
    pub leaves: BTreeMap<String, String>,
}

impl Default for GraphStyle {
    fn default() -> Self {
        let (graph, branches, leaves) = Default::default();
        Self { yes_color: "#0000FF".into(), no_color: "#FF0000".into(), graph, branches, leaves }
    }
}

impl FromStr for GraphStyle {
    type Err = Error;

    /// Reads a JSON object of XGBoost's sections: `graph_attrs`, `condition_node_params`,
    /// `leaf_node_params`, and `edge` with the two colours.
    fn from_str(json: &str) -> Result<Self> {
        // XGBoost takes single quotes too.
        let json = if json.contains('"') { json.into() } else { json.replace('\'', "\"") };
        let sections = read_sections(&json).map_err(|_| {
            error!(
                r#"a graph's style is JSON with text for every value, such as {{"graph_attrs": {{"rankdir": "LR"}}}}"#
            )
        })?;
        let mut style = Self::default();
        let ignore =
            |key: &str| warn(format!("a graph's style has no setting {key:?}; it is ignored"));
        for (name, section) in sections {
            match name.as_str() {
                "graph_attrs" => style.graph = section,
                "condition_node_params" => style.branches = section,
                "leaf_node_params" => style.leaves = section,
                "edge" => section.into_iter().for_each(|(key, color)| match key.as_str() {
                    "yes_color" => style.yes_color = color,
                    "no_color" => style.no_color = color,
                    other => ignore(other),
                }),
                other => ignore(other),
            }
        }
        Ok(style)
    }
}

pub(super) fn write(
    tour: Tour,
    with_stats: bool,
    style: &GraphStyle,
    out: &mut String,
) -> fmt::Result {
    out.push_str("digraph {\n    graph [ rankdir=TB ]\n");
    for pair in &style.graph {
        writeln!(out, "    graph [ {}]", attribute(pair))?;
    }
    for Visit { id, cover, part, .. } in tour {
        write!(out, "\n    {id} [ label=\"")?;
        let attributes = match &part {
            Part::Leaf(values) => {
                write!(out, "leaf={}", abridged(values))?;
                &style.leaves
            }
            Part::Branch(branch) => {
                write!(out, "{}", label(&branch.name))?;
                match &branch.split.condition {
                    _ if matches!(branch.question, Question::IsSet) => Ok(()),
                    Condition::Below(limit) => write!(out, "<{}", number(*limit)),
                    Condition::Among(codes) => write!(out, ":{{{}}}", listed(codes, ",")),
                }?;
                if with_stats {
                    write!(out, "\ngain={}", number(branch.split.gain))?;
                }
                &style.branches
            }
        };
        if with_stats {
            write!(out, "\ncover={}", number(cover))?;
        }
        writeln!(out, "\" {}]", joined(attributes.iter().map(attribute), ""))?;

        let Part::Branch(branch) = part else { continue };
        let [.., missing] = branch.ways();
        let is_set = matches!(branch.question, Question::Among(_));
        let answers = if is_set { ["no", "yes"] } else { ["yes", "no"] };
        for (child, answer) in branch.split.children.into_iter().zip(answers) {
            let (also, color) = if child == missing {
                (", missing", &style.yes_color)
            } else {
                ("", &style.no_color)
            };
            let color = escaped(color, &[]);
            writeln!(out, r#"    {id} -> {child} [label="{answer}{also}" color="{color}"]"#)?;
        }
    }
    out.write_char('}')
}

/// `name` within quotes, so that it is drawn as it is. What has no shape is drawn as JSON's escape.
fn label(name: &str) -> impl Display {
    // Graphviz would read `&lt;` and its like as one character.
    let may_have_entity = name.contains(';');
    fmt::from_fn(move |f| {
        name.chars().try_for_each(|character| {
            let backslash = if character != '\n' && is_unprintable(character) { "\\" } else { "" };
            match character {
                '&' if may_have_entity => f.write_str("&amp;"),
                _ => write!(f, "{backslash}{}", escaped(character.encode_utf8(&mut [0; 4]), &[])),
            }
        })
    })
}

fn attribute<'a>((name, value): (&'a String, &'a String)) -> impl Display {
    let is_plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphabetic() || c == '_');
    let quote = if is_plain { "" } else { "\"" };
    fmt::from_fn(move |f| {
        write!(f, r#"{quote}{}{quote}="{}" "#, escaped(name, &[]), escaped(value, &[]))
    })
}
