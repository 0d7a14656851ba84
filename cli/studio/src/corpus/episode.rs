//! One episode of a corpus.

use std::{ops::Range, sync::Arc};

use anyhow::{Context, Result, ensure};
use playtrace_media::VideoReader;
use playtrace_schemas::corpus::{Entry, Episode, read_rows, read_table};

use super::{edits, footage_digest, manifest, path_of, table_of};
use crate::{
    episode::{Row, Shown, Timeline},
    pictures::{self, Strip},
    places::Place,
};

pub struct Located {
    pub entry: Entry,
    pub row: Row,
    /// Its rows of the recording's steps, which are also its frames of the video.
    pub rows: Range<usize>,
    neighbours: [Option<String>; 2],
}

pub fn episodes_of(place: &Place, entry: &Entry) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    read_table(&table_of(place, &entry.episodes)?, |episode: Episode| {
        let Episode { episode_id, recording_id, game, tester, task, split, rate, .. } = episode;
        let (split, steps, has_video) =
            (Some(split), episode.steps as usize, episode.video.is_some());
        rows.push(Row {
            episode_id,
            recording_id,
            game,
            tester,
            task,
            split,
            rate,
            steps,
            has_video,
            footage: footage_digest(entry),
        });
        Ok(())
    })?;
    Ok(rows)
}

pub fn locate(place: &Place, id: &str) -> Result<Located> {
    let unknown = || format!("{} has no episode {id}; choose one of its episodes", place.name);
    let (recording_id, manifest) = (id.rsplit_once('-').with_context(unknown)?.0, manifest(place)?);
    let entries = &manifest.recordings;
    let at = entries.iter().position(|entry| entry.id == recording_id).with_context(unknown)?;
    let mut all = episodes_of(place, &entries[at])?;
    let number = all.iter().position(|row| row.episode_id == id).with_context(unknown)?;
    let first: usize = all[..number].iter().map(|row| row.steps).sum();

    let has_any = |entry: &&Entry| entry.stats.episodes > 0;
    let earlier =
        entries[..at].iter().rfind(has_any).map(|it| it.episode_id(it.stats.episodes - 1));
    let later = entries[at + 1..].iter().find(has_any).map(|entry| entry.episode_id(0));
    let own = |number: Option<usize>| Some(all.get(number?)?.episode_id.clone());
    let neighbours = [own(number.checked_sub(1)).or(earlier), own(Some(number + 1)).or(later)];
    let row = all.swap_remove(number);
    Ok(Located { entry: entries[at].clone(), rows: first..first + row.steps, row, neighbours })
}

pub fn of(place: &Place, id: &str) -> Result<Shown> {
    let located = locate(place, id)?;
    let edits = edits::read(place, &located)?;
    let Located { entry, row, rows, neighbours: [previous, next] } = located;
    let (path, mut timeline) = (table_of(place, &entry.steps)?, Timeline::default());
    read_rows(&path, None, Some(rows), |step| {
        timeline.push(step);
        Ok(())
    })?;
    ensure!(
        timeline.steps() == row.steps,
        "{} lacks steps; curate its recording again",
        path.display()
    );
    Ok(Shown {
        row,
        previous,
        next,
        pad_slots: entry.pad_slots,
        timeline: Arc::new(timeline),
        edits,
    })
}

pub fn frames(place: &Place, asked: &pictures::Asked) -> Result<Vec<u8>> {
    const REMEDY: &str = "curate its recording again";
    let Located { entry, row, rows, .. } = locate(place, &asked.id)?;
    asked.expect_footage(&row.footage)?;
    let steps = row.within(asked.span()?)?;
    let path = path_of(place, entry.video.as_ref().context("this episode has no video")?)?;
    let (mut reader, mut strip) =
        (VideoReader::open_unprobed(&path).context(REMEDY)?, Strip::default());
    reader.seek_frame((rows.start + steps.start) as i64, entry.rate)?;
    for frame in steps.map(|step| (rows.start + step) as i64) {
        let is_there = reader.advance_to_frame(frame, entry.rate)?;
        ensure!(is_there, "{} lacks frame {frame}; {REMEDY}", path.display());
        strip.push(Some(&mut reader))?;
    }
    strip.png()
}
