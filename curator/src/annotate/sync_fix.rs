//! Carries out `--fix-sync`, by pairing each picture with the input of an earlier or later step.

use std::collections::VecDeque;

use anyhow::Result;
use playtrace_schemas::{
    Rate,
    corpus::{Step, flag},
};

use crate::{
    align::combine::{add_held, add_motion, unite, without_input},
    quality::sync::SyncEstimate,
    timeline::MARK,
};

const PICTURE_FLAGS: [&str; 2] = [flag::DROPPED_FRAME, flag::NO_PICTURE];

type Write<'a> = dyn FnMut(Step) -> Result<()> + 'a;

pub struct SyncFixer {
    sync: Option<SyncEstimate>,
    step_ns: i64,
    /// These steps' pictures still wait for their input.
    pictures: VecDeque<Step>,
    /// These steps' input is still to be paired, each with the number of the step it moves to.
    inputs: VecDeque<(i64, Step)>,
}

impl SyncFixer {
    /// With no `sync`, steps pass as they are.
    pub fn new(sync: Option<SyncEstimate>, rate: Rate) -> Self {
        Self { sync, step_ns: rate.start_ns(1), pictures: VecDeque::new(), inputs: VecDeque::new() }
    }

    pub fn push(&mut self, step: Step, write: &mut Write) -> Result<()> {
        let Some(sync) = self.sync else { return write(step) };
        if step.step == 0 {
            self.end_episode(write)?;
        }
        // No picture comes before its cause, so a slightly negative lag is only noise.
        let lag_ns = sync.lag_ns_at(step.t_ns).max(if sync.audit.outlier { i64::MIN } else { 0 });
        // This rounds down, or an action would show in its own picture. The quarter is for error.
        let target = i64::from(step.step) + (lag_ns + self.step_ns / 4).div_euclid(self.step_ns);
        self.pictures.push_back(step.clone());
        self.inputs.push_back((target, step));
        self.write_before(target, write)
    }

    pub fn end_episode(&mut self, write: &mut Write) -> Result<()> {
        self.write_before(i64::MAX, write)?;
        self.inputs.clear();
        Ok(())
    }

    fn write_before(&mut self, end: i64, write: &mut Write) -> Result<()> {
        let due = self.pictures.partition_point(|picture| i64::from(picture.step) < end);
        for picture in self.pictures.drain(..due).collect::<Vec<_>>() {
            write(self.pair(picture))?;
        }
        Ok(())
    }

    fn pair(&mut self, picture: Step) -> Step {
        let number = i64::from(picture.step);
        let mut paired: Option<Step> = None;
        let due = self.inputs.partition_point(|(target, _)| *target <= number);
        for (target, input) in self.inputs.drain(..due) {
            match &mut paired {
                _ if target < number => {}
                None => paired = Some(input),
                // Drift brings two steps' input to one picture.
                Some(step) => {
                    add_held(step, &input, 0.0);
                    step.wheel += input.wheel;
                    add_motion(step, &input, 1.0);
                    unite(&mut step.pressed, &input.pressed);
                    unite(&mut step.released, &input.released);
                    unite(&mut step.marks, &input.marks);
                    if input.has_flag(flag::INFERRED_INPUT) {
                        unite(&mut step.flags, &[flag::INFERRED_INPUT.into()]);
                    }
                }
            }
        }
        let nearest = self.inputs.front().map_or(&picture, |(_, input)| input);
        let mut step = paired.unwrap_or_else(|| Step {
            flags: vec![flag::MISSING_INPUT.into()],
            ..without_input(nearest)
        });
        let is_picture_flag = |flag: &String| PICTURE_FLAGS.contains(&flag.as_str());
        step.flags.retain(|flag| !is_picture_flag(flag));
        step.flags.extend(picture.flags.into_iter().filter(is_picture_flag));
        // A tester marks what they see. A mark that moved could also fall off the episode's edge.
        step.marks.retain(|mark| mark != MARK);
        unite(
            &mut step.marks,
            &Vec::from_iter(picture.marks.into_iter().filter(|mark| mark == MARK)),
        );
        Step { step: picture.step, t_ns: picture.t_ns, frame_t_ns: picture.frame_t_ns, ..step }
    }
}
