//! Sums the gradient over all processes, bucket by bucket, while the backward pass is still running.

use std::{cell::RefCell, ops::Range};

use anyhow::Result;
use tch::Tensor;

use super::{
    process_group::{Collective, ProcessGroup},
    shards::Shards,
};
use crate::nn::{Gradient, Params, Watcher};

/// Each process receives the sum for its own shard only.
pub struct Reducer<'a> {
    group: &'a ProcessGroup,
    shards: Shards,
    vector: Tensor,
    /// The buckets that each weight lies in.
    buckets_of_weight: Vec<Range<usize>>,
    /// All processes must start the buckets in one order, whichever weights their batches use. It is
    /// `None` until the first update has shown in which order the backward pass completes them.
    order: Option<Vec<usize>>,
    round: RefCell<Round>,
}

/// The state of one update's sum.
struct Round {
    is_weight_complete: Vec<bool>,
    /// The number of each bucket's weights that are not complete.
    missing: Vec<usize>,
    /// The buckets that are complete, in the order in which that happened.
    completed: Vec<usize>,
    started: Vec<Result<Collective>>,
}

impl Round {
    fn new(buckets_of_weight: &[Range<usize>], buckets: usize) -> Self {
        let mut missing = vec![0; buckets];
        buckets_of_weight.iter().cloned().flatten().for_each(|bucket| missing[bucket] += 1);
        Self {
            is_weight_complete: vec![false; buckets_of_weight.len()],
            // A bucket may be all padding.
            completed: (0..buckets).filter(|&bucket| missing[bucket] == 0).collect(),
            missing,
            started: Vec::new(),
        }
    }
}

impl<'a> Reducer<'a> {
    pub fn new(params: &Params, vector: &Tensor, shards: Shards, group: &'a ProcessGroup) -> Self {
        let length = shards.bucket_length();
        let mut end = 0;
        let buckets_of_weight = Vec::from_iter(params.named.iter().map(|(_, weight)| {
            let first_bucket = end / length;
            end += weight.numel();
            first_bucket..end.div_ceil(length)
        }));
        let round = Round::new(&buckets_of_weight, shards.buckets).into();
        let vector = vector.shallow_clone();
        Self { group, shards, vector, buckets_of_weight, order: None, round }
    }

    /// Runs an update's last `pass`, and starts each bucket's sum as soon as it may.
    pub fn during<T>(&self, gradient: &Gradient, pass: impl FnOnce(&Gradient) -> T) -> T {
        pass(&gradient.watched(Watcher {
            on_complete: &|weight| self.complete(weight),
            max_collected_values: self.shards.bucket_length() / 2,
        }))
    }

    /// Starts the remaining buckets, such as those with unused weights, and waits for all the sums.
    pub fn finish(&mut self) -> Result<()> {
        let buckets = self.shards.buckets;
        let mut round = self.round.replace(Round::new(&self.buckets_of_weight, buckets));
        let order = self.order.clone().unwrap_or_else(|| (0..buckets).collect());
        let remaining = &order[round.started.len()..];
        round.started.extend(remaining.iter().map(|&bucket| self.start(bucket)));
        round.started.into_iter().try_for_each(|started| started?.wait())?;
        if self.order.is_none() {
            self.order = Some(self.agree_on_order(&round.completed)?);
        }
        Ok(())
    }

    /// Notes that a weight's gradient is complete, and starts the buckets that have waited for it.
    pub fn complete(&self, weight: usize) {
        let round = &mut *self.round.borrow_mut();
        let was_complete = std::mem::replace(&mut round.is_weight_complete[weight], true);
        assert!(!was_complete, "a weight's gradient changed after it had been declared complete");
        for bucket in self.buckets_of_weight[weight].clone() {
            round.missing[bucket] -= 1;
            round.completed.extend((round.missing[bucket] == 0).then_some(bucket));
        }
        let waiting = self.order.iter().flatten().skip(round.started.len());
        let ready = waiting.take_while(|&&bucket| round.missing[bucket] == 0);
        round.started.extend(ready.map(|&bucket| self.start(bucket)));
    }

    fn start(&self, bucket: usize) -> Result<Collective> {
        let whole = self.shards.by_bucket(&self.vector).get(bucket as i64);
        self.group.reduce_scatter(&whole, &self.shards.own(&self.vector).get(bucket as i64))
    }

    /// Sorts the buckets by their mean place in the processes' passes. Incomplete ones come last.
    fn agree_on_order(&self, completed: &[usize]) -> Result<Vec<usize>> {
        let buckets = self.shards.buckets;
        let mut places = vec![buckets as i64; buckets];
        completed.iter().zip(0..).for_each(|(&bucket, place)| places[bucket] = place);
        let places = self.group.sum_each(&places)?;
        let mut order = Vec::from_iter(0..buckets);
        order.sort_by_key(|&bucket| places[bucket]);
        Ok(order)
    }

    #[cfg(test)]
    pub fn started_buckets(&self) -> usize {
        self.round.borrow().started.len()
    }
}
