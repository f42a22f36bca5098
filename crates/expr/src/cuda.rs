//! Printing formulas as CUDA.

use std::fmt::Write;

use tensorwood_base::{Result, error};

use crate::tape::{Entry, Op, Tape, Test};
use crate::{Expr, Program};

/// The [`math`](crate::math) that kernels call by name, as `math::exp` and so on.
pub fn cuda_math() -> String {
    let [a, b] = Expr::inputs();
    let functions = [
        ("exp(float x0)", a.exp()),
        ("sigmoid(float x0)", a.sigmoid()),
        ("max(float x0, float x1)", a.max(b)),
        ("infinity()", f64::INFINITY.into()),
    ];
    let functions = functions.map(|(signature, formula)| {
        let body = Program::new([formula]).cuda_body(|at| format!("x{at}"), |_| "return".into());
        format!("__device__ inline float {signature} {{\n{}}}\n", body.expect("it is arithmetic"))
    });
    format!("namespace math {{\n{}}}\n", functions.concat())
}

impl Program {
    /// A device function `void name(const float* inputs, float* results)`. Compiled to fuse
    /// nothing of its own accord, it gives the bits that [`run`](Self::run) gives for `f32`.
    ///
    /// # Errors
    ///
    /// If a step needs a library for some operands, as the sine and the gamma function do.
    pub fn to_cuda(&self, name: &str) -> Result<String> {
        let body = self.cuda_body(|at| format!("inputs[{at}]"), |at| format!("results[{at}] ="));
        let body = body.ok_or_else(|| error!("this formula cannot run on a GPU; use the CPU"))?;
        Ok(format!(
            "__device__ inline void {name}(const float* inputs, float* results) {{\n{body}}}\n"
        ))
    }

    /// Statements that read each `input`, and end by handing each result to its `sink`.
    fn cuda_body(&self, input: fn(usize) -> String, sink: fn(usize) -> String) -> Option<String> {
        let (tape, mut body) = (Tape::of::<f32>(&self.steps, &self.results)?, String::new());
        for (at, entry) in tape.entries.iter().enumerate() {
            _ = writeln!(body, "    float v{at} = {};", print(entry, input)?);
        }
        for (k, at) in tape.results.iter().enumerate() {
            _ = writeln!(body, "    {} v{at};", sink(k));
        }
        Some(body)
    }
}

fn print(Entry { op, operands }: &Entry, input: fn(usize) -> String) -> Option<String> {
    let [a, b, c, d] = [0, 1, 2, 3].map(|k| format!("v{}", operands.get(k).unwrap_or(&0)));
    let on_bits =
        |operator, other| format!("__uint_as_float(__float_as_uint({a}) {operator} {other})");
    let on_both = |operator| on_bits(operator, format!("__float_as_uint({b})"));
    Some(match *op {
        Op::Input(index) => input(index),
        Op::Constant(pattern) => format!("__uint_as_float({:#x}u)", pattern as u32),
        Op::Add => format!("{a} + {b}"),
        Op::Sub => format!("{a} - {b}"),
        Op::Mul => format!("{a} * {b}"),
        Op::Div => format!("{a} / {b}"),
        Op::Sqrt => format!("sqrtf({a})"),
        Op::MulAdd => format!("fmaf({a}, {b}, {c})"),
        Op::MulSub => format!("fmaf(-{a}, {b}, {c})"),
        Op::Lesser => format!("{a} < {b} ? {a} : {b}"),
        Op::Greater => format!("{a} > {b} ? {a} : {b}"),
        Op::Floor => format!("floorf({a})"),
        Op::Ceil => format!("ceilf({a})"),
        Op::Trunc => format!("truncf({a})"),
        Op::Round => format!("rintf({a})"),
        Op::And => on_both("&"),
        Op::Or => on_both("|"),
        Op::Xor => on_both("^"),
        Op::AddBits => on_both("+"),
        Op::SubBits => on_both("-"),
        Op::Shl(count) => on_bits("<<", count.to_string()),
        Op::Shr(count) => on_bits(">>", count.to_string()),
        Op::Select(test) => {
            let operator = match test {
                Test::Equal => "==",
                Test::Unequal => "!=",
                Test::Less => "<",
                Test::LessOrEqual => "<=",
            };
            format!("{a} {operator} {b} ? {c} : {d}")
        }
        Op::Require(_) => return None,
    })
}
