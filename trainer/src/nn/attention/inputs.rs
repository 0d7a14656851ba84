//! The tensors of one call of attention, and how each kernel is called on them.

use std::fmt;

use playtrace_torch::{AttentionKernel, needs_gradient};
use tch::{Kind, Tensor};

use super::MASKED;

/// cuDNN goes through the keys in tiles of this many.
const CUDNN_TILE: i64 = 128;

/// All but the mask are `[B, heads, N, size]`.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub q: &'a Tensor,
    pub k: &'a Tensor,
    pub v: &'a Tensor,
    pub mask: Option<&'a Tensor>,
    pub is_causal: bool,
}

/// What a kernel is chosen by.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape {
    pub batch: i64,
    pub heads: i64,
    pub queries: i64,
    pub keys: i64,
    pub head_size: i64,
    pub kind: Kind,
    /// Which of a mask's four dimensions are broadcast.
    pub mask: Option<[bool; 4]>,
    pub is_causal: bool,
    pub needs_gradient: bool,
}

impl Inputs<'_> {
    pub fn shape(self) -> Shape {
        let Self { q, k, v, mask, is_causal } = self;
        let (batch, heads, queries, head_size) = q.size4().expect("queries have four dimensions");
        let broadcast = |mask: &Tensor| {
            let size = mask.size();
            [3, 2, 1, 0].map(|back| size.iter().nth_back(back).is_none_or(|&length| length == 1))
        };
        Shape {
            batch,
            heads,
            queries,
            keys: k.size()[2],
            head_size,
            kind: q.kind(),
            mask: mask.map(broadcast),
            is_causal,
            needs_gradient: needs_gradient(&[Some(q), Some(k), Some(v)]),
        }
    }

    /// Leaves the kernel to libtorch.
    pub fn attend(self) -> Tensor {
        let Self { q, k, v, mask, is_causal } = self;
        Tensor::scaled_dot_product_attention(q, k, v, mask, 0.0, is_causal, None, false)
    }

    /// Returns whether libtorch would take `kernel`, if the faster ones were turned off.
    pub fn suit(self, kernel: AttentionKernel) -> bool {
        let Self { q, k, v, mask, is_causal } = self;
        let choice =
            || Tensor::f_internal_fused_sdp_choice(q, k, v, mask, 0.0, is_causal, None, false);
        kernel.prefer(choice).is_ok_and(|choice| choice == kernel as i64)
    }

    pub fn attend_with(self, kernel: AttentionKernel) -> Tensor {
        let Self { q, k, v, mask, is_causal } = self;
        match (kernel, mask) {
            (AttentionKernel::Math, _) => {
                Tensor::internal_scaled_dot_product_attention_math(
                    q, k, v, mask, 0.0, is_causal, None, None, false,
                )
                .0
            }
            // With a mask, cuDNN scores the empty half of a last tile as zeros. Its gradient then
            // overflows for a query whose real scores are all low, so masked keys fill that half.
            (AttentionKernel::CuDnn, Some(mask)) if self.ends_in_half_a_tile() => {
                let [k, v] = [k, v].map(|x| x.constant_pad_nd([0, 0, 0, CUDNN_TILE / 2]));
                let mask = mask.pad([0, CUDNN_TILE / 2], "constant", f64::from(MASKED));
                kernel.prefer(|| Inputs { k: &k, v: &v, mask: Some(&mask), ..self }.attend())
            }
            _ => kernel.prefer(|| self.attend()),
        }
    }

    fn ends_in_half_a_tile(self) -> bool {
        let Shape { keys, needs_gradient, .. } = self.shape();
        needs_gradient && keys % CUDNN_TILE == CUDNN_TILE / 2
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { queries, keys, head_size, .. } = self;
        let kind = if self.kind == Kind::BFloat16 { "bf16" } else { "f32" };
        write!(f, "{queries} × {keys} tokens with heads of {head_size} in {kind}")?;
        let traits = [
            (self.mask.is_some(), "masked"),
            (self.is_causal, "causal"),
            (self.needs_gradient, "with gradients"),
        ];
        traits.iter().filter(|(has, _)| *has).try_for_each(|(_, name)| write!(f, ", {name}"))
    }
}
