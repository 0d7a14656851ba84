//! Prefetching: batches are made on another thread, shortly before they are needed.

use std::{sync::mpsc, thread};

use anyhow::{Context, Result};

/// How many items may wait, besides the one that is being made.
const READY: usize = 2;

/// `consume` is given a function that waits for the next of `items`.
pub fn prefetched<T: Send, R>(
    mut items: impl Iterator<Item = Result<T>> + Send,
    consume: impl FnOnce(&dyn Fn() -> Result<T>) -> R,
) -> R {
    thread::scope(|scope| {
        let (sender, receiver) = mpsc::sync_channel(READY);
        scope.spawn(move || items.all(|item| sender.send(item).is_ok()));
        consume(&|| receiver.recv().context("the loader has no more")?)
    })
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn items_come_in_order_and_an_endless_source_stops_with_its_consumer() {
        let made = AtomicUsize::new(0);
        let items = std::iter::repeat_with(|| Ok(made.fetch_add(1, Ordering::Relaxed)));
        assert_eq!(prefetched(items, |next| [(); 3].map(|()| next().unwrap())), [0, 1, 2]);
        assert!(made.into_inner() <= 3 + READY + 1);
    }
}
