//! Times each stage of a job alone, with all the threads that it has in a run.

use std::sync::Mutex;
use std::time::Instant;

use serde::Serialize;

use super::engines::on_threads;
use super::stream::unreadable;
use super::{Engines, GpuUse, Stages, memory};
use crate::flow::{Cancel, Field, LeastTime, Method, Pair, Size};
use crate::input::{self, Clip, Video, Wanted};
use crate::output::{self, Encoded, Encoder, Sink};
use crate::sync::lock;
use crate::{Error, Job};

/// The most frames that are held, in bytes. Under a limit, they get a quarter of it.
const MAX_FRAME_BYTES: usize = 2 << 30;
/// The most fields that are kept for timing the encoders and the disk, in bytes.
const MAX_FIELD_BYTES: usize = 64 << 20;
/// The least time for which a stage is measured, unless the repeats are given.
const MIN_SECONDS: f64 = 0.5;

#[derive(Serialize)]
pub struct Bench {
    pub algorithm: String,
    pub device: String,
    pub size: Size,
    pub threads: usize,
    /// The pairs whose flow was timed, with the repeats, and the time that took.
    pub pairs: usize,
    pub seconds: f64,
    /// Each stage's pairs per second.
    pub rates: Rates,
    /// The pairs per second that follow for a run, in which the stages share the cores.
    pub estimate: f64,
    /// The slowest of the stages that set that rate.
    pub limit: &'static str,
    pub gpu_use: Option<GpuUse>,
    #[serde(skip)]
    pub notices: Vec<String>,
}

#[derive(Serialize)]
pub struct Rates {
    pub decode: f64,
    pub flow: f64,
    pub encode: f64,
    pub disk: f64,
}

/// Measures `job`, whose sampling must give one size. It publishes nothing in its output.
pub fn bench(
    job: &Job,
    method: Method,
    repeat: Option<usize>,
    stop: &Cancel,
) -> Result<Bench, Error> {
    job.validate().map_err(Error::Usage)?;
    let videos = job.inputs.find(None, &|name| name).map_err(Error::Usage)?;
    input::use_calling_thread();
    let engines = Engines::open(method, &job.resources, stop)?;
    let (videos, pairs) = load(job, &videos, stop)?;
    let (size, threads) = (pairs[0].a.size(), job.resources.thread_count());

    let (Timing { pairs: timed_pairs, seconds, least }, fields) =
        time_flow(job, &engines, &pairs, repeat)?;
    let flow = seconds / timed_pairs as f64;
    let decode = seconds_each(threads, stop, |turn| {
        let video = &videos[turn % videos.len()];
        let count =
            open(job, video)?.pairs(stop).try_fold(0, |count, pair| pair.map(|_| count + 1));
        count.map_err(unreadable(&video.path))
    })?;
    let encode = seconds_each(threads, stop, |_| Ok(encode_all(job, &fields)?.len()))?;
    let disk = time_disk(job, size, &encode_all(job, &fields)?, stop)?;

    let (estimate, limit) = estimate(Stages { decode, flow, encode, disk }, engines.gpus() > 0);
    Ok(Bench {
        algorithm: method.to_string(),
        device: engines.device().into(),
        size,
        threads,
        pairs: timed_pairs,
        seconds,
        rates: Rates {
            decode: decode.recip(),
            flow: flow.recip(),
            encode: encode.recip(),
            disk: disk.recip(),
        },
        estimate,
        limit,
        gpu_use: GpuUse::of(least, seconds, engines.gpus()),
        notices: engines.notices().to_vec(),
    })
}

/// A run's pairs per second and its limit, from each stage's seconds per pair. A GPU works beside
/// the other stages, so it limits a run only if it is slower than all of them together.
fn estimate(stages: Stages, on_gpu: bool) -> (f64, &'static str) {
    let host = stages.decode + stages.encode + stages.disk;
    if !on_gpu {
        ((host + stages.flow).recip(), stages.limit())
    } else if stages.flow >= host {
        (stages.flow.recip(), stages.limit())
    } else {
        (host.recip(), Stages { flow: 0.0, ..stages }.limit())
    }
}

fn open(job: &Job, video: &Video) -> Result<Clip, Error> {
    Clip::open(&video.path, job.inputs.kind, &job.settings.sampling, Wanted::PAIRS, 1)
        .map_err(unreadable(&video.path))
}

/// The first videos and their pairs, as far as they fit. There is at least one pair.
fn load<'a>(
    job: &Job,
    videos: &'a [Video],
    stop: &Cancel,
) -> Result<(&'a [Video], Vec<Pair>), Error> {
    let limits = job.resources.memory.into_iter().chain(memory::container_limit());
    let frame_bytes = limits.map(|limit| limit / 4).fold(MAX_FRAME_BYTES, usize::min);
    let mut pairs = Vec::new();
    for (index, video) in videos.iter().enumerate() {
        let mut clip = open(job, video)?;
        let most = (frame_bytes / clip.size().area()).max(1);
        for pair in clip.pairs(stop).take(most - pairs.len()) {
            pairs.push(pair.map_err(unreadable(&video.path))?);
        }
        stop.check()?;
        if pairs.len() == most {
            return Ok((&videos[..=index], pairs));
        }
    }
    Ok((videos, pairs))
}

struct Timing {
    pairs: usize,
    seconds: f64,
    least: Option<LeastTime>,
}

/// From grey frames in host memory to quantised fields in host memory. Also returns some of the
/// fields.
fn time_flow(
    job: &Job,
    engines: &Engines,
    pairs: &[Pair],
    repeat: Option<usize>,
) -> Result<(Timing, Vec<Field>), Error> {
    let (size, kind) = (pairs[0].a.size(), job.settings.field_kind());
    // No batch holds a pair twice, as its frames would then be prepared once for both.
    let batch = engines.batch_size(size).min(pairs.len());
    let compute = |count: usize, keep: &(dyn Fn(Vec<Field>) + Sync)| {
        let (started, least) = (Instant::now(), Mutex::new(None));
        let result = engines.share(count.div_ceil(batch), |engine, index| {
            let numbers = index * batch..count.min((index + 1) * batch);
            let batch: Vec<_> = numbers.map(|n| pairs[n % pairs.len()].clone()).collect();
            keep(engine.compute(&batch, kind)?);
            LeastTime::add(&mut lock(&least), engine.least_time());
            Ok(())
        });
        let seconds = started.elapsed().as_secs_f64();
        result.map(|()| Timing { pairs: count, seconds, least: *lock(&least) })
    };

    // The first call of each engine allocates, and is not timed.
    let kept = Mutex::new(Vec::new());
    compute(batch * engines.count(), &|fields| lock(&kept).extend(fields))?;
    let mut fields = std::mem::take(&mut *lock(&kept));
    fields.truncate((MAX_FIELD_BYTES / (size.area() * kind.bytes_per_pixel())).clamp(1, 64));

    let mut count = pairs.len() * repeat.unwrap_or(1);
    loop {
        let timing = compute(count, &drop)?;
        if repeat.is_some() || timing.seconds >= MIN_SECONDS {
            return Ok((timing, fields));
        }
        count *= (1.5 * MIN_SECONDS / timing.seconds).clamp(2.0, 100.0) as usize;
    }
}

fn encode_all(job: &Job, fields: &[Field]) -> Result<Vec<Encoded>, Error> {
    let mut encoder = Encoder::new(&job.settings);
    let encoded = fields.iter().map(|field| encoder.encode(Some(field), None));
    encoded.collect::<Result<_, _>>().map_err(|error| Error::Internal(error.to_string()))
}

/// Writes videos of about 150 pairs, as a run would stage them.
fn time_disk(job: &Job, size: Size, encoded: &[Encoded], stop: &Cancel) -> Result<f64, Error> {
    const PAIRS: usize = 150;
    let mut destination = output::destination(job);
    destination.prepare().map_err(Error::unwritable)?;
    // Removing the files is no part of a run, so the claims are dropped after the timing.
    let claims = Mutex::new(Vec::new());
    seconds_each(job.resources.thread_count(), stop, |turn| {
        let Some(claim) = destination.claim(turn.to_string().as_ref())? else {
            return Ok(0);
        };
        let mut sink = Sink::open(claim.targets(), size, false)?;
        encoded.iter().cycle().take(PAIRS).try_for_each(|sample| sink.write(sample))?;
        sink.finish()?;
        lock(&claims).push(claim);
        Ok(PAIRS)
    })
}

/// The seconds per pair when `threads` repeat `work`. That gets a number that is new each time,
/// and returns the pairs it has done.
fn seconds_each(
    threads: usize,
    stop: &Cancel,
    work: impl Fn(usize) -> Result<usize, Error> + Sync,
) -> Result<f64, Error> {
    let started = Instant::now();
    let rates = on_threads(0..threads, |thread| {
        let (mut pairs, mut turn) = (0, thread);
        while pairs == 0 || started.elapsed().as_secs_f64() < MIN_SECONDS {
            stop.check()?;
            pairs += work(turn)?;
            turn += threads;
        }
        Ok(pairs as f64 / started.elapsed().as_secs_f64())
    });
    rates.into_iter().sum::<Result<f64, Error>>().map(f64::recip)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_is_the_limit_only_if_it_is_slower_than_the_whole_host() {
        let stages = |flow| Stages { decode: 1.0, flow, encode: 2.0, disk: 1.0 };
        assert_eq!(estimate(stages(3.0), true), (0.25, "encode"));
        assert_eq!(estimate(stages(5.0), true), (0.2, "flow"));
        assert_eq!(estimate(stages(4.0), false), (0.125, "flow"));
        assert_eq!(estimate(stages(1.0), false), (0.2, "encode"));
    }
}
