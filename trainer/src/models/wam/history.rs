//! Hierarchical history: the newest two segments whole, and a gated memory of those before them.

use std::collections::VecDeque;

use playtrace_torch::upload;
use tch::{Kind, Tensor};

use super::{
    attention::{HIDDEN, attend, by_head, for_batch},
    stream::parts,
    window::{BLOCKS, RECENT_SEGMENTS},
};
use crate::{
    config::{HistoryConfig, MemoryKind},
    nn::params::{Linear, Mlp, Params, layer_norm},
};

/// Of each latent.
const CELLS: i64 = 4;
const SEGMENT_TOKENS: usize = BLOCKS * CELLS as usize;
/// In cycles: one for each level of memory, at the start of training.
const HALF_LIVES: [f32; 2] = [2.0, 4.0];
const SLOTS_PER_LEVEL: usize = 4;
const SLOTS: usize = HALF_LIVES.len() * SLOTS_PER_LEVEL;
pub const TOKENS: usize = SLOTS + RECENT_SEGMENTS * SEGMENT_TOKENS;
const MAX_HEADS: i64 = 8;
/// The greatest number of writes in each bin but the last.
const WRITE_BINS: [usize; 6] = [0, 1, 2, 4, 8, 16];
const SQUARED_ERROR_WEIGHT: f64 = 0.1;

pub struct History {
    config: HistoryConfig,
    pool: Linear,
    latents: Tensor,
    cells: Tensor,
    age: Mlp,
    recent_role: Tensor,
    evicted_role: Tensor,
    /// Stands for the level's embedding and the slot's together.
    slots: Tensor,
    query: Linear,
    key_value: Linear,
    output: Linear,
    gate: Linear,
    gate_prior: Tensor,
    writes: Tensor,
    foresight: Mlp,
}

/// What a cycle is told of those before it.
pub struct Recall {
    /// `[B, 40, W]`: memory, then the recent segments.
    pub tokens: Tensor,
    /// `[B, 40]`: 1 for a token that holds something, and 0 for the others.
    pub filled: Tensor,
}

impl Recall {
    /// `[B, 1, 1, 40]`, to add to attention's scores.
    pub fn mask(&self) -> Tensor {
        ((&self.filled - 1.0) * -f64::from(HIDDEN)).unsqueeze(1).unsqueeze(1)
    }
}

/// One episode's past, in play. Its size is bounded.
#[derive(Default)]
pub struct Past {
    /// Oldest first, as by [`History::pooled`].
    segments: VecDeque<Tensor>,
    /// What persistent memory has made of all before those, and in how many writes.
    memory: Option<(Tensor, usize)>,
}

impl Past {
    #[cfg(test)]
    pub fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        self.segments.iter().chain(self.memory.iter().map(|(memory, _)| memory))
    }
}

impl History {
    /// A latent is `side` × `side` tokens of `values` numbers.
    pub fn new(
        params: &mut Params,
        config: HistoryConfig,
        [side, values]: [i64; 2],
        width: i64,
    ) -> Self {
        let half = (side + 1) / 2;
        let mut embedding = |name: &str, shape: &[i64]| {
            params.normal(&format!("history.{name}"), &[shape, &[width]].concat(), 0.2)
        };
        let (latents, cells) =
            (embedding("latents", &[BLOCKS as i64, 1]), embedding("cells", &[CELLS]));
        let (recent_role, evicted_role) = (embedding("recent", &[]), embedding("evicted", &[]));
        let slots = embedding("slots", &[SLOTS as i64]);
        let writes = embedding("writes", &[WRITE_BINS.len() as i64 + 1, 1]);
        let rates = HALF_LIVES.map(|cycles| [1.0 - 0.5f32.powf(cycles.recip()); SLOTS_PER_LEVEL]);
        Self {
            config,
            pool: params.linear("history.pool", half * half * values, width, 1.0),
            age: params.mlp("history.age", [3, width, width], 0.0),
            query: params.linear("history.query", width, width, 1.0),
            key_value: params.linear("history.key_value", width, 2 * width, 1.0),
            output: params.linear("history.output", width, width, 1.0),
            gate: params.linear("history.gate", 2 * width, width, 0.0),
            gate_prior: Tensor::from_slice(rates.as_flattened())
                .logit(None)
                .unsqueeze(1)
                .to(params.device),
            foresight: params.mlp("history.foresight", [width; 3], 1.0),
            latents,
            cells,
            recent_role,
            evicted_role,
            slots,
            writes,
        }
    }

    /// `[…, T, values]` to `[…, CELLS, W]`: a convolution whose kernel is a quarter of the latent.
    pub fn pooled(&self, latents: &Tensor) -> Tensor {
        let side = latents.size()[latents.dim() - 2].isqrt();
        let grid =
            latents.unflatten(-2, [side, side]).constant_pad_nd([0, 0, 0, side % 2, 0, side % 2]);
        let halves = grid.unflatten(-2, [2, -1]).unflatten(-4, [2, -1]); // […, 2, rows, 2, columns, values]
        self.pool.apply(&halves.transpose(-4, -3).flatten(-3, -1).flatten(-3, -2))
    }

    /// From `segments`, `[B, S, 4, CELLS, W]` and oldest first, of which only the newest `counts`
    /// are real. `None` if none is.
    pub fn recall(&self, segments: &Tensor, counts: &[usize]) -> Option<Recall> {
        self.recall_from(&segments.unbind(1), counts, None)
    }

    /// Adds a cycle that is over: `[1, 4, T, values]`.
    pub fn archive(&self, past: &mut Past, segment: &Tensor) {
        past.segments.push_back(self.pooled(segment));
        let persists = self.config.memory == MemoryKind::Persistent;
        if past.segments.len() > if persists { RECENT_SEGMENTS } else { self.config.segments } {
            let evicted = past.segments.pop_front().expect("there are too many");
            if persists {
                let (memory, writes) = past.memory.take().unwrap_or((self.blank(1), 0));
                past.memory = Some((self.written(&memory, &evicted), writes + 1));
            }
        }
    }

    pub fn recall_past(&self, past: &mut Past) -> Option<Recall> {
        let count = past.segments.len();
        self.recall_from(past.segments.make_contiguous(), &[count], past.memory.as_ref())
    }

    /// How well history foretells the cycle's first latent, `[B, T, values]`: the sum over the
    /// windows that have any.
    pub fn loss(&self, recall: &Recall, first: &Tensor) -> Tensor {
        let target = tch::no_grad(|| self.pooled(first).mean_dim(1, false, Kind::Float));
        let filled = recall.filled.sum_dim_intlist(1, true, Kind::Float);
        let sum =
            (&recall.tokens * recall.filled.unsqueeze(2)).sum_dim_intlist(1, false, Kind::Float);
        let guess = self.foresight.apply(&layer_norm(&(sum / filled.clamp_min(1.0))));
        let guess = guess.to_kind(Kind::Float);
        let squared_error = (&guess - &target).square().mean_dim(1, false, Kind::Float);
        let cosine = Tensor::cosine_similarity(&guess, &target, 1, 1e-6);
        let has_any = filled.squeeze_dim(1).clamp_max(1.0);
        ((squared_error * SQUARED_ERROR_WEIGHT - cosine + 1.0) * has_any).sum(Kind::Float)
    }

    fn recall_from(
        &self,
        segments: &[Tensor],
        counts: &[usize],
        carried: Option<&(Tensor, usize)>,
    ) -> Option<Recall> {
        let most = counts.iter().copied().max().filter(|&most| most > 0)?;
        let aged = |age: usize| &segments[segments.len().saturating_sub(age + 1)];
        let device = self.slots.device();
        let (mut memory, written) = match carried {
            Some((memory, writes)) => (memory.shallow_clone(), *writes),
            None => (self.blank(counts.len()), 0),
        };
        for age in (RECENT_SEGMENTS..most).rev() {
            let is_real: Vec<bool> = counts.iter().map(|&count| age < count).collect();
            let is_real = upload(&Tensor::from_slice(&is_real).view([-1, 1, 1]), device);
            memory = self.written(&memory, aged(age)).where_self(&is_real, &memory);
        }

        // Persistent memory outgrows the counts that training saw.
        let most_writes = self.config.segments - RECENT_SEGMENTS;
        let writes =
            |count: usize| (written + count.saturating_sub(RECENT_SEGMENTS)).min(most_writes);
        let bin = |&count: &usize| WRITE_BINS.partition_point(|&most| most < writes(count)) as i64;
        let bins = upload(&Tensor::from_slice(&counts.iter().map(bin).collect::<Vec<_>>()), device);
        let mut tokens = vec![memory + &self.slots + self.writes.index_select(0, &bins)];
        let ages = (0..RECENT_SEGMENTS).rev();
        tokens.extend(ages.clone().map(|age| self.labelled(aged(age), age, &self.recent_role)));
        let filled = counts.iter().flat_map(|&count| {
            let recent = ages.clone().flat_map(move |age| [age < count; SEGMENT_TOKENS]);
            [writes(count) > 0; SLOTS].into_iter().chain(recent).map(f32::from)
        });
        let filled =
            Tensor::from_slice(&filled.collect::<Vec<_>>()).view([counts.len() as i64, -1]);
        Some(Recall { tokens: Tensor::cat(&tokens, 1), filled: upload(&filled, device) })
    }

    fn blank(&self, batch: usize) -> Tensor {
        for_batch(&self.slots.zeros_like().unsqueeze(0), batch as i64)
    }

    /// `[B, 4, CELLS, W]` to `[B, SEGMENT_TOKENS, W]`, for a segment that ended `age` cycles ago.
    fn labelled(&self, segment: &Tensor, age: usize, role: &Tensor) -> Tensor {
        let times = [(age as f32 + 1.0).ln_1p(), (age as f32).ln_1p(), 1.0];
        let age = self.age.apply(&upload(&Tensor::from_slice(&times), role.device()));
        layer_norm(&(segment + (&self.latents + &self.cells + age + role))).flatten(1, 2)
    }

    /// `memory`, `[B, SLOTS, W]`, once it has absorbed a segment.
    fn written(&self, memory: &Tensor, segment: &Tensor) -> Tensor {
        let width = self.slots.size()[1];
        let heads = (1..=MAX_HEADS).rfind(|heads| width % heads == 0).unwrap_or(1);
        let queries = self.query.apply(&layer_norm(&(memory + &self.slots)));
        let evicted = self.labelled(segment, RECENT_SEGMENTS, &self.evicted_role);
        let [keys, values] = parts(&self.key_value.apply(&evicted), -1);
        let [queries, keys, values] = [queries, keys, values].map(|x| by_head(&x, heads, None));
        let news = self.output.apply(&attend(&queries, &keys, &values, None));
        let gate =
            (self.gate.apply(&Tensor::cat(&[memory, &news], -1)) + &self.gate_prior).sigmoid();
        layer_norm(&memory.lerp_tensor(&news.to_kind(memory.kind()), &gate))
    }
}
