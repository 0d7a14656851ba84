//! The picture of some rollouts, with a row for each.

use anyhow::Result;
use tch::Tensor;

use super::{persistency::Persistency, turning::Turns};
use crate::{
    eval::canvas::{Canvas, TEXT, draw_frame, fitted, font},
    nn::Grid,
};

/// The longer side of a frame is drawn at least and at most this long.
const SIDES: [i32; 2] = [96, 192];
const GAP: i32 = 4;
const LABEL_WIDTH: i32 = 90;
const MAX_FRAMES: i64 = 11;
const EXAMPLES: i64 = 3;

/// Each row begins with the last frame that the model was given.
pub fn draw(
    prompts: &Tensor,
    futures: [&Tensor; 2],
    turns: Option<&Turns>,
    pasted: Option<&Persistency>,
) -> Result<Canvas> {
    let [real, generated] =
        futures.map(|future| Tensor::cat(&[&prompts.narrow(1, -1, 1), future], 1));
    let mut groups = vec![vec![("real", &real), ("model", &generated)]];
    if let Some(Turns { examples: [left, right], .. }) = turns {
        groups.push(vec![("turn left", left), ("turn right", right)]);
    }
    groups.extend(pasted.map(|pasted| vec![("pasted", &pasted.examples)]));
    let pixels = Grid::of_frames(prompts);
    let size = fitted(prompts, (pixels.rows.max(pixels.columns) as i32).clamp(SIDES[0], SIDES[1]));
    let [height, pitch] = size.shape().map(|side| side as i32 + GAP);
    let longest = groups.iter().flatten().map(|(_, clips)| clips.size()[1]).fold(0, i64::max);
    let width = LABEL_WIDTH + longest.min(MAX_FRAMES) as i32 * pitch;
    let mut canvas = Canvas::new(width)?;
    canvas.band(GAP);
    for group in groups {
        let count = group[0].1.size()[0];
        for example in (0..EXAMPLES.min(count)).map(|nth| nth * count / EXAMPLES.min(count)) {
            for (label, clips) in &group {
                let row = canvas.band(height);
                row.draw_text(label, &font(TEXT), (GAP, height / 2))?;
                for (frame, column) in clips.get(example).unbind(0).iter().zip(0..MAX_FRAMES as i32)
                {
                    draw_frame(&row, LABEL_WIDTH + column * pitch, size, frame)?;
                }
            }
            canvas.band(2 * GAP);
        }
    }
    Ok(canvas)
}
