//! Multi-head attention. On a GPU, a fused kernel is used at a shape only once
//! it has agreed with the plain formula there.

mod choice;
mod inputs;
mod probe;
mod survey;
#[cfg(test)]
mod tests;

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use playtrace_torch::Autocast;
use tch::{Kind, Tensor};

pub use self::survey::{attention_kernels_used, survey_attention};
use self::{choice::Choices, inputs::Inputs, probe::probe};

/// Adding this to a score or a logit hides it from the softmax.
pub const MASKED: f32 = -1e9;

/// Turns `[B, N, heads × size]` into `[B, heads, N, size]`.
pub fn split_heads(x: &Tensor, heads: i64) -> Tensor {
    x.unflatten(-1, [heads, -1]).transpose(1, 2)
}

/// Turns `[B, heads, N, size]` into `[B, N, heads × size]`.
pub fn merge_heads(x: &Tensor) -> Tensor {
    x.transpose(1, 2).flatten(2, 3)
}

/// Computes `softmax(q kᵀ / √size + mask) v`. All but the mask are `[B, heads, N, size]`.
pub fn attention(q: &Tensor, k: &Tensor, v: &Tensor, mask: Option<&Tensor>) -> Tensor {
    attend(Inputs { q, k, v, mask, is_causal: false })
}

/// Computes [`attention`] in which each token sees itself and the tokens before it.
pub fn causal_attention(q: &Tensor, k: &Tensor, v: &Tensor) -> Tensor {
    attend(Inputs { q, k, v, mask: None, is_causal: true })
}

fn attend(inputs: Inputs) -> Tensor {
    if inputs.q.device().is_cuda() { attend_checked(inputs) } else { inputs.attend() }
}

fn attend_checked(Inputs { q, k, v, mask, is_causal }: Inputs) -> Tensor {
    // The fused kernels need one type for all four tensors, and addresses that are multiples of 16.
    let kind = if Autocast::is_on(q.device()) { Kind::BFloat16 } else { q.kind() };
    let prepare = |x: &Tensor| {
        let x = x.to_kind(kind);
        if x.data_ptr().addr().is_multiple_of(16) { x } else { x * 1 }
    };
    let [q, k, v] = [q, k, v].map(prepare);
    let mask = mask.map(prepare);
    let inputs = Inputs { q: &q, k: &k, v: &v, mask: mask.as_ref(), is_causal };
    let kernel =
        lock_choices().choose(inputs, |kernel| probe(inputs, |inputs| inputs.attend_with(kernel)));
    inputs.attend_with(kernel)
}

/// A process has one GPU, so all its models share the choices.
fn lock_choices() -> MutexGuard<'static, Choices> {
    static CHOICES: LazyLock<Mutex<Choices>> = LazyLock::new(Mutex::default);
    CHOICES.lock().unwrap_or_else(PoisonError::into_inner)
}
