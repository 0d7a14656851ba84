//! The validation loss, which is the training loss on held-out windows. The windows and their noise
//! are the same each time, so only the weights make it change.

use anyhow::Result;
use playtrace_loader::{Balance, Mixture};
use playtrace_util::progress::Progress;
use tch::{Device, Kind, Tensor};

use crate::{
    config::Settings,
    data::{Data, WindowSource},
    models::Model,
    nn::{ActivationCheckpoint, MapTensors, stack},
    run::{Run, RunManifest},
    train::job::MicroBatch,
};

/// The windows are those of a few whole updates, with at most this many in all unless one has more.
const MAX_WINDOWS: usize = 128;
const MAX_UPDATES: usize = 8;
/// A short run is validated on one update for each so many of its own, to keep the cost in proportion.
const TRAINED_PER_VALIDATED: u64 = 50;

pub struct Validation<'a, M: Model> {
    model: &'a M,
    /// The micro-batches wait on the CPU, so they take none of a GPU's memory.
    inputs: Vec<M::Input>,
    updates: u64,
    autocast: Option<Device>,
}

impl<'a, M: Model> Validation<'a, M> {
    /// Loads the windows, `micro_batch` at a time. Returns `None` if no window is held out.
    pub fn load(
        model: &'a M,
        run: &Run<M::Manifest>,
        data: &Data,
        micro_batch: usize,
        autocast: Option<Device>,
        progress: &dyn Progress,
    ) -> Result<Option<Self>> {
        let (dataset, spans) = data.held_out();
        let config = run.manifest.common().config;
        let [window, _] = config.window_steps(dataset.rate);
        let spans = Vec::from_iter(spans.iter().filter(|span| span.steps.len() >= window).cloned());
        if spans.is_empty() {
            return Ok(None);
        }
        let mixture = &Mixture::new(dataset, &spans, window, Balance::default());
        let mut load = M::loader(run, WindowSource { dataset, mixture }, None, progress)?;

        let batch = run.manifest.global_batch();
        let affordable = config.common().training.steps / TRAINED_PER_VALIDATED;
        let updates = affordable.min((MAX_WINDOWS / batch).min(MAX_UPDATES) as u64).max(1);
        let mut inputs = Vec::new();
        for update in 1..=updates {
            for first in (0..batch).step_by(micro_batch) {
                let examples = first..batch.min(first + micro_batch);
                let input = model.upload(load(MicroBatch { update, examples })?);
                inputs.push(input.map_tensors(&mut |tensor| tensor.to(Device::Cpu)));
            }
        }
        Ok(Some(Self { model, inputs, updates, autocast }))
    }

    /// Returns the mean of each of the model's losses, with its weights as they are now.
    pub fn losses(&self) -> Tensor {
        let losses = |input: &M::Input| {
            let input = input.upload(self.model.params().device);
            ActivationCheckpoint::forward_only(self.autocast, |pass| {
                self.model.losses(&input, pass)
            })
        };
        let sums = stack(self.inputs.iter().map(losses), 0).sum_dim_intlist(0, false, Kind::Float);
        sums / self.updates as f64
    }
}
