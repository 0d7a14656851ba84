//! Alerts the tester with a line on the terminal, and with a tune, since the game may hide that.

use std::{
    io::{IsTerminal, Write, stderr},
    sync::mpsc::{self, Receiver, SyncSender},
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use playtrace_desktop::sound::{Tune, announce};
use playtrace_util::progress::Progress;

const QUEUED_TUNES: usize = 4;
/// A hung sound system must not keep the program from ending.
const LAST_TUNE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Alerts<'a> {
    pub progress: &'a dyn Progress,
    tunes: Option<SyncSender<(Tune, String)>>,
    /// This channel disconnects when the thread that plays the tunes ends.
    player_gone: Mutex<Receiver<()>>,
}

impl<'a> Alerts<'a> {
    pub fn new(progress: &'a dyn Progress, sounds: bool) -> Self {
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
        Self { progress, tunes: sounds.then_some(tunes), player_gone: player_gone.into() }
    }

    /// Prints `message` and plays `tune`.
    pub fn tell(&self, tune: Tune, message: &str) {
        match tune {
            Tune::Trouble => self.progress.warn(message),
            _ => self.progress.note(message),
        }
        self.play(tune, message);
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
