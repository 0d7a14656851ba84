//! Hierarchical history. A finished cycle is a segment. The newest two segments are seen whole, and
//! those before them are written into a gated memory.

use std::collections::VecDeque;

use playtrace_torch::upload;
use tch::{Kind, Tensor};

use super::{
    config::{Config, HistoryConfig, MemoryKind},
    window::{BLOCKS, RECENT_SEGMENTS},
};
use crate::nn::{
    Linear, MASKED, Mlp, Params, attention, cat, expand_batch, layer_norm, merge_heads, split,
    split_heads, vector,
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
const WRITE_BINS: [usize; 6] = [0, 1, 2, 4, 8, 16];
const SQUARED_ERROR_WEIGHT: f64 = 0.1;

pub struct HistoryEncoder {
    config: HistoryConfig,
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
}

/// The tokens that tell a cycle about those before it.
pub struct History {
    /// `[B, TOKENS, W]`: the memory, and then the recent segments.
    pub tokens: Tensor,
    /// `[B, TOKENS]`: 1 for a token that holds something, and 0 for the others.
    pub filled: Tensor,
}

impl History {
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
        let [side, values] = config.latent();
        let width = config.model.video.width;
        let half = (side + 1) / 2;
        let mut embedding = |name: &str, shape: &[i64]| {
            params.normal(&format!("history.{name}"), &[shape, &[width]].concat(), 0.2)
        };
        let rates = HALF_LIVES.map(|cycles| [1.0 - 0.5f32.powf(cycles.recip()); SLOTS_PER_LEVEL]);
        let gate_prior = Tensor::from_slice(rates.as_flattened()).logit(None).unsqueeze(1);
        Self {
            config: config.history,
            latent_embed: embedding("latents", &[BLOCKS as i64, 1]),
            cell_embed: embedding("cells", &[CELLS]),
            recent_role: embedding("recent", &[]),
            evicted_role: embedding("evicted", &[]),
            slots: embedding("slots", &[SLOTS as i64]),
            writes: embedding("writes", &[WRITE_BINS.len() as i64 + 1, 1]),
            pool: params.linear("history.pool", half * half * values, width, 1.0),
            age: params.mlp("history.age", [3, width, width], 0.0),
            query: params.linear("history.query", width, width, 1.0),
            key_value: params.linear("history.key_value", width, 2 * width, 1.0),
            output: params.linear("history.output", width, width, 1.0),
            gate: params.linear("history.gate", 2 * width, width, 0.0),
            gate_prior: gate_prior.to(params.device),
            predictor: params.mlp("history.foresight", [width; 3], 1.0),
        }
    }

    /// Maps `[…, T, values]` to `[…, CELLS, W]`, by a convolution over each quarter of the latent.
    pub fn pool(&self, latents: &Tensor) -> Tensor {
        let side = latents.size()[latents.dim() - 2].isqrt();
        let padding = [0, 0, 0, side % 2, 0, side % 2];
        let grid = latents.unflatten(-2, [side, side]).constant_pad_nd(padding);
        // The halves are `[…, 2, rows, 2, columns, values]`.
        let halves = grid.unflatten(-2, [2, -1]).unflatten(-4, [2, -1]);
        self.pool.forward(&halves.transpose(-4, -3).flatten(-3, -1).flatten(-3, -2))
    }

    /// Encodes pooled `segments`, `[B, S, BLOCKS, CELLS, W]` and oldest first, of which only each
    /// window's newest `counts` are real. Returns `None` if no window has any.
    pub fn forward(&self, segments: &Tensor, counts: &[usize]) -> Option<History> {
        self.encode(&segments.unbind(1), counts, None)
    }

    /// Adds a finished cycle, `[1, BLOCKS, T, values]`, to the buffer.
    pub fn archive(&self, buffer: &mut HistoryBuffer, segment: &Tensor) {
        buffer.segments.push_back(self.pool(segment));
        let persists = self.config.memory == MemoryKind::Persistent;
        if buffer.segments.len() > if persists { RECENT_SEGMENTS } else { self.config.segments } {
            let evicted = buffer.segments.pop_front().expect("there are too many");
            if persists {
                let (memory, writes) = buffer.memory.take().unwrap_or((self.empty_memory(1), 0));
                buffer.memory = Some((self.write(&memory, &evicted), writes + 1));
            }
        }
    }

    pub fn forward_buffer(&self, buffer: &mut HistoryBuffer) -> Option<History> {
        let count = buffer.segments.len();
        self.encode(buffer.segments.make_contiguous(), &[count], buffer.memory.as_ref())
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

    fn encode(
        &self,
        segments: &[Tensor],
        counts: &[usize],
        carried: Option<&(Tensor, usize)>,
    ) -> Option<History> {
        let longest = counts.iter().copied().max().filter(|&count| count > 0)?;
        let by_age = |age: usize| &segments[segments.len().saturating_sub(age + 1)];
        let device = self.slots.device();
        let (mut memory, written) = match carried {
            Some((memory, writes)) => (memory.shallow_clone(), *writes),
            None => (self.empty_memory(counts.len()), 0),
        };
        for age in (RECENT_SEGMENTS..longest).rev() {
            let is_real = vector(counts.iter().map(|&count| age < count));
            let is_real = upload(&is_real.view([-1, 1, 1]), device);
            memory = self.write(&memory, by_age(age)).where_self(&is_real, &memory);
        }

        // Persistent memory outgrows the counts that training saw.
        let max_writes = self.config.segments - RECENT_SEGMENTS;
        let writes =
            |count: usize| (written + count.saturating_sub(RECENT_SEGMENTS)).min(max_writes);
        let bin = |&count: &usize| WRITE_BINS.partition_point(|&end| end < writes(count)) as i64;
        let bins = upload(&vector(counts.iter().map(bin)), device);
        let mut tokens = vec![memory + &self.slots + self.writes.index_select(0, &bins)];
        let ages = (0..RECENT_SEGMENTS).rev();
        let recent = |age| self.embed_segment(by_age(age), age, &self.recent_role);
        tokens.extend(ages.clone().map(recent));
        let filled = counts.iter().flat_map(|&count| {
            let recent = ages.clone().flat_map(move |age| [age < count; SEGMENT_TOKENS]);
            [writes(count) > 0; SLOTS].into_iter().chain(recent).map(f32::from)
        });
        let filled = vector(filled).view([counts.len() as i64, -1]);
        Some(History { tokens: Tensor::cat(&tokens, 1), filled: upload(&filled, device) })
    }

    fn empty_memory(&self, batch: usize) -> Tensor {
        expand_batch(&self.slots.zeros_like().unsqueeze(0), batch as i64)
    }

    /// Maps a segment that ended `age` cycles ago to `[B, SEGMENT_TOKENS, W]`.
    fn embed_segment(&self, segment: &Tensor, age: usize, role: &Tensor) -> Tensor {
        let times = [(age as f32 + 1.0).ln_1p(), (age as f32).ln_1p(), 1.0];
        let age = self.age.forward(&upload(&Tensor::from_slice(&times), role.device()));
        layer_norm(&(segment + (&self.latent_embed + &self.cell_embed + age + role))).flatten(1, 2)
    }

    /// Returns `memory`, `[B, SLOTS, W]`, after it has absorbed an evicted segment.
    fn write(&self, memory: &Tensor, segment: &Tensor) -> Tensor {
        let width = self.slots.size()[1];
        let heads = (1..=MAX_HEADS).rfind(|heads| width % heads == 0).unwrap_or(1);
        let queries = self.query.forward(&layer_norm(&(memory + &self.slots)));
        let evicted = self.embed_segment(segment, RECENT_SEGMENTS, &self.evicted_role);
        let [keys, values] = split(&self.key_value.forward(&evicted), -1);
        let [q, k, v] = [queries, keys, values].map(|x| split_heads(&x, heads, None));
        let candidate = self.output.forward(&merge_heads(&attention(&q, &k, &v, None)));
        let gate = (self.gate.forward(&cat([memory, &candidate], -1)) + &self.gate_prior).sigmoid();
        layer_norm(&memory.lerp_tensor(&candidate.to_kind(memory.kind()), &gate))
    }
}
