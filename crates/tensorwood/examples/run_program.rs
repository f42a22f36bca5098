//! Runs a program that `jit.save` wrote, with no Python.
//!
//! ```sh
//! cargo run --release --example run_program -- model.tw inputs.safetensors outputs.safetensors
//! ```
//!
//! Each input has the name of a parameter of `forward`, or of the method that a fourth argument
//! names. The result is saved as `output`, or as `output.0`, `output.1` and so on.

use std::process::ExitCode;

use tensorwood::Result;
use tensorwood::jit::Program;
use tensorwood::tensor::file::Weights;

fn run(program: &str, inputs: &str, outputs: &str, method: &str) -> Result<()> {
    let method = Program::load(program)?.method(method)?;
    let inputs = Weights::load(inputs)?.tensors;
    let tensors =
        method.serve(inputs.iter().map(|(name, input)| (Some(&**name), input.clone())))?;
    Weights { tensors, ..Weights::default() }.save(outputs)
}

fn main() -> ExitCode {
    let outcome = match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [program, inputs, outputs] => run(program, inputs, outputs, "forward"),
        [program, inputs, outputs, method] => run(program, inputs, outputs, method),
        _ => Err(tensorwood::error!("usage: run_program PROGRAM INPUTS OUTPUTS [METHOD]")),
    };
    outcome
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
