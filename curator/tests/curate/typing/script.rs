//! Input written out in seconds, and cut into steps at any rate.

use std::{collections::BTreeSet, ops::Range};

use playtrace_curator::typing::Detector;
use playtrace_schemas::{Rate, corpus::Step};
use rand::{RngExt, SeedableRng, rngs::StdRng};

#[derive(Clone)]
pub enum Input {
    Down(String),
    Up(String),
    Motion(f64),
}

pub struct Script {
    pub inputs: Vec<(f64, Input)>,
    pub now: f64,
    pub random: StdRng,
}

impl Script {
    pub fn new(seed: u64) -> Self {
        Self { inputs: Vec::new(), now: 0.0, random: StdRng::seed_from_u64(seed) }
    }

    pub fn any<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.random_range(..choices.len())]
    }

    pub fn chance(&mut self, chance: f64) -> bool {
        self.random.random_bool(chance)
    }

    pub fn wait(&mut self, seconds: Range<f64>) {
        self.now += self.random.random_range(seconds);
    }

    /// Holds a key or a button from now on. No time passes.
    pub fn hold(&mut self, name: &str, seconds: Range<f64>) {
        let up = self.now + self.random.random_range(seconds);
        self.inputs.extend([(self.now, Input::Down(name.into())), (up, Input::Up(name.into()))]);
    }

    pub fn tap(&mut self, name: &str, then_wait: Range<f64>) {
        self.hold(name, 0.05..0.12);
        self.wait(then_wait);
    }

    pub fn tap_any(&mut self, names: &[&str], then_wait: Range<f64>) {
        let name = self.any(names);
        self.tap(name, then_wait);
    }

    pub fn move_mouse(&mut self, seconds: Range<f64>) {
        let end = self.now + self.random.random_range(seconds);
        let counts = self.random.random_range(3.0..30.0);
        while self.now < end {
            self.inputs.push((self.now, Input::Motion(counts)));
            self.now += 0.02;
        }
    }

    /// Returns this script, interrupted by `other` at `time`. What is held then is let go.
    pub fn interrupted(&self, time: f64, other: &Self) -> Self {
        let moved = |(at, input): &(f64, Input)| (at + time, input.clone());
        let mut inputs: Vec<_> = other.inputs.iter().map(moved).collect();
        for (at, input) in &self.inputs {
            if *at < time {
                inputs.push((*at, input.clone()));
                continue;
            }
            inputs.push((at + other.now, input.clone()));
            if matches!(input, Input::Up(_)) && *at < time + 20.0 {
                inputs.push((time, input.clone()));
            }
        }
        Self { inputs, now: self.now + other.now, ..Self::new(0) }
    }

    pub fn steps(&self, rate: Rate) -> impl Iterator<Item = Step> {
        let mut inputs = self.inputs.clone();
        inputs.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut inputs = inputs.into_iter().peekable();
        let mut down = BTreeSet::new();
        (0..(self.now * rate.per_second() as f64) as i64).map(move |index| {
            let mut step = Step { t_ns: rate.start_ns(index), ..Step::default() };
            let mut held = down.clone();
            let end = rate.start_ns(index + 1) as f64 / 1e9;
            while let Some((_, input)) = inputs.next_if(|(at, _)| *at < end) {
                match input {
                    Input::Down(name) if down.insert(name.clone()) => {
                        held.insert(name.clone());
                        step.pressed.push(name);
                    }
                    Input::Up(name) if down.remove(&name) => step.released.push(name),
                    Input::Motion(counts) => step.mouse_dx += counts,
                    _ => {}
                }
            }
            for names in [&mut step.pressed, &mut step.released] {
                names.sort();
                names.dedup();
            }
            (step.buttons, step.keys) =
                held.into_iter().partition(|name| name.starts_with(char::is_lowercase));
            step
        })
    }

    /// Returns the typed spans, in seconds.
    pub fn detect(&self, rate: Rate) -> Vec<Range<f64>> {
        let mut detector = Detector::new(rate);
        self.steps(rate).for_each(|step| detector.push(&step));
        let in_seconds = |span: Range<i64>| span.start as f64 / 1e9..span.end as f64 / 1e9;
        detector.finish().into_iter().map(in_seconds).collect()
    }

    /// Returns the seconds that are taken for typing.
    pub fn seconds_detected(&self, rate: Rate) -> f64 {
        self.detect(rate).iter().map(|span| span.end.min(self.now) - span.start.max(0.0)).sum()
    }
}
