//! Runs a [`Job`]: the pipeline with files at its end, and events for the caller.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once};
use std::thread;
use std::time::Instant;

use crossbeam_channel::{Receiver, RecvTimeoutError};

use crate::engines::Engines;
use crate::error::{Error, Result};
use crate::flow::{Cancel, CancelOnDrop};
use crate::job::Job;
use crate::pipeline::{Pipeline, Source, TICK, Timings};
use crate::report::{Event, Progress, Summary};
use crate::sinks::files::{FileSink, Message, Tally, WHOLE_VIDEO};

/// How many reports may wait for a slow observer before the pipeline waits too.
const WAITING_MESSAGES: usize = 1024;

/// Does `job`, and tells `observe` about it on the calling thread.
///
/// A video that fails does not fail the run: it gets an [`Event::Video`] with the cause and counts
/// in [`Summary::failed`]. After an error, finished videos stay, and the same job resumes.
pub fn run(job: &Job, cancel: &Cancel, observe: impl FnMut(Event<'_>)) -> Result<Summary> {
    let started = Instant::now();
    job.validate().map_err(Error::Usage)?;
    let videos = job.inputs.find(job.output.root(), &|name| job.output.output_key(name));
    let videos = &videos.map_err(Error::Usage)?;
    let mut destination = job.destination(videos);
    if !job.dry_run {
        destination.prepare().map_err(Error::unwritable)?;
    }
    crate::input::use_calling_thread();

    let (destination, tally, stop) = (destination.as_ref(), &Tally::default(), &cancel.child());
    let (messages, received) = crossbeam_channel::bounded(WAITING_MESSAGES);
    let sink = FileSink { job, videos, destination, tally, messages, wait_notice: Once::new() };
    thread::scope(|scope| {
        // If `observe` panics, the pipeline must not go on for hours before that shows.
        let _stop = CancelOnDrop(stop.clone());
        let pipeline = thread::Builder::new().name("pipeline".into());
        let pipeline = pipeline.spawn_scoped(scope, move || run_pipeline(&sink, stop));
        let pipeline = pipeline.map_err(Error::no_thread)?;
        let summary = relay(received, tally, Summary::new(videos.len()), observe);
        let timings = pipeline.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        cancel.check()?;
        let (seconds, stages) = (started.elapsed().as_secs_f64(), timings.stages);
        Ok(Summary { seconds, stages, gpu_use: timings.gpu_use(seconds), ..summary })
    })
}

fn run_pipeline(sink: &FileSink, cancel: &Cancel) -> Result<Timings> {
    let job = sink.job;
    let method = job.settings.flow.filter(|_| !job.dry_run);
    let pipeline = Pipeline {
        source: Source::Videos(sink.videos, job.clip_options()),
        field: method.map(|_| job.settings.field_kind()),
        threads: job.resources.thread_count(),
        budget: job.budget(),
    };
    let open_engines = |stop: &Cancel| {
        let engines = Engines::open(method.expect("flow is wanted"), &job.resources, stop)?;
        engines.notices().iter().for_each(|text| sink.send(Message::Notice(text.clone())));
        sink.send(Message::Device(engines.device().into()));
        Ok(Arc::new(engines))
    };
    pipeline.run(open_engines, sink, cancel)
}

/// Passes the sink's messages and its progress to `observe`, until the sink is dropped.
fn relay(
    messages: Receiver<Message>,
    tally: &Tally,
    mut summary: Summary,
    mut observe: impl FnMut(Event<'_>),
) -> Summary {
    let mut next_tick = Instant::now();
    loop {
        if Instant::now() >= next_tick {
            observe(Event::Progress(progress(tally, &summary)));
            next_tick = Instant::now() + TICK;
        }
        match messages.recv_deadline(next_tick) {
            Ok(Message::Notice(text)) => observe(Event::Notice(&text)),
            Ok(Message::Device(name)) => summary.device = name,
            Ok(Message::Video(report)) => {
                summary.count(&report);
                observe(Event::Video(&report));
            }
            Err(RecvTimeoutError::Disconnected) => return summary,
            Err(RecvTimeoutError::Timeout) => {}
        }
    }
}

fn progress(tally: &Tally, so_far: &Summary) -> Progress {
    let Summary { videos, skipped, .. } = *so_far;
    let (tried, samples) =
        (so_far.done + so_far.failed + so_far.planned, tally.samples.load(Relaxed));
    let under_way = tally.under_way.load(Relaxed) as f64 / WHOLE_VIDEO as f64;
    let fraction = ((tried as f64 + under_way) / (videos - skipped).max(1) as f64).min(1.0);
    Progress { videos, ended: tried + skipped, samples, fraction }
}
