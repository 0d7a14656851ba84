//! Runs many tasks at once, and keeps a crash in one of them from stopping the others.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Mutex, mpsc},
    thread,
};

use anyhow::{Result, anyhow};

pub const MAX_CONCURRENT_REQUESTS: usize = 16;

/// Turns a panic into an error. Decoders may panic on damaged bytes, and other inputs must go on.
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(anyhow!("reading it crashed; it is probably damaged")))
}

/// Maps `items` on threads of their own, which suits work that mostly waits for the pool or for a
/// server. `consume` gets the results on this thread, as they arrive. Once it fails, few further
/// items are started.
pub fn par_map<T: Send, R: Send>(
    threads: usize,
    items: impl IntoIterator<Item = T, IntoIter: Send>,
    work: impl Fn(T) -> R + Sync,
    consume: impl FnMut(R) -> Result<()>,
) -> Result<()> {
    let queue = Mutex::new(items.into_iter());
    let (sender, results) = mpsc::channel();
    let next = || queue.lock().expect("nothing panics while holding it").next();
    thread::scope(|scope| {
        for sender in vec![sender; threads] {
            scope.spawn(|| {
                std::iter::from_fn(next)
                    .map(&work)
                    .try_for_each(move |result| sender.send(result).ok())
            });
        }
        results.into_iter().try_for_each(consume)
    })
}
