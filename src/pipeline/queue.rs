//! Between decoders and engines: gathers runs of one frame size, across videos, into batches.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::TICK;
use super::task::Run;
use crate::flow::{Cancel, Size};
use crate::sync::lock;

/// How long a run waits for others to fill its batch.
const LINGER: Duration = Duration::from_millis(8);

#[derive(Default)]
pub struct Queue<'a> {
    state: Mutex<State<'a>>,
    changed: Condvar,
}

#[derive(Default)]
struct State<'a> {
    /// Each with the time of its arrival.
    runs: VecDeque<(Run<'a>, Instant)>,
    feeds: usize,
}

/// A decoder's end of the queue. The queue is closed once all are dropped.
pub struct Feed<'q, 'a>(&'q Queue<'a>);

impl<'a> Feed<'_, 'a> {
    pub fn push(&self, run: Run<'a>) {
        lock(&self.0.state).runs.push_back((run, Instant::now()));
        self.0.changed.notify_all();
    }
}

impl Drop for Feed<'_, '_> {
    fn drop(&mut self) {
        lock(&self.0.state).feeds -= 1;
        self.0.changed.notify_all();
    }
}

impl<'a> Queue<'a> {
    pub fn feed(&self) -> Feed<'_, 'a> {
        lock(&self.state).feeds += 1;
        Feed(self)
    }

    /// Waits for a batch of the oldest run's size. `accept` says how many samples of that size the
    /// caller wants, or that it has no room for any now. There is no batch at the end, or once
    /// `stop` was used.
    pub fn take(
        &self,
        stop: &Cancel,
        mut accept: impl FnMut(Size) -> Option<usize>,
    ) -> Option<Vec<Run<'a>>> {
        let mut state = lock(&self.state);
        while !stop.is_cancelled() {
            let mut patience = TICK;
            match state.runs.front().map(|(run, arrival)| (run.task.size, arrival.elapsed())) {
                None if state.feeds == 0 => break,
                None => {}
                Some((size, age)) => {
                    if let Some(wanted) = accept(size) {
                        if age >= LINGER || state.feeds == 0 || state.has(size, wanted) {
                            return Some(state.remove(size, wanted));
                        }
                        patience = LINGER - age;
                    }
                }
            }
            let woken = self.changed.wait_timeout(state, patience);
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
        // Those without room learn of the end from those with room.
        self.changed.notify_all();
        None
    }
}

impl<'a> State<'a> {
    fn has(&self, size: Size, wanted: usize) -> bool {
        let runs = self.runs.iter().filter(|(run, _)| run.task.size == size);
        runs.take(wanted).map(|(run, _)| run.samples.len()).sum::<usize>() >= wanted
    }

    fn remove(&mut self, size: Size, mut wanted: usize) -> Vec<Run<'a>> {
        let (mut batch, mut index) = (Vec::new(), 0);
        while wanted > 0
            && let Some((run, _)) = self.runs.get_mut(index)
        {
            if run.task.size != size {
                index += 1;
            } else if run.samples.len() > wanted {
                batch.push(run.split_front(wanted));
                break;
            } else {
                wanted -= run.samples.len();
                batch.extend(self.runs.remove(index).map(|(run, _)| run));
            }
        }
        batch
    }
}
