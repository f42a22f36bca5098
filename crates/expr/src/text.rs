//! Formulas over floats as text, for files.
//!
//! Steps are separated by commas, and name earlier ones by position:
//! `input 0,number 1.0,sub 1 0,result 2`.

use std::fmt::Write;

use foldhash::{HashMap, HashMapExt};
use tensorwood_base::{Result, bail, ensure, error};

use crate::Expr;
use crate::primitive::Primitive::{self, *};

/// Each step that floats have, with its name in files and the number of its operands.
#[rustfmt::skip]
const STEPS: [(Primitive, &str, usize); 45] = [
    (Copy, "detach", 1), (Slope, "slope", 3), (Neg, "neg", 1), (Abs, "abs", 1), (Sign, "sign", 1),
    (Floor, "floor", 1), (Ceil, "ceil", 1), (Trunc, "trunc", 1), (Round, "round", 1),
    (Sqrt, "sqrt", 1), (Exp, "exp", 1), (Exp2, "exp2", 1), (ExpM1, "expm1", 1), (Ln, "log", 1),
    (Ln1p, "log1p", 1), (Log2, "log2", 1), (Log10, "log10", 1), (Sigmoid, "sigmoid", 1),
    (Tanh, "tanh", 1), (Sin, "sin", 1), (Cos, "cos", 1), (Erf, "erf", 1), (Erfc, "erfc", 1),
    (ErfInverse, "erfinv", 1), (NormalCdf, "ndtr", 1), (LnGamma, "lgamma", 1),
    (Polygamma, "polygamma", 2), (Add, "add", 2), (Sub, "sub", 2), (Mul, "mul", 2),
    (Div, "div", 2), (Rem, "fmod", 2), (Pow, "pow", 2), (Atan2, "atan2", 2),
    (Copysign, "copysign", 2), (Max, "max", 2), (Min, "min", 2), (Maximum, "maximum", 2),
    (Minimum, "minimum", 2), (Equal, "eq", 2), (Unequal, "ne", 2), (Less, "lt", 2),
    (LessOrEqual, "le", 2), (MulAdd, "fma", 3), (Select, "where", 3),
];

impl Expr {
    /// Text that [`parse_all`](Self::parse_all) reads. Formulas that are written alike give the
    /// same text, whatever they share.
    ///
    /// # Errors
    ///
    /// If a step works on bits.
    pub fn print_all(formulas: &[Self]) -> Result<String> {
        let formulas = Self::shared(formulas);
        let (mut text, mut places) = (String::new(), HashMap::new());
        for part in Self::parts(&formulas, |part| part) {
            _ = match part.primitive() {
                Input(index) => write!(text, "input {index}"),
                Constant(bits) => write!(text, "number {:?}", f64::from_bits(bits)),
                primitive => match STEPS.iter().find(|step| step.0 == primitive) {
                    Some((_, name, _)) => text.write_str(name),
                    None => bail!("{primitive:?} is not defined for floats"),
                },
            };
            for operand in part.operands() {
                _ = write!(text, " {}", places[&operand.identity()]);
            }
            text.push(',');
            places.insert(part.identity(), places.len());
        }
        for formula in &formulas {
            _ = write!(text, "result {},", places[&formula.identity()]);
        }
        text.pop();
        Ok(text)
    }

    /// Reads formulas over so many `inputs` from text that need not be trusted.
    ///
    /// # Errors
    ///
    /// If it is malformed, or has more than `most_steps`.
    pub fn parse_all(text: &str, inputs: usize, most_steps: usize) -> Result<Vec<Self>> {
        let (mut parts, mut results) = (Vec::new(), Vec::new());
        for (at, step) in text.split_terminator(',').enumerate() {
            ensure!(at < most_steps, "the formula has more than {most_steps} steps");
            let (name, rest) = step.split_once(' ').unwrap_or((step, ""));
            let earlier = |place: &str| parts.get(place.parse::<usize>().ok()?).cloned();
            let part = match name {
                "input" => rest.parse().ok().filter(|&index| index < inputs).map(Self::input),
                "number" => rest.parse::<f64>().ok().map(Self::from),
                "result" => earlier(rest).inspect(|result: &Self| results.push(result.clone())),
                _ => STEPS.iter().find(|step| step.1 == name).and_then(|&(primitive, _, count)| {
                    let operands = rest.splitn(count, ' ').map(earlier);
                    let operands: Vec<_> = operands.collect::<Option<_>>()?;
                    (operands.len() == count).then(|| Self::new(primitive, operands))
                }),
            };
            parts.push(part.ok_or_else(|| {
                error!(
                    "step {at} of the formula, `{:.40}`, is not valid",
                    step.escape_debug().to_string()
                )
            })?);
        }
        Ok(results)
    }
}
