//! The first stage of a run, which trains the network that compresses frames.

use std::{cell::OnceCell, fmt::Debug, path::PathBuf};

use anyhow::Result;
use playtrace_loader::Windows;
use playtrace_torch::upload;
use rand::RngExt;
use tch::{Device, Tensor};

use super::{
    fit::fit,
    job::{Job, MicroBatch, TrainContext},
    process_group::ProcessGroup,
    report::GraphUse,
};
use crate::{
    config::{AutoencoderTraining, Settings, TrainingConfig},
    data::{Data, pictures},
    nn::{
        ActivationCheckpoint, Params,
        random::{Purpose, stream},
    },
    run::{Run, RunManifest},
};

pub struct AutoencoderStage<'a> {
    /// Bytes `[N, H, W, 3]` on the CPU, spread evenly over the training steps.
    pub frames: Tensor,
    pub seed: u64,
    pub output: PathBuf,
    pub context: TrainContext<'a>,
    /// [`Self::fit`] sets this.
    pub graph_use: OnceCell<GraphUse>,
    use_graphs: bool,
    autocast: Option<Device>,
    training: TrainingConfig,
    checkpoint: PathBuf,
    metrics: PathBuf,
}

impl<'a> AutoencoderStage<'a> {
    pub fn new(
        run: &Run<impl RunManifest>,
        data: &Data,
        AutoencoderTraining { frames, training }: AutoencoderTraining,
        context: TrainContext<'a>,
    ) -> Result<Self> {
        let settings = run.manifest.common().config.common();
        let steps = Windows::within(&data.train, 1).spread(frames);
        Ok(Self {
            frames: pictures(&data.dataset, &steps, settings.picture)?,
            seed: run.manifest.common().header.seed,
            output: run.autoencoder(),
            context,
            graph_use: OnceCell::new(),
            use_graphs: settings.compute.graphs.decide(context.device.device.is_cuda()),
            autocast: context.device.autocast(settings.compute.precision),
            training,
            checkpoint: run.autoencoder_checkpoint(),
            metrics: run.autoencoder_metrics(),
        })
    }

    /// Trains `params` in this process alone. `losses` takes random frames, and the `phase` that the
    /// update's number falls in. It may become a CUDA graph, so it must not copy from or to the host.
    pub fn fit<Phase: Copy + Debug, const N: usize>(
        &self,
        title: &str,
        params: &Params,
        loss_names: [&str; N],
        phase: impl Fn(u64) -> Phase,
        losses: impl Fn(&Tensor, Phase) -> [Tensor; N],
    ) -> Result<()> {
        let job = Job {
            title,
            params,
            training: self.training,
            global_batch: self.training.batch,
            micro_batch: self.training.batch,
            use_graphs: self.use_graphs,
            weight_averaging: 0.0,
            loss_names: &loss_names,
            validate: None,
            ideal_seconds: None,
            checkpoint: self.checkpoint.clone(),
            metrics: self.metrics.clone(),
            context: TrainContext { group: &ProcessGroup::single(), ..self.context },
        };
        let count = self.frames.size()[0];
        let seed = self.seed;
        let sample = |MicroBatch { update, examples }| {
            let mut random = stream(seed, Purpose::AutoencoderBatch, update);
            Ok((update, Vec::from_iter(examples.map(|_| random.random_range(0..count)))))
        };
        let to_device = |(update, indices): (u64, Vec<i64>)| {
            let frames = self.frames.index_select(0, &Tensor::from_slice(&indices));
            (phase(update), upload(&frames, params.device))
        };
        let outcome = fit(&job, sample, to_device, |&phase, frames, gradient| {
            ActivationCheckpoint::new(self.autocast, false)
                .forward_backward(gradient, |_| losses(frames, phase))
        })?;
        self.graph_use.get_or_init(|| outcome.graph_use);
        Ok(())
    }
}
