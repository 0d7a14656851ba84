//! Persistency: whether an object that is pasted into a still scene is there a second later.

use tch::{Kind, Tensor};

use super::evaluator::{Comparison, Evaluator, Prompts, share};
use crate::nn::{Grid, cat, stack};

const MAX_SCENES: i64 = 32;
/// An object's side as a share of the picture's shorter one, and the places at which it may begin,
/// as shares of the width and the height.
const OBJECT_SIDE: f64 = 0.25;
const LEFTS: [f64; 4] = [0.1, 0.3, 0.45, 0.65];
const TOPS: [f64; 2] = [0.22, 0.35];
/// An object is there while the picture is less than this share of the way from it to the bare
/// scene.
const NEAR: f64 = 0.5;

pub struct Persistency {
    /// The floor is the score of the pasted frame after a second pass through the tokenizer. The
    /// baseline is that of a model that was shown no object.
    pub score: Comparison,
    /// The rollouts as bytes, `[scenes, 1 + frames, H, W, 3]`.
    pub examples: Tensor,
}

/// A square is its top, its left and its side, in pixels.
type Square = [i64; 3];

/// A scene is one frame of gameplay, repeated as if the player stood still. There is a result for
/// each of `edited`, which is how many of the context's last frames have the object.
pub fn measure(evaluator: &Evaluator, edited: [i64; 2]) -> [Option<Persistency>; 2] {
    let context = evaluator.context;
    let Some(clips) = evaluator.gameplay_clips(MAX_SCENES).filter(|clips| clips.count() > 1) else {
        return [None, None];
    };
    let scenes = clips.frames.select(1, context - 1);
    let count = clips.count();
    let squares =
        Vec::from_iter((0..count as usize).map(|nth| square(nth, Grid::of_frames(&scenes))));
    let pasted = paste(&scenes, &squares);
    let frames_per_second = evaluator.world.run.manifest.frame_rate().ceil() as i64;
    let idle = evaluator.idle_actions(count, frames_per_second);
    let roll_out = |edited: i64| {
        let frames =
            (0..context).map(|time| if time < context - edited { &scenes } else { &pasted });
        let prompts =
            Prompts { frames: stack(frames, 1), actions: evaluator.idle_actions(count, context) };
        evaluator.as_tokenized(&evaluator.roll_out("persistency", &prompts, &idle))
    };
    let [with, without] = [&pasted, &scenes].map(|frames| evaluator.reconstruct(frames));
    let score = |clips: &Tensor| share(&lasts(clips, [&with, &without], &squares));
    let floor = score(&evaluator.reconstruct(&with).unsqueeze(1));
    let baseline = score(&roll_out(0));
    edited.map(|edited| {
        let generated = (edited <= context).then(|| roll_out(edited))?;
        let score = Comparison { model: score(&generated), floor, baseline };
        Some(Persistency { score, examples: cat([pasted.unsqueeze(1), generated], 1) })
    })
}

fn square(nth: usize, Grid { rows, columns }: Grid) -> Square {
    let top = (TOPS[nth / LEFTS.len() % TOPS.len()], rows);
    let left = (LEFTS[nth % LEFTS.len()], columns);
    [top, left, (OBJECT_SIDE, rows.min(columns))].map(|(share, side)| (share * side as f64) as i64)
}

/// Crops pictures of `[…, H, W, 3]`.
fn crop(pictures: &Tensor, [top, left, side]: Square) -> Tensor {
    pictures.narrow(-3, top, side).narrow(-2, left, side)
}

fn rms_distance(a: &Tensor, b: &Tensor) -> Tensor {
    (a.to_kind(Kind::Float) - b).square().flatten(-3, -1).mean_dim(-1, false, None).sqrt()
}

/// Pastes into each scene the square, from any scene, that is least like what it covers. The object
/// is thus a piece of the game, which the tokenizer knows.
fn paste(scenes: &Tensor, squares: &[Square]) -> Tensor {
    let crops =
        (0..LEFTS.len() * TOPS.len()).map(|nth| crop(scenes, square(nth, Grid::of_frames(scenes))));
    let all = cat(crops, 0);
    let pasted = scenes.copy();
    for (&square, scene) in squares.iter().zip(0..) {
        let mut covered = crop(&pasted.get(scene), square);
        covered.copy_(&all.get(rms_distance(&all, &covered).argmax(0, false).int64_value(&[])));
    }
    pasted
}

/// Tells for each of `clips` whether every frame has its object.
fn lasts(clips: &Tensor, [with, without]: [&Tensor; 2], squares: &[Square]) -> Tensor {
    let lasts_in = |(&square, scene): (&Square, i64)| {
        let [clip, with, without] = [clips, with, without].map(|all| crop(&all.get(scene), square));
        rms_distance(&clip, &with).lt_tensor(&(rms_distance(&without, &with) * NEAR)).all()
    };
    stack(squares.iter().zip(0..).map(lasts_in), 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_lasts_unless_it_fades_goes_or_turns_into_something_else() {
        let scenes = Tensor::from_slice(&[20u8, 120]).view([-1, 1, 1, 1]).repeat([1, 32, 48, 3]);
        let squares = [0, 5].map(|nth| square(nth, Grid::of_frames(&scenes)));
        let pasted = paste(&scenes, &squares);
        assert_eq!(pasted.get(0).eq(120).sum(Kind::Int64).int64_value(&[]), 8 * 8 * 3);

        let still_there = |middle: u8| {
            let frames = pasted.unsqueeze(1).repeat([1, 3, 1, 1, 1]);
            let _ = crop(&frames.get(0).get(1), squares[0]).fill_(i64::from(middle));
            Vec::<bool>::try_from(lasts(&frames, [&pasted, &scenes], &squares)).unwrap()
        };
        let by_shade = [120, 90, 60, 20, 250].map(|shade| still_there(shade)[0]);
        assert_eq!(by_shade, [true, true, false, false, false]);
        assert!(still_there(20)[1]);
    }
}
