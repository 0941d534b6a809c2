//! What all code with threads shares.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, thread};

/// The longest time for which any wait goes without looking whether the run was stopped.
pub const TICK: Duration = Duration::from_millis(50);

/// Locks a mutex even if a thread has panicked with it: that panic is already stopping the run.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The results of `work` on each item, each on a thread of its own. It fails if the system refuses
/// a thread, once those that had started have ended.
pub fn on_threads<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> io::Result<Vec<R>> {
    thread::scope(|scope| {
        let work = &work;
        let spawn = |item| thread::Builder::new().spawn_scoped(scope, move || work(item));
        let threads = items.into_iter().map(spawn).collect::<io::Result<Vec<_>>>()?;
        let results = threads.into_iter().map(|thread| thread.join());
        Ok(results.map(|result| result.unwrap_or_else(|p| std::panic::resume_unwind(p))).collect())
    })
}
