//! Runs a [`Job`]: decoders, engines and encoders, each on threads of their own.
//!
//! ```text
//! videos ─▶ decode ─▶ Queue ─▶ compute ─▶ channel ─▶ encode ─▶ Task (in order) ─▶ files
//! ```
//!
//! What travels is a [`Run`](task::Run) of one video's consecutive samples. It carries its share
//! of the memory [`Budget`](budget::Budget) from before it is decoded until it is written, which
//! bounds every queue at once.

mod admit;
mod bench;
mod budget;
mod compute;
mod context;
mod decode;
mod device;
mod encode;
mod engines;
mod memory;
mod queue;
mod report;
mod stages;
mod stream;
mod task;

use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};

use self::admit::Backlog;
pub(crate) use self::bench::{Bench, bench};
use self::context::{Context, Message};
pub use self::device::Device;
pub use self::engines::Engines;
use self::queue::Queue;
pub use self::report::{Event, Progress, Status, Summary, VideoError, VideoReport};
pub use self::stages::{GpuUse, Stages};
pub use self::stream::VideoFlow;
use crate::flow::Cancel;
use crate::{Error, Job, input, output};

/// How often progress is reported, and how long any wait goes without a look at the stop flag.
const TICK: Duration = Duration::from_millis(50);

/// Does `job`, and tells `observe` about it on the calling thread.
///
/// A video that fails does not fail the run: it gets an [`Event::Video`] with the cause and counts
/// in [`Summary::failed`]. After an error, finished videos stay, and the same job resumes.
pub fn run(job: &Job, cancel: &Cancel, observe: impl FnMut(Event<'_>)) -> Result<Summary, Error> {
    let started = Instant::now();
    job.validate().map_err(Error::Usage)?;
    let videos = job
        .inputs
        .find(job.output.root(), &|name| job.output.distinction(name))
        .map_err(Error::Usage)?;
    let mut destination = output::destination(job);
    destination.expect_videos(job.inputs.kind, &videos);
    if !job.dry_run {
        destination.prepare().map_err(Error::unwritable)?;
    }
    input::use_calling_thread();

    let (sender, messages) = crossbeam_channel::unbounded();
    let context = Context::new(job, videos.len(), destination.as_ref(), sender);
    let backlog = Backlog::new(&videos);
    let mut summary = thread::scope(|scope| {
        context.spawn(scope, "pipeline", || run_stages(&context, &backlog));
        relay(&context, &messages, cancel, observe)
    });
    summary.stages = context.clocks.stages(summary.done);
    summary.seconds = started.elapsed().as_secs_f64();
    summary.gpu_use = context.clocks.gpu_use(summary.seconds);
    context.into_result().map(|()| summary)
}

/// Creates every stage, and returns when all have ended.
fn run_stages<'a>(context: &Context<'a>, backlog: &Backlog<'a>) -> Result<(), Error> {
    let _ended = context.announce_end();
    let Job { settings, resources, dry_run, .. } = context.job;
    let queue = &Queue::default();
    thread::scope(|scope| {
        let (to_encoders, computed) = crossbeam_channel::unbounded();
        for _ in 0..context.decoders() {
            let (feed, to_encoders) = (queue.feed(), to_encoders.clone());
            context.spawn(scope, "decode", move || {
                decode::work(context, backlog, |run| match settings.flow {
                    Some(_) => feed.push(run),
                    None => drop(to_encoders.send(run)),
                })
            });
        }
        for _ in 0..context.threads {
            let computed = computed.clone();
            context.spawn(scope, "encode", move || encode::work(context, &computed));
        }
        // Opening a GPU takes a while, which the decoders are already using.
        if let Some(method) = settings.flow.filter(|_| !dry_run) {
            context.guard("device", || {
                let engines = Engines::open(method, resources, &context.stop)?;
                context.announce(&engines);
                let count = engines.count();
                for engine in engines.into_parts() {
                    let to_encoders = to_encoders.clone();
                    context.spawn(scope, "flow", move || {
                        compute::work(context, engine, count, queue, &to_encoders)
                    });
                }
                Ok(())
            });
        }
    });
    Ok(())
}

/// Passes the stages' messages to `observe`, and `cancel` to the stages, until they have ended.
fn relay(
    context: &Context,
    messages: &Receiver<Message>,
    cancel: &Cancel,
    mut observe: impl FnMut(Event<'_>),
) -> Summary {
    // If `observe` panics, the stages must not go on for hours before that shows.
    let _stop = context.stop_on_drop();
    let mut summary = Summary::new(context.videos);
    let mut next_tick = Instant::now();
    loop {
        if cancel.is_cancelled() {
            context.abort(Error::Interrupted);
        }
        if Instant::now() >= next_tick {
            observe(Event::Progress(context.progress(&summary)));
            next_tick = Instant::now() + TICK;
        }
        match messages.recv_deadline(next_tick) {
            Ok(Message::Notice(text)) => observe(Event::Notice(&text)),
            Ok(Message::Device(name)) => summary.device = name,
            Ok(Message::Video(report)) => {
                summary.count(&report);
                observe(Event::Video(&report));
            }
            Ok(Message::Ended) | Err(RecvTimeoutError::Disconnected) => return summary,
            Err(RecvTimeoutError::Timeout) => {}
        }
    }
}
