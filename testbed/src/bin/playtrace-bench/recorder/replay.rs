//! A display that shows the same game footage to every program, at no cost to the X server.

use std::{
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};
use playtrace_desktop::{Grab, Target, clock};
use playtrace_schemas::{Rate, SECOND_NS, Size};
use playtrace_testbed::{ChildGuard, Display, Minetest, TestWindow, play_routine, start_recorder};
use tempfile::TempDir;

use crate::support::playtrace_executable;

pub const SIZE: Size = Size::new(1280, 720);
pub const FPS: Rate = Rate::hz(30);
const FOOTAGE_FRAMES: usize = 300;

pub struct Replay {
    /// These are distinct frames, as BGRA.
    pub footage: Vec<Vec<u8>>,
    _window: TestWindow,
    pub display: Display,
    screen: TempDir,
    pub scratch: TempDir,
}

impl Replay {
    pub fn start() -> Result<Self> {
        let footage = capture_footage()?;
        let screen = tempfile::tempdir_in("/dev/shm")?;
        let display = Display::start_with(SIZE, &["-fbdir", &screen.path().to_string_lossy()])?;
        let window = TestWindow::open(&display, "Replay", [0, 0], SIZE)?;
        window.show_cursor(false)?;
        window.focus()?;
        Ok(Self { footage, _window: window, display, screen, scratch: tempfile::tempdir()? })
    }

    /// Runs `work` while the footage plays, forwards and back, straight into the server's memory.
    pub fn showing<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let file =
            std::fs::File::options().write(true).open(self.screen.path().join("Xvfb_screen0"))?;
        let pixels_at = file.metadata()?.len() - SIZE.pixels() as u64 * 4;
        let frames = self.footage.iter().chain(self.footage[1..FOOTAGE_FRAMES - 1].iter().rev());
        let mut frames = frames.cycle();
        let show = || Ok(file.write_all_at(frames.next().expect("it cycles"), pixels_at)?);
        Ok(while_repeating(FPS.per_second(), show, work)?.0)
    }

    /// Runs `work` while a mouse reports `hz` times a second. Returns the number of reports too.
    pub fn with_mouse<T>(&self, hz: i64, work: impl FnOnce() -> Result<T>) -> Result<(T, i64)> {
        let mut mouse = self.display.connect()?.injector()?;
        let mut reports = 0;
        let report = || {
            reports += 1;
            let turn = f64::from(reports) / hz as f64;
            mouse.motion(if turn.sin() > 0.0 { 2 } else { -2 }, (reports % 3 - 1) as i16)
        };
        while_repeating(hz, report, work)
    }

    pub fn command(&self, program: impl AsRef<Path>, arguments: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command.args(arguments.split_whitespace()).env("DISPLAY", &self.display.name);
        command.current_dir(&self.scratch);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    pub fn playtrace(&self, arguments: &str) -> Result<Command> {
        Ok(self.command(playtrace_executable()?, arguments))
    }

    /// Starts recording with the default settings, into a folder that replaces the last one.
    pub fn record(&self, arguments: &str) -> Result<(ChildGuard, PathBuf)> {
        let out = self.fresh("recording")?;
        let mut command = self.playtrace(&format!("record --window Replay {arguments}"))?;
        Ok((start_recorder(&mut command, &out)?, out))
    }

    /// A path in the scratch folder at which nothing exists.
    pub fn fresh(&self, name: &str) -> Result<PathBuf> {
        let path = self.scratch.path().join(name);
        if path.exists() {
            fs_err::remove_dir_all(&path)?;
        }
        Ok(path)
    }
}

/// Calls `act` on another thread `hz` times a second, catching up when late.
fn while_repeating<T>(
    hz: i64,
    mut act: impl FnMut() -> Result<()> + Send,
    work: impl FnOnce() -> Result<T>,
) -> Result<(T, i64)> {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        let repeating = scope.spawn(|| {
            let start_ns = clock::now_ns();
            let mut count = 0;
            while !done.load(Ordering::Relaxed) {
                act()?;
                count += 1;
                clock::sleep_until(start_ns + count * SECOND_NS / hz);
            }
            anyhow::Ok(count)
        });
        let outcome = work();
        done.store(true, Ordering::Relaxed);
        Ok((outcome?, repeating.join().expect("it does not panic")?))
    })
}

fn capture_footage() -> Result<Vec<Vec<u8>>> {
    eprintln!("filming Minetest at {SIZE}");
    let game = Minetest::start_with(SIZE, "")?;
    let desktop = game.display.connect()?;
    let mut input = desktop.injector()?;
    let mut camera = desktop.frames(Target { area: None, focus: None })?;
    let mut footage: Vec<Vec<u8>> = Vec::new();
    thread::scope(|scope| {
        let tester = scope.spawn(|| play_routine(&mut *input, Duration::from_secs(35), 1));
        thread::sleep(Duration::from_secs(5));
        while footage.len() < FOOTAGE_FRAMES && !tester.is_finished() {
            camera.wait(clock::now_ns() + FPS.start_ns(1))?;
            if let Grab::Frame(frame) = camera.grab()?
                && footage.last().is_none_or(|last| last != frame.bgra)
            {
                footage.push(frame.bgra.into());
            }
        }
        tester.join().expect("it does not panic")
    })?;
    ensure!(footage.len() == FOOTAGE_FRAMES, "Minetest drew too few frames; close other programs");
    Ok(footage)
}
