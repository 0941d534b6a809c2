//! The first stage: one video at a time becomes runs of samples.

use std::sync::Arc;

use super::VideoError;
use super::admit::{Admitted, Backlog};
use super::budget::Loan;
use super::context::{Context, catching};
use super::task::{Ending, Run, Task};
use crate::Error;
use crate::input::{Clip, InputError, Video};

/// What a decoder is taken to need before it has seen a video: enough for 1080p.
const FIRST_GUESS: usize = 56 << 20;
/// More threads within one decoder cost memory and gain little.
const MAX_CODEC_THREADS: usize = 4;

pub fn work<'a>(
    context: &Context<'a>,
    backlog: &Backlog<'a>,
    send: impl Fn(Run<'a>),
) -> Result<(), Error> {
    let mut guess = FIRST_GUESS;
    while let Some(admitted) = backlog.next(context) {
        let Admitted { video, .. } = admitted;
        let (clip, _memory) = match catching("decode", || open(context, video, &mut guess)) {
            Ok(Ok(Some(opened))) => opened,
            Ok(Ok(None)) => break,
            Ok(Err(error)) => {
                context.fail(video, VideoError::reading(video)(error));
                continue;
            }
            Err(fault) => {
                context.fail(video, VideoError::reading(video)(InputError::Unusable(fault)));
                continue;
            }
        };
        let task = Arc::new(Task::new(admitted, clip.size(), clip.expected_samples()));
        let result = catching("decode", || read(context, clip, &task, &send));
        if let Err(error) = result.unwrap_or_else(|fault| Err(InputError::Unusable(fault))) {
            task.fail(context, VideoError::reading(video)(error));
        }
    }
    Ok(())
}

/// The clip with the memory to decode it, unless the run stops first. Opening decodes a little
/// already, so that is done on a loan of the size that the last video needed. The header, and then
/// the first picture, tell what this one needs. To wait for more, everything is given back.
fn open(
    context: &Context,
    video: &Video,
    guess: &mut usize,
) -> Result<Option<(Clip, Loan)>, InputError> {
    let Context { job, budget, stop, .. } = context;
    let threads = match job.resources.memory {
        Some(_) => 1,
        None => (context.threads / context.videos).clamp(1, MAX_CODEC_THREADS),
    };
    let (sampling, wanted) = (&job.settings.sampling, job.settings.wanted());
    let open = || Clip::unstarted(&video.path, job.inputs.kind, sampling, wanted, threads);
    let (mut clip, mut loan) = loop {
        let Some(mut loan) = budget.decoders.borrow(*guess, stop) else {
            return Ok(None);
        };
        let clip = context.clocks.decode.time(open)?;
        *guess = clip.memory().max(*guess);
        if !loan.try_resize(*guess) {
            continue;
        }
        let clip = context.clocks.decode.time(|| clip.start())?;
        *guess = clip.memory();
        if loan.try_resize(*guess) {
            break (clip, loan);
        }
    };
    // With few videos left, each gets its part of the cores and of the memory.
    let left = context.videos_left();
    let (threads, part) = (context.threads / left, budget.decoders.capacity() / left);
    if threads > 1 && part > *guess && loan.try_resize(part) {
        let more = context.clocks.decode.time(|| clip.spread(threads, part - *guess));
        loan.try_resize(*guess + more);
    }
    Ok(Some((clip, loan)))
}

fn read<'a>(
    context: &Context<'a>,
    mut clip: Clip,
    task: &Arc<Task<'a>>,
    send: impl Fn(Run<'a>),
) -> Result<(), InputError> {
    let Context { budget, stop, .. } = context;
    let sample_bytes = budget.sample_bytes(task.size);
    let mut first = 0;
    while task.is_open() {
        let length = budget.run_length(task.size);
        let Some(mut loan) = budget.samples.borrow(length * sample_bytes, stop) else {
            break;
        };
        let samples = std::iter::from_fn(|| clip.next(stop).transpose()).take(length);
        let samples: Vec<_> = context.clocks.decode.time(|| samples.collect::<Result<_, _>>())?;
        // A clip that was stopped looks like one that has ended.
        if stop.is_cancelled() {
            break;
        }
        let count = samples.len();
        loan.try_resize(count * sample_bytes);
        if count > 0 {
            send(Run { task: Arc::clone(task), first, samples, fields: Vec::new(), loan });
        }
        first += count;
        if count < length {
            let ending = Ending { frames: clip.frames(), warning: clip.warning().map(Into::into) };
            task.end(context, first, ending);
            break;
        }
    }
    Ok(())
}
