//! Takes WHAM's tokens through its layers one at a time, with a cache of keys and values.

use tch::Tensor;

use super::transformer::Layer;
use crate::{
    models::world::config::ModelConfig,
    nn::{attention, causal_attention, fused::TokenLayer, merge_heads},
};

pub struct KvDecoder<'a> {
    layers: &'a [Layer],
    rope: &'a Tensor,
    /// Each layer's keys and values, `[B, heads, capacity, size]`.
    caches: Vec<[Tensor; 2]>,
    /// The number of tokens in the caches.
    length: i64,
    is_fused: bool,
}

impl<'a> KvDecoder<'a> {
    /// Fills the caches from a `context`, `[B, N, W]`, and leaves room for `capacity` tokens in all.
    pub fn new(
        config: &ModelConfig,
        layers: &'a [Layer],
        rope: &'a Tensor,
        context: &Tensor,
        capacity: i64,
    ) -> Self {
        let ModelConfig { width, heads, feed_forward, .. } = *config;
        let batch = context.size()[0];
        let is_fused = TokenLayer::suits(context.device(), batch, [width, heads, feed_forward]);
        let shape = [batch, heads, capacity, width / heads];
        let options = (layers[0].kind(), context.device());
        let empty_cache = |_| match is_fused {
            true => TokenLayer::empty_cache(shape, options),
            false => [(); 2].map(|()| Tensor::empty(shape, options)),
        };
        let caches = layers.iter().map(empty_cache).collect();
        let mut decoder = Self { layers, rope, caches, length: 0, is_fused };
        drop(decoder.forward(context));
        decoder
    }

    /// Maps the next token's input, `[B, W]`, to the last layer's output for it.
    pub fn step(&mut self, x: &Tensor) -> Tensor {
        if !self.is_fused {
            return self.forward(&x.unsqueeze(1)).squeeze_dim(1);
        }
        let position = self.length;
        self.length += 1;
        let rope = &self.rope.get(position);
        self.layers.iter().zip(&self.caches).fold(x.shallow_clone(), |x, (layer, cache)| {
            TokenLayer { linears: layer.linears(), rope, cache, position }.forward(&x)
        })
    }

    /// Takes the whole context, or one token after it, through the layers with libtorch's attention.
    fn forward(&mut self, x: &Tensor) -> Tensor {
        let start = self.length;
        let count = x.size()[1];
        self.length += count;
        let rope = self.rope.narrow(0, start, count);
        self.layers.iter().zip(&self.caches).fold(x.shallow_clone(), |x, (layer, cache)| {
            layer.forward(&x, &rope, |[q, k, v]| {
                cache[0].narrow(2, start, count).copy_(&k);
                cache[1].narrow(2, start, count).copy_(&v);
                let [keys, values] = cache.each_ref().map(|all| all.narrow(2, 0, self.length));
                merge_heads(&match start {
                    0 => causal_attention(&q, &k, &v),
                    _ => attention(&q, &keys, &values, None),
                })
            })
        })
    }
}
