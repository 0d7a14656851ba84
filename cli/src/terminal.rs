//! The two ways of showing progress on stderr.

use std::{
    sync::{
        Mutex, MutexGuard, PoisonError,
        mpsc::{self, Sender},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressStyle};
use playtrace_util::progress::Progress;

use crate::output::{one_line, printable, say};

const TEMPLATE: &str = "{prefix:<12} {bar:30} {pos}/{len}  {msg}  ({eta} left)";
const LINE_INTERVAL: Duration = Duration::from_secs(15);

/// Shows a progress bar on a terminal, and an occasional line when stderr is a file or a pipe.
pub struct Terminal(Mutex<Stage>);

struct Stage {
    bar: ProgressBar,
    last_line: Instant,
}

impl Default for Terminal {
    fn default() -> Self {
        Self(Mutex::new(Stage { bar: ProgressBar::hidden(), last_line: Instant::now() }))
    }
}

impl Terminal {
    fn current(&self) -> MutexGuard<'_, Stage> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Progress for Terminal {
    fn stage(&self, name: &str, done: u64, total: u64) {
        let style = ProgressStyle::with_template(TEMPLATE).expect("the template is well formed");
        let bar = ProgressBar::new(total)
            .with_style(style)
            .with_prefix(name.to_owned())
            .with_position(done);
        bar.reset_eta();
        *self.current() = Stage { bar, last_line: Instant::now() };
    }

    fn advance(&self, status: &str) {
        let Stage { bar, last_line } = &mut *self.current();
        bar.set_message(printable(&one_line(status)));
        bar.inc(1);
        let done = bar.position();
        let total = bar.length().unwrap_or(0);
        if done == total {
            bar.finish_and_clear();
        }
        if done == total || (bar.is_hidden() && last_line.elapsed() >= LINE_INTERVAL) {
            *last_line = Instant::now();
            say(format!("{}: {done}/{total} in {:.0?}  {status}", bar.prefix(), bar.elapsed())
                .trim_end());
        }
    }

    fn note(&self, message: &str) {
        self.current().bar.suspend(|| say(message));
    }

    fn warn(&self, message: &str) {
        self.note(&format!("warning: {message}"));
    }
}

/// Prints messages from a thread of its own, so that the recorder never waits for the terminal,
/// which stops reading at Ctrl-S and, on Windows, at a click. Dropping it prints what is queued.
pub struct NonBlockingTerminal(Option<(Sender<String>, JoinHandle<()>)>);

impl Default for NonBlockingTerminal {
    fn default() -> Self {
        let (sender, lines) = mpsc::channel::<String>();
        Self(Some((sender, thread::spawn(move || lines.iter().for_each(|line| say(&line))))))
    }
}

impl Progress for NonBlockingTerminal {
    fn note(&self, message: &str) {
        let _ = self.0.as_ref().map(|(sender, _)| sender.send(message.into()));
    }

    fn warn(&self, message: &str) {
        self.note(&format!("warning: {message}"));
    }
}

impl Drop for NonBlockingTerminal {
    fn drop(&mut self) {
        if let Some((sender, printer)) = self.0.take() {
            drop(sender);
            let _ = printer.join();
        }
    }
}
