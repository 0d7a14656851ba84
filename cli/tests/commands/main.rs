//! The real `playtrace` executable, against a real X server.

mod audio;
mod clips;
mod corpus;
mod doctor;
mod evening;
mod handover;
mod lists;
mod mistakes;
mod portable;
mod privacy;
mod record;
mod screens;
mod search;
mod survival;
mod unlogged;

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use playtrace_desktop::{Injector, clock, process::ask_to_quit};
use playtrace_schemas::{
    Size,
    recording::{Event, EventKind, EventReader},
};
use playtrace_testbed::{ChildGuard, Corpus, Display, TestWindow, wait_for};
use tempfile::TempDir;

const GAME_SIZE: Size = Size::new(224, 224);
const PAUSE: [&str; 2] = ["AltLeft", "KeyU"];
const MARK: [&str; 2] = ["AltLeft", "KeyY"];
const DISCARD: [&str; 3] = ["AltLeft", "ShiftLeft", "Backspace"];

fn playtrace(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_playtrace"));
    command.current_dir(folder).args(arguments).stdin(Stdio::null());
    for name in ["DISPLAY", "WAYLAND_DISPLAY", "XDG_SESSION_TYPE"] {
        command.env_remove(name);
    }
    // It finds no program to play sounds with, unless a test puts one there.
    command.env("PATH", folder).env("PLAYTRACE_KEYS", folder.join("keys"));
    command
}

fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn assert_fails(command: &mut Command, phrases: &[&str]) {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && !message.contains("panicked"), "{message}");
    for phrase in phrases {
        assert!(message.contains(phrase), "no {phrase:?} in: {message}");
    }
}

/// A display with a game window and, beside it, another. The pointer starts in the game.
struct Scene {
    game: TestWindow,
    other: TestWindow,
    input: Box<dyn Injector>,
    display: Display,
    folder: TempDir,
}

impl Scene {
    fn new() -> Self {
        Self::on(Display::start(Size::new(640, 480)).unwrap())
    }

    fn focused() -> Self {
        let scene = Self::new();
        scene.game.focus().unwrap();
        scene
    }

    fn managed() -> Self {
        let scene =
            Self::on(Display::start(Size::new(640, 480)).unwrap().with_window_manager().unwrap());
        scene.game.focus().unwrap();
        scene
    }

    fn on(display: Display) -> Self {
        let game = TestWindow::open(&display, "Test game", [20, 30], GAME_SIZE).unwrap();
        let other = TestWindow::open(&display, "Test bank", [400, 30], GAME_SIZE).unwrap();
        game.move_pointer_to(100, 100).unwrap();
        let input = display.connect().unwrap().injector().unwrap();
        Self { game, other, input, display, folder: tempfile::tempdir().unwrap() }
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = playtrace(self.folder.path(), arguments);
        command.env("DISPLAY", &self.display.name);
        command
    }

    fn recording(&self) -> PathBuf {
        self.folder.path().join("my évening")
    }

    fn start(&self, command: &mut Command) -> ChildGuard {
        let said = std::fs::File::create(self.folder.path().join("stderr")).unwrap();
        ChildGuard(command.stdout(Stdio::null()).stderr(said).spawn().unwrap())
    }

    fn await_message(&self, phrase: &str) {
        let said = || std::fs::read_to_string(self.folder.path().join("stderr"));
        wait_for(phrase, || Ok(said()?.contains(phrase))).unwrap();
    }

    fn write(&self, name: &str, content: &str) {
        std::fs::write(self.folder.path().join(name), content).unwrap();
    }

    fn record(&self, arguments: &[&str]) -> ChildGuard {
        let mut command = self.command(&["record", "--out", "my évening"]);
        let recorder = self.start(command.args(arguments));
        wait_for("the recording to start", || Ok(self.recording().join("recording.json").exists()))
            .unwrap();
        recorder
    }

    fn events(&self) -> Vec<Event> {
        EventReader::open(&self.recording())
            .map_or(Vec::new(), |events| events.map_while(Result::ok).collect())
    }

    /// Waits until the disk has a frame from some steps after now, however slow the machine is.
    fn let_frames_pass(&self) {
        let later_ns = clock::now_ns() + 150_000_000;
        let is_later =
            |event: &Event| matches!(event.kind, EventKind::Frame(_)) && event.t_ns > later_ns;
        wait_for("a frame", || Ok(self.events().iter().any(is_later))).unwrap();
    }

    fn await_event(&self, what: EventKind) {
        wait_for("an event", || Ok(self.events().iter().any(|event| event.kind == what))).unwrap();
    }

    /// Shows, for several frames, a colour that must not be stored.
    fn flash_red(&self) {
        // After the white that a key has just made it.
        std::thread::sleep(Duration::from_millis(100));
        self.game.paint(0xff_00_00).unwrap();
        std::thread::sleep(Duration::from_millis(300));
        self.game.paint(0xff_ff_ff).unwrap();
    }

    fn tap(&mut self, code: &str) {
        self.input.key(code, true).unwrap();
        std::thread::sleep(Duration::from_millis(3));
        self.input.key(code, false).unwrap();
    }

    /// Presses the keys in order, then releases them.
    fn chord(&mut self, codes: &[&str]) {
        for down in [true, false] {
            codes.iter().for_each(|code| self.input.key(code, down).unwrap());
        }
    }

    /// Presses as `+KeyW` and releases as `-KeyW`.
    fn recorded_keys(&self) -> String {
        let key = |event: Event| match event.kind {
            EventKind::Key { code, down } => {
                Some(format!("{}{code}", if down { '+' } else { '-' }))
            }
            _ => None,
        };
        self.events().into_iter().filter_map(key).collect::<Vec<_>>().join(" ")
    }

    fn curate(&self) -> Corpus {
        succeeds(&mut self.command(&["curate", "my évening", "--out", "corpus"]));
        Corpus::read(&self.folder.path().join("corpus")).unwrap()
    }
}

fn stop(mut recorder: ChildGuard) {
    ask_to_quit(&mut recorder.0);
    assert!(recorder.0.wait().unwrap().success());
}

/// The nearest of a few colours, at a pixel of a 224×224 picture.
fn colour_at(picture: &[u8], x: usize, y: usize) -> &'static str {
    let pixel = &picture[(y * 224 + x) * 3..][..3];
    let known =
        [("black", 0), ("blue", TestWindow::DARK_BLUE), ("red", 0xff_00_00), ("white", 0xff_ff_ff)];
    let is_near =
        |rgb: u32| pixel.iter().zip(&rgb.to_be_bytes()[1..]).all(|(a, b)| a.abs_diff(*b) < 24);
    known.into_iter().find(|(_, rgb)| is_near(*rgb)).map_or("other", |(name, _)| name)
}
