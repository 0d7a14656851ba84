//! Fused operators, each of which does in one kernel what would take libtorch several. Their kernels
//! are in `trainer/torch/kernels`, and each has a plain version here that is made of libtorch's own
//! operators. A GPU uses the kernels only once they have given the plain results on it.

mod add_norm;
mod check;
mod norm_rope;
mod rotate;
mod sample_token;
mod token_layer;
mod trust;

pub use add_norm::{Branch, Residual};
pub use check::check;
pub use norm_rope::NormRope;
pub use rotate::rotate;
pub use sample_token::SampleToken;
pub use token_layer::TokenLayer;
pub use trust::allow_on_gpu;

/// A backward kernel sums a weight's gradient over a tile of rows, and libtorch sums the tiles.
/// Returns the rows in a tile, and the number of tiles. A GPU needs many tiles to be busy.
fn tiling(rows: i64, device: tch::Device) -> [i64; 2] {
    let tile_rows = if device.is_cuda() { 8 } else { 32 };
    [tile_rows, (rows + tile_rows - 1) / tile_rows]
}
