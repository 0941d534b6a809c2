//! Gathers decoded chunks of one frame size, across videos, into an engine's batch.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

use crossbeam_channel::Receiver;

use super::decode::DecodedChunk;
use super::{CHANNEL_CHUNKS, Sink, TICK};
use crate::flow::{Cancel, Size};
use crate::sync::lock;

/// How long a chunk waits for others to fill its batch.
const LINGER: Duration = Duration::from_millis(8);

pub type Chunks<S> = VecDeque<DecodedChunk<S>>;

/// The receiving end of the decoders' channel, which all engines of a run share.
pub struct Batcher<S: Sink> {
    input: Receiver<DecodedChunk<S>>,
    /// Chunks that were received and are in no batch yet. An engine holds this lock while it
    /// gathers, so one batch is filled before the next is begun.
    waiting: Mutex<Chunks<S>>,
}

impl<S: Sink> Batcher<S> {
    pub fn new(input: Receiver<DecodedChunk<S>>) -> Self {
        Self { input, waiting: Mutex::default() }
    }

    /// Waits for a batch with the size of the oldest chunk. An engine with a `gpu` gets no frames that are
    /// on another. `accept` says how many samples of that size the engine wants, or that it has no memory
    /// for any now. There is no batch after the decoders' last chunk, or once `stop` was used.
    pub fn take(
        &self,
        stop: &Cancel,
        gpu: Option<usize>,
        mut accept: impl FnMut(Size) -> Option<usize>,
    ) -> Option<Chunks<S>> {
        while !stop.is_cancelled() {
            let mut waiting = lock(&self.waiting);
            if waiting.is_empty() {
                // The decoders drop their senders when they end, also after a stop.
                waiting.push_back(self.input.recv().ok()?);
            }
            let is_readable =
                |chunk: &DecodedChunk<S>| gpu.zip(chunk.gpu()).is_none_or(|(a, b)| a == b);
            if !waiting.iter().any(is_readable) {
                let room = CHANNEL_CHUNKS.saturating_sub(waiting.len());
                waiting.extend(self.input.try_iter().take(room));
            }
            if let Some(first) = waiting.iter().position(is_readable)
                && let Some(wanted) = accept(waiting[first].video.size())
            {
                return Some(self.gather(&mut waiting, first, wanted, is_readable));
            }
            // The chunks are left to the engines that have their frames and the memory.
            drop(waiting);
            std::thread::sleep(TICK / 10);
        }
        None
    }

    fn gather(
        &self,
        waiting: &mut Chunks<S>,
        mut index: usize,
        mut wanted: usize,
        is_readable: impl Fn(&DecodedChunk<S>) -> bool,
    ) -> Chunks<S> {
        let (size, deadline) = (waiting[index].video.size(), waiting[index].decoded_at + LINGER);
        let mut batch = Chunks::new();
        while wanted > 0 {
            if index == waiting.len() && index < CHANNEL_CHUNKS {
                waiting.extend(self.input.recv_deadline(deadline));
            }
            match waiting.get_mut(index) {
                None => break,
                Some(chunk) if chunk.video.size() != size || !is_readable(chunk) => index += 1,
                Some(chunk) if chunk.samples.len() > wanted => {
                    batch.push_back(chunk.split_front(std::mem::take(&mut wanted)));
                }
                Some(chunk) => {
                    wanted -= chunk.samples.len();
                    batch.extend(waiting.remove(index));
                }
            }
        }
        batch
    }
}
