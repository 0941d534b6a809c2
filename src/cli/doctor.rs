//! `denseflow doctor`: what this machine has, and whether it computes the right flow.

use std::sync::Arc;

use super::Exit;
use super::console::print_line;
use crate::flow::cpu::CpuEngine;
use crate::flow::cuda::{self, Gpu, GpuInfo, GpuOptions};
use crate::flow::reference::ReferenceEngine;
use crate::flow::{Engine, FlowError, Pair, Params, Plane, Size};
use crate::input::ffmpeg;
use crate::simd::SimdLevel;
use crate::text::counted;
use crate::{Error, Resources};

/// The mean distance from the reference, in pixels, that the CPU engine may have. These are the
/// limits that the engines keep against OpenCV's flow; Brox amplifies rounding the most.
fn cpu_limit(params: Params) -> f64 {
    match params {
        Params::Tvl1(_) => 0.005,
        Params::Farneback(_) => 0.002,
        Params::Brox(_) => 0.035,
    }
}

pub fn run() -> Result<Exit, Error> {
    print_line(format_args!("denseflow {}", env!("CARGO_PKG_VERSION")))?;
    let mut sound = check_decoders()? & check_cpu()?;
    match cuda::gpus() {
        Ok(gpus) => {
            for gpu in &gpus {
                sound &= check_gpu(gpu)?;
            }
        }
        Err(error) => print_line(format_args!("GPU: none, so the CPU is used: {error}"))?,
    }
    print_line(if sound { "All checks passed." } else { "Some checks FAILED." })?;
    Ok(if sound { Exit::Success } else { Exit::Machine })
}

/// Returns whether any video can be read.
fn check_decoders() -> Result<bool, Error> {
    let decoders = ffmpeg::codecs();
    let names = |wanted: bool| {
        let chosen = decoders.iter().filter(|(_, present)| *present == wanted);
        chosen.map(|(name, _)| *name).collect::<Vec<_>>().join(" ")
    };
    let (present, missing) = (names(true), names(false));
    let (ffmpeg, opencv) = (ffmpeg::version(), opencv::core::CV_VERSION);
    print_line(format_args!("Decoders (FFmpeg {ffmpeg}, OpenCV {opencv}): {present}"))?;
    if !missing.is_empty() {
        print_line(format_args!("  missing: {missing}"))?;
    }
    Ok(!present.is_empty())
}

fn check_cpu() -> Result<bool, Error> {
    let simd = SimdLevel::selected().map_err(Error::Usage)?;
    let threads = counted(Resources::default().thread_count(), "thread");
    print_line(format_args!("CPU: {threads}, {}", simd.name()))?;
    let pair = moving_texture();
    let mut sound = true;
    for params in Params::defaults() {
        let expected = ReferenceEngine::new(params).flow(&pair)?;
        let found = CpuEngine::new(params, simd).flow(&pair);
        let distance = found.map(|flow| flow.mean_distance(&expected));
        let passed = distance.as_ref().is_ok_and(|&distance| distance <= cpu_limit(params));
        sound &= print_check(params.name(), passed, &distance, cpu_limit(params))?;
    }
    Ok(sound)
}

fn check_gpu(info: &GpuInfo) -> Result<bool, Error> {
    let GpuInfo { multiprocessors, memory, .. } = info;
    print_line(format_args!("{info}: {multiprocessors} multiprocessors, {} MiB", memory >> 20))?;
    let gpu = match Gpu::open(info.ordinal, GpuOptions::default()) {
        Ok(gpu) => gpu,
        Err(error) => return print_line(format_args!("  FAILED  {error}")).map(|()| false),
    };
    let mut sound = true;
    for check in gpu.self_test() {
        sound &= print_check(check.name, check.passed(), &check.distance, check.limit)?;
    }
    Ok(sound)
}

/// Returns `passed`.
fn print_check(
    name: &str,
    passed: bool,
    distance: &Result<f64, FlowError>,
    limit: f64,
) -> Result<bool, Error> {
    let detail = match distance {
        Ok(distance) => format!("{distance:.1e} from the reference (limit {limit})"),
        Err(error) => error.to_string(),
    };
    let verdict = if passed { "ok" } else { "FAILED" };
    print_line(format_args!("  {verdict:<7} {name}: {detail}")).map(|()| passed)
}

fn moving_texture() -> Pair {
    let frame = |dx: f32, dy: f32| {
        Arc::new(Plane::from_fn(Size::new(83, 67), |x, y| {
            let (x, y) = (x as f32 - dx, y as f32 - dy);
            (128.0 + 60.0 * (0.31 * x + 0.13 * y).sin() + 50.0 * (0.27 * y - 0.11 * x).cos()) as u8
        }))
    };
    Pair { a: frame(0.0, 0.0), b: frame(1.5, -0.75) }
}
