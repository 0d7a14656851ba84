//! Whether something that is pasted into a still scene is there a second later.

use tch::{Kind, Tensor};

use super::{Beside, Told, Trial, share};

const MAX_SCENES: i64 = 32;
/// An object is this share of the picture's side, and these are the shares at which it may begin.
const SIDE: f64 = 0.25;
const LEFTS: [f64; 4] = [0.1, 0.3, 0.45, 0.65];
const TOPS: [f64; 2] = [0.22, 0.35];
/// It is there while the picture is less than this share of the way from it to the scene without it.
const NEAR: f64 = 0.5;

pub struct Pastes {
    /// The floor is for the pasted frame through the tokenizer a second time, and the baseline for a
    /// model that was shown no object.
    pub score: Beside,
    /// Bytes, `[scenes, 1 + frames, side, side, 3]`.
    pub examples: Tensor,
}

/// Its top, left and side, in pixels.
type Square = [i64; 3];

impl Trial<'_> {
    /// A scene is one frame of gameplay, as if the player stood still. The object is in the last
    /// `edited` frames of its context.
    pub(super) fn pastes(&self, edited: i64) -> Option<Pastes> {
        let clips = self
            .gameplay(MAX_SCENES)
            .filter(|clips| clips.count() > 1 && edited <= self.context)?;
        let (scenes, count) = (clips.frames.select(1, self.context - 1), clips.count());
        let squares: Vec<Square> =
            (0..count as usize).map(|nth| square(nth, scenes.size()[1])).collect();
        let pasted = paste(&scenes, &squares);
        let frames = self.world.run.manifest.frame_rate().ceil() as i64;
        let (done, forced) = (self.idle(count, self.context), self.idle(count, frames));
        let rolled = |edited: i64| {
            let of_time = |time| if time < self.context - edited { &scenes } else { &pasted };
            let prompts = Tensor::stack(&(0..self.context).map(of_time).collect::<Vec<_>>(), 1);
            let [made, _] = self.roll("persistency", (&prompts, &done), Told::Actions(&forced));
            made
        };
        let [with, without] = [&pasted, &scenes].map(|frames| self.through_tokenizer(frames));
        let (made, again) = (rolled(edited), self.through_tokenizer(&with).unsqueeze(1));
        let control = self.control.get_or_init(|| rolled(0));
        let score =
            [&made, &again, control].map(|clips| share(&lasts(clips, [&with, &without], &squares)));
        Some(Pastes {
            score: Beside::of(score),
            examples: Tensor::cat(&[pasted.unsqueeze(1), made], 1),
        })
    }
}

fn square(nth: usize, side: i64) -> Square {
    [TOPS[nth / LEFTS.len() % TOPS.len()], LEFTS[nth % LEFTS.len()], SIDE]
        .map(|share| (share * side as f64) as i64)
}

/// Of `[…, side, side, 3]`.
fn within(pictures: &Tensor, [top, left, side]: Square) -> Tensor {
    pictures.narrow(-3, top, side).narrow(-2, left, side)
}

fn apart(a: &Tensor, b: &Tensor) -> Tensor {
    (a.to_kind(Kind::Float) - b).square().flatten(-3, -1).mean_dim(-1, false, None).sqrt()
}

/// Into each scene goes the square of any scene that is least like what it covers. So it is a piece
/// of the game, which the tokenizer knows.
fn paste(scenes: &Tensor, squares: &[Square]) -> Tensor {
    let all: Vec<Tensor> = (0..LEFTS.len() * TOPS.len())
        .map(|nth| within(scenes, square(nth, scenes.size()[1])))
        .collect();
    let (all, pasted) = (Tensor::cat(&all, 0), scenes.copy());
    for (&square, scene) in squares.iter().zip(0..) {
        let mut covered = within(&pasted.get(scene), square);
        covered.copy_(&all.get(apart(&all, &covered).argmax(0, false).int64_value(&[])));
    }
    pasted
}

/// For each of `clips`, whether every frame has its object.
fn lasts(clips: &Tensor, [with, without]: [&Tensor; 2], squares: &[Square]) -> Tensor {
    let of_scene = |(&square, scene): (&Square, i64)| {
        let [clip, with, without] =
            [clips, with, without].map(|all| within(&all.get(scene), square));
        apart(&clip, &with).lt_tensor(&(apart(&without, &with) * NEAR)).all()
    };
    Tensor::stack(&squares.iter().zip(0..).map(of_scene).collect::<Vec<_>>(), 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_lasts_unless_it_fades_goes_or_turns_into_something_else() {
        let plain =
            |shades: &[u8]| Tensor::from_slice(shades).view([-1, 1, 1, 1]).repeat([1, 32, 32, 3]);
        let (scenes, squares) = (plain(&[20, 120]), [square(0, 32), square(5, 32)]);
        let pasted = paste(&scenes, &squares);
        assert_eq!(pasted.get(0).eq(120).sum(Kind::Int64).int64_value(&[]), 8 * 8 * 3);

        let still_there = |middle: u8| {
            let frames = pasted.unsqueeze(1).repeat([1, 3, 1, 1, 1]);
            let _ = within(&frames.get(0).get(1), squares[0]).fill_(i64::from(middle));
            Vec::<bool>::try_from(lasts(&frames, [&pasted, &scenes], &squares)).unwrap()
        };
        assert_eq!(
            [120, 90, 60, 20, 250].map(|shade| still_there(shade)[0]),
            [true, true, false, false, false]
        );
        assert!(still_there(20)[1]);
    }
}
