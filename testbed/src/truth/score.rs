//! How well labelled modes agree with the truth.

use std::{fmt, ops::AddAssign};

use anyhow::{Context, Result};
use playtrace_schemas::{Mode, corpus::Step};

/// Counts of steps and transitions. A step with no label counts as labelled gameplay.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Score {
    pub steps: usize,
    pub true_gui: usize,
    pub labelled_gui: usize,
    pub agreed_gui: usize,
    pub true_transitions: usize,
    pub labelled_transitions: usize,
    /// True transitions with a labelled one of the same direction within a step.
    pub timely_transitions: usize,
}

impl Score {
    pub(crate) fn measure(steps: &[Step], is_gui_at: impl Fn(i64) -> Option<bool>) -> Result<Self> {
        let mut total = Self::default();
        for episode in steps.chunk_by(|a, b| a.episode_id == b.episode_id) {
            let truth: Option<Vec<_>> =
                episode.iter().map(|step| is_gui_at(step.frame_t_ns?)).collect();
            let labels: Vec<_> = episode.iter().map(|step| step.mode == Some(Mode::Gui)).collect();
            total += Self::for_episode(&truth.context("a step's picture has no truth")?, &labels);
        }
        Ok(total)
    }

    pub fn for_episode(truth: &[bool], labels: &[bool]) -> Self {
        let true_changes = transitions(truth);
        let labelled_changes = transitions(labels);
        let is_timely = |&&step: &&usize| {
            let mut near = labelled_changes.iter().filter(|other| other.abs_diff(step) <= 1);
            near.any(|&other| labels[other] == truth[step])
        };
        Self {
            steps: truth.len(),
            true_gui: truth.iter().filter(|&&is_gui| is_gui).count(),
            labelled_gui: labels.iter().filter(|&&is_gui| is_gui).count(),
            agreed_gui: truth.iter().zip(labels).filter(|&(&truth, &label)| truth && label).count(),
            true_transitions: true_changes.len(),
            labelled_transitions: labelled_changes.len(),
            timely_transitions: true_changes.iter().filter(is_timely).count(),
        }
    }

    pub fn precision(&self) -> f64 {
        share(self.agreed_gui, self.labelled_gui)
    }

    pub fn recall(&self) -> f64 {
        share(self.agreed_gui, self.true_gui)
    }

    pub fn f1(&self) -> f64 {
        share(2 * self.agreed_gui, self.labelled_gui + self.true_gui)
    }
}

/// The steps that start a new mode.
fn transitions(is_gui: &[bool]) -> Vec<usize> {
    (1..is_gui.len()).filter(|&step| is_gui[step] != is_gui[step - 1]).collect()
}

fn share(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}

impl AddAssign for Score {
    fn add_assign(&mut self, other: Self) {
        self.steps += other.steps;
        self.true_gui += other.true_gui;
        self.labelled_gui += other.labelled_gui;
        self.agreed_gui += other.agreed_gui;
        self.true_transitions += other.true_transitions;
        self.labelled_transitions += other.labelled_transitions;
        self.timely_transitions += other.timely_transitions;
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "GUI precision {:.3}, recall {:.3}, F1 {:.3} over {} steps; \
             {} of {} transitions within a step, {} labelled",
            self.precision(),
            self.recall(),
            self.f1(),
            self.steps,
            self.timely_transitions,
            self.true_transitions,
            self.labelled_transitions
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn score(truth: &str, labels: &str) -> Score {
        let [truth, labels] =
            [truth, labels].map(|text| text.chars().map(|step| step == '#').collect::<Vec<_>>());
        Score::for_episode(&truth, &labels)
    }

    #[test]
    fn a_transition_may_be_one_step_off_but_not_two() {
        let score = score("..####....", "...#####..");
        assert_eq!((score.timely_transitions, score.true_transitions), (1, 2));
        assert_eq!((score.precision(), score.recall(), score.f1()), (0.6, 0.75, 6.0 / 9.0));
    }

    #[test]
    fn a_transition_the_wrong_way_does_not_count() {
        assert_eq!(score("..##", "##..").timely_transitions, 0);
    }
}
