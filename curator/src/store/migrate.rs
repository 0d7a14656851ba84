//! Upgrades the recordings of an older corpus, from the corpus alone. Their labels are kept.

use anyhow::Result;
use playtrace_media::Video;
use playtrace_schemas::{
    corpus::{Entry, Episode, Step, flag, read_table},
    folder::is_remote,
};

use crate::{
    commands::forget::location_digest,
    encode::{Workers, ingest},
    source_names::last_component,
    store::Staging,
    timeline::{Moment, Repairs, Source, SourceInfo},
};

/// Versions 1 and 2 have the source's absolute path.
pub fn hide_source_path(entry: &mut Entry) {
    if entry.origin.location.is_empty() {
        entry.origin.location = location_digest(&entry.source);
        if !is_remote(entry.source.as_ref()) {
            entry.source = last_component(&entry.source).into();
        }
    }
}

/// Version 1 has the tester and the task only in the episodes table.
pub fn fill_in_names(entry: &mut Entry, staging: &Staging) {
    if entry.evidence.is_some() {
        return;
    }
    let mut names = None;
    let mut take = |episode: Episode| {
        names = Some((episode.tester, episode.task));
        Ok(())
    };
    // A table that cannot be read is reported when the evidence is added.
    drop(staging.find(&entry.episodes).and_then(|path| read_table(&path, &mut take)));
    (entry.tester, entry.task) = names.unwrap_or_default();
    (entry.origin.tester, entry.origin.task) = (entry.tester.clone(), entry.task.clone());
    entry.origin.game =
        if entry.source_format == "vpt" { "minecraft".into() } else { entry.game.clone() };
}

pub fn add_evidence(entry: &mut Entry, staging: &Staging, workers: &Workers) -> Result<()> {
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
            emit(Moment {
                starts_episode: step.step == 0,
                step: as_given(step),
                frame,
                ..Moment::default()
            })
        })
    });
    let ingested = ingest(&info, source, None, &mut Repairs::default(), staging, workers)?;
    anyhow::ensure!(
        ingested.steps == entry.stats.steps,
        "its video in the corpus is damaged; curate it again"
    );
    entry.evidence = Some(ingested.evidence);
    Ok(())
}

/// Without what a profile now works out. A slot that the wheel chose has no key to come from.
fn as_given(mut step: Step) -> Step {
    step.flags.retain(|name| ![flag::IDLE, flag::NO_PICTURE].contains(&name.as_str()));
    step.actions
        .iter_mut()
        .for_each(|actions| actions.retain(|action| action.starts_with("hotbar.")));
    Step { episode_id: String::new(), yaw_deg: None, pitch_deg: None, ..step }
}
