//! Printing formulas as CUDA.

use crate::Program;
use crate::formula::{Binary, Step, Unary};

/// [`math`](crate::math) in CUDA, which what [`Program::to_cuda`] prints must come after.
pub const CUDA_MATH: &str = include_str!("math.cu");

impl<const N: usize> Program<N> {
    /// A device function `void name(const float* inputs, float* results)`. Compiled without fused
    /// multiply-add, it gives the bits that [`run`](Self::run) gives.
    pub fn to_cuda(&self, name: &str) -> String {
        let steps = self
            .steps
            .iter()
            .enumerate()
            .map(|(at, step)| format!("    float v{at} = {};\n", print(*step)));
        let results =
            self.results.iter().enumerate().map(|(k, at)| format!("    results[{k}] = v{at};\n"));
        let body: String = steps.chain(results).collect();
        format!("__device__ inline void {name}(const float* inputs, float* results) {{\n{body}}}\n")
    }
}

fn print(step: Step) -> String {
    match step {
        Step::Input(index) => format!("inputs[{index}]"),
        Step::Constant(bits) => format!("__uint_as_float({bits:#x}u)"),
        Step::Unary(Unary::Exp, x) => format!("math::exp(v{x})"),
        Step::Unary(Unary::Ln, x) => format!("math::ln(v{x})"),
        Step::Unary(Unary::Ln1p, x) => format!("math::ln_1p(v{x})"),
        Step::Unary(Unary::Tanh, x) => format!("math::tanh(v{x})"),
        Step::Unary(Unary::Sqrt, x) => format!("sqrtf(v{x})"),
        Step::Unary(Unary::Sigmoid, x) => format!("math::sigmoid(v{x})"),
        Step::Binary(Binary::Add, [a, b]) => format!("v{a} + v{b}"),
        Step::Binary(Binary::Sub, [a, b]) => format!("v{a} - v{b}"),
        Step::Binary(Binary::Mul, [a, b]) => format!("v{a} * v{b}"),
        Step::Binary(Binary::Div, [a, b]) => format!("v{a} / v{b}"),
        Step::Binary(Binary::Max, [a, b]) => format!("math::max(v{a}, v{b})"),
        Step::Binary(Binary::Equal, [a, b]) => format!("v{a} == v{b} ? 1.0f : 0.0f"),
        Step::Binary(Binary::Less, [a, b]) => format!("v{a} < v{b} ? 1.0f : 0.0f"),
        Step::Select([test, a, b]) => format!("v{test} == 0.0f ? v{b} : v{a}"),
    }
}
