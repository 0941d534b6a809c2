//! The sinks at the end of the pipeline: files on the disk, or values in memory.

pub mod commit;
pub mod files;
pub mod memory;
pub mod reporter;
