//! The `tensorwood` command, as a library so that the Python package can carry it.

mod args;
mod arguments;
mod dump;
mod features;
mod holdout;
mod labelled;
mod labels;
mod memory;
mod output;
mod pipeline;
mod predict;
mod resume;
mod strangers;
mod train;

use std::ffi::OsString;

use clap::Parser;
use tensorwood::ErrorKind;

use crate::args::Command;

/// Runs the command line `args`, whose first is the program's name. Returns the exit status: 0 for
/// success, 1 for a failure, 2 for a wrong command line and 130 if interrupted.
pub fn run(args: impl IntoIterator<Item = impl Into<OsString>>) -> u8 {
    let command = match Command::try_parse_from(args.into_iter().map(Into::into)) {
        Ok(command) => command,
        Err(usage) => {
            // Help that cannot be printed has no reader to tell.
            let _ = usage.print();
            return if usage.use_stderr() { 2 } else { 0 };
        }
    };
    let outcome = match command {
        Command::Train(args) => match &args.resume {
            Some(model) => resume::train(&args, model),
            None => train::train(&args),
        },
        Command::Predict(args) => predict::predict(&args),
        Command::Explain(args) => predict::explain(&args),
        Command::Evaluate(args) => predict::evaluate(&args),
        Command::Dump(args) => dump::dump(&args),
    };
    let Err(error) = outcome else { return 0 };
    output::note(format_args!("error: {error}"));
    if error.kind() == ErrorKind::Interrupted { 130 } else { 1 }
}

/// An error in what the user gave.
fn refusal(message: impl Into<String>) -> tensorwood::Error {
    tensorwood::Error::new(ErrorKind::Value, message)
}
