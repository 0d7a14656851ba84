//! Takes tokens through the layers of both transformers, which share their self-attention under the
//! block mask. A pass builds its masks once, for all layers.

use std::rc::Rc;

use tch::{Device, Kind, Tensor};

use super::{
    dit::Dit,
    layer::{Context, LayerContext},
    mask::{BlockMask, Role, Span, split_by_span, total_tokens},
};
use crate::nn::{ActivationCheckpoint, MapTensors, fused::Residual, join, map_tensors};

/// In training, a sequence of up to this many tokens attends in one call. In a longer one, each span
/// is given only the keys that it may see, since computing what is masked would cost more.
const MAX_TOKENS_IN_ONE_CALL: i64 = 256;

/// The layout of the tokens that go through one transformer together.
pub struct Sequence<'a> {
    pub dit: &'a Dit,
    pub spans: Vec<Span>,
    pub rope: Tensor,
}

impl Sequence<'_> {
    /// Of clean tokens, only the keys and values are read, so their last layer needs no output.
    fn needs_output(&self, layer: usize) -> bool {
        let is_clean = matches!(self.spans[0].role, Role::History | Role::CleanLatent(_));
        !is_clean || layer + 1 < self.dit.layers.len()
    }

    /// Returns the type and the device of the sequence's keys, values and masks.
    pub fn options(&self) -> (Kind, Device) {
        (self.dit.kind(), self.rope.device())
    }
}

/// A pass over a whole window, with gradients.
pub struct TrainingPass<'a> {
    sequences: Vec<Sequence<'a>>,
    /// Each sequence has one call, or one for each span.
    calls: Vec<Vec<AttentionCall>>,
}

struct AttentionCall {
    /// For each sequence, the indices of the spans whose keys are given.
    keys: Vec<Vec<usize>>,
    mask: Option<Tensor>,
}

impl AttentionCall {
    /// Joins this call's keys and values. Each sequence's come both by span and whole, since the
    /// whole costs the gradient fewer copies.
    fn select(&self, all: &[(Vec<Tensor>, Tensor)]) -> Tensor {
        let parts = self.keys.iter().zip(all).flat_map(|(seen, (by_span, whole))| {
            match seen.len() == by_span.len() {
                true => vec![whole.share()],
                false => seen.iter().map(|&span| by_span[span].share()).collect(),
            }
        });
        join(parts, 1)
    }
}

impl<'a> TrainingPass<'a> {
    pub fn new(sequences: Vec<Sequence<'a>>, mask: &BlockMask) -> Self {
        let calls = |sequence: &Sequence| {
            let is_short = total_tokens(&sequence.spans) <= MAX_TOKENS_IN_ONE_CALL;
            let call = |queries: &[Span]| {
                let is_seen = |key: &Span| queries.iter().any(|it| mask.sees(it.role, key.role));
                let seen = |Sequence { spans, .. }: &Sequence| {
                    Vec::from_iter((0..spans.len()).filter(|&index| is_seen(&spans[index])))
                };
                let keys = sequences.iter().map(seen).collect();
                let all = sequences.iter().flat_map(|sequence| sequence.spans.clone());
                let spans = Vec::from_iter(all.filter(is_seen));
                AttentionCall { keys, mask: mask.matrix(queries, &spans, sequence.options()) }
            };
            sequence.spans.chunks(if is_short { usize::MAX } else { 1 }).map(call).collect()
        };
        Self { calls: sequences.iter().map(calls).collect(), sequences }
    }

    /// Takes each sequence's tokens through all layers, each layer as a checkpointed segment.
    pub fn run(
        self,
        mut tokens: Vec<Tensor>,
        contexts: &[Context],
        checkpoint: &mut ActivationCheckpoint<'a>,
    ) -> Vec<Tensor> {
        let pass = Rc::new(self);
        for layer in 0..pass.sequences[0].dit.layers.len() {
            let pass = Rc::clone(&pass);
            let form = (tokens, Vec::from_iter(contexts.iter().map(Context::share)));
            tokens = checkpoint.run(form.tensors(), move |inputs| {
                let mut inputs = inputs.iter().map(Tensor::shallow_clone);
                let mut next = |_: &Tensor| inputs.next().expect("there is one for each");
                let (tokens, contexts) = form.map_tensors(&mut next);
                pass.layer(layer, &tokens, &contexts)
            });
        }
        tokens
    }

    fn layer(&self, index: usize, tokens: &[Tensor], contexts: &[Context]) -> Vec<Tensor> {
        let mut keys_values = Vec::new();
        let mut halfway = Vec::new();
        for ((sequence, tokens), context) in self.sequences.iter().zip(tokens).zip(contexts) {
            let layer = &sequence.dit.layers[index];
            let mut x = Residual::new(tokens);
            let context = layer.context(context);
            let [queries, own] = layer.pre_attention(&mut x, &context, &sequence.rope, None);
            keys_values.push((split_by_span(&own, &sequence.spans, 1), own));
            halfway.push((x, context, queries));
        }

        let mut outputs = Vec::new();
        let sequences = self.sequences.iter().zip(&self.calls);
        for ((sequence, calls), (mut x, context, queries)) in sequences.zip(halfway) {
            let layer = &sequence.dit.layers[index];
            if sequence.needs_output(index) {
                let queries = match calls.len() {
                    1 => vec![queries],
                    _ => split_by_span(&queries, &sequence.spans, 1),
                };
                let attend = |(call, queries): (&AttentionCall, Tensor)| {
                    layer.attend(&queries, &call.select(&keys_values), call.mask.as_ref())
                };
                let attended = join(calls.iter().zip(queries).map(attend), 1);
                layer.post_attention(&mut x, &context, &attended);
            }
            outputs.push(x.tokens().share());
        }
        outputs
    }
}

/// The keys beside the values of some spans, in every layer: `[layers, B, tokens, 2 A]`.
pub struct KvCache {
    pub spans: Vec<Span>,
    keys_values: Tensor,
}

map_tensors!(KvCache { keys_values; spans });

/// A pass in play, without gradients. Its sequences also attend to what is cached.
pub struct CachedPass<'a> {
    sequences: Vec<Sequence<'a>>,
    masks: Vec<Option<Tensor>>,
    /// What was cached, and then the sequences' own keys and values, which each run overwrites.
    pub cache: KvCache,
}

impl<'a> CachedPass<'a> {
    /// The sequences have `batch` samples. What is `cached` has as many, or one for all of them.
    pub fn new(
        sequences: Vec<Sequence<'a>>,
        batch: i64,
        cached: Option<&KvCache>,
        mask: &BlockMask,
    ) -> Self {
        let mut spans = cached.map_or(Vec::new(), |cached| cached.spans.clone());
        spans.extend(sequences.iter().flat_map(|sequence| &sequence.spans));
        let first = &sequences[0];
        let layers = first.dit.layers.len() as i64;
        let shape = [layers, batch, total_tokens(&spans), 2 * first.rope.size()[1]];
        let keys_values = Tensor::empty(shape, first.options());
        if let Some(cached) = cached {
            keys_values.narrow(2, 0, total_tokens(&cached.spans)).copy_(&cached.keys_values);
        }
        let matrix = |sequence: &Sequence| mask.matrix(&sequence.spans, &spans, sequence.options());
        let masks = sequences.iter().map(matrix).collect();
        Self { sequences, masks, cache: KvCache { spans, keys_values } }
    }

    /// Takes each sequence's tokens through all layers. `context` is given the indices of a
    /// sequence and of a layer.
    pub fn run(
        &self,
        tokens: &[Tensor],
        context: impl Fn(usize, usize) -> LayerContext,
    ) -> Vec<Residual> {
        let _no_gradient = tch::no_grad_guard();
        let mut streams = Vec::from_iter(tokens.iter().map(Residual::new));
        let lengths = Vec::from_iter(self.sequences.iter().map(|it| total_tokens(&it.spans)));
        let new_tokens = lengths.iter().sum::<i64>();
        for (index, keys_values) in self.cache.keys_values.unbind(0).iter().enumerate() {
            let slots =
                keys_values.narrow(1, -new_tokens, new_tokens).split_with_sizes(&lengths, 1);
            let mut halfway = Vec::new();
            for (at, Sequence { dit, rope, .. }) in self.sequences.iter().enumerate() {
                let context = context(at, index);
                let slot = Some(&slots[at]);
                let [queries, _] =
                    dit.layers[index].pre_attention(&mut streams[at], &context, rope, slot);
                halfway.push((context, queries));
            }
            for (at, (context, queries)) in halfway.iter().enumerate() {
                if self.sequences[at].needs_output(index) {
                    let layer = &self.sequences[at].dit.layers[index];
                    let attended = layer.attend(queries, keys_values, self.masks[at].as_ref());
                    layer.post_attention(&mut streams[at], context, &attended);
                }
            }
        }
        streams
    }
}
