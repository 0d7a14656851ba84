//! The attention that both streams share, and where each token is.

use tch::{Device, Kind, Tensor};

use super::window::{ACTIONS, BLOCK, BLOCKS};

const ROTARY_BASE: f32 = 10_000.0;
/// Added to the score of a key that must not be seen.
pub const HIDDEN: f32 = -1e9;

/// Complex numbers of unit length, `[tokens, 1, head_size / 2]`. Positions restart each cycle.
pub struct Rotations {
    video: Tensor,
    action: Tensor,
}

impl Rotations {
    /// A latent is `side` × `side` tokens.
    pub fn new(head_size: i64, side: usize, device: Device) -> Self {
        let pairs = head_size as usize / 2;
        let spatial = pairs / 3;
        let cells =
            (0..=BLOCKS).flat_map(|latent| (0..side * side).map(move |cell| (latent, cell)));
        let video = cells.flat_map(|(latent, cell)| {
            let place = turns(cell / side, spatial).chain(turns(cell % side, spatial));
            turns(latent, pairs - 2 * spatial).chain(place)
        });
        let action = (0..ACTIONS).flat_map(|step| turns(step, pairs));
        let table = |angles: Vec<f32>, group: usize| {
            let angles = Tensor::from_slice(&angles).view([-1, group as i64, 1, pairs as i64]);
            Tensor::polar(&angles.ones_like(), &angles).to(device)
        };
        Self { video: table(video.collect(), side * side), action: table(action.collect(), BLOCK) }
    }

    pub fn of_latents(&self, first: usize, count: usize) -> Tensor {
        self.video.narrow(0, first as i64, count as i64).flatten(0, 1)
    }

    pub fn of_blocks(&self, first: usize, count: usize) -> Tensor {
        self.action.narrow(0, first as i64, count as i64).flatten(0, 1)
    }
}

/// The rotary angles of a position along one axis, which has `pairs` pairs of channels.
fn turns(position: usize, pairs: usize) -> impl Iterator<Item = f32> {
    (0..pairs).map(move |pair| position as f32 * ROTARY_BASE.powf(-(pair as f32) / pairs as f32))
}

/// `[B, N, heads × size]` to `[B, heads, N, size]`, turned by any `rotations`.
pub fn by_head(x: &Tensor, heads: i64, rotations: Option<&Tensor>) -> Tensor {
    let Some(rotations) = rotations else { return x.unflatten(-1, [heads, -1]).transpose(1, 2) };
    // There are no complex numbers of bf16.
    let pairs = x.to_kind(Kind::Float).unflatten(-1, [heads, -1, 2]).view_as_complex();
    (pairs * rotations).view_as_real().flatten(3, 4).to_kind(x.kind()).transpose(1, 2)
}

/// All are as by [`by_head`], and `mask` is added to the scores. Gives `[B, N, heads × size]`.
pub fn attend(queries: &Tensor, keys: &Tensor, values: &Tensor, mask: Option<&Tensor>) -> Tensor {
    Tensor::scaled_dot_product_attention(queries, keys, values, mask, 0.0, false, None, false)
        .transpose(1, 2)
        .flatten(2, 3)
}

/// A batch of one stands for any number that are alike.
pub fn for_batch(x: &Tensor, batch: i64) -> Tensor {
    match x.size() {
        size if size[0] == batch => x.shallow_clone(),
        size => x.expand([&[batch], &size[1..]].concat(), false),
    }
}

/// `count` equal parts of a dimension. Splitting into one would still cost its gradient a copy.
pub fn runs(x: &Tensor, count: usize, dimension: i64) -> Vec<Tensor> {
    if count == 1 { vec![x.shallow_clone()] } else { x.chunk(count as i64, dimension) }
}

/// The opposite of [`runs`].
pub fn joined(runs: &[Tensor], dimension: i64) -> Tensor {
    match runs {
        [only] => only.shallow_clone(),
        _ => Tensor::cat(runs, dimension),
    }
}
