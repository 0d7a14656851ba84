//! Rollouts to look at, a row for each.

use tch::Tensor;

use super::{persistency::Pastes, turning::Turns};
use crate::{
    models::wam::eval::canvas::{Canvas, INK, PAPER},
    nn::tensors,
};

const SIDE: i32 = 96;
const GAP: i32 = 4;
const LABEL_WIDTH: i32 = 90;
const MAX_FRAMES: i64 = 11;
const EXAMPLES: i64 = 3;

/// Each row begins with the last frame that the model was given.
pub fn draw(
    prompts: &Tensor,
    futures: [&Tensor; 2],
    turns: Option<&Turns>,
    pastes: Option<&Pastes>,
) -> Canvas {
    let [real, made] = futures.map(|future| Tensor::cat(&[&prompts.narrow(1, -1, 1), future], 1));
    let mut groups = vec![vec![("real", &real), ("model", &made)]];
    groups.extend(turns.map(|Turns { examples: [left, right], .. }| {
        vec![("turn left", left), ("turn right", right)]
    }));
    groups.extend(pastes.map(|pastes| vec![("pasted", &pastes.examples)]));
    let longest = groups.iter().flatten().map(|(_, clips)| clips.size()[1]).fold(0, i64::max);
    let width = LABEL_WIDTH + longest.min(MAX_FRAMES) as i32 * (SIDE + GAP);
    let (mut canvas, mut top) = (Canvas::new(width, PAPER), GAP);
    for group in groups {
        let count = group[0].1.size()[0];
        for example in (0..EXAMPLES.min(count)).map(|nth| nth * count / EXAMPLES.min(count)) {
            for (label, clips) in &group {
                canvas.text(GAP, top + SIDE / 2 - 6, label, INK);
                for (frame, place) in
                    clips.get(example).slice(0, 0, MAX_FRAMES, 1).unbind(0).iter().zip(0..)
                {
                    canvas.image(
                        LABEL_WIDTH + place * (SIDE + GAP),
                        top,
                        SIDE,
                        &tensors::bytes(frame),
                    );
                }
                top += SIDE + GAP;
            }
            top += 2 * GAP;
        }
    }
    canvas
}
