//! The `denseflow` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    // SAFETY: no other thread exists yet.
    unsafe { denseflow::cli::tune_process() };
    denseflow::cli::main(std::env::args_os().collect()).into()
}
