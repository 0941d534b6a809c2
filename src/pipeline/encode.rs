//! The third stage: the sink's encoders work on chunks in any order, so one video uses them all.

use crossbeam_channel::Receiver;

use super::Sink;
use super::compute::ComputedChunk;
use super::reorder::Piece;
use super::run::RunState;
use crate::error::{Result, VideoError};
use crate::text::shown;

pub fn work<S: Sink>(run: &RunState<S>, input: &Receiver<ComputedChunk<S>>) -> Result<()> {
    let mut encoder = run.sink.encoder();
    for ComputedChunk { video, first, samples, loan } in input {
        if run.stop.is_cancelled() || !video.is_wanted() {
            continue;
        }
        match run.clocks.encode.time(|| samples.into_iter().map(&mut encoder).collect()) {
            Ok(encoded) => video.deliver(run, first, Piece::Samples(encoded, loan)),
            Err(cause) => {
                let path = shown(run.pipeline.source.path(video.index));
                video.fail(run, VideoError::Other(format!("cannot encode {path}: {cause}")));
            }
        }
    }
    Ok(())
}
