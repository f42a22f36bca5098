//! A tree as nested JSON objects, spaced as XGBoost spaces them.

use std::fmt::{self, Display, Write};

use super::spell::{self, escaped, joined, listed, repeated};
use super::{Branch, Part, Question, Tour, Visit};

pub(super) fn write(tour: Tour, with_stats: bool, out: &mut String) -> fmt::Result {
    let indent = |depth: usize| repeated("  ", depth + 1);
    let mut tour = tour.peekable();
    while let Some(Visit { id, depth, cover, part }) = tour.next() {
        write!(out, r#"{}{{ "nodeid": {id}, "#, indent(depth))?;
        let values = match part {
            Part::Leaf(values) => values,
            Part::Branch(branch) => {
                write_question(&branch, depth, out)?;
                if with_stats {
                    let (gain, cover) = (number(branch.split.gain), number(cover));
                    write!(out, r#", "gain": {gain}, "cover": {cover}"#)?;
                }
                out.push_str(", \"children\": [\n");
                continue;
            }
        };
        match *values {
            [value] => write!(out, r#""leaf": {} "#, number(value)),
            _ => write!(out, r#""leaf": [{}] "#, joined(values.iter().copied().map(number), ", ")),
        }?;
        if with_stats {
            write!(out, r#", "cover": {} "#, number(cover))?;
        }
        out.push('}');
        // A leaf ends every branch that is as deep as the next node, or deeper.
        let next = tour.peek().map(|next| next.depth);
        for depth in (next.unwrap_or(0)..depth).rev() {
            write!(out, "\n{}]}}", indent(depth))?;
        }
        out.extend(next.map(|_| ", \n"));
    }
    Ok(())
}

fn write_question(branch: &Branch, depth: usize, out: &mut String) -> fmt::Result {
    write!(out, r#""depth": {depth}, "split": "{}", "#, escaped(&branch.name, &[]))?;
    let [yes, no, missing] = branch.ways();
    let condition: &dyn Display = match branch.question {
        Question::Below(limit) => &number(limit),
        Question::BelowWhole(limit) => &fmt::from_fn(move |f| write!(f, "{limit:.0}")),
        Question::Among(codes) => &fmt::from_fn(move |f| write!(f, "[{}]", listed(codes, ", "))),
        Question::IsSet => return write!(out, r#""yes": {yes}, "no": {no} "#),
    };
    write!(
        out,
        r#""split_condition": {condition}, "yes": {yes}, "no": {no}, "missing": {missing} "#
    )
}

/// JSON has no words for what is not finite. As an `f32`, 1e39 rounds to infinity.
fn number(value: f32) -> impl Display {
    fmt::from_fn(move |f| match value {
        f32::INFINITY => f.write_str("1e39"),
        f32::NEG_INFINITY => f.write_str("-1e39"),
        _ if value.is_nan() => f.write_str("null"),
        _ => spell::number(value).fmt(f),
    })
}
