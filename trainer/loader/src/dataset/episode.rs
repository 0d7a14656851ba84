//! An episode's steps in memory, and the ways of pointing at some of them.

use std::ops::Range;

use playtrace_schemas::{
    Mode,
    corpus::{InputSource, Split},
};

/// An episode of a corpus, or an unbroken piece of one from which steps were left out.
pub struct Episode {
    /// The id of the corpus's episode. This piece begins at its step `first_step`.
    pub id: String,
    pub first_step: usize,
    pub recording_id: String,
    pub game: String,
    pub tester: String,
    /// The index of the episode's corpus.
    pub corpus: usize,
    pub split: Split,
    pub task: String,
    pub start_ns: i64,
    pub rows: Vec<Row>,
    pub axes: Slots,
    pub state: Slots,
    /// The pointer's position in each step, up to the last that has one. A missing one is NaN.
    pub(crate) pointers: Vec<[f32; 2]>,
    /// The confidence in each step's inferred input, up to the last that has one. A missing one is NaN.
    pub(crate) confidences: Vec<f32>,
    /// Each step at which a span's task begins or ends, with the task from there on.
    pub(crate) task_changes: Vec<(usize, String)>,
    pub(crate) video: usize,
    pub(crate) video_start: usize,
}

impl Episode {
    /// A step's task is that of its span if it has one, and otherwise that of the episode.
    pub fn task_at(&self, step: usize) -> &str {
        let change = self.task_changes.iter().rfind(|(first, _)| *first <= step);
        change.map_or(&self.task, |(_, task)| task)
    }

    /// Steps must come in order.
    pub(crate) fn set_span_task(&mut self, step: usize, span_task: Option<&str>) {
        let task = span_task.unwrap_or(&self.task);
        if task != self.task_at(step) {
            self.task_changes.push((step, task.into()));
        }
    }

    /// The pointer's position at the start of a step, in fractions of the picture.
    pub fn pointer(&self, step: usize) -> Option<[f32; 2]> {
        self.pointers.get(step).copied().filter(|[x, y]| x.is_finite() && y.is_finite())
    }

    /// Steps must come in order.
    pub(crate) fn set_pointer(&mut self, step: usize, position: Option<[f64; 2]>) {
        if let Some(position) = position {
            self.pointers.resize(step, [f32::NAN; 2]);
            self.pointers.push(position.map(|fraction| fraction as f32));
        }
    }

    /// How sure the model was that inferred a step's input, from 0 to 1.
    pub fn input_confidence(&self, step: usize) -> Option<f32> {
        self.confidences.get(step).copied().filter(|confidence| confidence.is_finite())
    }

    /// Steps must come in order.
    pub(crate) fn set_input_confidence(&mut self, step: usize, confidence: f32) {
        self.confidences.resize(step, f32::NAN);
        self.confidences.push(confidence);
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Row {
    /// Raw counts, right and down.
    pub motion: [f32; 2],
    /// False if the source has only the pointer's travel. `motion` is then 0, and teaches nothing.
    pub has_motion: bool,
    /// `None` if the mode or the input is unknown: such a step teaches no action.
    pub mode: Option<Mode>,
    pub input: InputSource,
    pub(crate) chord: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub episode: usize,
    pub step: usize,
}

impl Position {
    /// This step and those after it, `count` in all.
    pub fn onward(self, count: usize) -> impl Iterator<Item = Self> + Clone {
        (self.step..self.step + count).map(move |step| Self { step, ..self })
    }
}

/// Consecutive steps of one episode.
#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    pub episode: usize,
    pub steps: Range<usize>,
}

/// An episode's named numbers: the axes of a pad, or the state of a game.
#[derive(Default)]
pub struct Slots {
    names: Vec<String>,
    /// The values of each step in turn, up to the last step that has any. A missing value is NaN.
    values: Vec<f32>,
}

impl Slots {
    pub(crate) fn named(names: &[String]) -> Self {
        Self { names: names.into(), values: Vec::new() }
    }

    /// Steps must come in order.
    pub(crate) fn set(&mut self, step: usize, values: impl Iterator<Item = Option<f64>>) {
        let width = self.names.len();
        for (slot, value) in values.take(width).enumerate() {
            self.values.resize((step + 1) * width, f32::NAN);
            self.values[step * width + slot] = value.map_or(f32::NAN, |value| value as f32);
        }
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn get(&self, step: usize, name: &str) -> Option<f32> {
        let slot = self.names.iter().position(|found| found == name)?;
        self.at(step, slot)
    }

    pub(crate) fn at(&self, step: usize, slot: usize) -> Option<f32> {
        self.values.get(step * self.names.len() + slot).copied().filter(|value| value.is_finite())
    }
}
