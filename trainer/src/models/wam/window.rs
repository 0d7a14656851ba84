//! GameWAM's layout of time. A window is one cycle of three plans:
//!
//! | Plan | Known latents | Actions to predict | Latents to predict |
//! |---|---|---|---|
//! | 0 | z0 | a0…a15 | z1, z2 |
//! | 1 | z0, z1 | a8…a23 | z2, z3 |
//! | 2 | z0…z2 | a16…a31 | z3, z4 |
//!
//! z0 holds the first frame, and each later latent the four even-numbered frames of a block. Once
//! its three blocks are played, a cycle's z0…z3 are a segment of history.

use playtrace_loader::Position;
use playtrace_schemas::Mode;
pub use playtrace_schemas::protocol::policy::{BLOCK, STEPS_PER_FRAME};
use playtrace_torch::upload;
use tch::Tensor;

pub const PLANS: usize = 3;
pub const BLOCKS: usize = PLANS + 1;
pub const ACTIONS: usize = BLOCKS * BLOCK;
pub const STEPS: usize = ACTIONS + 1;
pub const FRAMES: usize = ACTIONS / STEPS_PER_FRAME + 1;
pub const FRAMES_PER_LATENT: usize = BLOCK / STEPS_PER_FRAME;
/// The steps whose state some plan is told.
pub const STATES: usize = (PLANS - 1) * BLOCK + 1;
pub const CYCLE_STEPS: usize = PLANS * BLOCK;
/// Not counting its last, which is the next cycle's first.
pub const CYCLE_FRAMES: usize = CYCLE_STEPS / STEPS_PER_FRAME;
/// Segments that are seen whole, before they go to long memory.
pub const RECENT_SEGMENTS: usize = 2;
/// A token is 2×2 cells of a latent.
pub const PATCH: i64 = 2;

/// The plan whose prediction of a block is acted on: 8 + 8 + 16 steps.
pub fn plan_for(block: usize) -> usize {
    block.min(PLANS - 1)
}

/// Each plan's `[B, blocks, …]` as one, with each block from [`plan_for`] it.
pub fn joined(plans: &[Tensor]) -> Tensor {
    let (last, others) = plans.split_last().expect("a cycle has plans");
    let executed = others.iter().map(|plan| plan.narrow(1, 0, 1));
    Tensor::cat(&executed.chain([last.shallow_clone()]).collect::<Vec<_>>(), 1)
}

/// The steps whose pictures a window holds.
pub fn frame_steps(start: Position) -> impl Iterator<Item = Position> {
    start.onward(STEPS).step_by(STEPS_PER_FRAME)
}

/// The steps at which its plans begin.
pub fn plan_steps(start: Position) -> impl Iterator<Item = Position> {
    start.onward(CYCLE_STEPS).step_by(BLOCK)
}

/// Frames' latents `[B, 1 + 4n, C, h, w]` to tokens `[B, 1 + n, T, values]`. The first frame is
/// repeated to fill z0, and with a wider `stride` each frame that is kept stands for those before.
pub fn to_tokens(frames: &Tensor, stride: usize) -> Tensor {
    let later = 1..frames.size()[1] as usize;
    let kept = later.map(|frame| frame.next_multiple_of(stride / STEPS_PER_FRAME));
    let filled = pick(frames, std::iter::repeat_n(0, FRAMES_PER_LATENT).chain(kept));
    let latents = filled.unflatten(1, [-1, FRAMES_PER_LATENT as i64]).flatten(2, 3); // [B, 1 + n, 4C, h, w]
    latents.pixel_unshuffle(PATCH).flatten(3, 4).transpose(2, 3)
}

/// Tokens `[B, n, T, values]` to frames' latents `[B × 4n, C, h, w]`.
pub fn to_frames(tokens: &Tensor) -> Tensor {
    let side = tokens.size()[2].isqrt();
    let latents = tokens.transpose(2, 3).unflatten(3, [side, side]).pixel_shuffle(PATCH);
    latents.unflatten(2, [FRAMES_PER_LATENT as i64, -1]).flatten(0, 2)
}

/// Frames' latents of whole cycles, `[B, 12 S + 1, C, h, w]`, to `[B, S, 4, T, values]`.
pub fn to_segments(frames: &Tensor, stride: usize) -> Tensor {
    let cycles = frames.unfold(1, CYCLE_FRAMES as i64 + 1, CYCLE_FRAMES as i64); // [B, S, C, h, w, 13]
    let tokens = to_tokens(&cycles.permute([0, 1, 5, 2, 3, 4]).flatten(0, 1), stride);
    tokens.unflatten(0, &cycles.size()[..2])
}

/// Tokens `[B, n, T, values]` in which each latent's last frame has replaced its others.
pub fn newest_frame(tokens: &Tensor) -> Tensor {
    let frames = FRAMES_PER_LATENT as i64;
    tokens.unflatten(3, [frames, -1]).select(3, -1).repeat([1, 1, 1, frames])
}

/// Gameplay is 0, GUI 1 and unknown −1.
pub fn mode_number(mode: Option<Mode>) -> f32 {
    mode.map_or(-1.0, |mode| f32::from(mode == Mode::Gui))
}

pub fn numbered_mode(number: f32) -> Option<Mode> {
    (number >= 0.0).then_some(Mode::gui_if(number > 0.0))
}

fn pick(tensor: &Tensor, indices: impl Iterator<Item = usize>) -> Tensor {
    let indices: Vec<i64> = indices.map(|index| index as i64).collect();
    tensor.index_select(1, &upload(&Tensor::from_slice(&indices), tensor.device()))
}

#[cfg(test)]
mod tests {
    use tch::{Device, Kind};

    use super::*;
    use crate::nn::tensors::values;

    /// Each frame's 48 values divide to its number.
    fn numbered_frames(count: i64) -> Tensor {
        Tensor::arange(count * 48, (Kind::Float, Device::Cpu)).view([1, count, 3, 4, 4])
    }

    fn frames_in(tokens: &Tensor) -> Vec<f32> {
        values(&(to_frames(tokens).flatten(1, 3).select(1, 0) / 48.0))
    }

    #[test]
    fn plans_join_as_eight_eight_and_sixteen() {
        let plans = [[0f32, 1.0], [2.0, 3.0], [4.0, 5.0]].map(|plan| Tensor::from_slice2(&[plan]));
        assert_eq!(values(&joined(&plans)), [0.0, 2.0, 4.0, 5.0]);
    }

    #[test]
    fn each_latent_holds_its_own_frames_and_gives_them_back() {
        let frames = numbered_frames(17);
        let tokens = to_tokens(&frames, 2);
        assert_eq!(tokens.size(), [1, 5, 4, 48]);
        assert_eq!(frames_in(&tokens)[..9], [0.0, 0.0, 0.0, 0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
        assert!(to_frames(&tokens).narrow(0, 3, 17).equal(&frames.get(0)));
        assert_eq!(frames_in(&to_tokens(&frames, 4))[4..10], [2.0, 2.0, 4.0, 4.0, 6.0, 6.0]);
    }

    #[test]
    fn a_segment_is_its_cycle_as_it_was_played() {
        let frames = numbered_frames(25);
        let segments = to_segments(&frames, 2);
        for cycle in 0..2 {
            assert!(
                segments.select(1, cycle).equal(&to_tokens(&frames.narrow(1, 12 * cycle, 13), 2))
            );
        }
    }
}
