//! One video on its way: its runs are put back in order, written, and published.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::admit::Admitted;
use super::budget::Loan;
use super::context::{Context, WHOLE_VIDEO};
use super::{Status, VideoError, VideoReport};
use crate::flow::{Field, Size};
use crate::input::{Identity, Sample, Video};
use crate::output::{Claim, Encoded, Record, Sink, record};
use crate::sync::lock;
use crate::text::shown;

/// Consecutive samples of one video.
pub struct Run<'a> {
    pub task: Arc<Task<'a>>,
    /// The number of the first sample, from 0.
    pub first: usize,
    pub samples: Vec<Sample>,
    /// One for each sample, once an engine has had the run.
    pub fields: Vec<Field>,
    pub loan: Loan,
}

impl Run<'_> {
    /// Takes the first `count` samples out of a run that has no fields yet.
    pub fn split_front(&mut self, count: usize) -> Self {
        let loan = self.loan.split(self.loan.bytes() / self.samples.len() * count);
        let (first, samples) = (self.first, self.samples.drain(..count).collect());
        self.first += count;
        Self { task: Arc::clone(&self.task), first, samples, fields: Vec::new(), loan }
    }
}

/// What the decoder knows at a video's end.
pub struct Ending {
    pub frames: usize,
    pub warning: Option<String>,
}

enum Piece {
    Samples(Vec<Encoded>, Loan),
    End(Ending),
}

pub struct Task<'a> {
    pub video: &'a Video,
    pub size: Size,
    identity: Identity,
    expected_samples: usize,
    started: Instant,
    state: Mutex<State<'a>>,
}

struct State<'a> {
    /// Whether the video is neither published nor given up.
    open: bool,
    /// The pieces that have come early, by the number of their first sample.
    waiting: BTreeMap<usize, Piece>,
    /// Absent while a thread writes. That thread also takes what arrives meanwhile, so no thread
    /// ever waits for another.
    writer: Option<Writer<'a>>,
    /// How much of the video has been counted as progress.
    counted: u64,
}

struct Writer<'a> {
    /// Opened by the first sample, and closed before the claim clears its files.
    sink: Option<Sink>,
    claim: Box<dyn Claim + 'a>,
    written: usize,
}

impl<'a> Task<'a> {
    pub fn new(admitted: Admitted<'a>, size: Size, expected_samples: usize) -> Self {
        let Admitted { video, identity, claim } = admitted;
        let writer = Some(Writer { sink: None, claim, written: 0 });
        let state = Mutex::new(State { open: true, waiting: BTreeMap::new(), writer, counted: 0 });
        Self { video, size, identity, expected_samples, started: Instant::now(), state }
    }

    /// Whether work on the video is still of use.
    pub fn is_open(&self) -> bool {
        lock(&self.state).open
    }

    /// Hands in the samples from number `first` on.
    pub fn write(&self, context: &Context, first: usize, samples: Vec<Encoded>, loan: Loan) {
        self.deliver(context, first, Piece::Samples(samples, loan));
    }

    /// Says that the video has this many `samples`.
    pub fn end(&self, context: &Context, samples: usize, ending: Ending) {
        self.deliver(context, samples, Piece::End(ending));
    }

    /// Gives the video up. Only its first failure is reported.
    pub fn fail(&self, context: &Context, error: VideoError) {
        if self.close(context) {
            context.fail(self.video, error);
        }
    }

    /// Returns whether the task was still open.
    fn close(&self, context: &Context) -> bool {
        let mut state = lock(&self.state);
        state.waiting.clear();
        context.retract(std::mem::take(&mut state.counted));
        std::mem::replace(&mut state.open, false)
    }

    fn deliver(&self, context: &Context, first: usize, piece: Piece) {
        let mut state = lock(&self.state);
        if !state.open {
            return;
        }
        state.waiting.insert(first, piece);
        let Some(mut writer) = state.writer.take() else {
            return;
        };
        while !context.stop.is_cancelled()
            && let Some(piece) = state.waiting.remove(&writer.written)
        {
            drop(state);
            let before = writer.written;
            if let Err(error) = context.clocks.disk.time(|| self.store(context, &mut writer, piece))
            {
                return self.fail(context, error);
            }
            state = lock(&self.state);
            if !state.open {
                drop(state);
                return context.clocks.disk.time(|| drop(writer));
            }
            // The header's count may be far too low.
            let expected = self.expected_samples.max(writer.written + 1) as u64;
            let counted = WHOLE_VIDEO * writer.written as u64 / expected;
            context.advance(writer.written - before, counted.saturating_sub(state.counted));
            state.counted = state.counted.max(counted);
        }
        state.writer = Some(writer);
    }

    fn store(
        &self,
        context: &Context,
        writer: &mut Writer,
        piece: Piece,
    ) -> Result<(), VideoError> {
        let mut sink = match writer.sink.take() {
            Some(sink) => sink,
            None => Sink::open(writer.claim.targets(), self.size, context.job.fsync)?,
        };
        match piece {
            Piece::Samples(samples, _loan) => {
                writer.written += samples.len();
                samples.iter().try_for_each(|sample| sink.write(sample))?;
                writer.sink = Some(sink);
                Ok(())
            }
            Piece::End(Ending { frames, warning }) => {
                let (series, motion) = sink.finish()?;
                let mut record = Record {
                    version: record::VERSION,
                    name: self.video.name.clone(),
                    input: self.identity.clone(),
                    settings: serde_json::Value::Null,
                    size: self.size,
                    frames,
                    samples: writer.written,
                    pairs: context.job.settings.flow.map_or(0, |_| writer.written),
                    warnings: warning.into_iter().collect(),
                    motion,
                    series,
                };
                record.warnings.extend(writer.claim.strays(&record));
                if let Some(warning) = record.warnings.first().filter(|_| context.job.strict) {
                    let path = shown(&self.video.path);
                    return Err(VideoError::Other(format!("{path}: {warning} (--strict)")));
                }
                writer.claim.publish(&mut record)?;
                self.close(context);
                let report = VideoReport::of_record(self.video, Status::Done, record);
                context.report(VideoReport {
                    seconds: self.started.elapsed().as_secs_f64(),
                    ..report
                });
                Ok(())
            }
        }
    }
}
