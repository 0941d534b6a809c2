//! The sink for callers that want the results in memory. The first failure stops the run.

use crate::error::{Result, VideoError};
use crate::flow::Size;
use crate::input::ClipSummary;
use crate::pipeline::{Admission, ComputedSample, Sink};

/// What a [`MemorySink`] hands over. For each video, these come in this order.
pub enum Delivery<T> {
    Opened(Size),
    Sample(T),
    Ended(ClipSummary),
}

pub struct MemorySink<C, D> {
    /// Puts a sample into the caller's form, on many threads and in any order.
    pub convert: C,
    /// Takes the results in order. While this blocks, the budget holds the other stages back.
    pub deliver: D,
}

impl<T: Send, C, D> Sink for MemorySink<C, D>
where
    C: Fn(ComputedSample) -> Result<T, String> + Sync,
    D: Fn(Delivery<T>) + Sync,
{
    type Writer = ();
    type Encoded = T;

    fn admit(&self, _: usize, _: bool) -> Result<Admission<()>, VideoError> {
        Ok(Admission::Decode(()))
    }

    fn start(&self, (): &mut (), size: Size, _: usize) {
        (self.deliver)(Delivery::Opened(size));
    }

    fn encoder(&self) -> impl FnMut(ComputedSample) -> Result<T, String> {
        &self.convert
    }

    fn write(&self, (): &mut (), samples: Vec<T>) -> Result<(), VideoError> {
        samples.into_iter().map(Delivery::Sample).for_each(&self.deliver);
        Ok(())
    }

    fn finish(&self, (): (), summary: ClipSummary) -> Result<(), VideoError> {
        (self.deliver)(Delivery::Ended(summary));
        Ok(())
    }

    fn fail(&self, _: usize, error: VideoError) -> Result<()> {
        Err(error.into())
    }
}
