//! Splits a recording into segments: runs of at most a second, within which nothing sudden happens.

use std::{ops::Range, path::Path};

use anyhow::Result;
use playtrace_schemas::corpus::read_columns;
use serde::Deserialize;

use super::{
    activity::{Activity, SMALL_CUT},
    pictures::{changed_share, new_word_share, visual_words},
};
use crate::features::{
    descriptor::{Appearance, FrameDescriptor},
    runs::split_at,
    table::FeatureTable,
};

const MAX_SECONDS: f32 = 1.0;
/// While this much of each picture is new, as in a fade, segments are only a few steps long.
const FAST_CHANGE: f32 = 0.1;
const FAST_CHANGE_STEPS: usize = 3;

pub struct Segment {
    pub steps: Range<usize>,
    pub seconds: f32,
    /// The picture in the segment's middle, and its visual words.
    pub picture: Appearance,
    pub words: Vec<u16>,
    /// The share of the cells that changed as the segment began, and that of the words.
    pub changed_cells: f32,
    pub changed_words: f32,
}

impl Segment {
    fn new(
        steps: Range<usize>,
        [changed_cells, changed_words]: [f32; 2],
        descriptor: &FrameDescriptor,
        table: &FeatureTable,
    ) -> Self {
        let seconds = steps.len() as f32 * table.step_seconds();
        let picture = descriptor.appearance();
        Self {
            steps,
            seconds,
            words: visual_words(&picture),
            picture,
            changed_cells,
            changed_words,
        }
    }

    pub fn middle(&self) -> usize {
        middle(&self.steps)
    }

    /// Returns the share of the segment's steps of which something holds.
    pub fn share(&self, holds: impl Fn(usize) -> bool) -> f32 {
        self.steps.clone().filter(|&step| holds(step)).count() as f32 / self.steps.len() as f32
    }
}

fn middle(steps: &Range<usize>) -> usize {
    (steps.start + steps.end - 1) / 2
}

/// Returns no segment if the recording has no pictures.
pub fn read(evidence: &Path, table: &FeatureTable, activity: &Activity) -> Result<Vec<Segment>> {
    #[derive(Deserialize)]
    struct Row {
        look: Option<FrameDescriptor>,
    }
    let mut spans = split(table, activity).into_iter().peekable();
    let mut segments = Vec::new();
    let mut steps = 0..table.rows.len();
    let mut latest: Option<FrameDescriptor> = None;
    let mut changes = [0.0; 2];
    // An episode that an erasure began may have its first descriptor some steps in.
    let mut is_outdated = false;
    let mut waiting = Vec::new();
    read_columns(evidence, Some(&["look"]), |Row { look }| {
        let Some(step) = steps.next() else { return Ok(()) };
        if spans.peek().is_some_and(|span| step == span.start) {
            changes = latest.as_ref().zip(look.as_ref()).map_or([0.0; 2], |(before, after)| {
                let [before, after] = [before, after].map(FrameDescriptor::appearance);
                let words = new_word_share(&visual_words(&after), &visual_words(&before));
                [changed_share(&before, &after), words]
            });
        }
        is_outdated = look.is_none() && (is_outdated || activity.starts_episode[step]);
        latest = look.or(latest.take());
        waiting.extend(spans.next_if(|span| step == middle(span)).map(|steps| (steps, changes)));
        if let Some(descriptor) = latest.as_ref().filter(|_| !is_outdated) {
            segments.extend(
                waiting
                    .drain(..)
                    .map(|(steps, changes)| Segment::new(steps, changes, descriptor, table)),
            );
        }
        Ok(())
    })?;
    if let Some(descriptor) = &latest {
        segments.extend(
            waiting
                .into_iter()
                .map(|(steps, changes)| Segment::new(steps, changes, descriptor, table)),
        );
    }
    Ok(segments)
}

fn split(table: &FeatureTable, activity: &Activity) -> Vec<Range<usize>> {
    let starts_segment = |step: usize| {
        let changes_fast = table.rows[step].novel() > FAST_CHANGE && !activity.slides[step];
        activity.cut[step] > SMALL_CUT
            || activity.cues_say_gui[step] != activity.cues_say_gui[step - 1]
            || changes_fast && step.is_multiple_of(FAST_CHANGE_STEPS)
    };
    let max_steps = table.steps_in(MAX_SECONDS).max(1);
    let equal_parts = |run: Range<usize>| {
        let parts = run.len().div_ceil(max_steps);
        let edge = move |part: usize| run.start + run.len() * part / parts;
        (0..parts).map(move |part| edge(part)..edge(part + 1))
    };
    split_at(0..table.rows.len(), starts_segment).flat_map(equal_parts).collect()
}
