//! Joins a recording's chunks, in order, into its video, its audio and its table of evidence.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use playtrace_media::VideoWriter;
use playtrace_schemas::corpus::{LiveFile, Step, flag};

use super::chunk::{Chunk, Format, MeasuredStep};
use crate::{
    audio::AudioBuilder,
    features::{evidence::Evidence, motion::Pyramid, statistics::mix_bits},
    store::{EVIDENCE, StagedTable, Staging, VIDEO},
    timeline::{
        MARK_WITHOUT_STEP, MOTION_WITHOUT_STEP, RepairLog, SourceInfo, SourceStep, left_out,
    },
};

/// The files that were staged for one source.
pub struct Ingested {
    pub evidence: LiveFile,
    pub video: Option<LiveFile>,
    pub audio: Option<LiveFile>,
    pub has_pad: bool,
    pub steps: u64,
}

pub struct Writer<'a> {
    info: &'a SourceInfo,
    staging: &'a Staging,
    evidence: StagedTable<Evidence>,
    video: Option<(PathBuf, VideoWriter)>,
    audio: AudioBuilder,
    /// This holds the last step's picture, unless that was lost.
    last_picture: Option<Pyramid>,
    steps: usize,
    steps_in_episode: u32,
    lost_steps: usize,
    lost_marks: usize,
    has_pad: bool,
}

impl<'a> Writer<'a> {
    pub fn create(info: &'a SourceInfo, staging: &'a Staging) -> Result<Self> {
        Ok(Self {
            info,
            staging,
            evidence: StagedTable::create(staging)?,
            video: None,
            audio: AudioBuilder::new(info.rate),
            last_picture: None,
            steps: 0,
            steps_in_episode: 0,
            lost_steps: 0,
            lost_marks: 0,
            has_pad: false,
        })
    }

    pub fn write(&mut self, Chunk { mut steps, lost_marks, video, ends }: Chunk) -> Result<()> {
        let (first, last) = ends.unzip();
        let last = last.filter(|_| matches!(steps.last(), Some(Some(_))));
        let before = std::mem::replace(&mut self.last_picture, last);
        // Only here can a chunk's first picture be compared with the one before it.
        if let Some(Some(step)) = steps.first_mut() {
            match first.zip(before).filter(|_| !step.starts_episode) {
                Some((first, before)) => step.evidence.motion = Some(first.motion_since(&before)),
                None => step.starts_episode = true,
            }
        }
        if let Some((encoded, Format { size, rate, matrix, .. })) = video {
            let matrix = matrix.unwrap_or_default();
            let (_, writer) = match &mut self.video {
                Some(video) => video,
                none => {
                    let draft = self.staging.draft();
                    let writer = VideoWriter::for_chunks(&draft, size, rate, matrix)?;
                    none.insert((draft, writer))
                }
            };
            writer.append(encoded, self.steps as i64)?;
        }
        self.lost_marks += lost_marks;
        self.lost_steps += steps.iter().filter(|step| step.is_none()).count();
        steps.into_iter().flatten().try_for_each(|step| self.push(step))
    }

    pub fn write_without_picture(&mut self, source_step: SourceStep) -> Result<()> {
        let SourceStep { starts_episode, mut step, signals, .. } = source_step;
        step.frame_t_ns = None;
        step.flags.push(flag::NO_PICTURE.into());
        let evidence =
            Evidence { signature: input_signature(&step), step, signals, ..Evidence::default() };
        self.push(MeasuredStep { starts_episode, evidence, audio: None })
    }

    pub fn finish(self, repairs: &mut RepairLog) -> Result<Ingested> {
        let its_video = self.info.video_phrase();
        ensure!(
            self.steps > 0 || self.lost_steps == 0,
            "no frame of {its_video} can be decoded; fetch or copy it again"
        );
        ensure!(
            self.steps > 0,
            "it has no step with both a picture and the focus; check that the game was in front, \
             and that the recording was copied whole"
        );
        let without_video = if self.info.has_video { 0 } else { self.steps };
        let missing = format!("{its_video} is not with it; steps kept with no picture");
        repairs.count_loss("row_without_video", without_video, missing);
        let damaged = format!("{its_video} is cut off or damaged; steps left out");
        repairs.count_loss("step_without_frame", self.lost_steps, damaged);
        repairs.count(MARK_WITHOUT_STEP, self.lost_marks);
        repairs.explain_loss(
            MOTION_WITHOUT_STEP,
            "at this rate, some changes of mode have no picture; moves of the mouse left out",
        );
        repairs.leave_out(left_out::DAMAGED_VIDEO, self.info.rate.start_ns(self.lost_steps as i64));
        let id = &self.info.id;
        let video = self.video.map(|(draft, writer)| {
            writer.finish()?;
            self.staging.seal(&draft, VIDEO, id)
        });
        Ok(Ingested {
            evidence: self.evidence.seal(self.staging, EVIDENCE, id)?,
            video: video.transpose()?,
            audio: self.audio.finish(id, self.staging, repairs)?,
            has_pad: self.has_pad,
            steps: self.steps as u64,
        })
    }

    fn push(
        &mut self,
        MeasuredStep { starts_episode, mut evidence, audio }: MeasuredStep,
    ) -> Result<()> {
        self.audio.push(audio);
        evidence.step.step = if starts_episode { 0 } else { self.steps_in_episode };
        self.steps += 1;
        self.steps_in_episode = evidence.step.step + 1;
        self.has_pad |= evidence.step.pad_axes.is_some();
        self.evidence.push(evidence)
    }
}

/// Hashes a step's motion and state. Held keys alone are too much alike to tell recordings apart.
fn input_signature(step: &Step) -> u64 {
    let state = step.state.iter().flatten().flatten();
    let numbers = [&step.mouse_dx, &step.mouse_dy].into_iter().chain(state);
    numbers.fold(0, |hash, number| mix_bits(hash ^ number.to_bits()))
}
