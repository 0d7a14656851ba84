//! Whether the picture turns as the mouse says.

use tch::{Kind, Tensor};

use super::{Beside, Told, Trial, share};

const MAX_CLIPS: i64 = 48;
const FRAMES: i64 = 4;
/// Of the picture's height. Below it are the weapon and the status bar, which never move.
const SHARE_WATCHED: f64 = 0.65;

pub struct Turns {
    /// The floor is the share of real turns in which the measure sees the turn. The baseline is that
    /// of turning the same way whatever is asked.
    pub score: Beside,
    /// Bytes, `[clips, 1 + FRAMES, side, side, 3]`, to the left and to the right.
    pub examples: [Tensor; 2],
}

impl Trial<'_> {
    /// From each clip of gameplay, a middling turn each way with no key down.
    pub(super) fn turns(&self) -> Option<Turns> {
        let ((slot, size), clips) =
            (self.world.run.manifest.actions.turning()?, self.gameplay(MAX_CLIPS)?);
        let (prompts, done) = self.prompts(&clips);
        let last = self.through_tokenizer(&prompts.narrow(1, -1, 1));
        let examples = [-size, size].map(|turn| {
            let forced = self.idle(clips.count(), FRAMES);
            let _ = forced.select(2, slot as i64).fill_(f64::from(turn));
            let [made, _] = self.roll("turning", (&prompts, &done), Told::Actions(&forced));
            Tensor::cat(&[&last, &made], 1)
        });
        let [left, right] = examples.each_ref().map(turn_seen);
        let model = share(&Tensor::cat(&[left.lt(0), right.gt(0)], 0));
        Some(Turns {
            score: Beside { model, floor: self.real_turns_seen(slot as i64, size), baseline: 0.5 },
            examples,
        })
    }

    /// NaN if no clip has a steady turn of half that size.
    fn real_turns_seen(&self, slot: i64, size: f32) -> f64 {
        if self.clips.frames.size()[1] <= FRAMES {
            return f64::NAN;
        }
        let runs = |all: &Tensor| all.unfold(1, FRAMES + 1, 1).movedim(-1, 2).flatten(0, 1);
        let turns = runs(&self.clips.actions.select(2, slot)).narrow(1, 0, FRAMES);
        let way = turns.narrow(1, 0, 1).sign();
        let is_steady = (&turns * &way).ge(f64::from(size) / 2.0).all_dim(1, false);
        let chosen = is_steady
            .logical_and(&runs(&self.clips.is_gameplay).all_dim(1, false))
            .nonzero()
            .flatten(0, -1);
        let places = runs(
            &Tensor::arange(self.clips.is_gameplay.numel() as i64, (Kind::Int64, chosen.device()))
                .view_as(&self.clips.is_gameplay),
        );
        let frames =
            self.clips.frames.flatten(0, 1).index(&[Some(places.index_select(0, &chosen))]);
        match chosen.numel() {
            0 => f64::NAN,
            _ => share(
                &(turn_seen(&self.through_tokenizer(&frames))
                    * way.flatten(0, -1).index_select(0, &chosen))
                .gt(0),
            ),
        }
    }
}

/// For bytes `[clips, frames, side, side, 3]`: the pixels by which the view turns to the right in a
/// frame, which is the sideways shift that best matches each frame to the next.
fn turn_seen(clips: &Tensor) -> Tensor {
    let side = clips.size()[3];
    let watched = clips.narrow(2, 0, (side as f64 * SHARE_WATCHED) as i64).to_kind(Kind::Float);
    let (before, after) = (watched.slice(1, 0, -1, 1), watched.slice(1, 1, None, 1));
    // Zero comes first, and so wins where nothing can be told.
    let shifts: Vec<i64> =
        [0].into_iter().chain((1..=side * 3 / 8).flat_map(|shift| [shift, -shift])).collect();
    let mismatch = |&shift: &i64| {
        let part = |frames: &Tensor, start: i64| frames.narrow(3, start.max(0), side - shift.abs());
        (part(&before, shift) - part(&after, -shift)).abs().flatten(1, -1).mean_dim(1, false, None)
    };
    let best = Tensor::stack(&shifts.iter().map(mismatch).collect::<Vec<_>>(), 1).argmin(1, false);
    Tensor::from_slice(&shifts).index_select(0, &best)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nn::random::{Purpose, stream, uniform};

    #[test]
    fn a_view_that_slides_along_a_panorama_has_turned_by_that_much() {
        let panorama = (uniform(&mut stream(0, Purpose::Evaluation, 0), &[32, 200, 3]) * 255.0)
            .to_kind(Kind::Uint8);
        let clip = |turn: i64| {
            Tensor::stack(&[0, 1, 2].map(|time| panorama.narrow(1, 80 + turn * time, 32)), 0)
        };
        let clips = Tensor::stack(&[clip(5), clip(-11), clip(0), clip(0).zeros_like()], 0);
        clips.slice(2, 22, None, 1).copy_(&panorama.narrow(0, 0, 10).narrow(1, 0, 32));
        assert_eq!(turn_seen(&clips), Tensor::from_slice(&[5i64, -11, 0, 0]));
    }
}
