//! From a layer's projection to its queries, keys and values, with an RMS norm and rotary positions.

use playtrace_torch::{KernelArguments, needs_gradient, set_backward};
use tch::{Kind, Tensor};

use super::{tiling, trust::is_trusted};
use crate::nn::split;

/// A is the width of all heads together, which are normalised as one.
pub struct NormRope<'a> {
    /// `[B, N, 3 A]`: the queries, the keys and the values.
    pub projection: &'a Tensor,
    /// The gains of the queries and of the keys, each `[A]`.
    pub gains: [&'a Tensor; 2],
    /// `[N, A]`: a cosine and a sine for each pair of channels.
    pub rope: &'a Tensor,
    /// The part of a cache to write the keys and values into, if there is no gradient.
    pub cache: Option<&'a Tensor>,
}

impl NormRope<'_> {
    /// Returns the queries, `[B, N, A]`, and the keys beside their values, `[B, N, 2 A]`.
    pub fn run(&self) -> [Tensor; 2] {
        if is_trusted(self.projection.device()) { self.fused() } else { self.plain() }
    }

    pub(super) fn plain(&self) -> [Tensor; 2] {
        let complex = |x: &Tensor| x.unflatten(-1, [-1, 2]).view_as_complex();
        let rotate = |x: Tensor, gain: &Tensor| {
            let normed = x.to_kind(Kind::Float).rms_norm(gain.size(), Some(gain), 1e-6);
            (complex(&normed) * complex(self.rope)).view_as_real().flatten(2, 3).to_kind(x.kind())
        };
        let [q, k, v] = split(self.projection, -1);
        let keys_values = Tensor::cat(&[rotate(k, self.gains[1]), v], -1);
        self.cache.iter().for_each(|cache| cache.shallow_clone().copy_(&keys_values));
        [rotate(q, self.gains[0]), keys_values]
    }

    pub(super) fn fused(&self) -> [Tensor; 2] {
        let projection = self.projection.contiguous();
        let (batch, tokens, all) = projection.size3().expect("it has three dimensions");
        let width = all / 3;
        let kind = projection.kind();
        let dense = |x: &Tensor, shape: &[i64]| x.to_kind(Kind::Float).view(shape).contiguous();
        let gains = self.gains.map(|gain| dense(gain, &[width]));
        let rope = dense(self.rope, &[tokens, width]);
        let inputs = [Some(&projection), Some(&gains[0]), Some(&gains[1])];
        assert!(all % 6 == 0 && (self.cache.is_none() || !needs_gradient(&inputs)));

        let empty = |width| Tensor::empty([batch, tokens, width], (kind, projection.device()));
        let queries = empty(width);
        let keys_values = self.cache.map_or_else(|| empty(2 * width), Tensor::shallow_clone);
        assert!(keys_values.size() == [batch, tokens, 2 * width] && keys_values.kind() == kind);
        assert!(keys_values.detach().get(0).is_contiguous());
        let arguments = KernelArguments::default()
            .numbers(&[tokens, width])
            .tensors(&inputs)
            .tensors(&[Some(&rope), Some(&queries), Some(&keys_values)])
            .numbers(&keys_values.stride()[..1]);
        // SAFETY: each tensor's type, shape and strides were set or asserted above.
        unsafe { arguments.launch("norm_rope", kind, 3 * batch * tokens) }
            .expect("the kernel has been checked");

        let saved = [&projection, &gains[0], &gains[1], &rope].map(Tensor::detach);
        let outputs = [Some(&queries), Some(&keys_values)];
        set_backward(inputs, outputs, move |gradients| backward(&saved, gradients));
        [queries, keys_values]
    }
}

/// Returns the gradients of the projection and of the two gains.
fn backward(saved: &[Tensor; 4], gradients: [Option<Tensor>; 2]) -> [Option<Tensor>; 3] {
    let projection = &saved[0];
    let (batch, tokens, all) = projection.size3().expect("it has three dimensions");
    let [rows, width] = [batch * tokens, all / 3];
    let options = (projection.kind(), projection.device());
    let [d_queries, d_keys_values] = [0, 1].map(|part| match &gradients[part] {
        Some(gradient) => gradient.contiguous(),
        None => Tensor::zeros([rows, (part as i64 + 1) * width], options),
    });
    let [tile_rows, tiles] = tiling(rows, projection.device());
    let d_projection = Tensor::empty(projection.size(), options);
    let d_gains = Tensor::empty([tiles, 2, width], (Kind::Float, options.1));
    let arguments = KernelArguments::default()
        .numbers(&[rows, tokens, width, tile_rows])
        .tensors(&saved.each_ref().map(Some))
        .tensors(&[&d_queries, &d_keys_values, &d_projection, &d_gains].map(Some));
    // SAFETY: autograd gives each gradient the type and shape of its output.
    unsafe { arguments.launch("norm_rope_backward", options.0, 2 * tiles) }
        .expect("the kernel has been checked");

    let d_gains = d_gains.sum_dim_intlist(0, false, None);
    [d_projection, d_gains.get(0), d_gains.get(1)].map(Some)
}
