//! The `denseflow` command.

use std::process::ExitCode;

// With the feature `python`, the library has the allocator.
#[cfg(not(feature = "python"))]
#[global_allocator]
static ALLOCATOR: denseflow::cli::ExitWithoutMemory<std::alloc::System> =
    denseflow::cli::ExitWithoutMemory(std::alloc::System);

fn main() -> ExitCode {
    // SAFETY: no other thread exists yet.
    unsafe { denseflow::cli::tune_process() };
    denseflow::cli::main(std::env::args_os().collect()).into()
}
