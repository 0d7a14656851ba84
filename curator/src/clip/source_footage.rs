//! Takes a clip's pictures from the source recording, at its own size and rate.
//!
//! The source still has all that the corpus left out. A frame of it is therefore used only if it
//! was captured between the pictures of two consecutive steps that the clip may show, or is one of
//! those pictures. The corpus's masks are then drawn over it.

use std::{
    f64::consts::TAU,
    ops::{Range, RangeInclusive},
};

use anyhow::{Context, Result, bail, ensure};
use playtrace_media::{Frame, FrameDecoder, Picture, draw_cursor};
use playtrace_schemas::{
    Rate, SECOND_NS, Size,
    corpus::{Crop, Entry, Step, StepTime},
    profile::Region,
};

use super::{excerpt::Excerpt, render::Footage, types::PictureOrigin};
use crate::{
    features::runs::runs_where,
    privacy::RedactionPlan,
    timeline::{Input, RepairLog, SourceStep, Sprite},
};

/// The source is read in steps of this rate, which is high enough to see each of its frames.
const SAMPLE_RATE: Rate = Rate::hz(240);
const MAX_JITTER_TICKS: f64 = 0.25;
const DAMAGED: &str = "the video of its source is damaged at these steps";

/// What the source shows from one moment on.
#[derive(Clone)]
struct Sample {
    t_ns: i64,
    /// When its frame was captured.
    captured_ns: i64,
    frame: Frame,
    masks: Vec<Region>,
    cursor: Option<(Sprite, [f64; 2])>,
}

/// Consecutive steps that the clip may show, with the samples that are allowed in them.
struct Run {
    /// The steps' indices in the excerpt.
    steps: Range<usize>,
    /// The capture times of the first step's picture and of the last's.
    captured_ns: RangeInclusive<i64>,
    end_ns: i64,
    samples: Vec<Sample>,
}

pub struct SourceFootage {
    runs: Vec<Run>,
    /// The moment of the source that the clip's first frame shows.
    start_ns: i64,
    crop: Option<Crop>,
    size: Size,
    rate: Rate,
    decoder: FrameDecoder,
}

impl SourceFootage {
    /// Reads the source's log once, and returns the footage of each excerpt. It decodes nothing.
    pub fn read(
        input: &dyn Input,
        entry: &Entry,
        excerpts: &[Excerpt],
    ) -> Result<Vec<Result<Self>>> {
        let mut repairs = RepairLog::default();
        let (info, source) = input.open(Some(SAMPLE_RATE), &mut repairs)?;
        let rules = entry.redaction.without(&info.redaction);
        let plan = RedactionPlan::from_input(&rules, input)?.cropped(entry.crop);

        let mut runs: Vec<Vec<Run>> = excerpts.iter().map(runs_of).collect();
        let start_ns = runs.iter().flatten().map(|run| *run.captured_ns.start()).min();
        let end_ns = runs.iter().flatten().map(|run| run.end_ns).max();
        let mut is_past_end = false;
        let result = plan.apply(source, SAMPLE_RATE)(&mut repairs, &mut |source_step| {
            let t_ns = source_step.step.t_ns;
            if Some(t_ns.saturating_sub(SECOND_NS)) > end_ns {
                is_past_end = true;
                bail!("the rest of the source is not needed");
            } else if Some(t_ns) >= start_ns {
                runs.iter_mut().flatten().for_each(|run| run.offer(&source_step));
            }
            Ok(())
        });
        if !is_past_end {
            result.context("its source cannot be read")?;
        }
        let footage = |(excerpt, runs)| Self::new(excerpt, runs, info.frame_rate);
        Ok(excerpts.iter().zip(runs).map(footage).collect())
    }

    fn new(excerpt: &Excerpt, runs: Vec<Run>, declared_rate: Option<Rate>) -> Result<Self> {
        ensure!(
            runs.iter().all(|run| !run.samples.is_empty()),
            "its source has no frames for these steps"
        );
        // A window may have been resized within the clip, and the size at the mark matters most.
        let run = run_with(&runs, excerpt.mark.unwrap_or(0));
        let frame = run.sample_at(excerpt.subject().t_ns).frame.clone();
        let mut decoder = FrameDecoder::default();
        let size = decoder.decode(&frame)?.context(DAMAGED)?.size();
        let crop = excerpt.entry.crop;
        let size = crop.map_or(size, |crop| crop.in_frame(size).size()).encodable();
        let rate = declared_rate.or_else(|| frame.usual_rate()).unwrap_or(excerpt.entry.rate);
        let start_ns = between_frames(&runs, excerpt.first().t_ns, rate);
        Ok(Self { runs, start_ns, crop, size, rate, decoder })
    }
}

impl Footage for SourceFootage {
    fn origin(&self) -> PictureOrigin {
        PictureOrigin::Source
    }

    fn size(&self) -> Size {
        self.size
    }

    fn rate(&self) -> Rate {
        self.rate
    }

    fn picture(&mut self, index: usize, offset_ns: i64) -> Result<Option<Picture>> {
        let t_ns = self.start_ns + offset_ns;
        let Sample { frame, masks, cursor, .. } = run_with(&self.runs, index).sample_at(t_ns);
        let reader = self.decoder.decode(frame)?.context(DAMAGED)?;
        let mut picture = reader.cropped_picture(self.crop, self.size)?;
        masks.iter().for_each(|&mask| picture.black_out(mask));
        if let Some((sprite, at)) = cursor {
            draw_cursor(&mut picture, &sprite.image, *at, sprite.window);
        }
        Ok(Some(picture))
    }
}

impl Run {
    /// Keeps a step of the source if its picture is allowed here, and differs from the last.
    fn offer(&mut self, SourceStep { step, frame, masks, sprite, .. }: &SourceStep) {
        let is_allowed = self.captured_ns.contains(&picture_ns(step)) && step.t_ns < self.end_ns;
        let Some(frame) = frame.as_ref().filter(|_| is_allowed) else { return };
        let pointer = step.cursor_x.zip(step.cursor_y).map(<[f64; 2]>::from);
        let cursor = sprite.clone().zip(pointer);
        let position = |cursor: &Option<(Sprite, [f64; 2])>| cursor.as_ref().map(|(_, at)| *at);
        let is_repeat = self.samples.last().is_some_and(|last| {
            last.frame == *frame
                && last.masks == *masks
                && position(&last.cursor) == position(&cursor)
        });
        if !is_repeat {
            self.samples.push(Sample {
                t_ns: step.t_ns,
                captured_ns: picture_ns(step),
                frame: frame.clone(),
                masks: masks.clone(),
                cursor,
            });
        }
    }

    fn sample_at(&self, t_ns: i64) -> &Sample {
        let later = self.samples.partition_point(|sample| sample.t_ns <= t_ns);
        &self.samples[later.saturating_sub(1)]
    }
}

/// Returns the time near `t_ns` that lies midway between two frames of the source. Frames come a
/// little early or late, and only ticks that start from there find each frame exactly once.
fn between_frames(runs: &[Run], t_ns: i64, rate: Rate) -> i64 {
    let tick_ns = SECOND_NS as f64 / rate.per_second() as f64;
    // The frames' phases within a tick are angles, so their mean is taken on a circle.
    let mut sum = [0.0; 2];
    for sample in runs.iter().flat_map(|run| &run.samples) {
        let (sine, cosine) = (TAU * (sample.captured_ns - t_ns) as f64 / tick_ns).sin_cos();
        sum = [sum[0] + sine, sum[1] + cosine];
    }
    let phase = sum[0].atan2(sum[1]) / TAU;
    // The first frame is then the last one that was captured by `t_ns`, give or take some jitter.
    let earlier_phase = if phase > MAX_JITTER_TICKS { phase - 1.0 } else { phase };
    t_ns + ((earlier_phase + 0.5) * tick_ns) as i64 + SAMPLE_RATE.start_ns(1) / 2
}

fn runs_of(excerpt: &Excerpt) -> Vec<Run> {
    let step = |index: usize| excerpt.steps[index].as_ref().expect("a run has only shown steps");
    let run = |steps: Range<usize>| {
        let last = step(steps.end - 1);
        Run {
            captured_ns: picture_ns(step(steps.start))..=picture_ns(last),
            end_ns: last.t_ns + excerpt.entry.rate.start_ns(1),
            steps,
            samples: Vec::new(),
        }
    };
    runs_where(0..excerpt.steps.len(), |index| excerpt.steps[index].is_some()).map(run).collect()
}

fn run_with(runs: &[Run], index: usize) -> &Run {
    runs.iter().find(|run| run.steps.contains(&index)).expect("each shown step is in a run")
}

fn picture_ns(step: &Step) -> i64 {
    StepTime::from(step).picture_ns()
}
