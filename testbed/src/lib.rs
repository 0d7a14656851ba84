//! What the tests and the demo run against: a private display, test windows, real games with
//! scripted testers and a truth for their modes, and small made-up recordings. No user-facing
//! executable depends on this.

mod display;
mod doom;
mod errands;
mod files;
mod game;
mod minetest;
mod network;
mod numbered;
mod panorama;
mod small_disk;
mod synthetic;
mod tester;
mod truth;
mod window;

use std::{
    process::Child,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

pub use display::Display;
pub use doom::Doom;
pub use errands::{Errand, Yard};
pub use files::{Corpus, copy_folder, fixture, sample, snapshot};
pub use game::Game;
pub use minetest::Minetest;
pub use network::isolated;
pub use numbered::{number_in, write_numbered};
pub use panorama::{Act, Panorama};
pub use small_disk::on_small_disk;
pub use synthetic::{recording_manifest, write_recording, write_recording_with};
pub use tester::play;
pub use truth::{Film, Score};
pub use window::TestWindow;

/// Generous, because it only ever runs out when something is broken.
const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `is_done`.
pub fn wait_for(what: &str, mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !is_done()? {
        ensure!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

/// A process that ends with its owner.
pub struct Owned(pub Child);

impl Owned {
    /// Freezes or thaws it, which is all that a program sees of the machine's sleep.
    pub fn suspend(&self, frozen: bool) -> Result<()> {
        use rustix::process::{Pid, Signal, kill_process};
        Ok(kill_process(
            Pid::from_child(&self.0),
            if frozen { Signal::STOP } else { Signal::CONT },
        )?)
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        playtrace_desktop::process::ask_to_quit(&mut self.0);
        if wait_for("a process to quit", || Ok(self.0.try_wait()?.is_some())).is_err() {
            let _ = self.0.kill();
        }
    }
}
