//! A Minetest tester whose two hands work independently, so that a model can learn what each
//! control does to the picture, alone and together with the others.

use std::{
    ops::Range,
    path::Path,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::Result;
use playtrace_schemas::recording::Button;
use rand::RngExt;

use super::minetest::{COUNTS_PER_DEGREE, MINETEST};
use crate::{
    games::minetest::Minetest,
    system::{
        controls::{Controls, REPORT_INTERVAL, eased},
        process::start_recorder,
    },
};

const SECONDS_BETWEEN_MENUS: Range<f64> = 12.0..25.0;
/// The tester looks no further than this above and below the horizon, in degrees.
const PITCH: Range<f64> = -20.0..40.0;
/// Turns in degrees, with the seconds that they take: none, aiming, looking round, and a flick.
const TURNS: [(Range<f64>, Range<f64>); 6] = [
    (0.0..0.01, 0.3..1.2),
    (0.0..0.01, 0.3..1.2),
    (1.0..8.0, 0.3..0.9),
    (10.0..50.0, 0.5..1.4),
    (30.0..100.0, 0.5..1.0),
    (30.0..90.0, 0.2..0.4),
];
const STRIDES: [&[&str]; 14] = [
    &[],
    &[],
    &[],
    &["KeyW"],
    &["KeyW"],
    &["KeyW"],
    &["KeyS"],
    &["KeyA"],
    &["KeyD"],
    &["KeyW", "KeyA"],
    &["KeyW", "KeyD"],
    &["KeyS", "KeyA"],
    &["KeyS", "KeyD"],
    &["KeyW", "Space"],
];

/// Has `playtrace` record the tester in the world that `seed` chooses.
pub fn record_roaming(playtrace: &Path, seed: u64, duration: Duration, out: &Path) -> Result<()> {
    let game = Minetest::start_landscape(seed)?;
    let mut command = Command::new(playtrace);
    command.args(["record", "--window", "minetest", "--tester", "script", "--task", "roam"]);
    let _recorder = start_recorder(command.env("DISPLAY", &game.display.name), out)?;
    let mut input = game.display.connect()?.injector()?;
    let mut tester = Roamer { controls: Controls::new(&mut *input, seed), held: &[], pitch: 0.0 };

    let end = Instant::now() + duration;
    loop {
        let next_menu = tester.after(SECONDS_BETWEEN_MENUS);
        tester.roam_until(next_menu.min(end))?;
        if next_menu >= end {
            return Ok(());
        }
        tester.visit_menu()?;
    }
}

struct Roamer<'a> {
    controls: Controls<'a>,
    held: &'static [&'static str],
    /// Degrees below the horizon, once the present turn has ended.
    pitch: f64,
}

/// One movement of the mouse, in counts.
struct Turn {
    counts: [f64; 2],
    sent: [i16; 2],
    span: Range<Instant>,
}

impl Roamer<'_> {
    /// Ends with no key held and the mouse at rest.
    fn roam_until(&mut self, end: Instant) -> Result<()> {
        let mut turn = self.next_turn();
        let mut next_stride = Instant::now();
        let mut next_dig = self.after(1.0..8.0);
        let mut is_digging = false;
        loop {
            sleep(REPORT_INTERVAL);
            let now = Instant::now();
            if now >= next_stride {
                let stride = self.controls.choose(&STRIDES);
                self.hold(stride)?;
                next_stride = self.after(0.3..1.6);
            }
            if now >= next_dig {
                is_digging = !is_digging;
                self.controls.input.button(Button::Left, is_digging)?;
                next_dig = self.after(if is_digging { 0.3..1.2 } else { 2.0..8.0 });
            }
            self.advance(&mut turn, now)?;
            if now >= turn.span.end && now >= end {
                break;
            } else if now >= turn.span.end {
                turn = self.next_turn();
            }
        }
        if is_digging {
            self.controls.input.button(Button::Left, false)?;
        }
        self.hold(&[])
    }

    fn visit_menu(&mut self) -> Result<()> {
        let visit = self.controls.choose(MINETEST.visits);
        self.controls.pause(0.1..0.3);
        self.controls.tap(visit.opening_key)?;
        (visit.inside)(&mut self.controls)?;
        self.controls.pause(0.2..0.4);
        Ok(())
    }

    fn hold(&mut self, keys: &'static [&'static str]) -> Result<()> {
        let before = std::mem::replace(&mut self.held, keys);
        for (changed, kept, is_down) in [(before, keys, false), (keys, before, true)] {
            for key in changed.iter().filter(|key| !kept.contains(key)) {
                self.controls.input.key(key, is_down)?;
            }
        }
        Ok(())
    }

    fn next_turn(&mut self) -> Turn {
        let (degrees, seconds) = TURNS[self.controls.random.random_range(..TURNS.len())].clone();
        let yaw = self.controls.signed_random(degrees.clone());
        let nod = self.controls.signed_random(0.0..0.5 * degrees.end);
        let pitch = (self.pitch + nod).clamp(PITCH.start, PITCH.end);
        let degrees = [yaw, pitch - std::mem::replace(&mut self.pitch, pitch)];
        let counts = degrees.map(|degrees| degrees * COUNTS_PER_DEGREE);
        Turn { counts, sent: [0; 2], span: Instant::now()..self.after(seconds) }
    }

    /// Sends the motion of `turn` that is due by `now`.
    fn advance(&mut self, Turn { counts, sent, span }: &mut Turn, now: Instant) -> Result<()> {
        let progress = (now - span.start).div_duration_f64(span.end - span.start).min(1.0);
        let due = eased(*counts, progress);
        if due != *sent {
            self.controls.input.motion(due[0] - sent[0], due[1] - sent[1])?;
            *sent = due;
        }
        Ok(())
    }

    fn after(&mut self, seconds: Range<f64>) -> Instant {
        Instant::now() + Duration::from_secs_f64(self.controls.random.random_range(seconds))
    }
}
