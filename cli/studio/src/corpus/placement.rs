//! Maps saved corrections, which are spans of time, onto steps, by the rules of [`Correction`].

use playtrace_curator::changes::task_at;
use playtrace_schemas::{
    Rate,
    corpus::{Correction, Step, StepTime, flag},
};

use crate::player::episode::{Change, PlacedCorrection};

/// The `mode_source` of a step whose mode a correction gave.
const CORRECTED: &str = "correction";

/// Places a recording's corrections on the steps of one episode. A correction appears more than
/// once if its mode, exclusion, task and note hold for different steps.
pub fn place(corrections: &[Correction], steps: &[StepTime], rate: Rate) -> Vec<PlacedCorrection> {
    let mut placed = Vec::<PlacedCorrection>::new();
    for (number, correction) in corrections.iter().enumerate() {
        // Only a step that overlaps the correction can be affected by it.
        let [near_start, near_end] =
            [correction.start_ns.saturating_sub(rate.start_ns(1)), correction.end_ns]
                .map(|edge_ns| steps.partition_point(|step| step.t_ns < edge_ns));
        for (index, &step) in steps.iter().enumerate().take(near_end).skip(near_start) {
            let change = change_at(correction, step, rate);
            let span = [index, index + 1];
            let screen = correction.screen.clone();
            let erase = correction.erase;
            extend(&mut placed, PlacedCorrection { number, span, change, screen, erase });
        }
    }
    placed
}

/// Adds what corrections had made of a step when its subset was frozen. Only the subset's table
/// still says so, since the corpus's corrections go on changing.
pub fn add_frozen(placed: &mut Vec<PlacedCorrection>, step: &Step) {
    let change = Change {
        mode: step.mode.filter(|_| step.mode_source.as_deref() == Some(CORRECTED)),
        exclude: step.has_flag(flag::EXCLUDED).then_some(true),
        task: step.span_task.clone(),
        note: step.note.clone(),
    };
    let span = [step.step as usize, step.step as usize + 1];
    extend(placed, PlacedCorrection { number: 0, span, change, screen: None, erase: false });
}

/// Joins the correction of one step to that of the step before, if the two are the same.
fn extend(placed: &mut Vec<PlacedCorrection>, next: PlacedCorrection) {
    let continues = |last: &&mut PlacedCorrection| {
        last.number == next.number && last.span[1] == next.span[0] && last.change == next.change
    };
    if let Some(last) = placed.last_mut().filter(continues) {
        last.span[1] = next.span[1];
    } else if next.change != Change::default() {
        placed.push(next);
    }
}

fn change_at(correction: &Correction, step: StepTime, rate: Rate) -> Change {
    Change {
        mode: correction.mode_at(step, rate),
        exclude: correction.exclusion_at(step.t_ns, rate),
        task: correction.task.as_ref().filter(|_| correction.covers(step.t_ns)).cloned(),
        note: correction.note.as_ref().filter(|_| correction.covers(step.t_ns)).cloned(),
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
