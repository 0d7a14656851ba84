//! Fused operators, each of which does in one kernel what would take libtorch several. Their kernels
//! are in `trainer/torch/kernels`, and each has a plain version here that is made of libtorch's own
//! operators. A GPU uses the kernels only once they have given the plain results on it.

mod add_norm;
mod check;
mod norm_rope;
mod rotate;
mod sample_token;
mod token_layer;

pub use add_norm::{Branch, Residual};
pub use check::check;
pub use norm_rope::NormRope;
pub use rotate::rotate;
pub use sample_token::SampleToken;
pub use token_layer::TokenLayer;

/// A backward kernel sums a weight's gradient over this many rows, and libtorch sums the rest.
const TILE_ROWS: i64 = 8;

fn tiles(rows: i64) -> i64 {
    (rows + TILE_ROWS - 1) / TILE_ROWS
}
