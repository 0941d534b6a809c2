//! The `denseflow` command.

fn main() {}
