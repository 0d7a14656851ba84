//! Multi-head attention, with rotary positions.

use tch::{Kind, Tensor};

/// Adding this to a score or a logit hides it from the softmax.
pub const MASKED: f32 = -1e9;

/// Turns `[B, N, heads × size]` into `[B, heads, N, size]`, and applies any `rope`: rotary
/// positions as complex numbers of unit length, `[N, 1, size / 2]`.
pub fn split_heads(x: &Tensor, heads: i64, rope: Option<&Tensor>) -> Tensor {
    let Some(rope) = rope else { return x.unflatten(-1, [heads, -1]).transpose(1, 2) };
    // There are no complex numbers of bf16.
    let pairs = x.to_kind(Kind::Float).unflatten(-1, [heads, -1, 2]).view_as_complex();
    (pairs * rope).view_as_real().flatten(3, 4).to_kind(x.kind()).transpose(1, 2)
}

/// Turns `[B, heads, N, size]` into `[B, N, heads × size]`.
pub fn merge_heads(x: &Tensor) -> Tensor {
    x.transpose(1, 2).flatten(2, 3)
}

/// Computes `softmax(q kᵀ / √size + mask) v`. All but the mask are `[B, heads, N, size]`.
pub fn attention(q: &Tensor, k: &Tensor, v: &Tensor, mask: Option<&Tensor>) -> Tensor {
    Tensor::scaled_dot_product_attention(q, k, v, mask, 0.0, false, None, false)
}

/// Computes [`attention`] in which each token sees itself and the tokens before it.
pub fn causal_attention(q: &Tensor, k: &Tensor, v: &Tensor) -> Tensor {
    Tensor::scaled_dot_product_attention(q, k, v, None::<Tensor>, 0.0, true, None, false)
}
