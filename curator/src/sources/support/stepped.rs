//! Helps the formats that have a row for each frame, such as VPT and LeRobot.

use anyhow::Result;
use playtrace_media::Frame;
use playtrace_schemas::{Rate, corpus::Step};

use crate::{
    align::resample::resample,
    timeline::{Emit, MOTION_WITHOUT_STEP, RepairLog, SourceStep, left_out},
};

pub struct Rows {
    pub steps: Vec<Step>,
    pub episode_lengths: Vec<usize>,
    pub rate: Rate,
    /// Each row's frame, if the video has it. This is `None` for a source with no video.
    pub frames: Option<Vec<Option<Frame>>>,
    /// What messages call the video.
    pub video_name: String,
}

impl Rows {
    /// Emits the rows, resampled to `rate`. A row with no frame is left out, and ends its episode.
    pub fn emit_at(self, rate: Rate, repairs: &mut RepairLog, emit: &mut Emit) -> Result<()> {
        let frame = |row: usize| self.frames.as_ref().and_then(|frames| frames[row].clone());
        let is_lost =
            |row: &usize| self.frames.as_ref().is_some_and(|frames| frames[*row].is_none());
        let mut rows = 0..self.steps.len();
        for &length in &self.episode_lengths {
            let episode: Vec<usize> = rows.by_ref().take(length).collect();
            for run in episode.split(is_lost).filter(|run| !run.is_empty()) {
                let resampled = resample(&self.steps[run[0]..][..run.len()], self.rate, rate);
                repairs.count(MOTION_WITHOUT_STEP, resampled.lost_motions);
                for (index, (row_in_run, step)) in resampled.steps.into_iter().enumerate() {
                    let frame = frame(run[row_in_run]);
                    emit(SourceStep {
                        starts_episode: index == 0,
                        step,
                        frame,
                        ..SourceStep::default()
                    })?;
                }
            }
        }
        let lost = (0..self.steps.len()).filter(is_lost).count();
        let explanation = format!("its video {} lacks some frames; rows left out", self.video_name);
        repairs.count_loss("row_without_frame", lost, explanation);
        repairs.leave_out(left_out::DAMAGED_VIDEO, self.rate.start_ns(lost as i64));
        Ok(())
    }
}
