//! The second stage: one engine turns batches of pairs into fields.

use crossbeam_channel::Sender;

use super::VideoError;
use super::budget::Loan;
use super::context::Context;
use super::queue::Queue;
use super::task::Run;
use crate::Error;
use crate::flow::cuda::CudaError;
use crate::flow::{Engine, FlowError, Size};
use crate::text::shown;

/// Keeps `engine`, which is one of `engines`, at work until the queue is closed.
pub fn work<'a>(
    context: &Context<'a>,
    engine: Box<dyn Engine>,
    engines: usize,
    queue: &Queue<'a>,
    to_encoders: &Sender<Run<'a>>,
) -> Result<(), Error> {
    let loan = context.budget.engines.empty_loan();
    let mut worker = Worker { engine, engines, plan: None, loan };
    let kind = context.job.settings.field_kind();
    while let Some(mut batch) = queue.take(&context.stop, |size| worker.accept(context, size)) {
        batch.retain(|run| run.task.is_open());
        let samples = batch.iter_mut().flat_map(|run| &mut run.samples);
        let pairs: Vec<_> = samples.filter_map(|sample| sample.pair.take()).collect();
        match context.clocks.flow.time(|| worker.engine.compute(&pairs, kind)) {
            Ok(fields) => {
                drop(pairs);
                context.clocks.add_least_time(worker.engine.least_time());
                assert_eq!(fields.len(), batch.iter().map(|run| run.samples.len()).sum::<usize>());
                let mut fields = fields.into_iter();
                for mut run in batch {
                    run.fields = fields.by_ref().take(run.samples.len()).collect();
                    // Without a receiver, the run is stopping.
                    let _ = to_encoders.send(run);
                }
            }
            // The next video may be smaller.
            Err(FlowError::Cuda(error @ CudaError::OutOfMemory { .. })) => {
                for Run { task, .. } in batch {
                    let path = shown(&task.video.path);
                    let text = format!("cannot compute the flow of {path}: {error}");
                    task.fail(context, VideoError::Other(text));
                }
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

struct Worker {
    engine: Box<dyn Engine>,
    engines: usize,
    plan: Option<Plan>,
    /// The memory that the engine keeps.
    loan: Loan,
}

/// The batch for frames of one size, and the engine's memory for it.
#[derive(Clone, Copy)]
struct Plan {
    size: Size,
    pairs: usize,
    bytes: usize,
}

impl Worker {
    /// How many pairs of `size` to take, if there is memory for this engine. Otherwise it gives up
    /// what it holds, so that in the end one engine has all.
    fn accept(&mut self, context: &Context, size: Size) -> Option<usize> {
        let known = self.plan.filter(|plan| plan.size == size);
        let plan = known.unwrap_or_else(|| self.plan(context, size));
        self.plan = Some(plan);
        if self.loan.try_resize(plan.bytes) {
            return Some(plan.pairs);
        }
        if self.loan.bytes() > 0 {
            self.engine.release();
            self.loan.try_resize(0);
        }
        None
    }

    fn plan(&self, context: &Context, size: Size) -> Plan {
        let Context { budget, job, .. } = context;
        let bytes = |pairs| self.engine.host_bytes(size, pairs, job.settings.field_kind());
        // Half of the samples are with the decoders and encoders.
        let fair = budget.samples_in_flight(size) / (2 * self.engines);
        let mut pairs = self.engine.batch_size(size).min(fair).max(1);
        let share = budget.engines.capacity() / self.engines;
        while pairs > 1 && bytes(pairs) > share && bytes(pairs / 2) < bytes(pairs) {
            pairs /= 2;
        }
        Plan { size, pairs, bytes: bytes(pairs) }
    }
}
