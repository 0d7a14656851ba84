//! Maps saved corrections, which are spans of time, onto steps, by the rules of [`Correction`].

use playtrace_curator::changes::task_at;
use playtrace_schemas::{
    Rate,
    corpus::{Correction, StepTime},
};

use crate::player::episode::{Change, PlacedCorrection};

/// Places a recording's corrections on the steps of one episode. A correction appears more than
/// once if its mode, exclusion and task hold for different steps.
pub fn place(corrections: &[Correction], steps: &[StepTime], rate: Rate) -> Vec<PlacedCorrection> {
    let mut placed = Vec::<PlacedCorrection>::new();
    for (number, correction) in corrections.iter().enumerate() {
        // Only a step that overlaps the correction can be affected by it.
        let [near_start, near_end] =
            [correction.start_ns.saturating_sub(rate.start_ns(1)), correction.end_ns]
                .map(|edge_ns| steps.partition_point(|step| step.t_ns < edge_ns));
        for (index, &step) in steps.iter().enumerate().take(near_end).skip(near_start) {
            let change = change_at(correction, step, rate);
            if change == Change::default() {
                continue;
            }
            let continues = |last: &&mut PlacedCorrection| {
                last.number == number && last.span[1] == index && last.change == change
            };
            if let Some(last) = placed.last_mut().filter(continues) {
                last.span[1] += 1;
            } else {
                let span = [index, index + 1];
                let Correction { screen, erase, .. } = correction.clone();
                placed.push(PlacedCorrection { number, span, change, screen, erase });
            }
        }
    }
    placed
}

fn change_at(correction: &Correction, step: StepTime, rate: Rate) -> Change {
    Change {
        mode: correction.mode_at(step, rate),
        exclude: correction.exclusion_at(step.t_ns, rate),
        task: correction.task.as_ref().filter(|_| correction.covers(step.t_ns)).cloned(),
    }
}

/// The task that covers more than half of an episode, which curation makes the episode's own.
pub fn main_task<'a>(corrections: &'a [Correction], steps: &[StepTime]) -> Option<&'a str> {
    // Such a task covers the middle step.
    let middle = steps.len() / 2;
    let task = task_at(corrections, steps.get(middle)?.t_ns)?;
    let has_task = |step: &&StepTime| task_at(corrections, step.t_ns) == Some(task);
    let length = steps[..middle].iter().rev().take_while(has_task).count()
        + steps[middle..].iter().take_while(has_task).count();
    (2 * length > steps.len()).then_some(task)
}
