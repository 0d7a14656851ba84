//! One token's way through a transformer's layer with a cache of keys and values, in four launches.

use playtrace_torch::KernelArguments;
use tch::{Device, Kind, Tensor};

use super::{rotate, trust::is_trusted};
use crate::nn::{Linear, layer_norm, split};

/// The kernels keep this much in shared memory, as `decoding.h` says.
const MAX_WIDTH: i64 = 8192;
const MAX_HEAD_SIZE: i64 = 128;
const MAX_KEYS: i64 = 2048;
/// A GPU's thread reads this many values of a row at once, from an address with this alignment.
const PACK: i64 = 8;
const PACK_ALIGNMENT: usize = 16;
/// The kernels read the weights again for each row of a batch. A GPU's cache hides that for a few.
const MAX_GPU_BATCH: i64 = 8;
/// An H100 has 132 multiprocessors, and each of them takes a block.
const GPU_UNITS: i64 = 128;

/// The products that follow attention, in the order of `Stage` in `decoding.h`.
#[derive(Clone, Copy)]
enum Stage {
    AttentionOutput,
    FeedForwardHidden,
    FeedForwardOutput,
}

/// A layer with a norm before each branch, and GELU. It has no gradient.
pub struct TokenLayer<'a> {
    /// The projections to the queries, keys and values, from attention, and into and out of the
    /// feed-forward network.
    pub linears: [&'a Linear; 4],
    /// `[2 W]`: a cosine and a sine for each pair of the query's channels, and then of the key's.
    pub rope: &'a Tensor,
    /// The keys and values that [`Self::empty_cache`] made. They are filled up to the `position`.
    pub cache: &'a [Tensor; 2],
    pub position: i64,
}

impl TokenLayer<'_> {
    /// Returns whether the kernels can take a layer of these sizes, and beat libtorch at the `batch`.
    pub fn suits(device: Device, batch: i64, [width, heads, feed_forward]: [i64; 3]) -> bool {
        let max_batch = if device.is_cuda() { MAX_GPU_BATCH } else { 1 };
        batch <= max_batch && fits(heads, width / heads, feed_forward) && is_trusted(device)
    }

    /// Makes keys and values of `[B, heads, capacity, size]`, laid out as the kernels read them.
    pub fn empty_cache(shape: [i64; 4], options: (Kind, Device)) -> [Tensor; 2] {
        let [batch, heads, capacity, size] = shape;
        let values = Tensor::empty([batch, heads, size, capacity], options).transpose(2, 3);
        [Tensor::empty(shape, options), values]
    }

    /// Maps a token, `[B, W]` in f32, to the layer's output, and adds the token to the cache.
    pub fn forward(&self, x: &Tensor) -> Tensor {
        let x = x.contiguous();
        self.assert_layout(&x);
        let x = self.project(Stage::AttentionOutput, &self.attend(&x), Some(&x));
        let hidden = self.project(Stage::FeedForwardHidden, &x, None);
        self.project(Stage::FeedForwardOutput, &hidden, Some(&x))
    }

    /// This version serves only the check. It computes in f64, which neither autocast nor TF32 rounds.
    pub(super) fn plain(&self, x: &Tensor) -> Tensor {
        let double = |x: &Tensor| x.to_kind(Kind::Double);
        let linear = |index: usize, x: &Tensor| {
            let Linear { weight, bias } = self.linears[index];
            double(x).linear(&double(weight), Some(double(bias)))
        };
        let [keys, values] = self.cache.each_ref().map(|all| all.narrow(2, 0, self.position + 1));
        let (batch, heads, _, size) = keys.size4().expect("keys have four dimensions");
        let projected = linear(0, &layer_norm(x)).unsqueeze(1);
        let projected = rotate::plain(&projected, &self.rope.unsqueeze(0));
        let [q, k, v] = split(&projected.view([batch, 3 * heads, 1, size]), 1);
        keys.narrow(2, -1, 1).copy_(&k);
        values.narrow(2, -1, 1).copy_(&v);
        let scores = q.matmul(&double(&keys).transpose(2, 3)) / (size as f64).sqrt();
        let x = x + linear(1, &scores.softmax(-1, None).matmul(&double(&values)).flatten(1, 3));
        (&x + linear(3, &linear(2, &layer_norm(&x)).gelu("none"))).to_kind(Kind::Float)
    }

    /// Returns what each part of the keys found, `[B, heads, parts, size + 2]`.
    fn attend(&self, x: &Tensor) -> Tensor {
        let [keys, values] = self.cache;
        let (batch, heads, capacity, size) = keys.size4().expect("keys have four dimensions");
        // The new key has a part of its own.
        let parts = (units(x.device()) / (batch * heads)).max(2 + self.position / MAX_KEYS);
        let results = Tensor::empty([batch, heads, parts, size + 2], (Kind::Float, x.device()));
        let Linear { weight, bias } = self.linears[0];
        let arguments = KernelArguments::default()
            .numbers(&[heads, size, capacity, self.position, parts])
            .tensors(&[x, weight, bias, self.rope, keys, values, &results].map(Some));
        // SAFETY: `forward` has asserted the layout.
        unsafe { arguments.in_blocks().launch("attend_token", keys.kind(), batch * heads * parts) }
            .expect("the kernel has been checked");
        results
    }

    fn project(&self, stage: Stage, input: &Tensor, residual: Option<&Tensor>) -> Tensor {
        let Linear { weight, bias } = self.linears[1 + stage as usize];
        let (outputs, inputs) = weight.size2().expect("a weight is a matrix");
        let (batch, _, _, size) = self.cache[0].size4().expect("keys have four dimensions");
        let parts = input.size().get(2).copied().unwrap_or(0);
        let tiles = (units(input.device()) / batch).clamp(1, outputs);
        let output = Tensor::empty([batch, outputs], (Kind::Float, input.device()));
        let arguments = KernelArguments::default()
            .numbers(&[stage as i64, inputs, outputs, tiles, parts, size])
            .tensors(&[Some(input), residual, Some(weight), Some(bias), Some(&output)]);
        // SAFETY: `forward` has asserted the layout, and passes each stage the result of the last.
        unsafe { arguments.in_blocks().launch("project_token", weight.kind(), batch * tiles) }
            .expect("the kernel has been checked");
        output
    }

    fn assert_layout(&self, x: &Tensor) {
        let [keys, values] = self.cache;
        let (batch, heads, capacity, size) = keys.size4().expect("keys have four dimensions");
        let width = heads * size;
        let hidden = self.linears[2].bias.size()[0];
        assert!(fits(heads, size, hidden) && (0..capacity).contains(&self.position));

        let is_dense = |tensor: &Tensor, shape: &[i64], kind| {
            tensor.size() == shape && tensor.kind() == kind && tensor.is_contiguous()
        };
        let is_aligned = |tensor: &Tensor| tensor.data_ptr().addr().is_multiple_of(PACK_ALIGNMENT);
        let kind = keys.kind();
        assert!(is_dense(x, &[batch, width], Kind::Float));
        assert!(is_dense(self.rope, &[2 * width], Kind::Float));
        assert!(keys.is_contiguous() && is_aligned(keys));
        assert!(is_dense(&values.transpose(2, 3), &[batch, heads, size, capacity], kind));
        let shapes = [[3 * width, width], [width, width], [hidden, width], [width, hidden]];
        for (Linear { weight, bias }, shape) in self.linears.into_iter().zip(shapes) {
            assert!(is_dense(weight, &shape, kind) && is_aligned(weight));
            assert!(is_dense(bias, &shape[..1], kind));
        }
    }
}

fn fits(heads: i64, size: i64, feed_forward: i64) -> bool {
    let is_packed = size % PACK == 0 && feed_forward % PACK == 0;
    is_packed && size <= MAX_HEAD_SIZE && feed_forward.max(heads * size) <= MAX_WIDTH
}

/// Returns how many units of work fill the device.
fn units(device: Device) -> i64 {
    if device.is_cuda() { GPU_UNITS } else { tch::get_num_threads().into() }
}
