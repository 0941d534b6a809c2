//! `denseflow doctor`: what this machine has, and whether it computes the right flow.

use std::sync::Arc;

use super::Exit;
use super::console::print_line;
use crate::flow::cuda::{self, Gpu, GpuInfo, GpuOptions};
use crate::flow::self_test::{self, KernelCheck};
use crate::input::ffmpeg;
use crate::input::nvdec::self_test::{self as decoder_test, DecoderCheck};
use crate::simd::SimdLevel;
use crate::text::counted;
use crate::{Error, Resources};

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
    print_line(format_args!("Codecs (FFmpeg {ffmpeg}, OpenCV {opencv}): {present}"))?;
    if !missing.is_empty() {
        print_line(format_args!("  missing: {missing}"))?;
    }
    Ok(!present.is_empty())
}

fn check_cpu() -> Result<bool, Error> {
    let simd = SimdLevel::selected().map_err(Error::Usage)?;
    let threads = counted(Resources::default().thread_count(), "thread");
    print_line(format_args!("CPU: {threads}, {}", simd.name()))?;
    print_checks(&self_test::check_cpu(simd))
}

fn check_gpu(info: &GpuInfo) -> Result<bool, Error> {
    let GpuInfo { multiprocessors, memory, .. } = info;
    print_line(format_args!("{info}: {multiprocessors} multiprocessors, {} MiB", memory >> 20))?;
    match Gpu::open(info.ordinal, GpuOptions::default()) {
        Ok(gpu) => Ok(print_checks(&gpu.self_test())? & check_gpu_decoders(&Arc::new(gpu))?),
        Err(error) => print_line(format_args!("  FAILED  {error}")).map(|()| false),
    }
}

/// Returns whether all that the GPU has give the CPU's frames.
fn check_gpu_decoders(gpu: &Arc<Gpu>) -> Result<bool, Error> {
    let checks = match decoder_test::check(gpu) {
        Ok(checks) => checks,
        Err(why) => {
            return print_line(format_args!("  absent  video decoders: {why}")).map(|()| true);
        }
    };
    for (codec, check) in &checks {
        let (verdict, detail) = match check {
            DecoderCheck::Same(pairs) => ("ok", format!("{pairs} pairs have the CPU's bytes")),
            DecoderCheck::Absent(why) => ("absent", why.clone()),
            DecoderCheck::Failed(why) => ("FAILED", format!("{why}. Use --decoder ffmpeg")),
        };
        print_line(format_args!("  {verdict:<7} {codec} decoder: {detail}"))?;
    }
    Ok(!checks.iter().any(|(_, check)| matches!(check, DecoderCheck::Failed(_))))
}

/// Returns whether all have passed.
fn print_checks(checks: &[KernelCheck]) -> Result<bool, Error> {
    for check @ KernelCheck { name, distance, limit } in checks {
        let detail = match distance {
            Ok(distance) => format!("{distance:.1e} px from the reference (limit {limit})"),
            Err(error) => error.to_string(),
        };
        let verdict = if check.passed() { "ok" } else { "FAILED" };
        print_line(format_args!("  {verdict:<7} {name}: {detail}"))?;
    }
    Ok(checks.iter().all(KernelCheck::passed))
}
