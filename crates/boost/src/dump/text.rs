//! A tree as indented lines.

use std::fmt::{self, Write};

use super::spell::{abridged, escaped, listed, number, repeated};
use super::{Part, Question, Tour, Visit};

/// What parsers look for to find the ends of a name.
const RESERVED: [char; 3] = ['[', ']', '<'];

pub(super) fn write(tour: Tour, with_stats: bool, out: &mut String) -> fmt::Result {
    for Visit { id, depth, cover, part } in tour {
        let tabs = repeated("\t", depth);
        match part {
            Part::Leaf(values) => write!(out, "{tabs}{id}:leaf={}", abridged(values))?,
            Part::Branch(branch) => {
                let (name, [yes, no, missing]) = (escaped(&branch.name, &RESERVED), branch.ways());
                match branch.question {
                    Question::Below(limit) => write!(out, "{tabs}{id}:[{name}<{}]", number(limit)),
                    Question::BelowWhole(limit) => write!(out, "{tabs}{id}:[{name}<{limit:.0}]"),
                    Question::Among(codes) => {
                        write!(out, "{tabs}{id}:[{name}:{{{}}}]", listed(codes, ","))
                    }
                    // XGBoost does not indent these.
                    Question::IsSet => write!(out, "{id}:[{name}]"),
                }?;
                write!(out, " yes={yes},no={no}")?;
                if !matches!(branch.question, Question::IsSet) {
                    write!(out, ",missing={missing}")?;
                }
                if with_stats {
                    write!(out, ",gain={}", number(branch.split.gain))?;
                }
            }
        }
        if with_stats {
            write!(out, ",cover={}", number(cover))?;
        }
        out.push('\n');
    }
    Ok(())
}
