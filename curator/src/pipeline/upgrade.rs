//! Adds the evidence that the entries of an older corpus lack, from the corpus's own files.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use playtrace_media::{FrameDecoder, Video};
use playtrace_schemas::{
    corpus::{Entry, Episode, Step, flag, read_table},
    folder::is_remote,
};
use playtrace_util::progress::Progress;

use super::input::last_component;
use crate::{
    encode::{Workers, ingest},
    features::{evidence::Evidence, motion::ANALYSIS_SIZE},
    sources::VPT,
    store::{EVIDENCE, StagedTable, Staging, location_digest},
    tasks::catch_panic,
    timeline::{RepairLog, Source, SourceInfo, SourceStep},
};

/// Returns an error, by id, for each entry whose files are too damaged to upgrade. Only those
/// entries are left without evidence, and curating their sources again mends them.
pub fn upgrade(
    entries: &mut [Entry],
    staging: &Staging,
    workers: &Workers,
    progress: &dyn Progress,
) -> HashMap<String, anyhow::Error> {
    entries.iter_mut().for_each(hide_source_path);
    let version_1: Vec<_> = entries.iter_mut().filter(|entry| entry.evidence.is_none()).collect();
    if !version_1.is_empty() {
        progress.stage("upgrading", 0, version_1.len() as u64);
    }
    let upgrade = |entry: &mut Entry| {
        fill_in_names(entry, staging);
        let result = catch_panic(|| add_evidence(entry, staging, workers));
        progress.advance("");
        result.err().map(|cause| (entry.id.clone(), cause))
    };
    version_1.into_iter().filter_map(upgrade).collect()
}

/// Versions 1 and 2 stored the source's absolute path.
fn hide_source_path(entry: &mut Entry) {
    if entry.origin.location.is_empty() {
        entry.origin.location = location_digest(&entry.source);
        if !is_remote(entry.source.as_ref()) {
            entry.source = last_component(&entry.source).into();
        }
    }
}

/// Version 1 has the tester and the task only in the episodes table.
fn fill_in_names(entry: &mut Entry, staging: &Staging) {
    let mut names = None;
    let mut take = |episode: Episode| {
        names = Some((episode.tester, episode.task));
        Ok(())
    };
    // A table that cannot be read is reported when the evidence is added.
    drop(staging.find(&entry.episodes).and_then(|path| read_table(&path, &mut take)));
    (entry.tester, entry.task) = names.unwrap_or_default();
    entry.origin.tester = entry.tester.clone();
    entry.origin.task = entry.task.clone();
    entry.origin.game =
        if entry.source_format == VPT { "minecraft".into() } else { entry.game.clone() };
}

fn add_evidence(entry: &mut Entry, staging: &Staging, workers: &Workers) -> Result<()> {
    staging.find(&entry.episodes)?;
    let steps = staging.find(&entry.steps)?;
    let video = entry.video.as_ref().map(|file| Video::open(&staging.find(file)?)).transpose()?;
    let info = SourceInfo {
        has_video: video.is_some(),
        ..SourceInfo::new("corpus", entry.id.clone(), entry.rate)
    };
    let source: Source = Box::new(|_, emit| {
        let mut frames = 0..;
        read_table(&steps, |step: Step| {
            let frame =
                video.as_ref().zip(frames.next()).and_then(|(video, number)| video.frame(number));
            emit(SourceStep {
                starts_episode: step.step == 0,
                step: without_derived_fields(step),
                frame,
                ..SourceStep::default()
            })
        })
    });
    let ingested = ingest(&info, source, None, &mut RepairLog::default(), staging, workers)?;
    ensure!(
        ingested.steps == entry.stats.steps,
        "its video in the corpus is damaged; curate it again"
    );
    entry.evidence = Some(ingested.evidence);
    entry.labelling.has_structure = true;
    Ok(())
}

/// Completes the descriptors of an entry from before version 4, from the corpus's own video.
pub fn add_structure(entry: &mut Entry, staging: &Staging) -> Result<()> {
    const DAMAGED: &str = "its video in the corpus is damaged; curate it again";
    let evidence = staging.find_evidence(entry)?;
    let video_file = staging.find(entry.video.as_ref().context(DAMAGED)?)?;
    let video = Video::open(&video_file)?;
    let frames: Vec<_> =
        (0..entry.stats.steps as usize).map_while(|row| video.frame(row)).collect();
    let mut decoder = FrameDecoder::new(frames.clone());
    let mut frames = frames.iter();
    let mut table = StagedTable::create(staging)?;
    read_table(&evidence, |mut row: Evidence| {
        let reader = decoder.decode(frames.next().context(DAMAGED)?)?.context(DAMAGED)?;
        if let Some(descriptor) = row.descriptor.take_if(|own| !own.has_structure()) {
            row.descriptor = Some(descriptor.with_structure_of(&reader.picture(ANALYSIS_SIZE)?));
        }
        table.push(row)
    })?;
    entry.evidence = Some(table.seal(staging, EVIDENCE, &entry.id)?);
    entry.labelling.has_structure = true;
    Ok(())
}

/// Removes what a profile now works out. Hotbar actions stay, since a slot that the wheel chose has
/// no key to be derived from.
fn without_derived_fields(mut step: Step) -> Step {
    step.flags.retain(|name| ![flag::IDLE, flag::NO_PICTURE].contains(&name.as_str()));
    if let Some(actions) = &mut step.actions {
        actions.retain(|action| action.starts_with("hotbar."));
    }
    Step { episode_id: String::new(), yaw_deg: None, pitch_deg: None, ..step }
}
