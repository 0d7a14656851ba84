//! Joins a recording's parts, in order, into its video and its table of evidence.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use playtrace_media::VideoWriter;
use playtrace_schemas::corpus::{LiveFile, Step, flag};

use super::part::{Format, Part, Seen};
use crate::{
    features::{evidence::Evidence, motion::Glance, statistics::scrambled},
    store::{Draft, EVIDENCE, Staging, VIDEO},
    timeline::{MOTION_WITHOUT_STEP, Moment, Repairs, SourceInfo, left_out},
};

pub struct Ingested {
    pub evidence: LiveFile,
    pub video: Option<LiveFile>,
    pub has_pad: bool,
    pub steps: u64,
}

pub struct Writer<'a> {
    info: &'a SourceInfo,
    staging: &'a Staging,
    evidence: Draft<Evidence>,
    video: Option<(PathBuf, VideoWriter)>,
    /// Of the last step, unless its picture was lost.
    last_glance: Option<Glance>,
    steps: usize,
    steps_in_episode: u32,
    lost_steps: usize,
    has_pad: bool,
}

impl<'a> Writer<'a> {
    pub fn create(info: &'a SourceInfo, staging: &'a Staging) -> Result<Self> {
        let (video, last_glance, steps, steps_in_episode, lost_steps, has_pad) = Default::default();
        let evidence = Draft::create(staging)?;
        Ok(Self {
            info,
            staging,
            evidence,
            video,
            last_glance,
            steps,
            steps_in_episode,
            lost_steps,
            has_pad,
        })
    }

    pub fn write(&mut self, Part { mut steps, video, ends }: Part) -> Result<()> {
        let (first, last) = ends.map(|[first, last]| (first, last)).unzip();
        let last = last.filter(|_| matches!(steps.last(), Some(Some(_))));
        let before = std::mem::replace(&mut self.last_glance, last);
        if let Some(Some(seen)) = steps.first_mut() {
            match first.zip(before).filter(|_| !seen.starts_episode) {
                Some((first, before)) => seen.evidence.sight = Some(first.since(&before)),
                None => seen.starts_episode = true,
            }
        }
        if let Some((part, Format { size, rate, matrix, .. })) = video {
            let (_, writer) = match &mut self.video {
                Some(video) => video,
                none => {
                    let draft = self.staging.draft();
                    let writer =
                        VideoWriter::for_parts(&draft, size, rate, matrix.unwrap_or_default())?;
                    none.insert((draft, writer))
                }
            };
            writer.append(part, self.steps as i64)?;
        }
        self.lost_steps += steps.iter().filter(|seen| seen.is_none()).count();
        steps.into_iter().flatten().try_for_each(|seen| self.push(seen))
    }

    pub fn write_without_picture(
        &mut self,
        Moment { starts_episode, mut step, signals, .. }: Moment,
    ) -> Result<()> {
        step.frame_t_ns = None;
        step.flags.push(flag::NO_PICTURE.into());
        let evidence =
            Evidence { signature: signature_of_input(&step), step, signals, ..Evidence::default() };
        self.push(Seen { starts_episode, evidence })
    }

    pub fn finish(self, repairs: &mut Repairs) -> Result<Ingested> {
        let its_video = self.info.its_video();
        ensure!(
            self.steps > 0 || self.lost_steps == 0,
            "no frame of {its_video} can be decoded; fetch or copy it again"
        );
        ensure!(
            self.steps > 0,
            "it has no step with both a picture and the focus; check that the game was in front, \
             and that the recording was copied whole"
        );
        let blind_steps = if self.info.has_video { 0 } else { self.steps };
        repairs.lose(
            "row_without_video",
            blind_steps,
            format!("{its_video} is not with it; steps kept with no picture"),
        );
        repairs.lose(
            "step_without_frame",
            self.lost_steps,
            format!("{its_video} is cut off or damaged; steps left out"),
        );
        repairs.lose_counted(
            MOTION_WITHOUT_STEP,
            "at this rate, some changes of mode have no picture; moves of the mouse left out",
        );
        repairs.leave_out(left_out::DAMAGED_VIDEO, self.info.rate.start_ns(self.lost_steps as i64));
        let (staging, id) = (self.staging, &self.info.id);
        let video = self
            .video
            .map(|(draft, video)| video.finish().and_then(|()| staging.seal(&draft, VIDEO, id)));
        Ok(Ingested {
            evidence: self.evidence.seal(staging, EVIDENCE, id)?,
            video: video.transpose()?,
            has_pad: self.has_pad,
            steps: self.steps as u64,
        })
    }

    fn push(&mut self, Seen { starts_episode, mut evidence }: Seen) -> Result<()> {
        evidence.step.step = if starts_episode { 0 } else { self.steps_in_episode };
        (self.steps, self.steps_in_episode) = (self.steps + 1, evidence.step.step + 1);
        self.has_pad |= evidence.step.pad_axes.is_some();
        self.evidence.push(evidence)
    }
}

/// Held keys alone are too much alike to know a recording by.
fn signature_of_input(step: &Step) -> u64 {
    let numbers = [step.mouse_dx, step.mouse_dy]
        .into_iter()
        .chain(step.state.iter().flatten().flatten().copied());
    numbers.fold(0, |hash, number| scrambled(hash ^ number.to_bits()))
}
