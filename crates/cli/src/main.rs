//! The `tensorwood` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    tensorwood_cli::run(std::env::args_os()).into()
}
