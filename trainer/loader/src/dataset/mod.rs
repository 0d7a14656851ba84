//! The step tables of some corpora in memory. A step takes 16 bytes, 4 more for each gamepad
//! axis or slot of state, 8 more for a pointer, and 4 more if its input is inferred.

pub mod episode;
mod open;
pub mod options;
pub mod replay;
mod step_table;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use anyhow::Result;
use playtrace_schemas::{
    Rate, Size,
    corpus::{InputSource, PerInputSource, flag},
};

use self::episode::{Episode, Position, Row, Slots, Span};
use crate::video::{self, Video};

pub struct Dataset {
    pub rate: Rate,
    /// The size of most of the pictures.
    pub size: Size,
    /// Changes whenever any step or picture does, and not when the corpora move.
    pub fingerprint: String,
    pub videos: Vec<Video>,
    pub episodes: Vec<Episode>,
    pub clips: Vec<Clip>,
    /// Whether any of the corpora is split by tester.
    pub splits_by_tester: bool,
    /// The number of steps that were left out, by the flag that caused it.
    pub left_out: BTreeMap<&'static str, u64>,
    /// Each set of keys and buttons that is ever held together.
    chords: Vec<Vec<String>>,
}

/// Steps that lead up to an event.
#[derive(Clone, Debug)]
pub struct Clip {
    pub episode: usize,
    pub steps: Range<usize>,
    pub anchor: usize,
    pub event: String,
    pub task: String,
}

impl Dataset {
    /// One sentence on the steps that were left out, if any were.
    pub fn describe_left_out(&self) -> Option<String> {
        let total: u64 = self.left_out.values().sum();
        let counts: Vec<String> =
            self.left_out.iter().map(|(reason, steps)| format!("{reason} {steps}")).collect();
        let has_default = flag::left_out_by_default().any(|name| self.left_out.contains_key(name));
        let remedy = if has_default { "; keep_flags names those to use all the same" } else { "" };
        (total > 0).then(|| format!("steps left out: {total} ({}){remedy}", counts.join(", ")))
    }

    pub fn row(&self, at: Position) -> &Row {
        &self.episodes[at.episode].rows[at.step]
    }

    pub(crate) fn rows(&self, span: &Span) -> &[Row] {
        &self.episodes[span.episode].rows[span.steps.clone()]
    }

    /// A span for each whole episode.
    pub fn spans(&self) -> impl Iterator<Item = Span> {
        let lengths = self.episodes.iter().map(|episode| episode.rows.len());
        lengths.enumerate().map(|(episode, length)| Span { episode, steps: 0..length })
    }

    /// A span for each unbroken run of steps whose input was logged. Only those may be scored.
    pub fn logged_spans(&self) -> Vec<Span> {
        let mut spans = Vec::new();
        for (episode, Episode { rows, .. }) in self.episodes.iter().enumerate() {
            let mut start = 0;
            for run in rows.chunk_by(|one, other| one.input == other.input) {
                if run[0].input == InputSource::Logged {
                    spans.push(Span { episode, steps: start..start + run.len() });
                }
                start += run.len();
            }
        }
        spans
    }

    /// Counts the steps of `spans` by where their input came from.
    pub fn steps_by_input(&self, spans: &[Span]) -> PerInputSource<usize> {
        let mut counts = PerInputSource::default();
        spans.iter().flat_map(|span| self.rows(span)).for_each(|row| counts[row.input] += 1);
        counts
    }

    /// The keys and buttons that are down in a step.
    pub fn held(&self, row: &Row) -> &[String] {
        &self.chords[row.chord as usize]
    }

    pub fn all_keys(&self) -> BTreeSet<&String> {
        self.chords.iter().flatten().collect()
    }

    /// In how many of the steps of `spans` each key is down, if in any.
    pub fn steps_held(&self, spans: &[Span]) -> BTreeMap<&String, u64> {
        let mut by_chord = vec![0; self.chords.len()];
        let mut by_key = BTreeMap::new();
        let rows = spans.iter().flat_map(|span| self.rows(span));
        rows.for_each(|row| by_chord[row.chord as usize] += 1);
        for (chord, steps) in self.chords.iter().zip(by_chord).filter(|(_, steps)| *steps > 0) {
            chord.iter().for_each(|key| *by_key.entry(key).or_default() += steps);
        }
        by_key
    }

    /// The index of the video that holds a step's picture, and the frame's number in it.
    pub fn frame_of(&self, at: Position) -> (usize, usize) {
        let episode = &self.episodes[at.episode];
        (episode.video, episode.video_start + at.step)
    }

    /// Fills `rgb` with the pictures of `steps`, one after another.
    pub fn write_pictures(&self, steps: &[Position], size: Size, rgb: &mut [u8]) -> Result<()> {
        assert_eq!(rgb.len(), steps.len() * size.pixels() * 3);
        video::read_in_parallel(&self.videos, steps.iter().map(|&at| self.frame_of(at)), size, rgb)
    }

    /// The least and the greatest value of each slot that has any in `spans`.
    pub(crate) fn slot_ranges(
        &self,
        spans: &[Span],
        field: fn(&Episode) -> &Slots,
    ) -> BTreeMap<String, [f32; 2]> {
        let mut ranges = BTreeMap::new();
        for span in spans {
            let slots = field(&self.episodes[span.episode]);
            for (slot, name) in slots.names().iter().enumerate() {
                let values = span.steps.clone().filter_map(|step| slots.at(step, slot));
                let points = values.map(|value| [value; 2]).chain(ranges.get(name).copied());
                let range = points.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]);
                ranges.extend(range.map(|range| (name.clone(), range)));
            }
        }
        ranges
    }

    /// The videos that hold the pictures of `spans`, which must be in order.
    pub fn videos_of(&self, spans: &[Span]) -> Vec<&Video> {
        let mut indices =
            Vec::from_iter(spans.iter().map(|span| self.episodes[span.episode].video));
        indices.dedup();
        indices.into_iter().map(|index| &self.videos[index]).collect()
    }

    /// Frees the steps of every episode that none of `spans` is in.
    pub fn shrink_to(&mut self, spans: &[Span]) {
        let used: BTreeSet<usize> = spans.iter().map(|span| span.episode).collect();
        let unused = self.episodes.iter_mut().enumerate().filter(|(at, _)| !used.contains(at));
        for (_, episode) in unused {
            (episode.rows, episode.pointers, episode.axes, episode.state) = Default::default();
            episode.confidences = Vec::new();
        }
    }
}

#[cfg(test)]
use playtrace_schemas::corpus;

#[cfg(test)]
impl Dataset {
    /// One recording for each string: `G` is a GUI step, `?` has no input, `i` has inferred input,
    /// and any other character is logged gameplay.
    pub(crate) fn sketched(recordings: &[(corpus::Split, &str)]) -> Self {
        let row = |mark| Row {
            motion: [0.0; 2],
            has_motion: true,
            mode: (mark != '?').then(|| playtrace_schemas::Mode::gui_if(mark == 'G')),
            input: match mark {
                '?' => InputSource::Missing,
                'i' => InputSource::Inferred,
                _ => InputSource::Logged,
            },
            chord: 0,
        };
        let episode = |(video, (split, modes)): (usize, &(corpus::Split, &str))| Episode {
            id: video.to_string(),
            first_step: 0,
            recording_id: video.to_string(),
            game: String::new(),
            tester: String::new(),
            corpus: 0,
            split: *split,
            task: String::new(),
            start_ns: 7,
            rows: modes.chars().map(row).collect(),
            axes: Slots::default(),
            state: Slots::default(),
            pointers: Vec::new(),
            confidences: Vec::new(),
            task_changes: Vec::new(),
            video,
            video_start: 0,
        };
        Self {
            rate: Rate::hz(20),
            size: corpus::DEFAULT_SIZE,
            fingerprint: String::new(),
            videos: Vec::new(),
            episodes: recordings.iter().enumerate().map(episode).collect(),
            clips: Vec::new(),
            splits_by_tester: false,
            left_out: BTreeMap::new(),
            chords: vec![vec!["KeyW".into()]],
        }
    }
}
