//! Turning: whether the picture turns as the mouse says.

use tch::{Kind, Tensor};

use super::evaluator::{Comparison, Evaluator, share};
use crate::{
    models::world::clips::Clips,
    nn::{Grid, cat, stack},
};

const MAX_CLIPS: i64 = 48;
const FRAMES: i64 = 4;
/// Only this share of the picture's height is watched. Below it are the weapon and the status bar,
/// which never move.
const SHARE_WATCHED: f64 = 0.65;

pub struct Turns {
    /// The floor is the share of real turns in which the measure sees the turn. The baseline is that
    /// of turning the same way whatever is asked.
    pub score: Comparison,
    /// The rollouts to the left and to the right, as bytes `[clips, 1 + FRAMES, H, W, 3]`.
    pub examples: [Tensor; 2],
}

/// From each clip of gameplay, forces a middling turn each way, with no key down.
pub fn measure(evaluator: &Evaluator) -> Option<Turns> {
    let (slot, size) = evaluator.world.run.manifest.actions.turning()?;
    let clips = evaluator.gameplay_clips(MAX_CLIPS)?;
    let prompts = evaluator.prompts(&clips);
    let last = evaluator.reconstruct(&prompts.frames.narrow(1, -1, 1));
    let examples = [-size, size].map(|turn| {
        let forced = evaluator.idle_actions(clips.count(), FRAMES);
        let _ = forced.select(2, slot as i64).fill_(f64::from(turn));
        let generated = evaluator.as_tokenized(&evaluator.roll_out("turning", &prompts, &forced));
        cat([&last, &generated], 1)
    });
    let [left, right] = examples.each_ref().map(estimate_turn);
    let model = share(&cat([left.lt(0), right.gt(0)], 0));
    let floor = real_turns_seen(evaluator, slot as i64, size).unwrap_or(f64::NAN);
    Some(Turns { score: Comparison { model, floor, baseline: 0.5 }, examples })
}

/// Returns `None` if no clip has a steady turn of half the `size` or more.
fn real_turns_seen(evaluator: &Evaluator, slot: i64, size: f32) -> Option<f64> {
    let Clips { frames, actions, is_gameplay } = &evaluator.clips;
    if frames.size()[1] <= FRAMES {
        return None;
    }
    let windows = |all: &Tensor| all.unfold(1, FRAMES + 1, 1).flatten(0, 1); // [windows, FRAMES + 1]
    let turns = windows(&actions.select(2, slot)).narrow(1, 0, FRAMES);
    let direction = turns.narrow(1, 0, 1).sign();
    let is_steady = (&turns * &direction).ge(f64::from(size) / 2.0).all_dim(1, false);
    let chosen =
        is_steady.logical_and(&windows(is_gameplay).all_dim(1, false)).nonzero().flatten(0, -1);
    let indices = Tensor::arange(is_gameplay.numel() as i64, (Kind::Int64, chosen.device()));
    let indices = windows(&indices.view_as(is_gameplay)).index_select(0, &chosen);
    (chosen.numel() > 0).then(|| {
        let seen =
            estimate_turn(&evaluator.reconstruct(&frames.flatten(0, 1).index(&[Some(indices)])));
        share(&(seen * direction.flatten(0, -1).index_select(0, &chosen)).gt(0))
    })
}

/// Estimates the pixels by which the view turns to the right in a frame, for each clip of bytes
/// `[clips, frames, H, W, 3]`. That is the sideways shift that best matches each frame to the
/// next.
fn estimate_turn(clips: &Tensor) -> Tensor {
    let Grid { rows, columns } = Grid::of_frames(clips);
    let watched = clips.narrow(2, 0, (rows as f64 * SHARE_WATCHED) as i64).to_kind(Kind::Float);
    let before = watched.slice(1, 0, -1, 1);
    let after = watched.slice(1, 1, None, 1);
    // Zero comes first, and so wins where nothing can be told.
    let shifts: Vec<i64> =
        [0].into_iter().chain((1..=columns * 3 / 8).flat_map(|shift| [shift, -shift])).collect();
    let mismatch = |&shift: &i64| {
        let part =
            |frames: &Tensor, start: i64| frames.narrow(3, start.max(0), columns - shift.abs());
        (part(&before, shift) - part(&after, -shift)).abs().flatten(1, -1).mean_dim(1, false, None)
    };
    let best = stack(shifts.iter().map(mismatch), 1).argmin(1, false);
    Tensor::from_slice(&shifts).index_select(0, &best)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nn::random::{Purpose, stream, uniform};

    #[test]
    fn a_view_that_slides_along_a_panorama_has_turned_by_that_much() {
        let mut random = stream(0, Purpose::Evaluation, 0);
        let panorama = (uniform(&mut random, &[32, 200, 3]) * 255.0).to_kind(Kind::Uint8);
        let clip =
            |turn: i64| stack((0..3).map(|time| panorama.narrow(1, 80 + time * turn, 32)), 0);
        let clips = Tensor::stack(&[clip(5), clip(-11), clip(0), clip(0).zeros_like()], 0);
        clips.slice(2, 22, None, 1).copy_(&panorama.narrow(0, 0, 10).narrow(1, 0, 32));
        assert_eq!(estimate_turn(&clips), Tensor::from_slice(&[5i64, -11, 0, 0]));
    }
}
