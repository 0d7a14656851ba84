//! Rotary positions, for queries and keys that have no norm.

use playtrace_torch::{KernelArguments, set_backward};
use tch::{Kind, Tensor};

use super::trust::is_trusted;

/// Turns the first R channels of `x`, `[B, N, C]`, and keeps the others. `rope` is `[N, R]` in f32:
/// a cosine and a sine for each pair of channels.
pub fn rotate(x: &Tensor, rope: &Tensor) -> Tensor {
    if is_trusted(x.device()) { fused(x, rope) } else { plain(x, rope) }
}

pub(super) fn plain(x: &Tensor, rope: &Tensor) -> Tensor {
    let complex = |x: &Tensor| x.contiguous().unflatten(-1, [-1, 2]).view_as_complex();
    let rotated = rope.size()[1];
    let parts = x.split_with_sizes([rotated, x.size()[2] - rotated], -1);
    let turned = (complex(&parts[0].to_kind(Kind::Float)) * complex(rope)).view_as_real();
    Tensor::cat(&[&turned.flatten(2, 3).to_kind(x.kind()), &parts[1]], -1)
}

pub(super) fn fused(x: &Tensor, rope: &Tensor) -> Tensor {
    let turned = launch(x, rope, 1);
    let rope = rope.detach();
    set_backward([Some(x)], [Some(&turned)], move |[gradient]| {
        [gradient.map(|gradient| launch(&gradient, &rope, -1))]
    });
    turned
}

fn launch(x: &Tensor, rope: &Tensor, direction: i64) -> Tensor {
    let x = x.detach().contiguous();
    let (batch, tokens, width) = x.size3().expect("it has three dimensions");
    let (positions, rotated) = rope.size2().expect("it has two dimensions");
    assert!(positions == tokens && rotated <= width && rotated % 2 == 0);
    assert!(rope.kind() == Kind::Float && rope.stride()[1] == 1);
    let turned = Tensor::empty(x.size(), (x.kind(), x.device()));
    let arguments = KernelArguments::default()
        .numbers(&[tokens, width, rotated, rope.stride()[0], direction])
        .tensors(&[&x, rope, &turned].map(Some));
    // SAFETY: each tensor's type, shape and strides were set or asserted above.
    unsafe { arguments.launch("rotate", x.kind(), batch * tokens) }
        .expect("the kernel has been checked");
    turned
}
