//! Hierarchical history. A finished cycle is a segment. The newest two segments are seen whole, and
//! those before them are written into a gated memory.

use std::collections::VecDeque;

use tch::{Kind, Tensor};

use super::{
    config::{Config, HistoryConfig, MemoryKind},
    window::{BLOCKS, RECENT_SEGMENTS},
};
use crate::nn::{
    Grid, Linear, MASKED, Mlp, Params, attention, cat, chunks, expand_batch, layer_norm,
    map_tensors, merge_heads, split, split_heads, stack, vector,
};

/// Each latent of a segment is pooled to this many tokens.
const CELLS: i64 = 4;
const SEGMENT_TOKENS: usize = BLOCKS * CELLS as usize;
/// The half-life of each level of memory at the start of training, in cycles.
const HALF_LIVES: [f32; 2] = [2.0, 4.0];
const SLOTS_PER_LEVEL: usize = 4;
const SLOTS: usize = HALF_LIVES.len() * SLOTS_PER_LEVEL;
pub const TOKENS: usize = SLOTS + RECENT_SEGMENTS * SEGMENT_TOKENS;
const MAX_HEADS: i64 = 8;
/// The number of writes is embedded by its bin. These are the upper ends of all bins but the last.
const WRITE_BINS: [i64; 6] = [0, 1, 2, 4, 8, 16];
const SQUARED_ERROR_WEIGHT: f64 = 0.1;

pub struct HistoryEncoder {
    config: HistoryConfig,
    grid: Grid,
    pool: Linear,
    latent_embed: Tensor,
    cell_embed: Tensor,
    age: Mlp,
    recent_role: Tensor,
    evicted_role: Tensor,
    /// This stands for the embeddings of the level and of the slot together.
    slots: Tensor,
    query: Linear,
    key_value: Linear,
    output: Linear,
    gate: Linear,
    gate_prior: Tensor,
    writes: Tensor,
    predictor: Mlp,
    /// `[1 + RECENT_SEGMENTS, 3]`: the features of an evicted segment's age, and of each recent one's.
    ages: Tensor,
    /// [`WRITE_BINS`], as counts of cycles.
    bin_ends: Tensor,
    /// `[TOKENS]`: each token holds something if there were more cycles than this.
    empty_up_to: Tensor,
}

/// The tokens that tell a cycle about those before it.
pub struct History {
    /// `[B, TOKENS, W]`: the memory, and then the recent segments.
    pub tokens: Tensor,
    /// `[B, TOKENS]`: 1 for a token that holds something, and 0 for the others.
    pub filled: Tensor,
}

map_tensors!(History { tokens, filled });

impl History {
    /// Splits the batch into equal parts.
    pub fn chunks(&self, count: usize) -> Vec<Self> {
        let parts = chunks(&self.tokens, count, 0).into_iter().zip(chunks(&self.filled, count, 0));
        parts.map(|(tokens, filled)| Self { tokens, filled }).collect()
    }

    /// Returns `[B, 1, 1, TOKENS]`, which hides the empty tokens when added to attention's scores.
    pub fn mask(&self) -> Tensor {
        ((&self.filled - 1.0) * -f64::from(MASKED)).unsqueeze(1).unsqueeze(1)
    }
}

/// What play keeps of one episode's past. Its size is bounded.
#[derive(Default)]
pub struct HistoryBuffer {
    /// The pooled segments, oldest first.
    segments: VecDeque<Tensor>,
    /// The persistent memory of all earlier segments, and the number of writes to it.
    memory: Option<(Tensor, usize)>,
}

impl HistoryBuffer {
    #[cfg(test)]
    pub fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        self.segments.iter().chain(self.memory.iter().map(|(memory, _)| memory))
    }
}

impl HistoryEncoder {
    pub fn new(params: &mut Params, config: &Config) -> Self {
        let grid = config.grid();
        let width = config.model.video.width;
        let quarter_values = grid.map(|side| (side + 1) / 2).count() * config.token_values();
        let mut embedding = |name: &str, shape: &[i64]| {
            params.normal(&format!("history.{name}"), &[shape, &[width]].concat(), 0.2)
        };
        let rates = HALF_LIVES.map(|cycles| [1.0 - 0.5f32.powf(cycles.recip()); SLOTS_PER_LEVEL]);
        let gate_prior = Tensor::from_slice(rates.as_flattened()).logit(None).unsqueeze(1);
        let ages = (0..=RECENT_SEGMENTS).rev().map(|age| age as f32);
        let ages = ages.flat_map(|age| [(age + 1.0).ln_1p(), age.ln_1p(), 1.0]);
        let recent = (0..RECENT_SEGMENTS).rev().flat_map(|age| [age; SEGMENT_TOKENS]);
        let empty_up_to = [RECENT_SEGMENTS; SLOTS].into_iter().chain(recent);
        Self {
            config: config.history,
            grid,
            latent_embed: embedding("latents", &[BLOCKS as i64, 1]),
            cell_embed: embedding("cells", &[CELLS]),
            recent_role: embedding("recent", &[]),
            evicted_role: embedding("evicted", &[]),
            slots: embedding("slots", &[SLOTS as i64]),
            writes: embedding("writes", &[WRITE_BINS.len() as i64 + 1, 1]),
            pool: params.linear("history.pool", quarter_values, width, 1.0),
            age: params.mlp("history.age", [3, width, width], 0.0),
            query: params.linear("history.query", width, width, 1.0),
            key_value: params.linear("history.key_value", width, 2 * width, 1.0),
            output: params.linear("history.output", width, width, 1.0),
            gate: params.linear("history.gate", 2 * width, width, 0.0),
            gate_prior: gate_prior.to(params.device),
            predictor: params.mlp("history.foresight", [width; 3], 1.0),
            ages: vector(ages).view([-1, 3]).to(params.device),
            bin_ends: vector(WRITE_BINS.map(|end| end + RECENT_SEGMENTS as i64)).to(params.device),
            empty_up_to: vector(empty_up_to.map(|cycles| cycles as i64)).to(params.device),
        }
    }

    /// Maps `[…, T, values]` to `[…, CELLS, W]`, by a convolution over each quarter of the latent.
    pub fn pool(&self, latents: &Tensor) -> Tensor {
        let grid = latents.unflatten(-2, self.grid.shape());
        let grid = match self.grid.map(|side| side % 2) {
            Grid { rows: 0, columns: 0 } => grid,
            Grid { rows, columns } => grid.constant_pad_nd([0, 0, 0, columns, 0, rows]),
        };
        // The halves are `[…, 2, rows, 2, columns, values]`.
        let halves = grid.unflatten(-2, [2, -1]).unflatten(-4, [2, -1]);
        self.pool.forward(&halves.transpose(-4, -3).flatten(-3, -1).flatten(-3, -2))
    }

    /// Encodes pooled `segments`, `[B, S, BLOCKS, CELLS, W]` and oldest first, of which only each
    /// window's newest `counts` are real. If `counts` has several rows of B, each row gives a batch
    /// of the result. The kernels are the same whatever the counts are.
    pub fn forward(&self, segments: &Tensor, counts: &Tensor) -> History {
        self.encode(segments, &counts.flatten(0, -1), None)
    }

    /// Adds a finished cycle, `[1, BLOCKS, T, values]`, to the buffer.
    pub fn archive(&self, buffer: &mut HistoryBuffer, segment: &Tensor) {
        buffer.segments.push_back(self.pool(segment));
        let persists = self.config.memory == MemoryKind::Persistent;
        if buffer.segments.len() > if persists { RECENT_SEGMENTS } else { self.config.segments } {
            let evicted = buffer.segments.pop_front().expect("there are too many");
            if persists {
                let (memory, writes) = buffer.memory.take().unwrap_or((self.empty_memory(1), 0));
                let keys_values = self.keys_values(&evicted, &self.positions());
                buffer.memory = Some((self.write(&memory, &keys_values), writes + 1));
            }
        }
    }

    /// Returns `None` before the first cycle has finished.
    pub fn forward_buffer(
        &self,
        HistoryBuffer { segments, memory }: &HistoryBuffer,
    ) -> Option<History> {
        let device = segments.front()?.device();
        let cycles = segments.len() + memory.as_ref().map_or(0, |(_, writes)| *writes);
        let counts = Tensor::full([1], cycles as i64, (Kind::Int64, device));
        Some(self.encode(&stack(segments, 1), &counts, memory.as_ref().map(|(memory, _)| memory)))
    }

    /// Scores how well history predicts the cycle's `first` latent, `[B, T, values]`. Returns the
    /// sum over the windows that have any history.
    pub fn loss(&self, history: &History, first: &Tensor) -> Tensor {
        let History { tokens, filled } = history;
        let target = tch::no_grad(|| self.pool(first).mean_dim(1, false, Kind::Float)); // [B, W]
        let count = filled.sum_dim_intlist(1, true, Kind::Float);
        let sum = (tokens * filled.unsqueeze(2)).sum_dim_intlist(1, false, Kind::Float);
        let predicted = self.predictor.forward(&layer_norm(&(sum / count.clamp_min(1.0))));
        let predicted = predicted.to_kind(Kind::Float);
        let squared_error = (&predicted - &target).square().mean_dim(1, false, Kind::Float);
        let cosine = Tensor::cosine_similarity(&predicted, &target, 1, 1e-6);
        let has_any = count.squeeze_dim(1).clamp_max(1.0);
        ((squared_error * SQUARED_ERROR_WEIGHT - cosine + 1.0) * has_any).sum(Kind::Float)
    }

    /// `carried` is the memory of the cycles before `segments`, which `counts` include.
    fn encode(&self, segments: &Tensor, counts: &Tensor, carried: Option<&Tensor>) -> History {
        let batch = counts.size()[0];
        let for_each_count = |x: Tensor| match batch / segments.size()[0] {
            1 => x,
            copies => cat(std::iter::repeat_n(&x, copies as usize), 0),
        };
        // After the first cycle, its segment also fills the place of the one before, which is masked.
        let mut size = segments.size();
        size[1] = size[1].max(RECENT_SEGMENTS as i64);
        let segments = segments.expand(size, false);
        let evicted = segments.size()[1] - RECENT_SEGMENTS as i64;
        let parts = segments.split_with_sizes([evicted, RECENT_SEGMENTS as i64], 1);
        let positions = self.positions();

        let mut memory = carried.map_or_else(|| self.empty_memory(batch), Tensor::shallow_clone);
        if evicted > 0 {
            let keys_values = for_each_count(self.keys_values(&parts[0], &positions));
            let ages = (RECENT_SEGMENTS as i64..segments.size()[1]).rev();
            for (age, keys_values) in ages.zip(keys_values.unbind(1)) {
                let is_real = counts.gt(age).view([-1, 1, 1]);
                memory = self.write(&memory, &keys_values).where_self(&is_real, &memory);
            }
        }
        // Persistent memory outgrows the counts that training saw.
        let bins =
            counts.clamp_max(self.config.segments as i64).bucketize(&self.bin_ends, false, false);
        let memory = memory + &self.slots + self.writes.index_select(0, &bins);
        let recent = layer_norm(&(&parts[1] + positions.slice(0, 1, None, 1))).flatten(1, 3);
        History {
            tokens: cat([memory, for_each_count(recent)], 1),
            filled: counts.unsqueeze(1).gt_tensor(&self.empty_up_to).to_kind(Kind::Float),
        }
    }

    fn empty_memory(&self, batch: i64) -> Tensor {
        expand_batch(&self.slots.zeros_like().unsqueeze(0), batch)
    }

    /// Returns what is added to an evicted segment, and to each recent one from the oldest on:
    /// `[1 + RECENT_SEGMENTS, BLOCKS, CELLS, W]`.
    fn positions(&self) -> Tensor {
        let roles = [&self.evicted_role].into_iter().chain([&self.recent_role; RECENT_SEGMENTS]);
        let by_age = self.age.forward(&self.ages) + stack(roles, 0);
        &self.latent_embed + &self.cell_embed + by_age.unflatten(0, [-1, 1, 1])
    }

    /// Maps evicted segments, `[…, BLOCKS, CELLS, W]`, to `[…, SEGMENT_TOKENS, 2 W]`.
    fn keys_values(&self, segments: &Tensor, positions: &Tensor) -> Tensor {
        self.key_value.forward(&layer_norm(&(segments + positions.get(0))).flatten(-3, -2))
    }

    /// Returns `memory`, `[B, SLOTS, W]`, after it has absorbed an evicted segment.
    fn write(&self, memory: &Tensor, keys_values: &Tensor) -> Tensor {
        let width = self.slots.size()[1];
        let heads = (1..=MAX_HEADS).rfind(|heads| width % heads == 0).unwrap_or(1);
        let queries = self.query.forward(&layer_norm(&(memory + &self.slots)));
        let [keys, values] = split(keys_values, -1);
        let [q, k, v] = [queries, keys, values].map(|x| split_heads(&x, heads));
        let candidate = self.output.forward(&merge_heads(&attention(&q, &k, &v, None)));
        let candidate = candidate.to_kind(memory.kind());
        let gate = (self.gate.forward(&cat([memory, &candidate], -1)) + &self.gate_prior).sigmoid();
        layer_norm(&memory.lerp_tensor(&candidate, &gate))
    }
}
