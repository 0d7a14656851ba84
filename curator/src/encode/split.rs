//! Splits the episodes of a plain video at its hard cuts, once the video is encoded and measured.
//!
//! Only later pictures can tell a cut from a menu that will close again. An episode must begin with a
//! key frame, so the few frames that follow each cut are then encoded again.

use std::{ops::Range, path::Path};

use anyhow::{Context, Result};
use playtrace_media::{FrameDecoder, Scaler, Splicer, Video};
use playtrace_schemas::corpus::{read_columns, read_table};
use serde::Deserialize;

use super::Ingested;
use crate::{
    features::{cuts, evidence::Evidence, motion::MotionFeatures, runs::split_at},
    store::{EVIDENCE, StagedTable, Staging, VIDEO},
    timeline::{RepairLog, SourceInfo},
};

/// This repair counts the cuts at which an episode was ended.
const HARD_CUT: &str = "hard_cut";

pub fn at_cuts(
    ingested: Ingested,
    info: &SourceInfo,
    repairs: &mut RepairLog,
    staging: &Staging,
) -> Result<Ingested> {
    let Some(video_file) = &ingested.video else { return Ok(ingested) };
    let video = Video::open(&staging.find(video_file)?)?;
    let evidence = staging.find(&ingested.evidence)?;
    let (motions, mut starts_episode) = read_motions(&evidence)?;
    let episodes = |starts: &[bool]| -> Vec<Range<usize>> {
        split_at(0..starts.len(), |row| starts[row]).collect()
    };

    let mut decoder = FrameDecoder::default();
    let mut scaler = Scaler::default();
    let mut count = 0;
    for episode in episodes(&starts_episode) {
        let thumbnail = |step: usize| {
            let frame = video.frame(episode.start + step).context("a step has no frame")?;
            let reader = decoder.decode(&frame)?.context("a frame was not encoded")?;
            Ok(scaler.thumbnail(&reader.picture(video.size())?, cuts::THUMBNAIL))
        };
        for step in cuts::find(&motions[episode.clone()], info.rate, thumbnail)? {
            starts_episode[episode.start + step] = true;
            count += 1;
        }
    }
    if count == 0 {
        return Ok(ingested);
    }
    repairs.count(HARD_CUT, count);

    let draft = staging.draft();
    let mut splicer = Splicer::create(&draft, video.size(), info.rate, video.matrix())?;
    for episode in episodes(&starts_episode) {
        splicer.add(&video, episode)?;
    }
    splicer.finish()?;

    let mut table = StagedTable::create(staging)?;
    let mut starts = starts_episode.into_iter();
    let mut next_step = 0;
    read_table(&evidence, |mut row: Evidence| {
        if starts.next() == Some(true) {
            next_step = 0;
            row.motion = row.motion.map(MotionFeatures::without_predecessor);
        }
        row.step.step = next_step;
        next_step += 1;
        table.push(row)
    })?;
    Ok(Ingested {
        evidence: table.seal(staging, EVIDENCE, &info.id)?,
        video: Some(staging.seal(&draft, VIDEO, &info.id)?),
        ..ingested
    })
}

/// Returns each step's motion, and whether it starts an episode.
fn read_motions(evidence: &Path) -> Result<(Vec<MotionFeatures>, Vec<bool>)> {
    #[derive(Deserialize)]
    struct Row {
        sight: Option<MotionFeatures>,
        step: Numbered,
    }
    #[derive(Deserialize)]
    struct Numbered {
        step: u32,
    }
    let mut motions = Vec::new();
    let mut starts_episode = Vec::new();
    read_columns(evidence, Some(&["sight", "step.step"]), |row: Row| {
        motions.push(row.sight.unwrap_or_default());
        starts_episode.push(row.step.step == 0);
        Ok(())
    })?;
    Ok((motions, starts_episode))
}
