//! Turns an update's gradient into new weights. Among several processes, each keeps AdamW's state for
//! one shard of the weights and updates only that shard, as in ZeRO's first stage.

use anyhow::Result;
use tch::{Device, Kind, Tensor};

use super::{
    adamw::AdamW,
    process_group::{Collective, ProcessGroup},
    reducer::Reducer,
    shards::Shards,
};
use crate::nn::{
    Gradient, Params,
    tensors::{NamedTensors, TensorFile},
};

pub struct Optimiser<'a> {
    params: &'a Params,
    group: &'a ProcessGroup,
    shards: Shards,
    /// All weights are views of this vector.
    weights: Tensor,
    pub gradient: Gradient<'static>,
    adamw: AdamW,
    /// A process on its own has none.
    reducer: Option<Reducer<'a>>,
}

impl<'a> Optimiser<'a> {
    /// Moves the weights of `params` into one vector. With an `averaging` of 0, it keeps no average.
    pub fn new(params: &'a Params, averaging: f64, group: &'a ProcessGroup) -> Self {
        let shards = Shards::new(params.count(), group);
        // The weights exist twice for a moment, so this comes before the gradient and the moments.
        let weights = Tensor::zeros([shards.padded_length()], (Kind::Float, params.device));
        for ((_, weight), (_, mut view)) in params.named.iter().zip(views(params, &weights, "")) {
            view.copy_(&weight.detach());
            weight.shallow_clone().set_data(&view);
        }
        let gradient = Gradient::padded_zeros(params, shards.padded_length());
        let reducer = || Reducer::new(params, &gradient.vector, shards, group);
        let reducer = group.is_joined().then(reducer);
        let adamw = AdamW::new(shards.own(&weights), averaging);
        Self { params, group, shards, weights, gradient, adamw, reducer }
    }

    /// Runs an update's last `pass`, during which the processes begin to sum their gradients.
    pub fn last_pass<T>(&self, pass: impl FnOnce(&Gradient) -> T) -> T {
        match &self.reducer {
            Some(reducer) => reducer.during(&self.gradient, pass),
            None => pass(&self.gradient),
        }
    }

    /// Completes the gradient's sum over the processes. Returns the sum of their `losses`, followed
    /// by the gradient's norm.
    pub fn reduce(&mut self, losses: &Tensor) -> Result<Tensor> {
        self.reducer.iter_mut().try_for_each(Reducer::finish)?;
        let squared_norm = self.shards.own(&self.gradient.vector).norm().square();
        let measures = Tensor::hstack(&[losses, &squared_norm]);
        self.group.all_reduce(&measures)?;
        let _ = measures.get(-1).sqrt_();
        Ok(measures)
    }

    /// Applies update number `step` with the `measures` of [`Self::reduce`], and zeroes the gradient.
    pub fn update(&mut self, measures: &Tensor, step: u64, learning_rate: f64) -> Result<()> {
        let gradient = self.shards.own(&self.gradient.vector);
        self.adamw.update(&gradient, &measures.get(-1), step, learning_rate)?;
        let mut gathers = Vec::new();
        if self.group.is_joined() {
            let parts = self.shards.own(&self.weights).unbind(0);
            for (bucket, part) in self.shards.by_bucket(&self.weights).unbind(0).iter().zip(&parts)
            {
                gathers.push(self.group.all_gather(bucket, part)?);
            }
        }
        let _ = self.gradient.vector.zero_();
        gathers.into_iter().try_for_each(Collective::wait)
    }

    /// Loads this process's shard of the state, before any pass has run.
    pub fn load_state(&mut self, file: &TensorFile) -> Result<()> {
        // The gradient is not in use yet, and has room for one whole vector of the state.
        let scratch = &mut self.gradient.vector;
        for (prefix, shard) in self.adamw.state() {
            file.load_into(&views(self.params, scratch, prefix))?;
            shard.shallow_clone().copy_(&self.shards.own(scratch));
        }
        let _ = scratch.zero_();
        Ok(())
    }

    /// Returns the whole state to the leader, and nothing to the other processes. All must call it.
    pub fn gather_state(&self) -> Result<NamedTensors> {
        let mut all = NamedTensors::new();
        for (prefix, shard) in self.adamw.state() {
            let whole = match self.group.is_joined() {
                true => self.gather_on_host(shard)?,
                false => Some(shard.view(-1)),
            };
            all.extend(whole.iter().flat_map(|whole| views(self.params, whole, prefix)));
        }
        Ok(all)
    }

    /// The vector goes to the leader's main memory, so a GPU holds only one bucket of it at a time.
    fn gather_on_host(&self, shard: &Tensor) -> Result<Option<Tensor>> {
        let empty = |length, device| Tensor::empty([length], (Kind::Float, device));
        let bucket = empty(self.shards.bucket_length() as i64, self.params.device);
        let whole = self.group.is_leader().then(|| empty(self.shards.padded_length(), Device::Cpu));
        for (index, part) in (0..).zip(shard.unbind(0)) {
            self.group.all_gather(&bucket, &part)?.wait()?;
            whole.iter().for_each(|whole| self.shards.by_bucket(whole).get(index).copy_(&bucket));
        }
        Ok(whole)
    }
}

fn views(params: &Params, padded: &Tensor, prefix: &str) -> NamedTensors {
    params.views(&padded.narrow(0, 0, params.count() as i64), prefix)
}

#[cfg(test)]
mod tests;
