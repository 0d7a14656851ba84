//! Gives a recording's steps their sound.
//!
//! A corpus's audio is on the timeline of its video: the step in row `n` has the `1 / rate` seconds
//! from `n / rate` on. It is made of the steps that are kept and of nothing else, so whatever leaves
//! a step out, such as a chat or an erasure, leaves out its sound too.

use std::{ops::Range, path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use playtrace_media::{AudioTrack, AudioWriter};
use playtrace_schemas::{
    MILLISECOND_NS, Rate,
    audio::{SAMPLE_RATE, SILENCE, Sample, first_sample_of_step, sample_at},
    corpus::{Entry, LiveFile},
};

use crate::{
    store::{AUDIO, Staging},
    timeline::{AudioPosition, RepairLog},
};

/// A step whose sound is this near to the end of the last one's follows on from it.
const MAX_ROUNDING_NS: i64 = MILLISECOND_NS;
const BLOCK_SAMPLES: usize = SAMPLE_RATE as usize;
const DAMAGED_AUDIO: &str = "damaged_audio";

/// Collects where each row's sound is in the source, and then encodes it.
pub struct AudioBuilder {
    rate: Rate,
    runs: Vec<Run>,
}

/// Consecutive rows whose sound is in one piece in the source, or is not there at all.
struct Run {
    rows: Range<usize>,
    start: Option<AudioPosition>,
}

impl AudioBuilder {
    pub fn new(rate: Rate) -> Self {
        Self { rate, runs: Vec::new() }
    }

    /// Adds the next row.
    pub fn push(&mut self, audio: Option<AudioPosition>) {
        let row = self.runs.last().map_or(0, |run| run.rows.end);
        let goes_on = |run: &&mut Run| match (&run.start, &audio) {
            (Some(start), Some(next)) => {
                let end_ns = start.time_ns + self.rate.start_ns(run.rows.len() as i64);
                Arc::ptr_eq(&start.files, &next.files)
                    && next.time_ns.abs_diff(end_ns) <= MAX_ROUNDING_NS as u64
            }
            (start, next) => start.is_none() && next.is_none(),
        };
        match self.runs.last_mut().filter(goes_on) {
            Some(run) => run.rows.end += 1,
            None => self.runs.push(Run { rows: row..row + 1, start: audio }),
        }
    }

    /// Stages the rows' audio. Returns `None` if the source has none, or only silence.
    pub fn finish(
        self,
        id: &str,
        staging: &Staging,
        repairs: &mut RepairLog,
    ) -> Result<Option<LiveFile>> {
        let mut output = Output { staging, file: None };
        let mut open: Option<(&Arc<[PathBuf]>, AudioTrack)> = None;
        for Run { rows, start } in &self.runs {
            if let Some(start) = start
                && open.as_ref().is_none_or(|(files, _)| !Arc::ptr_eq(files, &start.files))
            {
                let finished = open.replace((&start.files, AudioTrack::open(&start.files)));
                finished.iter().for_each(|(_, track)| report_damage(track, repairs));
            }
            let [first, end] =
                [rows.start, rows.end].map(|row| first_sample_of_step(row, self.rate));
            for position in (first..end).step_by(BLOCK_SAMPLES) {
                let count = BLOCK_SAMPLES.min((end - position) as usize);
                let samples = match start.as_ref().zip(open.as_mut()) {
                    Some((start, (_, track))) => {
                        track.read(sample_at(start.time_ns) + position - first, count)?
                    }
                    None => vec![SILENCE; count],
                };
                output.write(position, &samples)?;
            }
        }
        open.iter().for_each(|(_, track)| report_damage(track, repairs));
        let Some((draft, writer)) = output.file else { return Ok(None) };
        writer.finish()?;
        staging.seal(&draft, AUDIO, id).map(Some)
    }
}

/// A corpus's audio file, which is created only once there is something to hear.
struct Output<'a> {
    staging: &'a Staging,
    file: Option<(PathBuf, AudioWriter)>,
}

impl Output<'_> {
    fn write(&mut self, position: i64, samples: &[Sample]) -> Result<()> {
        // This is half the step of 16-bit audio. Opus decodes silence to less, but not to 0.
        const MIN_AUDIBLE: f32 = 1.0 / 65_536.0;
        let is_audible = || samples.as_flattened().iter().any(|value| value.abs() > MIN_AUDIBLE);
        if self.file.is_none() && is_audible() {
            let draft = self.staging.draft();
            let mut writer = AudioWriter::create(&draft)?;
            // The file has no gap, so that a program which ignores timestamps reads it right.
            for earlier in (0..position).step_by(BLOCK_SAMPLES) {
                writer.write(
                    earlier,
                    &vec![SILENCE; BLOCK_SAMPLES.min((position - earlier) as usize)],
                )?;
            }
            self.file = Some((draft, writer));
        }
        self.file.iter_mut().try_for_each(|(_, writer)| writer.write(position, samples))
    }
}

fn report_damage(track: &AudioTrack, repairs: &mut RepairLog) {
    let cause = track
        .unreadable
        .first()
        .map_or("its audio is damaged".into(), |cause| format!("{cause:#}"));
    let count = track.unreadable.len() + track.damaged_packets;
    repairs.count_loss(DAMAGED_AUDIO, count, format!("{cause}; pieces replaced by silence"));
}

/// Stages a stored entry's audio with only the rows that are kept.
pub fn keep_rows(entry: &Entry, is_kept: &[bool], staging: &Staging) -> Result<Option<LiveFile>> {
    let Some(file) = &entry.audio else { return Ok(None) };
    let path = staging.find(file).context("its audio in the corpus is missing")?;
    let files: Arc<[PathBuf]> = [path.to_path_buf()].into();
    let mut builder = AudioBuilder::new(entry.rate);
    for (row, _) in (0..).zip(is_kept).filter(|(_, is_kept)| **is_kept) {
        builder
            .push(Some(AudioPosition { files: files.clone(), time_ns: entry.rate.start_ns(row) }));
    }
    builder.finish(&entry.id, staging, &mut RepairLog::default())
}
