//! Alerts the tester with a line on the terminal, and with a tune, since the game may hide that.

use std::{
    io::{IsTerminal, Write, stderr},
    sync::mpsc::{self, Receiver, SyncSender},
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use playtrace_desktop::sound::{Tune, announce};
use playtrace_schemas::protocol::tray::{Report, Request};
use playtrace_util::progress::Progress;

use crate::remote::Remote;

const QUEUED_TUNES: usize = 4;
/// A hung sound system must not keep the program from ending.
const LAST_TUNE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Alerts<'a> {
    pub progress: &'a dyn Progress,
    /// The tray app, if it has started this recorder.
    remote: Option<&'a Remote>,
    tunes: Option<SyncSender<(Tune, String)>>,
    /// This channel disconnects when the thread that plays the tunes ends.
    player_gone: Mutex<Receiver<()>>,
}

impl<'a> Alerts<'a> {
    pub fn new(progress: &'a dyn Progress, remote: Option<&'a Remote>, sounds: bool) -> Self {
        let (tunes, queue) = mpsc::sync_channel::<(Tune, String)>(QUEUED_TUNES);
        let (alive, player_gone) = mpsc::channel();
        thread::spawn(move || {
            for (tune, message) in queue {
                if !announce(tune, &message) && stderr().is_terminal() {
                    let _ = stderr().write_all(b"\x07");
                }
            }
            drop(alive);
        });
        Self { progress, remote, tunes: sounds.then_some(tunes), player_gone: player_gone.into() }
    }

    /// Prints `message` and plays `tune`.
    pub fn tell(&self, tune: Tune, message: &str) {
        match tune {
            Tune::Trouble => self.warn(message),
            _ => self.progress.note(message),
        }
        self.play(tune, message);
    }

    /// Prints a trouble, and shows it in the tray app, without a tune.
    pub fn warn(&self, message: &str) {
        self.progress.warn(message);
        self.report(Report::Trouble(message.into()));
    }

    /// Tells the tray app, if there is one.
    pub fn report(&self, report: Report) {
        if let Some(remote) = self.remote {
            (remote.report)(report);
        }
    }

    pub fn next_request(&self) -> Option<Request> {
        self.remote?.next_request()
    }

    /// Plays `tune` without waiting. If the queue is full, the tune is skipped.
    pub fn play(&self, tune: Tune, message: &str) {
        let _ = self.tunes.as_ref().map(|tunes| tunes.try_send((tune, message.into())));
    }
}

impl Drop for Alerts<'_> {
    fn drop(&mut self) {
        self.tunes = None;
        let _ = self.player_gone.get_mut().recv_timeout(LAST_TUNE_TIMEOUT);
    }
}
