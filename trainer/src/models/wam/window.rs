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
use tch::{Kind, Tensor};

use crate::nn::{Grid, cat};

pub const PLANS: usize = 3;
pub const ALL_PLANS: [usize; PLANS] = [0, 1, 2];
pub const BLOCKS: usize = PLANS + 1;
pub const ACTIONS: usize = BLOCKS * BLOCK;
pub const STEPS: usize = ACTIONS + 1;
pub const FRAMES: usize = ACTIONS / STEPS_PER_FRAME + 1;
pub const FRAMES_PER_LATENT: usize = BLOCK / STEPS_PER_FRAME;
/// The number of steps whose state some plan sees.
pub const STATES: usize = (PLANS - 1) * BLOCK + 1;
pub const CYCLE_STEPS: usize = PLANS * BLOCK;
/// A cycle's frames do not include its last, which is the next cycle's first.
pub const CYCLE_FRAMES: usize = CYCLE_STEPS / STEPS_PER_FRAME;
/// This many segments are seen whole, before they are written into memory.
pub const RECENT_SEGMENTS: usize = 2;
/// The side, in pixels, of the square that one cell of a latent stands for.
pub const CELL: i64 = 8;
/// A token is 2×2 cells of a latent.
pub const PATCH: i64 = 2;

/// Returns the plan whose prediction of a block is acted on. The plans give 8, 8 and 16 steps.
pub fn plan_for(block: usize) -> usize {
    block.min(PLANS - 1)
}

/// Joins the plans' `[B, blocks, …]` into one window, taking each block from [`plan_for`] it.
pub fn join_plans<'a>(plans: impl IntoIterator<Item = &'a Tensor>) -> Tensor {
    let used =
        |(index, plan): (usize, &Tensor)| plan.slice(1, 0, (index + 1 < PLANS).then_some(1), 1);
    cat(plans.into_iter().enumerate().map(used), 1)
}

/// Returns the steps whose pictures a window holds.
pub fn frame_steps(start: Position) -> impl Iterator<Item = Position> {
    start.onward(STEPS).step_by(STEPS_PER_FRAME)
}

/// Returns the steps at which a window's plans begin.
pub fn plan_steps(start: Position) -> impl Iterator<Item = Position> {
    start.onward(CYCLE_STEPS).step_by(BLOCK)
}

/// Maps frames' latents `[B, 1 + 4n, C, h, w]` to tokens `[B, 1 + n, T, values]`. The first frame
/// is repeated to fill z0. With a wider `stride`, each kept frame also replaces those before it.
pub fn to_tokens(frames: &Tensor, stride: usize) -> Tensor {
    rearrange(frames, |frames| arrange_tokens(frames, stride))
}

fn arrange_tokens(frames: &Tensor, stride: usize) -> Tensor {
    let step = (stride / STEPS_PER_FRAME) as i64;
    let repeat = |kept: Tensor, times| kept.repeat_interleave_self_int(times, 1, None);
    let first = repeat(frames.narrow(1, 0, 1), FRAMES_PER_LATENT as i64);
    let filled = cat([first, repeat(frames.slice(1, step, None, step), step)], 1);
    let latents = filled.unflatten(1, [-1, FRAMES_PER_LATENT as i64]).flatten(2, 3); // [B, 1 + n, 4C, h, w]
    latents.pixel_unshuffle(PATCH).flatten(3, 4).transpose(2, 3)
}

/// Returns `arrange(batch)`. Only one window's indices go through `arrange`, whose several copies
/// are slow, and the values then move once.
fn rearrange(batch: &Tensor, arrange: impl Fn(&Tensor) -> Tensor) -> Tensor {
    let window = batch.narrow(0, 0, 1);
    let indices = Tensor::arange(window.numel() as i64, (Kind::Int64, batch.device()));
    let order = arrange(&indices.view_as(&window)).squeeze_dim(0);
    batch.flatten(1, -1).index_select(1, &order.flatten(0, -1)).unflatten(1, order.size())
}

/// Maps tokens `[B, n, T, values]` to frames' latents `[B × 4n, C, h, w]`.
pub fn to_frames(tokens: &Tensor, grid: Grid) -> Tensor {
    let latents = tokens.transpose(2, 3).unflatten(3, grid.shape()).pixel_shuffle(PATCH);
    latents.unflatten(2, [FRAMES_PER_LATENT as i64, -1]).flatten(0, 2)
}

/// Maps frames' latents of S whole cycles, `[B, 12 S + 1, C, h, w]`, to `[B, S, 4, T, values]`.
pub fn to_segments(frames: &Tensor, stride: usize) -> Tensor {
    rearrange(frames, |frames| {
        let cycles = frames.get(0).unfold(0, CYCLE_FRAMES as i64 + 1, CYCLE_FRAMES as i64); // [S, C, h, w, 13]
        arrange_tokens(&cycles.permute([0, 4, 1, 2, 3]), stride).unsqueeze(0)
    })
}

/// Replaces every frame of each latent in `[B, n, T, values]` with the latent's last frame.
pub fn newest_frame(tokens: &Tensor) -> Tensor {
    let frames = FRAMES_PER_LATENT as i64;
    tokens.unflatten(3, [frames, -1]).select(3, -1).repeat([1, 1, 1, frames])
}

/// Gameplay is 0, GUI 1 and unknown −1.
pub fn mode_number(mode: Option<Mode>) -> f32 {
    mode.map_or(-1.0, |mode| f32::from(mode == Mode::Gui))
}

pub fn mode_from_number(number: f32) -> Option<Mode> {
    (number >= 0.0).then_some(Mode::gui_if(number > 0.0))
}

#[cfg(test)]
mod tests {
    use tch::Device;

    use super::*;
    use crate::nn::tensors::values;

    const GRID: Grid = Grid { rows: 1, columns: 4 };

    /// A frame's first value, divided by 48, is its number.
    fn numbered_frames(count: i64) -> Tensor {
        Tensor::arange(count * 48, (Kind::Float, Device::Cpu)).view([1, count, 3, 2, 8])
    }

    fn frames_in(tokens: &Tensor) -> Vec<f32> {
        values(&(to_frames(tokens, GRID).flatten(1, 3).select(1, 0) / 48.0))
    }

    #[test]
    fn plans_join_as_eight_eight_and_sixteen() {
        let plans = [[0f32, 1.0], [2.0, 3.0], [4.0, 5.0]].map(|plan| Tensor::from_slice2(&[plan]));
        assert_eq!(values(&join_plans(&plans)), [0.0, 2.0, 4.0, 5.0]);
    }

    #[test]
    fn each_latent_holds_its_own_frames_and_gives_them_back() {
        let frames = numbered_frames(17);
        let tokens = to_tokens(&frames, 2);
        assert_eq!(tokens.size(), [1, 5, 4, 48]);
        assert_eq!(frames_in(&tokens)[..9], [0.0, 0.0, 0.0, 0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
        assert!(to_frames(&tokens, GRID).narrow(0, 3, 17).equal(&frames.get(0)));
        assert_eq!(frames_in(&to_tokens(&frames, 4))[4..10], [2.0, 2.0, 4.0, 4.0, 6.0, 6.0]);
    }

    #[test]
    fn a_segment_is_its_cycle_as_it_was_played() {
        let frames = numbered_frames(25);
        let segments = to_segments(&frames, 2);
        for cycle in 0..2 {
            let played = to_tokens(&frames.narrow(1, 12 * cycle, 13), 2);
            assert_eq!(segments.select(1, cycle), played);
        }
    }
}
