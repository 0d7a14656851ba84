//! The views of a recording, in which its tester watches it and erases parts of it.

use std::{
    ops::Range,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result, ensure};
use playtrace_curator::{Preview, typing::spans_in_recording};
use playtrace_media::{AudioTrack, FrameDecoder};
use playtrace_schemas::{
    audio::{Sample, sample_at},
    checksum::sha256_of,
    document::Document,
    recording::{self, Cuts, Manifest, PAD_AXES, Reviewed},
    seconds,
    summary::RecordingSummary,
};
use serde::{Deserialize, Serialize};

use crate::{
    folder::{Conflict, Folder, lock},
    player::{
        episode::{Edits, EpisodeRow, EpisodeView, Span, Timeline},
        frames::{FrameStrip, StepsRequest},
    },
};

const CHANGED: Conflict = Conflict(
    "The recording has changed since this tab read it. Nothing was changed; reload the page.",
);
const CUT_DROPPED: &str = "A cut was interrupted, and erased nothing. Make it again.";
/// A recording of an evening takes tens of megabytes of memory, and holds its videos open.
const MAX_CACHED: usize = 3;

/// The recordings that were viewed last, the newest last. All recordings share one cache.
pub type RecordingCache = Mutex<Vec<Arc<Loaded>>>;

pub struct Recording {
    pub folder: Folder,
    pub cache: Arc<RecordingCache>,
}

/// A recording in memory. A step index here counts from the start of the whole recording.
pub struct Loaded {
    path: PathBuf,
    revision: String,
    footage: String,
    preview: Preview,
    timelines: Vec<Arc<Timeline>>,
    audio_files: Vec<PathBuf>,
    /// The times that look like typed text, and their steps.
    typed_ns: Vec<Range<i64>>,
    typed: Vec<Range<usize>>,
}

#[derive(Serialize)]
pub struct RecordingView {
    summary: RecordingSummary,
    episodes: Vec<EpisodeRow>,
    typed: Vec<TypedSpan>,
    /// Whether the tester has looked at all of that text, and chosen to keep it.
    keeps_typed: bool,
    revision: String,
    faults: Vec<String>,
}

#[derive(Serialize)]
struct TypedSpan {
    #[serde(flatten)]
    episode: EpisodeRow,
    span: Span,
}

#[derive(Deserialize)]
pub struct CutRequest {
    id: String,
    span: Span,
    revision: String,
}

/// The seconds of play that a cut would erase: in all, before the chosen span, and after it.
#[derive(Serialize)]
pub struct CutExtent {
    seconds: f64,
    before: f64,
    after: f64,
}

#[derive(Deserialize)]
pub struct TypedTextRequest {
    /// The revision whose typed spans the page has shown.
    revision: String,
}

impl Recording {
    pub fn describe(&self) -> Result<RecordingView> {
        let loaded = self.load(true)?;
        let mut typed = Vec::new();
        for (index, episode) in loaded.preview.episodes.iter().enumerate() {
            let in_episode = |step: usize| step.clamp(episode.start, episode.end) - episode.start;
            let spans = loaded.typed.iter().map(|steps| [steps.start, steps.end].map(in_episode));
            let spans = spans.filter(|[first, end]| first < end);
            typed.extend(spans.map(|span| TypedSpan { episode: loaded.row(index), span }));
        }
        self.folder.file(Reviewed::FILE)?;
        let reviewed = Reviewed::read_or_default(&self.folder.path)?;
        Ok(RecordingView {
            typed,
            keeps_typed: loaded.typed_ns.iter().all(|span_ns| reviewed.covers(span_ns)),
            revision: loaded.revision.clone(),
            summary: RecordingSummary::read(&self.folder.path)?,
            episodes: (0..loaded.timelines.len()).map(|index| loaded.row(index)).collect(),
            faults: loaded.preview.losses.clone(),
        })
    }

    pub fn episode(&self, id: &str) -> Result<EpisodeView> {
        let loaded = self.load(true)?;
        let index = loaded.episode_index(id)?;
        let row = loaded.row(index);
        let revision = loaded.revision.clone();
        Ok(EpisodeView {
            edits: Edits { revision, corrections: Vec::new(), task: row.task.clone() },
            row,
            previous: index.checked_sub(1).map(episode_id),
            next: (index + 1 < loaded.timelines.len()).then(|| episode_id(index + 1)),
            pad_slots: PAD_AXES.map(String::from).into(),
            timeline: loaded.timelines[index].clone(),
        })
    }

    pub fn frames(&self, request: &StepsRequest) -> Result<Vec<u8>> {
        let loaded = self.load(false)?;
        request.check_footage(&loaded.footage)?;
        let mut decoder = FrameDecoder::default();
        let mut strip = FrameStrip::default();
        for (_, frame) in
            &loaded.preview.steps[loaded.steps(&request.id, request.frames_span()?)?]
        {
            strip.push(frame.as_ref().map(|frame| decoder.decode(frame)).transpose()?.flatten())?;
        }
        strip.into_png()
    }

    pub fn audio(&self, request: &StepsRequest) -> Result<Vec<Sample>> {
        let loaded = self.load(false)?;
        request.check_footage(&loaded.footage)?;
        let times_ns = loaded.preview.times_ns(&loaded.steps(&request.id, request.audio_span()?)?);
        let [start, end] = [times_ns.start, times_ns.end]
            .map(|t_ns| sample_at(t_ns - loaded.preview.manifest.start_ns));
        // The files are opened for each request, since Windows could not replace them in a cut.
        AudioTrack::open(&loaded.audio_files).read(start, (end - start) as usize)
    }

    /// Notes that the tester has looked at the typed text, and that it may be uploaded.
    pub fn keep_typed(&self, request: &TypedTextRequest) -> Result<()> {
        let loaded = self.load(true)?;
        ensure!(loaded.revision == request.revision, CHANGED);
        Reviewed { kept_ns: loaded.typed_ns.clone() }.write(&self.folder.path)
    }

    pub fn cut_extent(&self, request: &CutRequest) -> Result<CutExtent> {
        let (loaded, chosen) = self.chosen_steps(request)?;
        let preview = &loaded.preview;
        let erased = steps_during(preview, preview.cut_range_ns(&chosen));
        let time = |steps: Range<usize>| seconds(preview.manifest.fps.start_ns(steps.len() as i64));
        let before = time(erased.start..chosen.start);
        Ok(CutExtent { before, after: time(chosen.end..erased.end), seconds: time(erased) })
    }

    pub fn cut(&self, request: &CutRequest) -> Result<()> {
        let (loaded, chosen) = self.chosen_steps(request)?;
        let span_ns = loaded.preview.cut_range_ns(&chosen);
        drop(loaded);
        self.cut_all(&request.revision, vec![span_ns])
    }

    /// Erases every span that looks like typed text.
    pub fn erase_typed(&self, request: &TypedTextRequest) -> Result<()> {
        let loaded = self.load(true)?;
        let mut spans_ns: Vec<_> =
            loaded.typed.iter().map(|steps| loaded.preview.cut_range_ns(steps)).collect();
        drop(loaded);
        spans_ns.dedup_by(|next, merged| {
            let touches = next.start <= merged.end;
            if touches {
                merged.end = merged.end.max(next.end);
            }
            touches
        });
        self.cut_all(&request.revision, spans_ns)
    }

    fn chosen_steps(&self, request: &CutRequest) -> Result<(Arc<Loaded>, Range<usize>)> {
        let loaded = self.load(true)?;
        ensure!(loaded.revision == request.revision, CHANGED);
        loaded.steps(&request.id, request.span).map(|steps| (loaded, steps))
    }

    /// The caller must have dropped its [`Loaded`], since Windows may not replace an open video.
    fn cut_all(&self, seen_revision: &str, spans_ns: Vec<Range<i64>>) -> Result<()> {
        // The cache stays locked, so that no video is opened again meanwhile.
        let mut cache = lock(&self.cache);
        cache.retain(|loaded| loaded.path != self.folder.path);
        ensure!(self.revision()? == seen_revision, CHANGED);
        spans_ns.into_iter().try_for_each(|span| playtrace_curator::cut(&self.folder.path, span))
    }

    /// A hash that changes when any file does. Fails if a file is a link that leads outside.
    fn revision(&self) -> Result<String> {
        let path = &self.folder.path;
        let files = [
            recording::event_files(path)?,
            recording::video_segments(path)?,
            recording::audio_segments(path)?,
        ]
        .concat();
        let files = files.into_iter().chain([Manifest::FILE.into()]);
        let stamps = files.map(|file| self.folder.stamp(file)).collect::<Result<Vec<_>>>()?;
        Ok(sha256_of(format!("{stamps:?}").as_bytes()))
    }

    /// A hash that changes with each cut, and stays the same while the recording only grows.
    fn footage_digest(&self) -> Result<String> {
        self.folder.file(Cuts::FILE)?;
        // A cut is noted before it is committed, so its staging folder counts too.
        let is_cutting = self.folder.path.join(recording::CUT_FOLDER).exists();
        let cuts = Cuts::read_or_default(&self.folder.path)?.before;
        Ok(sha256_of(format!("{cuts:?} {is_cutting}").as_bytes())[..16].into())
    }

    /// A recording that is still growing is read again only with `refresh`, not for every frame.
    /// One that has been cut is always read again, as the open videos still have the erased frames.
    fn load(&self, refresh: bool) -> Result<Arc<Loaded>> {
        let mut cache = lock(&self.cache);
        let cached = cache.extract_if(.., |loaded| loaded.path == self.folder.path).next();
        let is_current = |cached: &Loaded| -> Result<bool> {
            Ok(cached.footage == self.footage_digest()?
                && (!refresh || cached.revision == self.revision()?))
        };
        let loaded = match cached {
            Some(cached) if is_current(&cached)? => cached,
            _ => Arc::new(self.read()?),
        };
        if cache.len() == MAX_CACHED {
            cache.remove(0);
        }
        cache.push(loaded.clone());
        Ok(loaded)
    }

    fn read(&self) -> Result<Loaded> {
        let path = self.folder.path.clone();
        // This checks the links, so that an interrupted cut is never finished through one.
        self.revision()?;
        let has_dropped_a_cut = playtrace_curator::finish_cut(&path)?;
        let revision = self.revision()?;
        let footage = self.footage_digest()?;
        let mut timelines = Vec::new();
        let mut preview = Preview::read(&path, |step| {
            timelines.extend((step.step == 0).then(Timeline::default));
            timelines.last_mut().expect("step 0 comes first").push(step);
        })?;
        preview.losses.extend(has_dropped_a_cut.then(|| CUT_DROPPED.into()));
        let timelines = timelines.into_iter().map(Arc::new).collect();
        let audio_files = recording::audio_segments(&path)?;
        let typed_ns = spans_in_recording(&path, &[])?;
        let typed = typed_ns.iter().map(|span_ns| steps_during(&preview, span_ns.clone()));
        // Text that was typed while there was no picture is erased by a cut of the step before it.
        let or_step_before = |steps: Range<usize>| match steps.is_empty() {
            true => steps.start.saturating_sub(1)..steps.start.max(1),
            false => steps,
        };
        let typed = typed.filter(|_| !preview.steps.is_empty()).map(or_step_before).collect();
        Ok(Loaded { path, revision, footage, preview, timelines, audio_files, typed_ns, typed })
    }
}

impl Loaded {
    fn row(&self, index: usize) -> EpisodeRow {
        let Manifest { id, game, tester, task, fps, .. } = self.preview.manifest.clone();
        EpisodeRow {
            episode_id: episode_id(index),
            recording_id: id,
            game,
            tester: tester.unwrap_or_default(),
            task: task.unwrap_or_default(),
            split: None,
            rate: fps,
            steps: self.preview.episodes[index].len(),
            has_video: true,
            has_audio: !self.audio_files.is_empty(),
            footage: self.footage.clone(),
        }
    }

    fn episode_index(&self, id: &str) -> Result<usize> {
        let unknown = || format!("{} has no {id}; choose one of its episodes", self.path.display());
        (0..self.timelines.len()).find(|&index| episode_id(index) == id).with_context(unknown)
    }

    /// Converts a span of an episode to steps of the whole recording.
    fn steps(&self, id: &str, span: Span) -> Result<Range<usize>> {
        let index = self.episode_index(id)?;
        let steps = self.row(index).check_span(span)?;
        let offset = self.preview.episodes[index].start;
        Ok(offset + steps.start..offset + steps.end)
    }
}

fn episode_id(index: usize) -> String {
    format!("Episode {}", index + 1)
}

fn steps_during(preview: &Preview, span_ns: Range<i64>) -> Range<usize> {
    let steps_before = |edge_ns| preview.steps.partition_point(|(t_ns, _)| *t_ns < edge_ns);
    steps_before(span_ns.start)..steps_before(span_ns.end)
}
