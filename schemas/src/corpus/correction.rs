//! One edit by a person, and the steps that it holds for.

use std::ops::Range;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::Step;
use crate::{Mode, Rate};

/// When a step starts, and when its picture was captured.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct StepTime {
    pub t_ns: i64,
    pub frame_t_ns: Option<i64>,
}

impl StepTime {
    /// The columns of the steps table that it is read from.
    pub const COLUMNS: [&str; 2] = ["t_ns", "frame_t_ns"];

    /// A step with no picture goes by its own start.
    pub fn picture_ns(self) -> i64 {
        self.frame_t_ns.unwrap_or(self.t_ns)
    }
}

impl From<&Step> for StepTime {
    fn from(step: &Step) -> Self {
        Self { t_ns: step.t_ns, frame_t_ns: step.frame_t_ns }
    }
}

/// An edit of the time from `start_ns` to just before `end_ns`, which holds at any rate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Correction {
    pub version: u32,
    pub recording_id: String,
    pub start_ns: i64,
    pub end_ns: i64,
    /// The capture times of the first and last pictures that it was made on. A cut or another rate
    /// moves the steps, and the mode must stay on these pictures.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pictures_ns: Option<[i64; 2]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exclude: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// The steps are removed from the corpus for good.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub erase: bool,
}

impl Correction {
    pub(crate) const VERSION: u32 = 2;
    pub const FOLDER: &str = "corrections";

    /// A correction of some of an episode's steps that changes nothing yet.
    pub fn for_steps(
        recording_id: &str,
        episode: &[StepTime],
        rate: Rate,
        steps: Range<usize>,
    ) -> Self {
        let (first, last) = (episode[steps.start], episode[steps.end - 1]);
        Self {
            version: Self::VERSION,
            recording_id: recording_id.into(),
            start_ns: first.t_ns,
            end_ns: episode.get(steps.end).map_or(last.t_ns + rate.start_ns(1), |next| next.t_ns),
            pictures_ns: Some([first.picture_ns(), last.picture_ns()]),
            mode: None,
            exclude: None,
            task: None,
            erase: false,
        }
    }

    pub fn covers(&self, t_ns: i64) -> bool {
        (self.start_ns..self.end_ns).contains(&t_ns)
    }

    /// The mode that it gives to a step, if any.
    pub fn mode_at(&self, step: StepTime, rate: Rate) -> Option<Mode> {
        self.mode.filter(|_| match self.pictures_ns {
            Some([first_ns, last_ns]) => {
                (first_ns..=last_ns).contains(&step.picture_ns()) && self.overlaps(step.t_ns, rate)
            }
            None => self.covers(step.t_ns),
        })
    }

    /// Whether it excludes the step that starts at `t_ns` or includes it again, if it does either.
    /// What someone excluded stays out, even as part of a longer step.
    pub fn exclusion_at(&self, t_ns: i64, rate: Rate) -> Option<bool> {
        match self.exclude {
            Some(false) if !self.erase => self.covers(t_ns).then_some(false),
            None if !self.erase => None,
            _ => self.overlaps(t_ns, rate).then_some(true),
        }
    }

    /// Ties a mode that names no pictures to those which `steps`, in order of time, show in its span.
    pub fn pin_to_pictures(&mut self, steps: &[StepTime]) {
        let [start, end] = [self.start_ns, self.end_ns]
            .map(|edge_ns| steps.partition_point(|step| step.t_ns < edge_ns));
        if self.mode.is_some() && self.pictures_ns.is_none() && start < end {
            self.version = Self::VERSION;
            self.pictures_ns = Some([steps[start].picture_ns(), steps[end - 1].picture_ns()]);
        }
    }

    fn overlaps(&self, t_ns: i64, rate: Rate) -> bool {
        t_ns < self.end_ns && self.start_ns < t_ns + rate.start_ns(1)
    }

    pub(super) fn parse(line: &str) -> Result<Self> {
        let correction: Self = serde_json::from_str(line).map_err(|cause| {
            let meant = crate::spelling::suggestion_for(&cause.to_string());
            anyhow::anyhow!("{cause}.{meant}")
        })?;
        ensure!(correction.version <= Self::VERSION, "it needs a newer playtrace");
        ensure!(correction.start_ns < correction.end_ns, "it ends before it starts");
        Ok(correction)
    }
}
