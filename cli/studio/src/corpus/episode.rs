//! One episode of a corpus: its timeline, its frames and sound, and a world model's prompt made from it.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use playtrace_media::{AudioReader, Scaler, VideoReader};
use playtrace_schemas::{
    Size,
    audio::{SILENCE, Sample, first_sample_of_step},
    corpus::{Entry, Step, read_rows},
    protocol::{
        dream::Frame,
        policy::{Input, WHEEL_AWAY, WHEEL_TOWARD},
    },
};
use serde::Deserialize;

use super::{
    edits, placement,
    reader::{CURATE_AGAIN, StoredEpisode},
    state::Corpus,
};
use crate::player::{
    episode::{EpisodeView, Timeline},
    frames::{FrameStrip, StepsRequest},
};

pub fn read(corpus: &Corpus, id: &str) -> Result<EpisodeView> {
    let episode = corpus.reader.find_episode(id)?;
    let mut edits = edits::read(corpus, &episode)?;
    let [previous, next] = corpus.reader.neighbours(&episode)?;
    let StoredEpisode { entry, row, rows } = episode;
    let path = corpus.reader.verified_path(&entry.steps)?;
    let mut timeline = Timeline::default();
    let mut frozen = Vec::new();
    read_rows(&path, None, Some(rows.clone()), |step| {
        if corpus.reader.subset_name().is_some() {
            placement::add_frozen(&mut frozen, &step);
        }
        let is_selected = entry.is_selected((rows.start + timeline.steps()) as u32);
        timeline.push(step);
        if !is_selected {
            timeline.leave_last_out();
        }
        Ok(())
    })?;
    ensure!(timeline.steps() == row.steps, "{} lacks steps; {CURATE_AGAIN}", path.display());
    edits.corrections.splice(..0, frozen);
    let timeline = Arc::new(timeline);
    Ok(EpisodeView { row, previous, next, pad_slots: entry.pad_slots, timeline, edits })
}

pub fn frames(corpus: &Corpus, request: &StepsRequest) -> Result<Vec<u8>> {
    let StoredEpisode { entry, row, rows, .. } = corpus.reader.find_episode(&request.id)?;
    request.check_footage(&row.footage)?;
    let frames = row.check_span(request.frames_span()?)?.map(|step| rows.start + step);
    let mut strip = FrameStrip::default();
    decode(corpus, &entry, frames, |video| strip.push(Some(video)))?;
    strip.into_png()
}

pub fn audio(corpus: &Corpus, request: &StepsRequest) -> Result<Vec<Sample>> {
    let StoredEpisode { entry, row, rows, .. } = corpus.reader.find_episode(&request.id)?;
    request.check_footage(&row.footage)?;
    let steps = row.check_span(request.audio_span()?)?;
    let [start, end] =
        [steps.start, steps.end].map(|step| first_sample_of_step(rows.start + step, entry.rate));
    let path = corpus.reader.path(entry.audio.as_ref().context("this episode has no sound")?)?;
    let mut reader = AudioReader::open(&path).context(CURATE_AGAIN)?.context(CURATE_AGAIN)?;
    let mut samples = vec![SILENCE; (end - start) as usize];
    reader.seek(start)?;
    reader.read(start, &mut samples).map(|()| samples)
}

#[derive(Deserialize)]
pub struct PromptRequest {
    id: String,
    /// The step of the prompt's last frame.
    step: usize,
    context: u8,
    frame_rate: f64,
    size: Size,
    axes: Vec<String>,
}

/// The frames that lead up to a step, scaled exactly as a world model's training frames are.
pub fn prompt(corpus: &Corpus, request: PromptRequest) -> Result<Vec<Frame>> {
    let PromptRequest { id, step, context, frame_rate, size, axes } = request;
    let StoredEpisode { entry, row, rows, .. } = corpus.reader.find_episode(&id)?;
    let stride = entry.rate.stride(frame_rate);
    let last = rows.start + row.check_span([step, step.saturating_add(1)])?.start;
    let first = last - (step / stride).min(usize::from(context).saturating_sub(1)) * stride;
    let mut steps = Vec::new();
    read_rows(&corpus.reader.verified_path(&entry.steps)?, None, Some(first..last), |step| {
        steps.push(step);
        Ok(())
    })?;
    let slots: Vec<_> =
        axes.iter().map(|axis| entry.pad_slots.iter().position(|slot| slot == axis)).collect();
    let inputs = steps.chunks(stride).map(|steps| merge_inputs(steps, &slots));
    let inputs = [Input::default()].into_iter().chain(inputs);

    let mut scaler = Scaler::default();
    let pictures = decode(corpus, &entry, (first..=last).step_by(stride), |video| {
        let mut rgb = vec![0; 3 * size.pixels()];
        scaler.write_rgb(video, size, &mut rgb).map(|()| rgb)
    })?;
    let frames = pictures.into_iter().zip(inputs);
    Ok(frames.map(|(rgb, input)| Frame { rgb, tokens: Vec::new(), input }).collect())
}

/// Decodes frames of a recording's video, whose numbers must rise, and calls `take` on each.
fn decode<T>(
    corpus: &Corpus,
    entry: &Entry,
    numbers: impl Iterator<Item = usize> + Clone,
    mut take: impl FnMut(&mut VideoReader) -> Result<T>,
) -> Result<Vec<T>> {
    let path = corpus.reader.path(entry.video.as_ref().context("this episode has no video")?)?;
    let mut video = VideoReader::open_unprobed(&path).context(CURATE_AGAIN)?;
    video.seek_frame(numbers.clone().next().unwrap_or(0) as i64, entry.rate)?;
    let decode_frame = |number| {
        let exists = video.advance_to_frame(number as i64, entry.rate)?;
        ensure!(exists, "{} lacks frame {number}; {CURATE_AGAIN}", path.display());
        take(&mut video)
    };
    numbers.map(decode_frame).collect()
}

/// Sums the steps' mouse motion, averages the pad's axes in `slots`, and holds whatever any holds.
fn merge_inputs(steps: &[Step], slots: &[Option<usize>]) -> Input {
    let sum = |value: &dyn Fn(&Step) -> f32| steps.iter().map(value).sum::<f32>();
    let mean = |slot: &Option<usize>| {
        let axis = |step: &Step| step.pad_axes.as_ref()?.get((*slot)?).copied();
        sum(&|step| axis(step).unwrap_or(0.0)) / steps.len() as f32
    };
    let mut held = Vec::new();
    for step in steps {
        let pad_buttons = step.pad_buttons.iter().flatten();
        held.extend(step.keys.iter().chain(&step.buttons).chain(pad_buttons).cloned());
        let wheel = if step.wheel > 0.0 { WHEEL_AWAY } else { WHEEL_TOWARD };
        held.extend((step.wheel != 0.0).then(|| wheel.into()));
    }
    held.sort();
    held.dedup();
    let mouse = [sum(&|step| step.mouse_dx as f32), sum(&|step| step.mouse_dy as f32)];
    Input { held, mouse, axes: slots.iter().map(mean).collect() }
}
