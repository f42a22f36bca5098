//! The `tensorwood` command, as a library so that the Python package can carry it.

mod apply;
mod args;
mod csv;
mod days;
mod dump;
mod evaluate;
mod explain;
mod features;
mod labelled;
mod labels;
mod memory;
mod output;
mod outputs;
mod predict;
mod program;
mod strangers;
mod train;

use std::ffi::OsString;
use std::panic::{AssertUnwindSafe, catch_unwind};

use tensorwood::{Error, ErrorKind, Result};

use crate::args::Command;

/// Runs the command line `args`, whose first is the program's name. Returns the exit status: 0 for
/// success, 1 for a failure, 2 for a wrong command line and 130 if interrupted.
pub fn run(args: impl IntoIterator<Item = impl Into<OsString>>) -> u8 {
    let command = match Command::read(args.into_iter().map(Into::into)) {
        Ok(command) => command,
        Err(usage) => {
            // Help that cannot be printed has no reader to tell.
            let _ = usage.print();
            return if usage.use_stderr() { 2 } else { 0 };
        }
    };
    let outcome = catch_unwind(AssertUnwindSafe(|| execute(&command)));
    let Err(error) = outcome.unwrap_or_else(|panic| Err(Error::from_panic(&*panic))) else {
        return 0;
    };
    output::note(format_args!("error: {error}"));
    if error.kind() == ErrorKind::Interrupted { 130 } else { 1 }
}

fn execute(command: &Command) -> Result<()> {
    if let (Some(output), inputs) = command.files() {
        output::check(output, inputs)?;
    }
    match command {
        Command::Train(args) => train::train(args),
        Command::Predict(args) => predict::predict(args),
        Command::Explain(args) => explain::explain(args),
        Command::Evaluate(args) => evaluate::evaluate(args),
        Command::Dump(args) => dump::dump(args),
    }
}
