//! GameWAM's block mask, which says which tokens may attend to which.

use tch::{Device, Kind, Tensor};

use super::config::Mask;
use crate::nn::{MASKED, map_tensors};

/// A GPU's attention copies a mask each time, unless its rows begin at multiples of this.
const ROW_ALIGNMENT: usize = 16;

/// What a span of tokens holds. The number is that of the plan which the span belongs to.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    History,
    CleanLatent(usize),
    NoisyVideo(usize),
    NoisyAction(usize),
}

#[derive(Clone, Copy)]
pub struct Span {
    pub role: Role,
    pub tokens: i64,
}

pub fn total_tokens(spans: &[Span]) -> i64 {
    spans.iter().map(|span| span.tokens).sum()
}

pub struct BlockMask {
    pub kind: Mask,
    /// Hides the empty slots of history. It is `[B, 1, 1, slots]`.
    pub history: Option<Tensor>,
}

map_tensors!(BlockMask { history; kind });

impl BlockMask {
    /// Tells whether queries of one role attend to keys of another.
    pub fn sees(&self, query: Role, key: Role) -> bool {
        use Role::*;
        match (query, key) {
            (_, History) => true,
            (CleanLatent(now) | NoisyVideo(now) | NoisyAction(now), CleanLatent(then)) => {
                then <= now
            }
            (NoisyVideo(a), NoisyAction(b)) | (NoisyAction(a), NoisyVideo(b)) => {
                a == b && self.kind == Mask::Joint
            }
            _ => query == key,
        }
    }

    /// Returns `[B, 1, queries, keys]` to add to attention's scores, or `None` if it hides nothing.
    /// The queries of a single span share one row.
    pub fn matrix(
        &self,
        queries: &[Span],
        keys: &[Span],
        options: (Kind, Device),
    ) -> Option<Tensor> {
        let sees_all = |query: &Span| keys.iter().all(|key| self.sees(query.role, key.role));
        if self.history.is_none() && queries.iter().all(sees_all) {
            return None;
        }
        let queries = if let [only] = *queries { &[Span { tokens: 1, ..only }] } else { queries };
        let batch = self.history.as_ref().map_or(1, |history| history.size()[0]);
        let matrix = empty_mask([batch, total_tokens(queries), total_tokens(keys)], options);
        for (query, rows) in queries.iter().zip(split_by_span(&matrix, queries, 2)) {
            for (key, mut block) in keys.iter().zip(split_by_span(&rows, keys, 3)) {
                match (query.role, key.role, &self.history) {
                    // An empty history sees itself, as a GPU's kernels may overflow on a row that
                    // is all masked.
                    (Role::History, Role::History, Some(history)) => {
                        block.copy_(&(history - history.amax(-1, true)));
                    }
                    (_, Role::History, Some(history)) => block.copy_(history),
                    (query, key, _) if !self.sees(query, key) => hide(block),
                    _ => {}
                }
            }
        }
        Some(matrix)
    }
}

/// Returns a mask for equal spans of queries, each of which sees all keys but the last `hidden`.
pub fn hide_last_keys(
    hidden: &[i64],
    [queries, keys]: [i64; 2],
    options: (Kind, Device),
) -> Tensor {
    let matrix = empty_mask([1, queries, keys], options);
    for (rows, &count) in matrix.chunk(hidden.len() as i64, 2).iter().zip(hidden) {
        hide(rows.narrow(3, keys - count, count));
    }
    matrix
}

pub fn split_by_span(x: &Tensor, spans: &[Span], dim: i64) -> Vec<Tensor> {
    match spans {
        // Splitting into one part would still cost the gradient a copy.
        [_] => vec![x.shallow_clone()],
        _ => x.split_with_sizes(Vec::from_iter(spans.iter().map(|span| span.tokens)), dim),
    }
}

fn empty_mask([batch, queries, keys]: [i64; 3], options: (Kind, Device)) -> Tensor {
    let padded = (keys as usize).next_multiple_of(ROW_ALIGNMENT) as i64;
    Tensor::zeros([batch, 1, queries, padded], options).narrow(3, 0, keys)
}

fn hide(mut block: Tensor) {
    let _ = block.fill_(f64::from(MASKED));
}
