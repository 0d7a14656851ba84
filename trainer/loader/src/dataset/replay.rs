//! Records the spans that a run trains on, and loads them again from corpora that have since changed.
//!
//! Pictures and input come from the corpora, and must be what they were. Modes, tasks and clips come
//! from the record, so that relabelling and correcting the corpora change nothing.

use std::{collections::HashMap, iter, path::PathBuf};

use anyhow::{Result, ensure};
use playtrace_schemas::{
    checksum::sha256_of,
    corpus::{InputSource, Selection, flag},
    run::trained_on::{ModeRun, TrainedClip, TrainedSpan},
};
use playtrace_storage::{Corpus, Selected};
use rayon::prelude::*;

use super::{
    Clip, Dataset,
    episode::Span,
    open::{Recording, open_corpora},
    options::LoadOptions,
    step_table::StepRules,
};

/// Why a run cannot train again on what it began with. The message leaves the remedy's end open.
#[derive(Debug, thiserror::Error)]
pub enum ChangedPlay {
    #[error(
        "it has no recording {0}, which may have been forgotten; name the corpora that the run began \
         with, in the same order"
    )]
    Missing(String),
    #[error(
        "the pictures or the input of {0} have changed, as they do when play is erased, masked or \
         curated again with other settings, and when `label` infers input or undoes that; if only \
         the settings or the inferred input changed, curate or label it as it was"
    )]
    Altered(String),
    #[error(
        "step {step} of {episode_id} has since been excluded or erased; if it was excluded by \
         mistake, undo that with `playtrace correct --include`"
    )]
    Excluded { episode_id: String, step: u32 },
}

impl Dataset {
    /// Describes `spans`, which must be in order, so that [`Self::replay`] can load them again. If
    /// the model `reads_pointer`, the pointer's positions count as input.
    pub fn record(&self, spans: &[Span], reads_pointer: bool) -> Vec<TrainedSpan> {
        let mut clips = HashMap::<usize, Vec<TrainedClip>>::new();
        for Clip { episode, steps, anchor, event, task } in &self.clips {
            let first_step = self.episodes[*episode].first_step;
            clips.entry(*episode).or_default().push(TrainedClip {
                start: (first_step + steps.start) as u32,
                steps: steps.len() as u32,
                anchor: (first_step + anchor) as u32,
                event: event.clone(),
                task: task.clone(),
            });
        }
        let record = |(span, digest): (&Span, String)| {
            let episode = &self.episodes[span.episode];
            let modes = self.rows(span).chunk_by(|one, other| one.mode == other.mode);
            let modes = modes.map(|run| ModeRun { steps: run.len() as u32, mode: run[0].mode });
            TrainedSpan {
                episode_id: episode.id.clone(),
                start: (episode.first_step + span.steps.start) as u32,
                steps: span.steps.len() as u32,
                recording_id: episode.recording_id.clone(),
                corpus: episode.corpus,
                video_start: (episode.video_start + span.steps.start) as u32,
                piece_start: episode.first_step as u32,
                task: episode.task.clone(),
                modes: modes.collect(),
                clips: clips.remove(&span.episode).unwrap_or_default(),
                digest,
            }
        };
        spans.iter().zip(self.digests(spans, reads_pointer)).map(record).collect()
    }

    /// Loads what [`Self::record`] described, and returns it with the spans. Of the run's
    /// `options`, only those that say how input is read still matter. Fails with [`ChangedPlay`] if the corpora no
    /// longer have those steps as they were, or have excluded one.
    pub fn replay(
        paths: &[PathBuf],
        recorded: &[TrainedSpan],
        options: &LoadOptions,
        reads_pointer: bool,
    ) -> Result<(Self, Vec<Span>)> {
        let corpora = open_corpora(paths)?;
        let rules = StepRules {
            left_out_flags: Vec::new(),
            trusts_pointer_motion: options.selection.disregards(flag::POINTER_MOTION),
            ignores_inferred_input: options.ignores_inferred_input,
            // A piece may have held-out steps between its spans, and those may be excluded.
            keeps_excluded: true,
        };
        Corpus::read_all(&corpora, &Selection::default(), |selected| {
            for (corpus, own) in corpora.iter().zip(&selected) {
                own.corrections.ensure_none_lost(&own.manifest, &corpus.location.name())?;
            }
            let recordings = find_recordings(&selected, recorded)?;
            let (mut dataset, excluded) = Self::read(&corpora, &selected, &recordings, &rules)?;
            let spans = dataset.restore_labels(recorded)?;
            let digests = dataset.digests(&spans, reads_pointer);
            for ((was, span), digest) in recorded.iter().zip(&spans).zip(digests) {
                ensure!(was.digest == digest, ChangedPlay::Altered(was.recording_id.clone()));
                ensure_included(was, &excluded[dataset.episodes[span.episode].video])?;
            }
            Ok((dataset, spans))
        })
    }

    /// Gives the pieces that were just read their recorded labels, and returns the spans in them.
    fn restore_labels(&mut self, recorded: &[TrainedSpan]) -> Result<Vec<Span>, ChangedPlay> {
        let mut spans = Vec::new();
        for (index, piece) in recorded.chunk_by(is_same_piece).enumerate() {
            let (first, last) = (&piece[0], &piece[piece.len() - 1]);
            let offset = |step: u32| (step - first.piece_start) as usize;
            let episode = self.episodes.get_mut(index).filter(|episode| {
                episode.id == first.episode_id
                    && episode.first_step == first.piece_start as usize
                    && episode.rows.len() == offset(last.start + last.steps)
            });
            let episode =
                episode.ok_or_else(|| ChangedPlay::Altered(first.recording_id.clone()))?;
            episode.task.clone_from(&first.task);
            for span in piece {
                let steps = offset(span.start)..offset(span.start + span.steps);
                let modes =
                    span.modes.iter().flat_map(|run| iter::repeat_n(run.mode, run.steps as usize));
                episode.rows[steps.clone()]
                    .iter_mut()
                    .zip(modes)
                    .for_each(|(row, mode)| row.mode = mode);
                spans.push(Span { episode: index, steps });
            }
            self.clips.extend(first.clips.iter().map(|clip| Clip {
                episode: index,
                steps: offset(clip.start)..offset(clip.start + clip.steps),
                anchor: offset(clip.anchor),
                event: clip.event.clone(),
                task: clip.task.clone(),
            }));
        }
        Ok(spans)
    }

    /// Hashes, for each span, all that a model reads of it besides its labels.
    fn digests(&self, spans: &[Span], reads_pointer: bool) -> Vec<String> {
        let chords: Vec<String> = self.chords.iter().map(|keys| keys.join("+") + "\n").collect();
        let digest = |span: &Span| {
            let episode = &self.episodes[span.episode];
            let video = &self.videos[episode.video].key;
            let slots = [&episode.axes, &episode.state];
            let names = slots.map(|own| own.names().join("+")).join("\n");
            let mut bytes = format!("{video}\n{names}\n").into_bytes();
            for (step, row) in span.steps.clone().zip(self.rows(span)) {
                bytes.extend(chords[row.chord as usize].as_bytes());
                let is_inferred = row.input == InputSource::Inferred;
                bytes.push(u8::from(row.has_motion) | (u8::from(is_inferred) << 1));
                let pointer = episode.pointer(step).filter(|_| reads_pointer);
                let values = slots.iter().flat_map(|own| {
                    (0..own.names().len()).map(|slot| own.at(step, slot).unwrap_or(f32::INFINITY))
                });
                let numbers =
                    row.motion.into_iter().chain(values).chain(pointer.into_iter().flatten());
                numbers.for_each(|number| bytes.extend(number.to_le_bytes()));
            }
            sha256_of(&bytes)[..32].to_owned()
        };
        spans.par_iter().map(digest).collect()
    }
}

fn is_same_recording(one: &TrainedSpan, other: &TrainedSpan) -> bool {
    one.corpus == other.corpus && one.recording_id == other.recording_id
}

fn is_same_piece(one: &TrainedSpan, other: &TrainedSpan) -> bool {
    is_same_recording(one, other)
        && one.episode_id == other.episode_id
        && one.piece_start == other.piece_start
}

/// Returns the entries of the recorded recordings, each with the rows of its pieces selected.
fn find_recordings(
    selected: &[Selected],
    recorded: &[TrainedSpan],
) -> Result<Vec<Recording>, ChangedPlay> {
    let mut entries = HashMap::new();
    for (corpus, own) in selected.iter().enumerate() {
        entries.extend(own.manifest.recordings.iter().map(|entry| ((corpus, &entry.id), entry)));
    }
    let rows = |piece: &[TrainedSpan]| {
        let last = &piece[piece.len() - 1];
        last.video_start - (last.start - last.piece_start)..last.video_start + last.steps
    };
    let find = |spans: &[TrainedSpan]| {
        let TrainedSpan { corpus, recording_id, .. } = &spans[0];
        let entry = entries.get(&(*corpus, recording_id)).filter(|entry| entry.video.is_some());
        let mut entry = (*entry.ok_or_else(|| ChangedPlay::Missing(recording_id.clone()))?).clone();
        entry.selected = Some(spans.chunk_by(is_same_piece).map(rows).collect());
        Ok((*corpus, entry))
    };
    recorded.chunk_by(is_same_recording).map(find).collect()
}

/// `excluded` has the sorted frames of the excluded steps of the span's recording.
fn ensure_included(span: &TrainedSpan, excluded: &[u32]) -> Result<(), ChangedPlay> {
    let next = excluded.get(excluded.partition_point(|&frame| frame < span.video_start));
    match next.map(|frame| frame - span.video_start).filter(|&offset| offset < span.steps) {
        Some(offset) => {
            let episode_id = span.episode_id.clone();
            Err(ChangedPlay::Excluded { episode_id, step: span.start + offset })
        }
        None => Ok(()),
    }
}
