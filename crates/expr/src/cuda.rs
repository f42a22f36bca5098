//! Printing formulas as CUDA.

use std::fmt::Write;

use tensorwood_base::{Result, bail};

use crate::Program;
use crate::primitive::Primitive;
use crate::program::Step;

/// [`math`](crate::math) in CUDA, which what [`Program::to_cuda`] prints must come after.
pub const CUDA_MATH: &str = include_str!("math/math.cu");

impl Program {
    /// A device function `void name(const float* inputs, float* results)`. Compiled to fuse
    /// nothing of its own accord, it gives the bits that [`run`](Self::run) gives for `f32`.
    ///
    /// # Errors
    ///
    /// If a step has no twin in CUDA.
    pub fn to_cuda(&self, name: &str) -> Result<String> {
        let mut body = String::new();
        for (at, step) in self.steps.iter().enumerate() {
            _ = writeln!(body, "    float v{at} = {};", print(step)?);
        }
        for (k, at) in self.results.iter().enumerate() {
            _ = writeln!(body, "    results[{k}] = v{at};");
        }
        Ok(format!(
            "__device__ inline void {name}(const float* inputs, float* results) {{\n{body}}}\n"
        ))
    }
}

fn print(step: &Step) -> Result<String> {
    use Primitive::*;

    Ok(match (step.primitive, &step.operands[..]) {
        (Input(index), _) => format!("inputs[{index}]"),
        (Constant(bits), _) => {
            format!("__uint_as_float({:#x}u)", (f64::from_bits(bits) as f32).to_bits())
        }
        (Neg, [x]) => format!("-v{x}"),
        (Abs, [x]) => format!("fabsf(v{x})"),
        (Sign, [x]) => format!("v{x} > 0.0f ? 1.0f : v{x} < 0.0f ? -1.0f : 0.0f"),
        (Sqrt, [x]) => format!("sqrtf(v{x})"),
        (Floor, [x]) => format!("floorf(v{x})"),
        (Ceil, [x]) => format!("ceilf(v{x})"),
        (Trunc, [x]) => format!("truncf(v{x})"),
        (Round, [x]) => format!("rintf(v{x})"),
        (ExpM1, [x]) => format!("math::exp_m1(v{x})"),
        (Log2, [x]) => format!("math::log2(v{x})"),
        (Log10, [x]) => format!("math::log10(v{x})"),
        (Erf, [x]) => format!("math::erf(v{x})"),
        (Erfc, [x]) => format!("math::erfc(v{x})"),
        (Pow, [a, b]) => format!("math::pow(v{a}, v{b})"),
        (Exp, [x]) => format!("math::exp(v{x})"),
        (Ln, [x]) => format!("math::ln(v{x})"),
        (Ln1p, [x]) => format!("math::ln_1p(v{x})"),
        (Sigmoid, [x]) => format!("math::sigmoid(v{x})"),
        (Tanh, [x]) => format!("math::tanh(v{x})"),
        (Add, [a, b]) => format!("v{a} + v{b}"),
        (Sub, [a, b]) => format!("v{a} - v{b}"),
        (Mul, [a, b]) => format!("v{a} * v{b}"),
        (Div, [a, b]) => format!("v{a} / v{b}"),
        (Copysign, [a, b]) => format!("copysignf(v{a}, v{b})"),
        (Max, [a, b]) => format!("math::max(v{a}, v{b})"),
        (Min, [a, b]) => format!("math::min(v{a}, v{b})"),
        (Maximum, [a, b]) => format!("v{b} != v{b} ? v{b} : math::max(v{a}, v{b})"),
        (Minimum, [a, b]) => format!("v{b} != v{b} ? v{b} : math::min(v{a}, v{b})"),
        (Equal, [a, b]) => format!("v{a} == v{b} ? 1.0f : 0.0f"),
        (Unequal, [a, b]) => format!("v{a} != v{b} ? 1.0f : 0.0f"),
        (Less, [a, b]) => format!("v{a} < v{b} ? 1.0f : 0.0f"),
        (LessOrEqual, [a, b]) => format!("v{a} <= v{b} ? 1.0f : 0.0f"),
        (MulAdd, [a, b, c]) => format!("fmaf(v{a}, v{b}, v{c})"),
        (Select, [test, a, b]) => format!("v{test} == 0.0f ? v{b} : v{a}"),
        (primitive, _) => bail!("{primitive:?} cannot run on a GPU; use the CPU for this formula"),
    })
}
