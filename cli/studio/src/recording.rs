//! A recording, to look through and to cut.

use std::{
    ops::Range,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result, ensure};
use playtrace_curator::{Preview, typing::spans_in_recording};
use playtrace_media::FrameDecoder;
use playtrace_schemas::{
    corpus::sha256_of,
    document::Document,
    recording::{self, Cuts, Manifest, PAD_AXES},
    seconds,
    summary::RecordingSummary,
};
use serde::{Deserialize, Serialize};

use crate::{
    Conflict,
    episode::{Edits, Row, Shown, Span, Timeline},
    locked,
    pictures::{self, Strip},
    places::{Kind, Place},
};

const CHANGED: Conflict = Conflict(
    "The recording has changed since this tab read it. Nothing was erased; reload the page.",
);

const DROPPED: &str = "A cut was interrupted, and erased nothing. Make it again.";
/// An evening takes some tens of megabytes, and holds its videos open.
const MAX_KEPT: usize = 3;

/// The recordings that were looked at last, the newest last.
#[derive(Default)]
pub struct Last(Mutex<Vec<Arc<Read>>>);

struct Read {
    folder: PathBuf,
    revision: String,
    footage: String,
    preview: Preview,
    timelines: Vec<Arc<Timeline>>,
    /// The runs of steps that look like typed text, as places among all of the recording's.
    typed: Vec<Range<usize>>,
}

impl Read {
    fn row(&self, number: usize) -> Row {
        let Manifest { id, game, tester, task, fps, .. } = self.preview.manifest.clone();
        Row {
            episode_id: episode_id(number),
            recording_id: id,
            game,
            tester: tester.unwrap_or_default(),
            task: task.unwrap_or_default(),
            split: None,
            rate: fps,
            steps: self.preview.episodes[number].len(),
            has_video: true,
            footage: self.footage.clone(),
        }
    }

    fn number(&self, id: &str) -> Result<usize> {
        let found = (0..self.timelines.len()).find(|&number| episode_id(number) == id);
        found.with_context(|| {
            format!("{} has no {id}; choose one of its episodes", self.folder.display())
        })
    }

    /// As places among all of the recording's.
    fn steps(&self, id: &str, span: Span) -> Result<Range<usize>> {
        let number = self.number(id)?;
        let (within, first) = (self.row(number).within(span)?, self.preview.episodes[number].start);
        Ok(first + within.start..first + within.end)
    }
}

fn episode_id(number: usize) -> String {
    format!("Episode {}", number + 1)
}

/// It also checks that every file is the place's own.
fn revision(place: &Place) -> Result<String> {
    let folder = &place.folder;
    let files = [recording::event_files(folder)?, recording::video_segments(folder)?].concat();
    let files = files.into_iter().chain([Manifest::FILE.into()]);
    let stamps = files.map(|file| place.stamp(file)).collect::<Result<Vec<_>>>()?;
    Ok(sha256_of(format!("{stamps:?}").as_bytes()))
}

/// A hash that changes with each cut, and stays the same while the recording only grows.
fn footage_digest(place: &Place) -> Result<String> {
    place.file(Cuts::FILE)?;
    // A cut is noted before it is committed, so its staging folder counts too.
    let is_cutting = place.folder.join(recording::CUT_FOLDER).exists();
    let cuts = Cuts::read_or_default(&place.folder)?.before;
    Ok(sha256_of(format!("{cuts:?} {is_cutting}").as_bytes())[..16].into())
}

/// One that is still being recorded is read again only if `afresh`, and not for every picture.
/// One that has been cut is always read again, as the open videos still have the erased pictures.
fn read(place: &Place, afresh: bool) -> Result<Arc<Read>> {
    place.expect(Kind::Recording)?;
    let mut last = locked(&place.last_recording.0);
    let known = last.extract_if(.., |read| read.folder == place.folder).next();
    let read = match known {
        Some(read)
            if read.footage == footage_digest(place)?
                && (!afresh || read.revision == revision(place)?) =>
        {
            read
        }
        _ => Arc::new(read_whole(place)?),
    };
    if last.len() == MAX_KEPT {
        last.remove(0);
    }
    last.push(read.clone());
    Ok(read)
}

fn read_whole(place: &Place) -> Result<Read> {
    // For its check of links, before a cut is finished through one.
    revision(place)?;
    let has_dropped_a_cut = playtrace_curator::finish_cut(&place.folder)?;
    let revision = revision(place)?;
    let footage = footage_digest(place)?;
    let mut timelines = Vec::new();
    let mut preview = Preview::read(&place.folder, |step| {
        timelines.extend((step.step == 0).then(Timeline::default));
        timelines.last_mut().expect("step 0 comes first").push(step);
    })?;
    let (folder, timelines) = (place.folder.clone(), timelines.into_iter().map(Arc::new).collect());
    preview.losses.extend(has_dropped_a_cut.then(|| DROPPED.into()));
    let steps_during = |times_ns: Range<i64>| {
        let [first, end] = [times_ns.start, times_ns.end]
            .map(|edge_ns| preview.steps.partition_point(|(t_ns, _)| *t_ns < edge_ns));
        first..end
    };
    let typed = spans_in_recording(&place.folder, &[])?.into_iter().map(steps_during);
    let typed = typed.filter(|steps| !steps.is_empty()).collect();
    Ok(Read { folder, revision, footage, preview, timelines, typed })
}

#[derive(Serialize)]
pub struct Described {
    summary: RecordingSummary,
    episodes: Vec<Row>,
    typed: Vec<TypedSpan>,
    revision: String,
    faults: Vec<String>,
}

#[derive(Serialize)]
struct TypedSpan {
    #[serde(flatten)]
    episode: Row,
    span: Span,
}

pub fn describe(place: &Place) -> Result<Described> {
    let read = read(place, true)?;
    let mut typed = Vec::new();
    for (number, episode) in read.preview.episodes.iter().enumerate() {
        for steps in &read.typed {
            let span = [steps.start, steps.end]
                .map(|step| step.clamp(episode.start, episode.end) - episode.start);
            typed
                .extend((span[0] < span[1]).then(|| TypedSpan { episode: read.row(number), span }));
        }
    }
    Ok(Described {
        typed,
        revision: read.revision.clone(),
        summary: RecordingSummary::read(&place.folder)?,
        episodes: (0..read.timelines.len()).map(|number| read.row(number)).collect(),
        faults: read.preview.losses.clone(),
    })
}

pub fn episode(place: &Place, id: &str) -> Result<Shown> {
    let read = read(place, true)?;
    let number = read.number(id)?;
    Ok(Shown {
        row: read.row(number),
        previous: number.checked_sub(1).map(episode_id),
        next: (number + 1 < read.timelines.len()).then(|| episode_id(number + 1)),
        pad_slots: PAD_AXES.map(String::from).into(),
        timeline: read.timelines[number].clone(),
        edits: Edits {
            revision: read.revision.clone(),
            corrections: Vec::new(),
            task: read.row(number).task,
        },
    })
}

pub fn frames(place: &Place, asked: &pictures::Asked) -> Result<Vec<u8>> {
    let read = read(place, false)?;
    asked.expect_footage(&read.footage)?;
    let (mut decoder, mut strip) = (FrameDecoder::default(), Strip::default());
    for (_, frame) in &read.preview.steps[read.steps(&asked.id, asked.span()?)?] {
        strip.push(frame.as_ref().map(|frame| decoder.decode(frame)).transpose()?.flatten())?;
    }
    strip.png()
}

#[derive(Deserialize)]
pub struct Cut {
    id: String,
    span: Span,
    revision: String,
}

/// Seconds of recorded play.
#[derive(Serialize)]
pub struct Reach {
    seconds: f64,
    before: f64,
    after: f64,
}

fn chosen(place: &Place, cut: &Cut) -> Result<(Arc<Read>, Range<usize>)> {
    let read = read(place, true)?;
    ensure!(read.revision == cut.revision, CHANGED);
    let steps = read.steps(&cut.id, cut.span)?;
    Ok((read, steps))
}

pub fn reach(place: &Place, cut: &Cut) -> Result<Reach> {
    let (read, steps) = chosen(place, cut)?;
    let (preview, reach_ns) = (&read.preview, read.preview.reach_ns(&steps));
    let [first, end] = [reach_ns.start, reach_ns.end]
        .map(|edge_ns| preview.steps.partition_point(|(t_ns, _)| *t_ns < edge_ns));
    let length = |steps: Range<usize>| seconds(preview.manifest.fps.start_ns(steps.len() as i64));
    Ok(Reach {
        seconds: length(first..end),
        before: length(first..steps.start),
        after: length(steps.end..end),
    })
}

pub fn erase(place: &Place, cut: &Cut) -> Result<()> {
    let reach_ns = chosen(place, cut).map(|(read, steps)| read.preview.reach_ns(&steps))?;
    cut_all(place, &cut.revision, vec![reach_ns])
}

/// The revision of the recording whose typed spans a tab has shown.
#[derive(Deserialize)]
pub struct Seen {
    revision: String,
}

/// Erases every span that looks like typed text.
pub fn erase_typed(place: &Place, seen: &Seen) -> Result<()> {
    let read = read(place, true)?;
    let mut reaches_ns: Vec<_> =
        read.typed.iter().map(|steps| read.preview.reach_ns(steps)).collect();
    drop(read);
    reaches_ns.dedup_by(|next, reach| {
        let touches = next.start <= reach.end;
        if touches {
            reach.end = reach.end.max(next.end);
        }
        touches
    });
    cut_all(place, &seen.revision, reaches_ns)
}

fn cut_all(place: &Place, seen_revision: &str, reaches_ns: Vec<Range<i64>>) -> Result<()> {
    // Its videos are closed, as Windows may not replace an open file, and none is opened meanwhile.
    let mut last = locked(&place.last_recording.0);
    last.retain(|read| read.folder != place.folder);
    ensure!(revision(place)? == seen_revision, CHANGED);
    reaches_ns.into_iter().try_for_each(|reach_ns| playtrace_curator::cut(&place.folder, reach_ns))
}
