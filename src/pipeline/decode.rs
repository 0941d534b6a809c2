//! The first stage: each thread turns one video at a time into chunks of samples.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::Sender;

use super::budget::Loan;
use super::reorder::{OpenVideo, Piece};
use super::run::{Run, catching};
use super::{PairSource, Sink, Source};
use crate::error::{Error, InputError, VideoError};
use crate::input::{Allowance, Clip, ClipOptions, ClipSummary, OpenError, Sample};

/// What a decoder is taken to need before it has seen a video: enough for 1080p.
const FIRST_GUESS_BYTES: usize = 56 << 20;

/// The message from the decode stage to the compute stage: consecutive samples of one video.
pub struct DecodedChunk<S: Sink> {
    pub video: Arc<OpenVideo<S>>,
    /// The number of the first sample within the video, from 0.
    pub first: usize,
    pub samples: Vec<Sample>,
    pub loan: Loan,
    pub decoded_at: Instant,
}

impl<S: Sink> DecodedChunk<S> {
    /// Takes the first `count` samples out, as a chunk of their own.
    pub fn split_front(&mut self, count: usize) -> Self {
        let loan = self.loan.split(self.loan.bytes() / self.samples.len() * count);
        let (first, samples) = (self.first, self.samples.drain(..count).collect());
        self.first += count;
        Self { video: Arc::clone(&self.video), first, samples, loan, decoded_at: self.decoded_at }
    }
}

pub fn work<S: Sink>(run: &Run<S>, output: &Sender<DecodedChunk<S>>) -> Result<(), Error> {
    let mut guess = FIRST_GUESS_BYTES;
    while let Some((index, writer)) = run.next_video() {
        let video = Arc::new(OpenVideo::new(index, writer));
        // A file that makes a decoder panic must not end a whole data set's run.
        let result = catching("decode", || decode(run, &video, &mut guess, output));
        if let Err(error) = result.unwrap_or_else(|fault| Err(InputError::Unusable(fault))) {
            video.fail(run, VideoError::reading(run.pipeline.source.path(index))(error));
        }
    }
    Ok(())
}

fn decode<S: Sink>(
    run: &Run<S>,
    video: &Arc<OpenVideo<S>>,
    guess: &mut usize,
    output: &Sender<DecodedChunk<S>>,
) -> Result<(), InputError> {
    let (count, summary) = match &run.pipeline.source {
        Source::Videos(videos, options) => {
            let Some((mut clip, _memory)) = open(run, &videos[video.index].path, options, guess)?
            else {
                return Ok(());
            };
            video.start(run, clip.size(), clip.expected_samples());
            (send_chunks(run, video, clip.samples(&run.stop), output)?, clip.into_summary())
        }
        &Source::Pairs(PairSource { size, count, group, make }) => {
            video.start(run, size, group);
            let samples = (video.index * group..count).take(group).scan(None, |latest, index| {
                *latest = Some(make(index, latest.as_ref()));
                Some(Ok(Sample { pair: latest.clone(), colour: None }))
            });
            (send_chunks(run, video, samples, output)?, ClipSummary::default())
        }
    };
    if let Some(count) = count {
        video.deliver(run, count, Piece::End(summary));
    }
    Ok(())
}

/// Opens a clip with the memory to decode it, unless the run stops first.
///
/// Opening decodes a little already, so it begins with a loan of `guess` bytes, which is what this
/// thread's last video needed. If the video needs more than is free, it is closed for the wait.
/// Otherwise two decoders could each wait for the memory that the other holds.
fn open<S: Sink>(
    run: &Run<S>,
    path: &Path,
    options: &ClipOptions,
    guess: &mut usize,
) -> Result<Option<(Clip, Loan)>, InputError> {
    let (budget, threads) = (&run.pipeline.budget, run.pipeline.threads);
    while let Some(mut loan) = budget.decoders.borrow(*guess, &run.stop) {
        let mut reserve = |bytes: usize| {
            let is_granted = loan.try_resize(bytes.max(loan.bytes()));
            *guess = if is_granted { bytes } else { *guess };
            is_granted
        };
        // With few videos left, each gets its part of the cores and of the memory.
        let left = run.videos_left();
        let allowance = Allowance {
            codec_threads: (threads / run.pipeline.source.count()).clamp(1, budget.codec_threads),
            parallel: (threads / left, budget.decoders.capacity() / left),
            reserve: &mut reserve,
        };
        match run.clocks.decode.time(|| Clip::open(path, options, allowance)) {
            Ok(clip) => {
                loan.try_resize(*guess);
                return Ok(Some((clip, loan)));
            }
            Err(OpenError::NeedsMemory(bytes)) => *guess = bytes,
            Err(OpenError::Input(error)) => return Err(error),
        }
    }
    Ok(None)
}

/// Returns the number of samples, unless the run or the video was stopped before their end.
fn send_chunks<S: Sink>(
    run: &Run<S>,
    video: &Arc<OpenVideo<S>>,
    mut source: impl Iterator<Item = Result<Sample, InputError>>,
    output: &Sender<DecodedChunk<S>>,
) -> Result<Option<usize>, InputError> {
    let (budget, mut first) = (&run.pipeline.budget, 0);
    let sample_bytes = budget.sample_bytes(video.size());
    while video.is_wanted() {
        let length = budget.chunk_length(video.size());
        let Some(mut loan) = budget.samples.borrow(length * sample_bytes, &run.stop) else {
            break;
        };
        let read = || source.by_ref().take(length).collect::<Result<Vec<_>, _>>();
        let samples = run.clocks.decode.time(read)?;
        let (count, video) = (samples.len(), Arc::clone(video));
        loan.try_resize(count * sample_bytes);
        let chunk = DecodedChunk { video, first, samples, loan, decoded_at: Instant::now() };
        // A clip that was stopped looks like one that has ended.
        if run.stop.is_cancelled() || (count > 0 && output.send(chunk).is_err()) {
            break;
        }
        first += count;
        if count < length {
            return Ok(Some(first));
        }
    }
    Ok(None)
}
