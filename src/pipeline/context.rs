//! What all stages of a run share, and how any of them stops the others.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::thread::{self, Scope};

use crossbeam_channel::Sender;

use super::budget::Budget;
use super::stages::Clocks;
use super::{Engines, Progress, Summary, VideoError, VideoReport};
use crate::flow::Cancel;
use crate::input::Video;
use crate::output::Destination;
use crate::sync::lock;
use crate::text::cause;
use crate::{Error, Job};

/// The units of [`Context::advance`] in one video.
pub const WHOLE_VIDEO: u64 = 1 << 24;

/// From a stage to the thread that called [`run`](super::run).
pub enum Message {
    Notice(String),
    Device(String),
    Video(Box<VideoReport>),
    Ended,
}

pub struct Context<'a> {
    pub job: &'a Job,
    pub destination: &'a dyn Destination,
    pub videos: usize,
    pub threads: usize,
    pub budget: Budget,
    pub clocks: Clocks,
    pub stop: Cancel,
    error: Mutex<Option<Error>>,
    messages: Sender<Message>,
    reported: AtomicUsize,
    samples: AtomicUsize,
    work: AtomicU64,
}

impl<'a> Context<'a> {
    pub fn new(
        job: &'a Job,
        videos: usize,
        destination: &'a dyn Destination,
        messages: Sender<Message>,
    ) -> Self {
        let threads = job.resources.thread_count();
        Self {
            job,
            destination,
            videos,
            threads,
            budget: Budget::new(&job.settings, &job.resources),
            clocks: Clocks::new(threads),
            stop: Cancel::default(),
            error: Mutex::default(),
            messages,
            reported: AtomicUsize::new(0),
            samples: AtomicUsize::new(0),
            work: AtomicU64::new(0),
        }
    }

    pub fn decoders(&self) -> usize {
        self.threads.min(self.videos)
    }

    /// The videos that are under way or still to come, and at least 1.
    pub fn videos_left(&self) -> usize {
        self.videos.saturating_sub(self.reported.load(Ordering::Relaxed)).max(1)
    }

    /// Stops the run. The first error is kept, since the later ones follow from it.
    pub fn abort(&self, error: Error) {
        lock(&self.error).get_or_insert(error);
        self.stop.cancel();
    }

    pub fn into_result(self) -> Result<(), Error> {
        lock(&self.error).take().map_or(Ok(()), Err)
    }

    /// Does `work`, and stops the run if that fails or panics.
    pub fn guard(&self, stage: &str, work: impl FnOnce() -> Result<(), Error>) {
        if let Err(error) = catching(stage, work).unwrap_or_else(|text| Err(Error::Internal(text)))
        {
            self.abort(error);
        }
    }

    /// Like [`guard`](Self::guard), on a new thread.
    pub fn spawn<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        stage: &'static str,
        work: impl FnOnce() -> Result<(), Error> + Send + 'scope,
    ) {
        let builder = thread::Builder::new().name(stage.into());
        if let Err(error) = builder.spawn_scoped(scope, move || self.guard(stage, work)) {
            let cause = cause(&error);
            self.abort(Error::Internal(format!("cannot start a thread: {cause}. Lower --threads")));
            self.send(Message::Ended);
        }
    }

    pub fn stop_on_drop(&self) -> impl Drop {
        OnDrop(|| self.stop.cancel())
    }

    /// Sends [`Message::Ended`] when the result is dropped.
    pub fn announce_end(&self) -> impl Drop {
        OnDrop(|| self.send(Message::Ended))
    }

    /// Makes known which engines the run has got.
    pub fn announce(&self, engines: &Engines) {
        self.budget.divide(engines.gpus());
        self.clocks.set_engines(engines.count(), engines.gpus());
        engines.notices().iter().for_each(|text| self.notice(text.clone()));
        self.send(Message::Device(engines.device().into()));
    }

    pub fn notice(&self, text: String) {
        self.send(Message::Notice(text));
    }

    pub fn report(&self, report: VideoReport) {
        self.reported.fetch_add(1, Ordering::Relaxed);
        self.send(Message::Video(Box::new(report)));
    }

    /// Reports that a video has failed, or stops the run if the next one would fail too.
    pub fn fail(&self, video: &Video, error: VideoError) {
        match error {
            VideoError::Write(error) if error.is_fatal() => self.abort(Error::Disk(error)),
            error => self.report(VideoReport::failed(video, error)),
        }
    }

    /// Counts written samples, and parts of a video.
    pub fn advance(&self, samples: usize, work: u64) {
        self.samples.fetch_add(samples, Ordering::Relaxed);
        self.work.fetch_add(work, Ordering::Relaxed);
    }

    pub fn progress(&self, so_far: &Summary) -> Progress {
        let ended = so_far.done + so_far.failed + so_far.planned;
        let under_way = self.work.load(Ordering::Relaxed) as f64 / WHOLE_VIDEO as f64;
        let wanted = (self.videos - so_far.skipped).max(1) as f64;
        Progress {
            videos: self.videos,
            ended: ended + so_far.skipped,
            samples: self.samples.load(Ordering::Relaxed),
            fraction: ((ended as f64 + under_way) / wanted).min(1.0),
        }
    }

    /// Takes back what [`advance`](Self::advance) counted for a video that is about to end.
    pub fn retract(&self, work: u64) {
        self.work.fetch_sub(work, Ordering::Relaxed);
    }

    fn send(&self, message: Message) {
        // The receiver outlives the context.
        let _ = self.messages.send(message);
    }
}

/// The result of `work`, or a message if it panics.
pub fn catching<T>(stage: &str, work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        format!("a fault in denseflow's {stage} stage ({text}). Please report it")
    })
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}
