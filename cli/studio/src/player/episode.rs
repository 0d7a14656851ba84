//! An episode's description, timeline and corrections, as the page receives them.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use anyhow::{Result, ensure};
use playtrace_schemas::{
    Mode, Rate,
    corpus::{ScreenAnswer, Split, Step},
};
use serde::{Deserialize, Serialize};

/// A half-open range of steps: the first, and the one after the last.
pub type Span = [usize; 2];

#[derive(Serialize)]
pub struct EpisodeRow {
    pub episode_id: String,
    pub recording_id: String,
    pub game: String,
    pub tester: String,
    pub task: String,
    /// An episode has a split only in a corpus.
    pub split: Option<Split>,
    pub rate: Rate,
    pub steps: usize,
    pub has_video: bool,
    pub has_audio: bool,
    /// A hash that changes when its pictures are replaced or its steps are renumbered.
    pub footage: String,
}

impl EpisodeRow {
    pub fn check_span(&self, [first, end]: Span) -> Result<Range<usize>> {
        let id = &self.episode_id;
        let last = self.steps.saturating_sub(1);
        ensure!(first < end && end <= self.steps, "{id} has the steps 0–{last}; reload the page");
        Ok(first..end)
    }
}

#[derive(Serialize)]
pub struct EpisodeView {
    #[serde(flatten)]
    pub row: EpisodeRow,
    pub previous: Option<String>,
    pub next: Option<String>,
    pub pad_slots: Vec<String>,
    pub timeline: Arc<Timeline>,
    pub edits: Edits,
}

#[derive(Serialize)]
pub struct Edits {
    /// An edit must quote this, to show that it was made on what is stored now.
    pub revision: String,
    pub corrections: Vec<PlacedCorrection>,
    /// The task that the episode has once the saved corrections are applied.
    pub task: String,
}

#[derive(Serialize)]
pub struct PlacedCorrection {
    /// The correction's position among those of its recording.
    pub number: usize,
    pub span: Span,
    #[serde(flatten)]
    pub change: Change,
    /// This is set if the correction is an answer for the whole screen that its step shows.
    pub screen: Option<ScreenAnswer>,
    pub erase: bool,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub mode: Option<Mode>,
    pub exclude: Option<bool>,
    pub task: Option<String>,
    /// An empty note removes an earlier one.
    pub note: Option<String>,
}

/// An episode's steps as columns. Whatever lasts for many steps is stored as spans.
#[derive(Default, Serialize)]
pub struct Timeline {
    labels: Vec<Label>,
    screens: Vec<ScreenSpan>,
    keys: Tracks,
    buttons: Tracks,
    pad_buttons: Tracks,
    actions: Tracks,
    flags: Tracks,
    marks: Tracks,
    /// In a subset, these steps of the episode do not belong to it.
    outside_subset: Vec<Span>,
    mouse_dx: Vec<f32>,
    mouse_dy: Vec<f32>,
    wheel: Vec<f32>,
    /// The confidence in each step's inferred input, up to the last step that has any.
    input_confidence: Vec<Option<f32>>,
    cursor: Vec<Option<[f32; 2]>>,
    /// Each of the gamepad's axes has a column.
    pad_axes: Vec<Vec<f32>>,
}

#[derive(Serialize)]
struct Label {
    span: Span,
    mode: Option<Mode>,
    confidence: f32,
    source: Option<String>,
}

#[derive(Serialize)]
struct ScreenSpan {
    span: Span,
    id: String,
    name: Option<String>,
}

/// For each name, such as a key's or a flag's, the spans in which it is active.
#[derive(Default, Serialize)]
struct Tracks(BTreeMap<String, Vec<Span>>);

impl Tracks {
    /// A press starts a span of its own, so that two clicks differ from one hold.
    fn add(&mut self, step: usize, names: Vec<String>, pressed: &[String]) {
        for name in names {
            let is_new = pressed.contains(&name);
            let spans = self.0.entry(name).or_default();
            match spans.last_mut().filter(|[_, end]| *end == step && !is_new) {
                Some([_, end]) => *end += 1,
                None => spans.push([step, step + 1]),
            }
        }
    }
}

impl Timeline {
    pub fn steps(&self) -> usize {
        self.wheel.len()
    }

    /// Marks the step that was pushed last as outside the subset.
    pub fn leave_last_out(&mut self) {
        let end = self.steps();
        match self.outside_subset.last_mut().filter(|[_, last_end]| last_end + 1 == end) {
            Some([_, last_end]) => *last_end = end,
            None => self.outside_subset.push([end - 1, end]),
        }
    }

    pub fn push(&mut self, step: Step) {
        let index = self.steps();
        let Step { mode, mode_confidence: confidence, mode_source: source, .. } = step;
        let is_same = |last: &&mut Label| {
            last.mode == mode && last.confidence == confidence && last.source == source
        };
        match self.labels.last_mut().filter(is_same) {
            Some(last) => last.span[1] += 1,
            None => self.labels.push(Label { span: [index, index + 1], mode, confidence, source }),
        }
        if let Some(id) = step.screen {
            match self.screens.last_mut().filter(|last| last.span[1] == index && last.id == id) {
                Some(last) => last.span[1] += 1,
                None => {
                    let name = step.screen_name;
                    self.screens.push(ScreenSpan { span: [index, index + 1], id, name });
                }
            }
        }
        self.keys.add(index, step.keys, &step.pressed);
        self.buttons.add(index, step.buttons, &step.pressed);
        self.pad_buttons.add(index, step.pad_buttons.unwrap_or_default(), &step.pressed);
        self.actions.add(index, step.actions.unwrap_or_default(), &[]);
        self.flags.add(index, step.flags, &[]);
        self.marks.add(index, step.marks, &[]);
        self.mouse_dx.push(step.mouse_dx as f32);
        self.mouse_dy.push(step.mouse_dy as f32);
        self.wheel.push(step.wheel as f32);
        if step.input_confidence.is_some() {
            self.input_confidence.resize(index, None);
            self.input_confidence.push(step.input_confidence);
        }
        self.cursor.push(step.cursor_x.zip(step.cursor_y).map(|(x, y)| [x as f32, y as f32]));
        let axes = step.pad_axes.unwrap_or_default();
        self.pad_axes.resize_with(self.pad_axes.len().max(axes.len()), || vec![0.0; index]);
        for (slot, values) in self.pad_axes.iter_mut().enumerate() {
            values.push(axes.get(slot).copied().unwrap_or(0.0));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn two_clicks_are_two_spans_and_a_late_pad_keeps_its_place() {
        let mut timeline = Timeline::default();
        for (is_pressed, pad_axes) in [(true, None), (false, Some(vec![0.5])), (true, None)] {
            let buttons = vec![String::from("left")];
            let pressed = if is_pressed { buttons.clone() } else { Vec::new() };
            timeline.push(Step { buttons, pressed, pad_axes, ..Step::default() });
        }
        let json = json!(timeline);
        assert_eq!(json["buttons"], json!({"left": [[0, 2], [2, 3]]}));
        assert_eq!(json["pad_axes"], json!([[0.0, 0.5, 0.0]]));
        assert_eq!(json["labels"][0]["span"], json!([0, 3]));
    }
}
