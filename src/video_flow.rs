//! One video's flow in memory, for callers that write no files.

use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Receiver, RecvTimeoutError};

use crate::engines::Engines;
use crate::error::Error;
use crate::flow::{Cancel, Field, FieldKind, Size};
use crate::input::find::{InputKind, Video};
use crate::input::{ClipOptions, DecoderChoice, Sampling, Wanted};
use crate::pipeline::{Budget, ComputedSample, Pipeline, Source, TICK};
use crate::sinks::memory::{Delivery, MemorySink};

/// The most memory for the frames and fields that are computed ahead.
const AHEAD_BYTES: usize = 256 << 20;

/// The flow of each pair of one video, in order. Other threads decode and compute ahead while the
/// caller works, and stop when this is dropped. Memory does not grow with the video's length.
///
/// ```
/// use std::sync::Arc;
///
/// use denseflow::flow::{Cancel, FarnebackParams, Field, FieldKind, Params};
/// use denseflow::{Engines, Resources, Sampling, VideoFlow};
///
/// let params = Params::Farneback(FarnebackParams::default());
/// let engines = Arc::new(Engines::open(params, &Resources::default(), &Cancel::default())?);
/// let path = "samples/pan.avi".as_ref();
/// let mut video = VideoFlow::open(path, &Sampling::default(), FieldKind::Float, engines)?;
/// let Some(Field::Float(flow)) = video.next().transpose()? else { unreachable!() };
/// assert!((flow.u[(60, 40)] - 2.0).abs() < 0.2);
/// # Ok::<(), denseflow::Error>(())
/// ```
pub struct VideoFlow(SampleStream<Field>);

impl VideoFlow {
    /// Opens a video file, a numbered pattern or a folder of images.
    pub fn open(
        path: &Path,
        sampling: &Sampling,
        kind: FieldKind,
        engines: Arc<Engines>,
    ) -> Result<Self, Error> {
        let options = grey_options(path, sampling.clone(), DecoderChoice::Auto);
        let field = |sample: ComputedSample| Ok(sample.field.expect("flow is wanted"));
        SampleStream::open(path, options, kind, engines, field, || Ok(())).map(Self)
    }

    /// The size of every field.
    pub fn size(&self) -> Size {
        self.0.size
    }

    /// What is doubtful about the video. It is known after the last field.
    pub fn warning(&self) -> Option<&str> {
        self.0.warning.as_deref()
    }
}

impl Iterator for VideoFlow {
    type Item = Result<Field, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next(|| Ok(())).transpose()
    }
}

/// The options for reading `path`, which may be a folder of images, for its flow alone.
pub fn grey_options(path: &Path, sampling: Sampling, decoder: DecoderChoice) -> ClipOptions {
    let kind = if path.is_dir() { InputKind::Images } else { InputKind::VideoFiles };
    ClipOptions { kind, decoder, sampling, wanted: Wanted::GREY }
}

/// The pipeline for one video on a thread of its own, from which the caller takes the samples.
pub struct SampleStream<T> {
    deliveries: Receiver<Delivery<T>>,
    pipeline: Option<JoinHandle<Result<(), Error>>>,
    stop: Cancel,
    size: Size,
    pub warning: Option<String>,
}

impl<T: Send + 'static> SampleStream<T> {
    /// Returns once the video is open. `convert` makes the caller's value of each sample. For
    /// `check`, see [`next`](Self::next).
    pub fn open<E: From<Error>>(
        path: &Path,
        options: ClipOptions,
        kind: FieldKind,
        engines: Arc<Engines>,
        convert: impl Fn(ComputedSample) -> Result<T, String> + Send + Sync + 'static,
        check: impl Fn() -> Result<(), E>,
    ) -> Result<Self, E> {
        options.validate().map_err(Error::Usage)?;
        let (sender, deliveries) = crossbeam_channel::bounded(1);
        let (videos, stop) = ([Video { path: path.into(), ..Video::default() }], Cancel::default());
        let cancel = stop.clone();
        let run = move || {
            let budget = Budget::for_call(
                AHEAD_BYTES,
                options.wanted.bytes_per_pixel() + kind.bytes_per_pixel(),
            );
            let source = Source::Videos(&videos, options);
            let pipeline =
                Pipeline { source, field: Some(kind), threads: engines.copy_threads(), budget };
            let deliver = |delivery| {
                if let Delivery::Opened(size) = delivery {
                    pipeline.budget.limit_to_batches(
                        size,
                        engines.batch_size(size),
                        engines.count(),
                    );
                }
                // Without a receiver, the pipeline is stopping.
                let _ = sender.send(delivery);
            };
            pipeline.run(|_| Ok(&*engines), &MemorySink { convert, deliver }, &cancel).map(drop)
        };
        let pipeline = thread::Builder::new().name("pipeline".into()).spawn(run);
        let pipeline = Some(pipeline.map_err(Error::no_thread)?);
        let mut stream = Self { deliveries, pipeline, stop, size: Size::new(0, 0), warning: None };
        if let Some(Delivery::Opened(size)) = stream.receive(check)? {
            stream.size = size;
        }
        Ok(stream)
    }

    /// The next sample, or `None` after the last or after an error. During the wait, `check` is
    /// called every [`TICK`], and an error from it ends the stream.
    pub fn next<E: From<Error>>(
        &mut self,
        check: impl Fn() -> Result<(), E>,
    ) -> Result<Option<T>, E> {
        loop {
            match self.receive(&check)? {
                Some(Delivery::Sample(sample)) => return Ok(Some(sample)),
                Some(Delivery::Ended(summary)) => self.warning = summary.warning,
                Some(Delivery::Opened(_)) | None => return Ok(None),
            }
        }
    }

    fn receive<E: From<Error>>(
        &mut self,
        check: impl Fn() -> Result<(), E>,
    ) -> Result<Option<Delivery<T>>, E> {
        while self.pipeline.is_some() {
            match self.deliveries.recv_timeout(TICK) {
                Ok(delivery) => return Ok(Some(delivery)),
                Err(RecvTimeoutError::Timeout) => check().inspect_err(|_| self.close())?,
                Err(RecvTimeoutError::Disconnected) => self.join()?,
            }
        }
        Ok(None)
    }
}

impl<T> SampleStream<T> {
    /// Stops the pipeline, and waits for its threads.
    pub fn close(&mut self) {
        self.stop.cancel();
        self.deliveries = crossbeam_channel::never();
        let _interrupted = self.join();
    }

    fn join(&mut self) -> Result<(), Error> {
        let ended = self.pipeline.take().map_or(Ok(Ok(())), JoinHandle::join);
        ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl<T> Drop for SampleStream<T> {
    fn drop(&mut self) {
        self.close();
    }
}
