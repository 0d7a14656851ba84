//! Messages that never make the recorder wait. A terminal stops taking them at Ctrl-S and, on
//! Windows, at a click in its window.

use std::{
    sync::mpsc::{self, Sender},
    thread::{self, JoinHandle},
};

use playtrace_util::progress::Progress;

use crate::output::say;

/// Dropping it waits until all is printed.
pub struct Unblocking(Option<(Sender<String>, JoinHandle<()>)>);

impl Default for Unblocking {
    fn default() -> Self {
        let (sender, lines) = mpsc::channel::<String>();
        Self(Some((sender, thread::spawn(move || lines.iter().for_each(|line| say(&line))))))
    }
}

impl Progress for Unblocking {
    fn stage(&self, _name: &str, _done: u64, _total: u64) {}

    fn advance(&self, _status: &str) {}

    fn note(&self, message: &str) {
        let _ = self.0.as_ref().map(|(sender, _)| sender.send(message.into()));
    }

    fn warn(&self, message: &str) {
        self.note(&format!("warning: {message}"));
    }
}

impl Drop for Unblocking {
    fn drop(&mut self) {
        if let Some((sender, printer)) = self.0.take() {
            drop(sender);
            let _ = printer.join();
        }
    }
}
