//! Finds the steps in which the player keeps trying to move, and goes nowhere.

use std::ops::Range;

use crate::features::{runs::runs_where, table::FeatureTable};

/// Players brush against walls all the time, and soon turn away.
const MIN_STUCK_SECONDS: f32 = 5.0;
/// A player who is stuck lets go and tries another key, or turns a little, for up to this long.
const MAX_BREAK_SECONDS: f32 = 0.5;
/// The breaks may take up this share of a run.
const MAX_BREAK_SHARE: f32 = 0.2;
/// With a camera, an animation or the HUD may change this share of a picture that goes nowhere.
const MAX_NOVEL_SHARE: f32 = 0.03;
/// Without a camera, moving may change only a small sprite. The picture must then change by fewer
/// levels of luma than this, on average.
const MAX_CHANGE_WITHOUT_CAMERA: f32 = 0.004;

pub fn stuck_runs(
    table: &FeatureTable,
    episode: Range<usize>,
    has_camera: bool,
) -> Vec<Range<usize>> {
    let is_pushing_in_vain = |step: usize| {
        let row = &table.rows[step];
        // A player who holds a mouse button is digging or shooting, and may well stay in place.
        let is_pushing =
            row.held & table.movement_controls != 0 && row.held & table.mouse_buttons == 0;
        is_pushing
            && row.motion.is_some_and(|motion| match has_camera && !motion.is_blank() {
                true => !motion.is_global() && motion.novel <= MAX_NOVEL_SHARE,
                false => motion.change <= MAX_CHANGE_WITHOUT_CAMERA,
            })
    };
    // Each run comes with the number of its steps that are no break.
    let mut joined: Vec<(Range<usize>, usize)> = Vec::new();
    for run in runs_where(episode, is_pushing_in_vain) {
        let is_near =
            |last: &Range<usize>| run.start - last.end <= table.steps_in(MAX_BREAK_SECONDS);
        match joined.last_mut().filter(|(last, _)| is_near(last)) {
            Some((last, pushing)) => {
                last.end = run.end;
                *pushing += run.len();
            }
            None => joined.push((run.clone(), run.len())),
        }
    }
    let is_stuck = |(run, pushing): &(Range<usize>, usize)| {
        run.len() >= table.steps_in(MIN_STUCK_SECONDS)
            && *pushing as f32 >= (1.0 - MAX_BREAK_SHARE) * run.len() as f32
    };
    joined.into_iter().filter(is_stuck).map(|(run, _)| run).collect()
}
