//! Injects keyboard and mouse input, with random timing like a person's.

use std::{
    f64::consts::PI,
    ops::Range,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::Result;
use playtrace_desktop::Injector;
use playtrace_schemas::recording::Button;
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

/// An ordinary 125 Hz mouse reports this often.
pub const REPORT_INTERVAL: Duration = Duration::from_millis(8);
/// The part of a glide for which a key that is tapped in it is down.
const MID_GLIDE: Range<f64> = 0.45..0.6;

/// Returns how far a hand has moved the mouse, at `progress` from 0 to 1 through a glide.
pub fn eased(counts: [f64; 2], progress: f64) -> [i16; 2] {
    counts.map(|counts| (counts * (1.0 - (PI * progress).cos()) / 2.0).round() as i16)
}

pub struct Controls<'a> {
    pub input: &'a mut dyn Injector,
    pub random: ChaCha8Rng,
}

impl<'a> Controls<'a> {
    pub fn new(input: &'a mut dyn Injector, seed: u64) -> Self {
        Self { input, random: ChaCha8Rng::seed_from_u64(seed) }
    }

    /// Moves the mouse by `counts`, speeding up and slowing down as a hand does.
    pub fn glide(&mut self, counts: [f64; 2], seconds: Range<f64>) -> Result<()> {
        self.glide_and_tap(None, counts, seconds)
    }

    /// Glides, and taps the key `code`, if there is one, while the mouse is at its fastest.
    pub fn glide_and_tap(
        &mut self,
        code: Option<&str>,
        counts: [f64; 2],
        seconds: Range<f64>,
    ) -> Result<()> {
        let started = Instant::now();
        let seconds = self.random.random_range(seconds);
        let mut sent = [0; 2];
        let mut progress = 0.0;
        while progress < 1.0 {
            sleep(REPORT_INTERVAL);
            let before = progress;
            progress = (started.elapsed().as_secs_f64() / seconds).min(1.0);
            let due = eased(counts, progress);
            if due != sent {
                self.input.motion(due[0] - sent[0], due[1] - sent[1])?;
                sent = due;
            }
            for (moment, down) in [(MID_GLIDE.start, true), (MID_GLIDE.end, false)] {
                if let Some(code) = code.filter(|_| (before..progress).contains(&moment)) {
                    self.input.key(code, down)?;
                }
            }
        }
        Ok(())
    }

    /// Moves the mouse about with no aim, staying within `reach` counts of where it was.
    pub fn fidget(&mut self, reach: f64) -> Result<()> {
        let mut pointer = [0.0; 2];
        for _ in 0..self.random.random_range(2..4) {
            let target = [(); 2].map(|()| self.random.random_range(-reach..reach));
            self.point(&mut pointer, target, 0.2..0.8)?;
            self.pause(0.0..0.4);
        }
        Ok(())
    }

    /// Glides from `pointer` to `target`, and notes that it is there.
    pub fn point(
        &mut self,
        pointer: &mut [f64; 2],
        target: [f64; 2],
        seconds: Range<f64>,
    ) -> Result<()> {
        let from = std::mem::replace(pointer, target);
        self.glide([target[0] - from[0], target[1] - from[1]], seconds)
    }

    pub fn holding(&mut self, code: &str, act: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.input.key(code, true)?;
        act(self)?;
        self.input.key(code, false)
    }

    pub fn hold(&mut self, code: &str, seconds: Range<f64>) -> Result<()> {
        self.holding(code, |controls| {
            controls.pause(seconds);
            Ok(())
        })
    }

    pub fn tap(&mut self, code: &str) -> Result<()> {
        self.hold(code, 0.07..0.12)
    }

    pub fn hold_button(&mut self, seconds: Range<f64>) -> Result<()> {
        self.input.button(Button::Left, true)?;
        self.pause(seconds);
        self.input.button(Button::Left, false)
    }

    pub fn click(&mut self) -> Result<()> {
        self.hold_button(0.08..0.15)
    }

    pub fn pause(&mut self, seconds: Range<f64>) {
        sleep(Duration::from_secs_f64(self.random.random_range(seconds)));
    }

    pub fn choose<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.random_range(..choices.len())]
    }

    /// A number whose size is in `range`, of either sign.
    pub fn signed_random(&mut self, range: Range<f64>) -> f64 {
        let side = if self.random.random() { 1.0 } else { -1.0 };
        side * self.random.random_range(range)
    }
}
