//! Dense optical flow from videos, on any NVIDIA GPU or on the CPU.

pub mod flow;
