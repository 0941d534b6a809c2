//! Puts one video's encoded chunks back in order, in front of the sink.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Mutex, OnceLock};

use super::Sink;
use super::budget::Loan;
use super::run::RunState;
use crate::error::VideoError;
use crate::flow::Size;
use crate::input::{ClipSummary, Wanted};
use crate::sync::lock;

pub enum Piece<S: Sink> {
    Samples(Vec<S::Encoded>, Loan),
    End(Result<ClipSummary, VideoError>),
}

/// A video that the sink has admitted. Each of its chunks refers to it.
pub struct OpenVideo<S: Sink> {
    pub index: usize,
    /// What the sink has asked for in place of the run's options.
    pub wanted: Option<Wanted>,
    size: OnceLock<Size>,
    order: Mutex<Order<S>>,
}

struct Order<S: Sink> {
    has_failed: bool,
    /// The pieces that have come early, by the number of their first sample.
    waiting: BTreeMap<usize, Piece<S>>,
    /// The sink's writer, and the number of samples that it has had. A thread takes this out to
    /// write, and also writes what arrives meanwhile, so no thread ever waits for another.
    writer: Option<(S::Writer, usize)>,
}

impl<S: Sink> OpenVideo<S> {
    pub fn new(index: usize, wanted: Option<Wanted>, writer: S::Writer) -> Self {
        let order =
            Order { has_failed: false, waiting: BTreeMap::new(), writer: Some((writer, 0)) };
        Self { index, wanted, size: OnceLock::new(), order: Mutex::new(order) }
    }

    /// Makes the size of the frames known. This comes before the first chunk.
    pub fn start(&self, run: &RunState<S>, size: Size, expected_samples: usize) {
        self.size.get_or_init(|| size);
        if let Some((writer, _)) = &mut lock(&self.order).writer {
            run.sink.start(writer, size, expected_samples);
        }
    }

    pub fn size(&self) -> Size {
        *self.size.get().expect("a video is started before it has chunks")
    }

    /// Whether work on the video is still of use.
    pub fn is_wanted(&self) -> bool {
        !lock(&self.order).has_failed
    }

    /// Gives the video up. Only its first failure is reported.
    pub fn fail(&self, run: &RunState<S>, error: VideoError) {
        let mut order = lock(&self.order);
        order.waiting.clear();
        let is_first = !std::mem::replace(&mut order.has_failed, true);
        drop(order);
        if is_first {
            run.fail(self.index, error);
        }
    }

    /// Hands in the piece that follows `first` samples, and writes all pieces whose turn has come.
    pub fn deliver(&self, run: &RunState<S>, first: usize, piece: Piece<S>) {
        self.write(run, first, piece).unwrap_or_else(|error| self.fail(run, error));
    }

    fn write(&self, run: &RunState<S>, first: usize, piece: Piece<S>) -> Result<(), VideoError> {
        let mut order = lock(&self.order);
        if !order.has_failed {
            order.waiting.insert(first, piece);
        }
        let Some((mut writer, mut written)) = order.writer.take() else {
            return Ok(());
        };
        while !run.stop.is_cancelled()
            && let Some(piece) = order.waiting.remove(&written)
        {
            drop(order);
            match piece {
                Piece::Samples(samples, _loan) => {
                    written += samples.len();
                    run.clocks.disk.time(|| run.sink.write(&mut writer, samples))?;
                }
                Piece::End(summary) => {
                    run.clocks.disk.time(|| run.sink.finish(writer, summary?))?;
                    run.finished.fetch_add(1, Ordering::Relaxed);
                    return Ok(());
                }
            }
            order = lock(&self.order);
        }
        order.writer = Some((writer, written));
        Ok(())
    }
}
