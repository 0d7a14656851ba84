//! A policy plays on the kernel's virtual pad, and both the recorder and SDL read that device.
//!
//! `scripts/test-gamepad` runs this on a kernel that has uinput.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::Result;
use playtrace_player::{WindowOptions, play_window};
use playtrace_recorder::Settings;
use playtrace_schemas::{
    Rate, Size,
    protocol::policy::{Input, Observation, Policy, PolicySpec},
    recording::{EventKind, EventReader, PAD_AXES, PAD_BUTTONS},
};
use playtrace_testbed::{ChildGuard, Display, TestWindow};
use playtrace_util::progress::Collected;

/// Each button, and the name that SDL gives the same one of an Xbox pad.
const BUTTONS: [(&str, &str); 14] = [
    ("south", "a"),
    ("east", "b"),
    ("west", "x"),
    ("north", "y"),
    ("left_bumper", "leftshoulder"),
    ("right_bumper", "rightshoulder"),
    ("select", "back"),
    ("start", "start"),
    ("left_stick", "leftstick"),
    ("right_stick", "rightstick"),
    ("dpad_up", "dpup"),
    ("dpad_down", "dpdown"),
    ("dpad_left", "dpleft"),
    ("dpad_right", "dpright"),
];
/// The first is well inside the dead zone that gilrs would apply by default. SDL would take a
/// trigger's first move to near its middle for its resting place, so neither trigger goes there.
const AXES: [f32; 6] = [0.1, 0.5, -1.0, -0.25, 0.3, 1.0];
/// The script rests at first, while udev and SDL find the pad.
const FIRST_STEP: usize = 20;
const STEPS_PER_INPUT: usize = 2;

/// Holds each button in turn, and `guide` throughout, and then moves every axis.
struct Script<'a> {
    step: usize,
    stop: &'a AtomicBool,
}

impl Policy for Script<'_> {
    fn spec(&self) -> PolicySpec {
        PolicySpec {
            rate: Rate::hz(4),
            stored: Size::new(16, 16),
            picture: Size::new(16, 16),
            block: 1,
            steps_per_frame: 1,
            plan_steps: 64,
            state: Vec::new(),
            axes: PAD_AXES.map(String::from).into(),
            keys: PAD_BUTTONS.map(String::from).into(),
            pointer_counts: None,
        }
    }

    fn begin(&mut self, _: u64) {
        self.step = 0;
    }

    fn observe(&mut self, _: Observation) {
        self.step += 1;
        if self.step > FIRST_STEP + STEPS_PER_INPUT * (BUTTONS.len() + 4) {
            self.stop.store(true, Ordering::Relaxed);
        }
    }

    fn plan(&mut self, _: &[Input]) -> Result<Vec<Input>> {
        let input = |step: usize| {
            let Some(turn) = step.checked_sub(FIRST_STEP) else { return Input::default() };
            match BUTTONS.get(turn / STEPS_PER_INPUT) {
                Some((name, _)) => {
                    Input { held: vec![name.to_string(), "guide".into()], ..Input::default() }
                }
                None => Input { axes: AXES.into(), ..Input::default() },
            }
        };
        Ok((self.step..self.step + 64).map(input).collect())
    }
}

#[test]
fn every_button_and_axis_arrives_as_the_policy_meant_it() {
    let display = Display::start(Size::new(64, 64)).unwrap();
    // SAFETY: this is the only test of its process, and it has started no thread yet.
    unsafe { std::env::set_var("DISPLAY", &display.name) };
    TestWindow::open(&display, "Test game", [0, 0], Size::new(32, 32)).unwrap().focus().unwrap();
    let mut sdl = Command::new("python3");
    sdl.args(["-u", "-c", include_str!("read_pad.py")]).stdout(Stdio::piped());
    let mut sdl = ChildGuard(sdl.spawn().unwrap());
    let mut seen_by_sdl = BufReader::new(sdl.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(seen_by_sdl.next().unwrap(), "ready");

    let folder = tempfile::tempdir().unwrap();
    let (stop, progress) = (AtomicBool::new(false), Collected::default());
    let out = Some(folder.path().into());
    let mut settings = Settings::default();
    settings.fps = Rate::hz(4);
    let options = WindowOptions {
        window: "game".into(),
        out,
        duration: None,
        game: None,
        settings,
        lead: Some(2),
        seed: 0,
    };
    play_window(&mut Script { step: 0, stop: &stop }, options, &stop, &progress).unwrap();
    assert!(
        progress.messages().contains("cannot be sent to a window: pad_c, pad_z, guide\n"),
        "{}",
        progress.messages()
    );

    let mut pressed = Vec::new();
    let mut furthest = [0.0_f64; 6];
    for event in EventReader::open(folder.path()).unwrap() {
        match event.unwrap().kind {
            EventKind::PadButton { code, down: true } => pressed.push(code),
            EventKind::PadAxis { slot, value } if value.abs() > furthest[slot].abs() => {
                furthest[slot] = value
            }
            _ => {}
        }
    }
    assert_eq!(pressed, [&BUTTONS.map(|(ours, _)| ours)[..], &["right_trigger"]].concat());
    assert!(
        furthest.iter().zip(AXES).all(|(read, sent)| (read - f64::from(sent)).abs() < 0.005),
        "{furthest:?}"
    );

    // SDL's sticks count downward.
    let axes = "leftx=0.10 lefty=-0.50 rightx=-1.00 righty=0.25 lefttrigger=0.30 righttrigger=1.00";
    assert_eq!(Vec::from_iter(seen_by_sdl), [&BUTTONS.map(|(_, sdls)| sdls)[..], &[axes]].concat());
}
