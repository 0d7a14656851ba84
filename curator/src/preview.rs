//! Previews a recording: aligns it as curation would, with nothing decoded or written.

use std::{ops::Range, path::Path};

use anyhow::Result;
use playtrace_media::Frame;
use playtrace_schemas::{
    corpus::{Step, flag},
    document::Document,
    recording::Manifest,
};

use crate::{
    sources::Native,
    tasks::catch_panic,
    timeline::{Input, RepairLog, SourceStep},
};

/// A preview has a step for each frame that was to be captured.
pub struct Preview {
    pub manifest: Manifest,
    /// Each episode is a range of `steps`.
    pub episodes: Vec<Range<usize>>,
    /// Each step has its start, and its picture unless that is lost.
    pub steps: Vec<(i64, Option<Frame>)>,
    pub losses: Vec<String>,
}

impl Preview {
    /// Calls `visit` with each step, which has no mode.
    pub fn read(recording: &Path, mut visit: impl FnMut(Step)) -> Result<Self> {
        let manifest = Manifest::read(recording)?;
        let source = Native(recording.into());
        let mut episodes: Vec<Range<usize>> = Vec::new();
        let mut steps = Vec::new();
        let half_step_ns = manifest.fps.start_ns(1) / 2;
        let mut take = |SourceStep { starts_episode, mut step, frame, .. }| {
            episodes.extend(starts_episode.then_some(steps.len()..steps.len()));
            let episode = episodes.last_mut().expect("the first step starts an episode");
            step.step = episode.len() as u32;
            episode.end += 1;
            step.flags.extend(frame.is_none().then(|| flag::NO_PICTURE.into()));
            // Frames come a little early or late, and the last before each step would skip some.
            let near = |frame: &Frame| frame.neighbour(step.t_ns - manifest.start_ns, half_step_ns);
            steps.push((step.t_ns, frame.as_ref().and_then(near).or(frame)));
            visit(step);
            Ok(())
        };
        let mut repairs = RepairLog::default();
        let (_, read) = source.open(Some(manifest.fps), &mut repairs)?;
        catch_panic(|| read(&mut repairs, &mut take))?;
        Ok(Self { manifest, episodes, steps, losses: repairs.losses().collect() })
    }

    /// Returns the time that `steps` span.
    pub fn times_ns(&self, steps: &Range<usize>) -> Range<i64> {
        self.steps[steps.start].0..self.steps[steps.end - 1].0 + self.manifest.fps.start_ns(1)
    }

    /// Returns the time to cut so that nothing of `steps` is left. It runs from when their first
    /// picture appeared to the next key frame, as the frames before that depend on theirs.
    pub fn cut_range_ns(&self, steps: &Range<usize>) -> Range<i64> {
        let asked = self.times_ns(steps);
        let zero_ns = self.manifest.start_ns;
        let first = self.steps[steps.start].1.as_ref().map(|frame| zero_ns + frame.time_ns());
        // Input from before the first picture is in no step, and could not be chosen otherwise.
        let first = if steps.start == 0 { Some(zero_ns) } else { first };
        let later = self.steps[steps.end..].iter().filter_map(|(_, frame)| frame.as_ref());
        let mut keys_ns = later.filter_map(|frame| Some(zero_ns + frame.key_time_ns()?));
        let end_ns = keys_ns.find(|&key_ns| key_ns >= asked.end).unwrap_or(i64::MAX);
        first.map_or(asked.start, |first_ns| first_ns.min(asked.start))..end_ns
    }
}
