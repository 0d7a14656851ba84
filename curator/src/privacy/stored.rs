//! Applies new rules to a recording that is already in the corpus, from the corpus's own files.

use std::{ops::Range, path::Path, sync::Arc};

use anyhow::{Result, ensure};
use playtrace_media::{Splicer, Video};
use playtrace_schemas::corpus::{Entry, LedgerRow, Redaction, Status, read_table};

use super::plan::RedactionPlan;
use crate::{
    audio,
    encode::{Workers, ingest},
    features::evidence::Evidence,
    inferred,
    store::{EVIDENCE, StagedTable, Staging, VIDEO},
    timeline::{Emit, MARK_WITHOUT_STEP, RepairLog, Source, SourceInfo, SourceStep, left_out},
};

/// Stages the entry's evidence, video and audio without what `rules` keep out. Its tables must then be made
/// again. Returns `None` if no step is left.
pub fn redact_stored(
    entry: &Entry,
    rules: &Redaction,
    staging: &Staging,
    workers: &Workers,
) -> Result<Option<Entry>> {
    let evidence = staging.find_evidence(entry)?;
    let plan = RedactionPlan::new(rules, entry.rate, |emit| replay(&evidence, None, emit))?;
    let plan = plan.cropped(entry.crop);
    let mut dropped = RepairLog::default();
    let mut is_kept = Vec::new();
    let mut lost_marks = 0;
    replay(&evidence, None, &mut |source_step| {
        let reason = plan.reason_to_drop(source_step.step.t_ns, entry.rate);
        reason.into_iter().for_each(|reason| dropped.leave_out(reason, entry.rate.start_ns(1)));
        let is_private = reason.is_some_and(|reason| reason != left_out::ERASED);
        lost_marks += u64::from(is_private && source_step.has_mark());
        is_kept.push(reason.is_none());
        Ok(())
    })?;
    let kept_steps = is_kept.iter().filter(|&&is_kept| is_kept).count() as u64;
    if kept_steps == 0 {
        return Ok(None);
    }

    let mut redacted = entry.clone();
    redacted.redaction.add(rules);
    if rules.mute {
        redacted.audio = None;
    } else if !dropped.left_out.is_empty() {
        redacted.audio = audio::keep_rows(entry, &is_kept, staging)?;
    }
    let needs_masking = plan.has_masks() && entry.video.is_some();
    if dropped.left_out.is_empty() && !needs_masking {
        return Ok(Some(redacted));
    }
    let video_file = entry.video.as_ref().map(|file| staging.find(file)).transpose()?;
    let video = video_file.as_ref().map(|path| Video::open(path)).transpose()?;
    if needs_masking {
        let info = SourceInfo::new("corpus", entry.id.clone(), entry.rate);
        let source: Source = Box::new(|_, emit| replay(&evidence, video.as_ref(), emit));
        let source = plan.apply(source, entry.rate);
        let ingested =
            ingest(&info, source, Some(entry.size), &mut RepairLog::default(), staging, workers)?;
        ensure!(
            ingested.steps == kept_steps,
            "its video in the corpus is damaged; curate it again"
        );
        redacted.evidence = Some(ingested.evidence);
        redacted.video = ingested.video;
        // The model saw what is now masked. A subset has no such file, and keeps its labels.
        if redacted.inferred_file().is_some() {
            redacted.set_inferred_input(None);
        }
    } else {
        let (table, episodes) = copy_kept_rows(&evidence, &is_kept, staging)?;
        redacted.evidence = Some(table.seal(staging, EVIDENCE, &entry.id)?);
        if let Some(video) = &video {
            let draft = staging.draft();
            let matrix = video.frame(0).map(|frame| frame.matrix()).unwrap_or_default();
            let mut splicer = Splicer::create(&draft, entry.size, entry.rate, matrix)?;
            episodes.iter().cloned().try_for_each(|frames| splicer.add(video, frames).map(drop))?;
            splicer.finish()?;
            redacted.video = Some(staging.seal(&draft, VIDEO, &entry.id)?);
        }
        inferred::keep_rows(&mut redacted, &episodes, &is_kept, staging)?;
    }
    redacted.input_audit = None;
    redacted.stats.steps = kept_steps;
    if lost_marks > 0 {
        *redacted.repairs.entry(MARK_WITHOUT_STEP.into()).or_default() += lost_marks;
    }
    dropped.left_out.into_iter().for_each(|(reason, ns)| add_to_ledger(&mut redacted, reason, ns));
    Ok(Some(redacted))
}

/// Passes on the rows of an evidence table as a source would, with the frames of `video` if given.
fn replay(evidence: &Path, video: Option<&Arc<Video>>, emit: &mut Emit) -> Result<()> {
    let mut frame_numbers = 0..;
    read_table(evidence, |Evidence { step, signals, .. }| {
        let frame = video.zip(frame_numbers.next()).and_then(|(video, number)| video.frame(number));
        emit(SourceStep {
            starts_episode: step.step == 0,
            step,
            frame,
            signals,
            ..SourceStep::default()
        })
    })
}

/// Returns the new table, and the old row numbers of each of its episodes.
fn copy_kept_rows(
    evidence: &Path,
    is_kept: &[bool],
    staging: &Staging,
) -> Result<(StagedTable<Evidence>, Vec<Range<usize>>)> {
    let mut table = StagedTable::create(staging)?;
    let mut episodes: Vec<Range<usize>> = Vec::new();
    let mut row_numbers = 0..;
    read_table(evidence, |mut row: Evidence| {
        let Some(number) = row_numbers.next().filter(|&number| is_kept[number]) else {
            return Ok(());
        };
        match episodes.last_mut().filter(|episode| episode.end == number && row.step.step > 0) {
            Some(episode) => {
                row.step.step = episode.len() as u32;
                episode.end += 1;
            }
            None => {
                row.step.step = 0;
                row.motion = row.motion.map(|motion| motion.without_predecessor());
                episodes.push(number..number + 1);
            }
        }
        table.push(row)
    })?;
    Ok((table, episodes))
}

fn add_to_ledger(entry: &mut Entry, reason: &str, duration_ns: i64) {
    let duration_ns = duration_ns + entry.left_out_ns(reason);
    entry.ledger.retain(|row| row.reason.as_deref() != Some(reason));
    let reason = Some(reason.into());
    entry.ledger.push(LedgerRow { status: Status::LeftOut, reason, mode: None, duration_ns });
}
