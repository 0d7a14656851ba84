//! Key frames: the pictures that stand for a recording in a search, each for some steps around it.

use std::{cmp::Reverse, collections::BinaryHeap, path::Path};

use anyhow::Result;
use arrow_array::BinaryArray;
use playtrace_media::VideoReader;
use playtrace_schemas::corpus::{Entry, column, read_batches};

use super::descriptor::{self, CompactDescriptor};
use crate::features::{descriptor::FrameDescriptor, motion::ANALYSIS_SIZE};

/// The index has a key frame for so many seconds on average, and more for a short recording.
const SECONDS_PER_KEY_FRAME: f64 = 3.0;
const MIN_KEY_FRAMES: usize = 64;
/// Pictures within this distance differ only by the codec's noise, or by a cursor.
const NOISE: u32 = 40;
/// A picture that stands still for this many steps weighs as much as any that stands for longer.
const MAX_STILL_STEPS: u32 = 16;
/// In a video that has no evidence, one frame in so many is described.
const VIDEO_STRIDE: usize = 2;
const STORED_BYTES: usize = 4 + 4 + descriptor::BYTES;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct KeyFrame {
    /// The key frame stands for the rows of the steps table from this one to the next key frame's.
    pub start: u32,
    /// The row whose picture this is.
    pub row: u32,
    pub descriptor: CompactDescriptor,
}

impl KeyFrame {
    fn at(row: u32, descriptor: &FrameDescriptor) -> Self {
        Self { start: row, row, descriptor: CompactDescriptor::new(descriptor) }
    }
}

/// Returns every picture that a recording's evidence describes.
pub fn from_evidence(evidence: &Path) -> Result<Vec<KeyFrame>> {
    let mut frames = Vec::new();
    let mut rows = 0..;
    read_batches(evidence, Some(&["look"]), |batch| {
        for (bytes, row) in column::<BinaryArray>(batch, "look")?.iter().zip(&mut rows) {
            frames.extend(bytes.map(|bytes| KeyFrame::at(row, &bytes.into())));
        }
        Ok(())
    })?;
    Ok(frames)
}

/// Does as [`from_evidence`] for a recording in a version 1 corpus, which has only its video.
pub fn from_video(mut video: VideoReader, entry: &Entry) -> Result<Vec<KeyFrame>> {
    let mut frames = Vec::new();
    for row in (0..entry.stats.steps as u32).step_by(VIDEO_STRIDE) {
        if !video.advance_to_frame(row.into(), entry.rate)? {
            break;
        }
        frames.push(KeyFrame::at(row, &FrameDescriptor::new(&video.picture(ANALYSIS_SIZE)?)));
    }
    Ok(frames)
}

/// Reduces a recording's pictures to those that the index keeps.
pub fn thin(frames: &[KeyFrame], entry: &Entry) -> Vec<KeyFrame> {
    let seconds = playtrace_schemas::seconds(entry.length_ns());
    thin_to(frames, MIN_KEY_FRAMES.max((seconds / SECONDS_PER_KEY_FRAME) as usize))
}

/// Consecutive pictures that one key frame stands for.
struct Shot {
    frame: KeyFrame,
    /// For how many steps the key frame's picture stood still.
    still_steps: u32,
    /// How many shots have been joined into this one.
    joined: u32,
    previous: Option<usize>,
    next: Option<usize>,
    is_removed: bool,
}

/// Joins the neighbours that are most alike, until at most `count` are left. What lasts through
/// this is whatever stands still, such as a menu, and whatever glares, such as a brief glitch.
fn thin_to(frames: &[KeyFrame], count: usize) -> Vec<KeyFrame> {
    let mut shots = still_shots(frames);
    let cost = |shots: &[Shot], left: usize| {
        let (a, b) = (&shots[left], &shots[shots[left].next?]);
        let still_steps = a.still_steps.min(b.still_steps).min(MAX_STILL_STEPS);
        let distance = u64::from(a.frame.descriptor.distance(&b.frame.descriptor));
        Some(Reverse((distance.pow(2) * u64::from(still_steps), left)))
    };
    let mut pairs: BinaryHeap<_> = (0..shots.len()).filter_map(|at| cost(&shots, at)).collect();
    let mut remaining = shots.len();
    while remaining > count
        && let Some(pair @ Reverse((_, left))) = pairs.pop()
    {
        if !shots[left].is_removed && cost(&shots, left) == Some(pair) {
            join_with_next(&mut shots, left);
            remaining -= 1;
            let changed = shots[left].previous.into_iter().chain([left]);
            pairs.extend(changed.filter_map(|at| cost(&shots, at)));
        }
    }
    shots.into_iter().filter(|shot| !shot.is_removed).map(|shot| shot.frame).collect()
}

/// Makes one shot of each run of pictures in which nothing changes.
fn still_shots(frames: &[KeyFrame]) -> Vec<Shot> {
    let mut shots = Vec::<Shot>::new();
    for &frame in frames {
        let count = shots.len();
        if let Some(last) = shots.last_mut() {
            if last.frame.descriptor.distance(&frame.descriptor) <= NOISE {
                last.still_steps = 1 + frame.row - last.frame.row;
                continue;
            }
            last.next = Some(count);
        }
        let previous = count.checked_sub(1);
        shots.push(Shot {
            frame,
            still_steps: 1,
            joined: 1,
            previous,
            next: None,
            is_removed: false,
        });
    }
    shots
}

/// The stiller of the two key frames stands for both shots, or else the one that stands for more.
fn join_with_next(shots: &mut [Shot], left: usize) {
    let Some(right) = shots[left].next else { return };
    let Shot { frame, still_steps, joined, next, .. } = shots[right];
    shots[right].is_removed = true;
    if let Some(next) = next {
        shots[next].previous = Some(left);
    }
    let kept = &mut shots[left];
    if (still_steps, joined) > (kept.still_steps, kept.joined) {
        kept.frame = KeyFrame { start: kept.frame.start, ..frame };
        kept.still_steps = still_steps;
    }
    kept.joined += joined;
    kept.next = next;
}

/// Stores each key frame as its `start` and its `row` in little-endian order, and its descriptor.
pub fn to_bytes(frames: &[KeyFrame]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(frames.len() * STORED_BYTES);
    for KeyFrame { start, row, descriptor } in frames {
        bytes.extend(start.to_le_bytes().iter().chain(&row.to_le_bytes()).chain(&descriptor.0));
    }
    bytes
}

pub fn from_bytes(bytes: &[u8]) -> Vec<KeyFrame> {
    let parse = |stored: &[u8; STORED_BYTES]| KeyFrame {
        start: u32::from_le_bytes(stored.as_chunks().0[0]),
        row: u32::from_le_bytes(stored.as_chunks().0[1]),
        descriptor: CompactDescriptor(stored[8..].as_chunks().0[0]),
    };
    bytes.as_chunks().0.iter().map(parse).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_a_glitch_of_one_frame_and_a_menu_that_differs_little() {
        let frame = |row: u32| {
            let level = match row {
                300 => 255,
                600..620 => 90,
                _ => 100 + (row * 7 % 11) as u8,
            };
            KeyFrame { start: row, row, descriptor: CompactDescriptor([level; descriptor::BYTES]) }
        };
        let kept = thin_to(&Vec::from_iter((0..1000).map(frame)), 10);
        let rows: Vec<u32> = kept.iter().map(|frame| frame.row).collect();
        assert_eq!((kept.len(), kept[0].start), (10, 0));
        assert!(rows.contains(&300) && rows.contains(&600), "{rows:?}");
        assert!(kept.windows(2).all(|two| (two[0].start..two[1].start).contains(&two[0].row)));
        assert_eq!(from_bytes(&to_bytes(&kept)), kept);
    }
}
