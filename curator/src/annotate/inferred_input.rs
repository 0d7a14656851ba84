//! Gives the steps that have no logged input the input that a model inferred for their mode.

use anyhow::{Context, Result};
use playtrace_schemas::{
    corpus::{Entry, InputModel, Moments, Step, flag},
    protocol::policy::{WHEEL_AWAY, WHEEL_TOWARD},
};

use crate::{
    align::combine::{held_column, insert_sorted},
    inferred::{Answer, InferredReader},
    store::Staging,
};

pub struct InputFiller<'a> {
    answers: Option<(InferredReader, &'a InputModel)>,
    pad_slots: &'a [String],
    /// The latest step waits here, since its releases depend on the step after it.
    waiting: Option<Step>,
    /// This is true if the waiting step was filled.
    is_waiting_filled: bool,
    /// This is true if the step that was last offered to [`Self::fill`] was filled.
    is_latest_filled: bool,
    /// The sums over the confidence of the filled steps.
    pub confidence: Moments,
}

impl<'a> InputFiller<'a> {
    pub fn open(entry: &'a Entry, staging: &Staging) -> Result<Self> {
        let table = entry.inferred_file().map(|file| staging.find(file)).transpose();
        let table =
            table.context("its inferred input is lost, and `playtrace label` restores it")?;
        let model = entry.inferred_input.as_ref().map(|inferred| &inferred.model);
        Ok(Self {
            answers: table.map(InferredReader::new).zip(model),
            pad_slots: &entry.pad_slots,
            waiting: None,
            is_waiting_filled: false,
            is_latest_filled: false,
            confidence: Moments::default(),
        })
    }

    /// Fills the recording's step number `row`, which must have its final mode and corrections.
    pub fn fill(&mut self, row: usize, step: &mut Step) -> Result<()> {
        self.is_latest_filled = false;
        let Some((reader, model)) = &mut self.answers else { return Ok(()) };
        let Some(mode) = step.mode.filter(|_| may_fill(step)) else { return Ok(()) };
        let answer = reader.take(row as u32)?.and_then(|mut found| found.modes[mode].take());
        if let Some(answer) = answer {
            self.confidence.count(answer.confidence.into());
            write_answer(step, &answer, model, self.pad_slots);
            self.is_latest_filled = true;
        }
        Ok(())
    }

    /// Takes the step that was last offered to [`Self::fill`], and returns the one before it. A
    /// filled step's presses and releases are the changes from its neighbours. Nothing is known
    /// of a neighbour that has no input.
    pub fn advance(&mut self, mut step: Step) -> Option<Step> {
        let mut previous = self.waiting.take();
        let mut before = previous.as_mut().filter(|_| step.step > 0);
        if self.is_latest_filled {
            step.pressed = match &before {
                Some(before) if before.has_flag(flag::MISSING_INPUT) => Vec::new(),
                Some(before) => held_only_in(&step, before),
                None => held_only_in(&step, &Step::default()),
            };
        }
        if let Some(before) = before.as_mut().filter(|_| self.is_waiting_filled)
            && !step.has_flag(flag::MISSING_INPUT)
        {
            before.released = held_only_in(before, &step);
        }
        self.waiting = Some(step);
        self.is_waiting_filled = self.is_latest_filled;
        previous
    }

    /// Returns the recording's last step.
    pub fn finish(&mut self) -> Option<Step> {
        self.waiting.take()
    }
}

/// A step may be flagged although part of its input was logged, and that input must stay.
fn may_fill(step: &Step) -> bool {
    let degrees = [step.yaw_deg, step.pitch_deg].into_iter().flatten();
    let axes = step.pad_axes.iter().flatten().map(|&value| f64::from(value));
    let mut amounts = degrees.chain(axes).chain([step.mouse_dx, step.mouse_dy, step.wheel]);
    step.has_flag(flag::MISSING_INPUT)
        && !step.has_flag(flag::EXCLUDED)
        && held(step).chain(step.actions.iter().flatten()).next().is_none()
        && amounts.all(|amount| amount == 0.0)
}

fn write_answer(step: &mut Step, answer: &Answer, model: &InputModel, pad_slots: &[String]) {
    if model.has_pad {
        let value = |slot: &String| {
            let index = model.pad_axes.iter().position(|axis| axis == slot);
            index.and_then(|index| answer.pad_axes.get(index)).copied().unwrap_or(0.0)
        };
        step.pad_axes = Some(pad_slots.iter().map(value).collect());
        step.pad_buttons = Some(Vec::new());
    }
    for control in &answer.held {
        match control.as_str() {
            WHEEL_AWAY => step.wheel += 1.0,
            WHEEL_TOWARD => step.wheel -= 1.0,
            name => insert_sorted(held_column(step, name), name),
        }
    }
    step.mouse_dx = answer.mouse_dx.into();
    step.mouse_dy = answer.mouse_dy.into();
    // The source's degrees stood for no motion, and the profile now derives them from the counts.
    step.yaw_deg = None;
    step.pitch_deg = None;
    step.input_confidence = Some(answer.confidence);
    step.flags.retain(|name| name != flag::MISSING_INPUT);
    step.flags.push(flag::INFERRED_INPUT.into());
}

fn held(step: &Step) -> impl Iterator<Item = &String> {
    step.keys.iter().chain(&step.buttons).chain(step.pad_buttons.iter().flatten())
}

/// Returns the sorted names of the keys and buttons that `step` holds and `other` does not.
fn held_only_in(step: &Step, other: &Step) -> Vec<String> {
    let only = held(step).filter(|name| held(other).all(|own| own != *name));
    let mut names: Vec<String> = only.cloned().collect();
    names.sort();
    names
}
