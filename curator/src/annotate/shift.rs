//! Corrects sync by pairing each picture with the log of an earlier or later step.

use std::collections::VecDeque;

use anyhow::Result;
use playtrace_schemas::{
    Rate,
    corpus::{Step, flag},
};

use crate::{
    align::step_parts::{add_held, add_motion, unite, without_input},
    quality::sync::Sync,
};

const OF_PICTURE: [&str; 2] = [flag::DROPPED_FRAME, flag::NO_PICTURE];

type Write<'a> = dyn FnMut(Step) -> Result<()> + 'a;

pub struct Shifter {
    sync: Option<Sync>,
    step_ns: i64,
    /// The steps whose pictures still wait for a log.
    pictures: VecDeque<Step>,
    /// Each with the step that it moves to.
    logs: VecDeque<(i64, Step)>,
}

impl Shifter {
    /// With no `sync`, steps pass as they are.
    pub fn new(sync: Option<Sync>, rate: Rate) -> Self {
        Self { sync, step_ns: rate.start_ns(1), pictures: VecDeque::new(), logs: VecDeque::new() }
    }

    pub fn push(&mut self, step: Step, write: &mut Write) -> Result<()> {
        let Some(sync) = self.sync else { return write(step) };
        if step.step == 0 {
            self.end_episode(write)?;
        }
        // No picture comes before its cause, so a slightly negative lag is only noise.
        let lag_ns = sync.lag_ns_at(step.t_ns).max(if sync.audit.outlier { i64::MIN } else { 0 });
        // Rounded down, or an action would show in its own picture; the quarter allows for error.
        let target = i64::from(step.step) + (lag_ns + self.step_ns / 4).div_euclid(self.step_ns);
        self.pictures.push_back(step.clone());
        self.logs.push_back((target, step));
        self.write_before(target, write)
    }

    pub fn end_episode(&mut self, write: &mut Write) -> Result<()> {
        self.write_before(i64::MAX, write)?;
        self.logs.clear();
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
        let (number, mut paired) = (i64::from(picture.step), None::<Step>);
        let due = self.logs.partition_point(|(target, _)| *target <= number);
        for (target, log) in self.logs.drain(..due) {
            match &mut paired {
                _ if target < number => {}
                None => paired = Some(log),
                // Drift brings two steps' input to one picture.
                Some(step) => {
                    add_held(step, &log, 0.0);
                    step.wheel += log.wheel;
                    add_motion(step, &log, 1.0);
                    unite(&mut step.pressed, &log.pressed);
                    unite(&mut step.released, &log.released);
                    unite(&mut step.marks, &log.marks);
                }
            }
        }
        let nearest = self.logs.front().map_or(&picture, |(_, log)| log);
        let mut step = paired.unwrap_or_else(|| Step {
            flags: vec![flag::MISSING_INPUT.into()],
            ..without_input(nearest)
        });
        let is_of_picture = |flag: &String| OF_PICTURE.contains(&flag.as_str());
        step.flags.retain(|flag| !is_of_picture(flag));
        step.flags.extend(picture.flags.into_iter().filter(is_of_picture));
        Step { step: picture.step, t_ns: picture.t_ns, frame_t_ns: picture.frame_t_ns, ..step }
    }
}
