//! For sources that come in steps, whose rows pair with frames by number.

use anyhow::Result;
use playtrace_media::Frame;
use playtrace_schemas::{Rate, corpus::Step};

use crate::{
    resample::resample,
    timeline::{Emit, Moment, Repairs, left_out},
};

pub struct Rows {
    pub steps: Vec<Step>,
    pub episode_lengths: Vec<usize>,
    pub rate: Rate,
    /// One for each row up to the video's end, or `None` with no video.
    pub frames: Option<Vec<Frame>>,
}

impl Rows {
    /// Rows beyond the video are left out.
    pub fn emit_at(self, rate: Rate, repairs: &mut Repairs, emit: &mut Emit) -> Result<()> {
        let rows = self.steps.len();
        let paired = self.frames.as_ref().map_or(rows, |frames| frames.len().min(rows));
        let mut first = 0;
        for length in self.episode_lengths {
            let episode = &self.steps[first.min(paired)..(first + length).min(paired)];
            for (index, (shown, step)) in resample(episode, self.rate, rate).enumerate() {
                let frame = self.frames.as_ref().map(|frames| frames[first + shown].clone());
                emit(Moment { starts_episode: index == 0, step, frame, ..Moment::default() })?;
            }
            first += length;
        }
        let cut_off = "its video is damaged, or shorter than its log; rows left out";
        repairs.lose("row_without_frame", rows - paired, cut_off);
        repairs.leave_out(left_out::DAMAGED_VIDEO, self.rate.start_ns((rows - paired) as i64));
        Ok(())
    }
}
